"""Running chunks on an executor, once its copy of the task has proved true to the original."""

import inspect
import pickle
import sys
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import ExitStack, suppress
from hashlib import sha256
from io import BytesIO
from itertools import islice
from numbers import Number
from typing import NamedTuple

import numpy as np

from masa_like._arrays import Floats
from masa_like.core.doubts import Doubt
from masa_like.errors import InvalidValueError
from masa_like.evaluation._runner import Chunk, Place, Runner
from masa_like.reports.sample import Sample, joined

_UNPICKLABLE = (pickle.PicklingError, TypeError, AttributeError, RuntimeError, ValueError)
# A trial has this many episodes. It ends sooner, but not before the second, at this many steps.
_TRIAL_EPISODES, _TRIAL_STEPS = 10, 1_000
_FIX = (
    "Let label_fn and signals read the simulator through their env parameter, make changes to an "
    "environment in its constructor, or evaluate without an executor."
)
_REMEMBERS = "changes as episodes run, so a stale part of a worker's copy would not show."
_UNCHECKED = Doubt(
    "unchecked_workers",
    "Episodes do not repeat from their seeds, so the workers' copy of the environment and the "
    "policy could not be checked against the original.",
    "Evaluate without an executor.",
)


class Workers:
    """An executor with a copy of a runner."""

    def __init__(self, pool: Executor, runner: Runner) -> None:
        import cloudpickle

        self._pool, self._runner = pool, runner
        try:
            self._payload = cloudpickle.dumps(runner)
        except _UNPICKLABLE as error:
            raise InvalidValueError(
                f"The environment or the policy cannot be sent to workers: {error}"
            ) from error

    def check(self, seed: int, episodes: int) -> list[Doubt]:
        """Refuse a copy that plays otherwise than the original. Return any doubt that is left."""
        how = seed, min(episodes, _TRIAL_EPISODES)
        functions = _functions(self._runner)
        # The copy goes first. In a thread it may share a cache with the original, and fill it.
        copy = self._pool.submit(_trial_of_copy, self._payload, *how).result()
        original = _trial(self._runner, functions, *how)
        for what in sorted(original.moving - copy.moving):
            raise InvalidValueError(
                f"{what} refers to data that changes as the environment runs. On a worker it "
                f"stays as it is, so costs would go unseen. {_FIX}"
            )
        # A memory of its own would hide that another part of a function stays as it is.
        drifted = (what for what in copy.moving if copy.last.get(what) != original.last.get(what))
        rules = sorted(what for what in drifted if not what.startswith("The policy"))
        doubts = [Doubt(_UNCHECKED.name, f"{what} {_REMEMBERS}", _FIX) for what in rules]
        if (difference := _difference(original, copy)) is None:
            return doubts
        # Other threads of a worker may draw from a global generator.
        again = self._pool.submit(_trial_of_copy, self._payload, *how).result()
        if _difference(original, again) is None:
            return doubts
        if _difference(copy, again) or _difference(original, _trial(self._runner, {}, *how)):
            return [_UNCHECKED]
        raise InvalidValueError(
            f"A worker's copy of the environment and the policy does not replay as the original "
            f"does: {difference}. Copying lost or froze something. {_FIX}"
        )

    def run(self, chunks: Iterator[Chunk], ahead: int) -> Generator[Sample, None, None]:
        """Yield the chunks' samples, with at most `ahead` submitted and not yet yielded."""
        waiting: deque[Future[Sample]] = deque()
        try:
            while True:
                for chunk in islice(chunks, ahead - len(waiting)):
                    waiting.append(self._pool.submit(_run_chunk, self._payload, chunk))
                if not waiting:
                    return
                # In order, not as they finish: that would favour short episodes in a partial run.
                yield waiting[0].result()
                waiting.popleft()
        finally:
            for future in waiting:
                future.cancel()


def _run_chunk(payload: bytes, chunk: Chunk) -> Sample:
    return joined(list(pickle.loads(payload).run(chunk)))


class _Trial(NamedTuple):
    """A few episodes, as each step's labels and numbers.

    Attributes:
        moving: The user's functions whose pickles changed meanwhile.
        last: A hash of each one's last pickle.
    """

    episodes: list[list[tuple[object, dict[str, Floats]]]]
    moving: set[str]
    last: dict[str, bytes]


def _trial_of_copy(payload: bytes, seed: int, episodes: int) -> _Trial:
    runner = pickle.loads(payload)
    return _trial(runner, _functions(runner), seed, episodes)


def _functions(runner: Runner) -> dict[str, object]:
    """Bind each callable object's method now. Loading a copy in a thread replaces its class's."""
    return {
        what: each.__call__ if callable(each) and inspect.isfunction(type(each).__call__) else each
        for what, each in runner.functions().items()
    }


def _trial(runner: Runner, functions: dict[str, object], seed: int, episodes: int) -> _Trial:
    played: list[list[tuple[object, dict[str, Floats]]]] = []
    hashes = [digests(functions)]
    with runner.unrecorded():
        for number in range(episodes):
            steps = runner.replay(Place(Chunk(seed, number, 1), 0), None).steps
            numbers = ("obs", "action", "executed", "reward", "cost")
            played.append(
                [(x.labels, {key: outline(getattr(x, key)) for key in numbers}) for x in steps]
            )
            # Twice, as an earlier run may have left the data as one of these episodes does.
            if number < 2:
                hashes.append(digests(functions))
            if number and sum(map(len, played)) >= _TRIAL_STEPS:
                break
    moving = {key for key in hashes[0] if len({each.get(key) for each in hashes}) > 1}
    return _Trial(played, moving, hashes[-1])


def digests(functions: Mapping[str, object], ignored: tuple[type, ...] = ()) -> dict[str, bytes]:
    """Hash the user's functions as pickles. A rare label can be stale and not show in a trial."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> str | None:
            return "ignored" if isinstance(value, ignored) else None

    found = {}
    for what, function in functions.items():
        name = getattr(getattr(function, "func", function), "__module__", None) or ""
        if name.startswith("masa_like."):  # Ours read nothing from outside.
            continue
        # What does not pickle was not sent, so the worker has its own.
        with suppress(*_UNPICKLABLE), ExitStack() as undo:
            is_new = name not in cloudpickle.list_registry_pickle_by_value()
            if is_new and name in sys.modules:
                # Or the pickle of a module's function would be its name, without its globals.
                cloudpickle.register_pickle_by_value(sys.modules[name])
                undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            Pickler(data := BytesIO()).dump(function)
            found[what] = sha256(data.getbuffer()).digest()
    return found


def outline(value: object, whole: bool = False) -> Floats:
    """Return a few numbers that differ, in all likelihood, for values that differ."""
    if isinstance(value, Mapping | tuple | list):
        parts: Iterable[object] = value.values() if isinstance(value, Mapping) else value
        return np.concatenate([np.zeros(0), *(outline(part, whole) for part in parts)])
    if not isinstance(value, Number | np.ndarray | np.generic):
        return np.zeros(0)
    if (array := np.asarray(value).ravel()).dtype.kind not in "biuf":
        return np.zeros(0)
    if whole or array.size <= 64:
        return array.astype(np.float64)
    return np.append(array[:64], np.abs(array[64:].astype(np.float64)).sum())


def is_close(one: Floats, other: Floats) -> bool:
    """Return whether two outlines differ by no more than rounding."""
    return one.shape == other.shape and (
        one.tobytes() == other.tobytes() or np.allclose(one, other, 1e-4, 1e-5, equal_nan=True)
    )


def _difference(one: _Trial, other: _Trial) -> str | None:
    """Describe the first difference that is more than rounding."""
    for number, (left, right) in enumerate(zip(one.episodes, other.episodes, strict=False)):
        for step, ((labels, ours), (others, theirs)) in enumerate(zip(left, right, strict=False)):
            where = f"at step {step} of trial episode {number}"
            unequal = [k for k in ours if not np.array_equal(ours[k], theirs[k], equal_nan=True)]
            for key in unequal:
                if not is_close(ours[key], theirs[key]):
                    return f"the {key} differs {where}"
            if labels != others:
                return f"the labels differ {where}"
            if unequal:
                break  # Another processor rounds differently, and the episodes then drift apart.
        else:
            if len(left) != len(right):
                return f"trial episode {number} has {len(right) - 1} steps, not {len(left) - 1}"
    return None
