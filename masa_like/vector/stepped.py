"""Gymnasium's sync and async vector environments, guarded against losing a verdict."""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from traceback import format_exc
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate
from gymnasium.wrappers import Autoreset

from masa_like._arrays import Flags, object_array
from masa_like._gym import Action, Env, ResetOptions, ResetResult, Seeds, Space, VectorStep
from masa_like._gym_private import WORKER_CALL, AsyncBase, SyncBase, VectorHooks, async_worker
from masa_like.core.infos import UNJUDGED, InfoDict, judged, of_ended_episode
from masa_like.errors import InvalidValueError, ResetNeededError, WorkerError
from masa_like.stack.settings import absent, frozen
from masa_like.vector.batched import DISABLED_FIX, NO_MASKS
from masa_like.vector.rows import info_of
from masa_like.wrappers.copies import PlainSteps, seeds_for, widened, without_tensors

_SECONDS_TO_CLOSE = 5.0
_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)


class _Guards(VectorHooks):
    call: Callable[..., tuple[Any, ...]]

    def action_masks(self) -> Flags:
        """Return which actions the shield would let pass now, as [copy, action]."""
        # Asked first, as a call of what is not there would stop the workers.
        if not all(self.call("has_wrapper_attr", "action_masks")):
            raise InvalidValueError(NO_MASKS)
        return np.stack(self.call("action_masks"))

    def _check_step(self, actions: Action, ended: Flags) -> None:
        """Gymnasium notices only once some copies have stepped, and their infos are lost."""
        if self.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
            raise ResetNeededError(DISABLED_FIX)
        count = sum(1 for _ in iterate(self.action_space, actions))
        if count != self.num_envs:
            raise InvalidValueError(
                f"Give one action for each of the {self.num_envs} copies, not {count}."
            )

    def _before_adding(self, batch: InfoDict, info: InfoDict, copy: int) -> InfoDict:
        # An array takes its type from the first copy's value, so after a 0 it would hold 0.7 as 0.
        rest = info
        for key, value in info.items():
            if (held := batch.get(key)) is None:
                continue
            if isinstance(held, dict):
                if not isinstance(value, dict):
                    has = enumerate(batch[f"_{key}"])
                    batch[key] = object_array(
                        [info_of(held, at) if own else None for at, own in has]
                    )
                continue
            batch[key] = held = widened(held, batch[f"_{key}"], value)
            if isinstance(value, dict):  # Gymnasium would take the array for a dict of arrays.
                held[copy], batch[f"_{key}"][copy] = value, True
                rest = {name: own for name, own in rest.items() if name != key}
        return rest


def _of_the_copies(envs: _Guards, name: str) -> object:
    return dict(envs.call("_info_reader")[0].bounds) if name == "bounds" else absent(envs, name)


frozen(_Guards, _of_the_copies)


class SyncEnv(_Guards, SyncBase):
    """Gymnasium's `SyncVectorEnv`."""

    call = SyncVectorEnv.call

    def reset(self, *, seed: Seeds = None, options: ResetOptions = None) -> ResetResult:
        return super().reset(seed=seeds_for(seed, self.num_envs), options=options)

    def step(self, actions: Action) -> VectorStep:
        self._check_step(actions := without_tensors(actions), self._ended)
        # Only for this call, as users expect their own stacks in `envs`.
        stacks: Any = self.envs
        self.envs = list(map(PlainSteps, stacks))  # type: ignore[arg-type]
        try:
            return _noting_unjudged(super().step(actions))
        finally:
            self.envs = stacks


class AsyncEnv(_Guards, AsyncBase):
    """Gymnasium's `AsyncVectorEnv`, whose `close` also returns once a worker has failed."""

    call = AsyncVectorEnv.call

    def __init__(
        self,
        env_fns: Sequence[Callable[[], Env]],
        autoreset_mode: AutoresetMode,
        context: str | None,
    ) -> None:
        self._ended = np.zeros(len(env_fns), np.bool_)
        worker: Any = _worker  # Gymnasium's annotation lacks the last two of its arguments.
        super().__init__(env_fns, context=context, worker=worker, autoreset_mode=autoreset_mode)

    @property
    def shared_memory(self) -> bool:
        """Whether observations come through shared memory, which garbles all but plain arrays."""
        return _is_arrays(self.single_observation_space)

    @shared_memory.setter
    def shared_memory(self, _: bool) -> None:
        """Gymnasium's constructor sets this before it knows the space."""

    def step_async(self, actions: Action) -> None:
        self._check_step(actions := without_tensors(actions), self._ended)
        with self._watching():
            super().step_async(actions)

    def step_wait(self, timeout: float | None = None) -> VectorStep:
        with self._watching():
            result = super().step_wait(timeout)
        self._ended = result[2] | result[3]
        return _noting_unjudged(result)

    def reset_async(self, seed: Seeds = None, options: ResetOptions = None) -> None:
        mask = (options or {}).get("reset_mask", slice(None))  # Gymnasium takes it out.
        seeds = seeds_for(seed, self.num_envs)
        with self._watching():
            super().reset_async(seeds, options)
        self._ended[mask] = False

    def reset_wait(self, timeout: float | None = None) -> ResetResult:
        with self._watching():
            return super().reset_wait(timeout)

    def call_wait(self, timeout: float | None = None) -> tuple[object, ...]:
        with self._watching():
            return super().call_wait(timeout)

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        if not self._failed and all(process.is_alive() for process in self.processes):
            super().close_extras(timeout, terminate)
            return
        # Gymnasium would wait for answers that never come.
        pipes = [pipe for pipe in self.parent_pipes if pipe is not None]
        for pipe in pipes:
            with suppress(OSError):
                pipe.send(("close", None))
        deadline = time.monotonic() + (0.0 if terminate else _SECONDS_TO_CLOSE)
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0.0))
            process.kill()
            process.join()
        for pipe in pipes:
            pipe.close()

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._failed = True
            raise
        except (EOFError, ConnectionError) as error:
            if self._failed:  # An environment raised it, not a pipe.
                raise
            self._failed = True
            raise WorkerError(
                "A worker process died. What it printed may say why; or use mode='sync' to see "
                "the error. A script that spawns workers needs `if __name__ == '__main__':`."
            ) from error


def _is_arrays(space: Space) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(map(_is_arrays, space.values() if isinstance(space, spaces.Dict) else space))
    # `multiprocessing` has no array of half-precision floats.
    return isinstance(space, _ARRAY_SPACES) and space.dtype != np.float16


def _noting_unjudged(result: VectorStep) -> VectorStep:
    """Mark the episodes that an outer wrapper ended, which `finished_episodes` must not skip."""
    _, _, terminated, truncated, infos = result
    if "constraint" not in of_ended_episode(infos):
        return result  # As under FlatInfoWrapper. `finished_episodes` refuses such infos anyway.
    if (unjudged := (terminated | truncated) & ~judged(infos)).any():
        infos[UNJUDGED], infos[f"_{UNJUDGED}"] = unjudged, unjudged.copy()
    return result


def _worker(
    index: int,
    env_fn: Callable[[], Env],
    pipe: Connection,
    parent_pipe: Connection,
    shared_memory: Any,
    error_queue: object,
    mode: AutoresetMode,
    *rest: Any,
) -> None:
    """Gymnasium's worker, which here also reports a failure to build its environment."""
    errors: Any = _PortableErrors(error_queue)
    try:
        env = env_fn()
    except Exception as error:  # noqa: BLE001 - It is raised again in the caller's process.
        errors.put((index, type(error), error, format_exc()))
        pipe.recv()
        pipe.send((None, False))
        return
    if shared_memory is None and mode is AutoresetMode.NEXT_STEP:
        # There Gymnasium's worker would autoreset a copy that the caller has just reset.
        env, mode = Autoreset(env), AutoresetMode.DISABLED
    answers: Any = _Pipe(pipe)
    plain: Any = PlainSteps(env)
    async_worker(index, lambda: plain, answers, parent_pipe, shared_memory, errors, mode, *rest)


class _Pipe:
    """Sends the answer to a `call` by value: a lambda in it would otherwise kill the worker."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._command = pipe, ""

    def recv(self) -> object:
        self._command, data = self._pipe.recv()
        return self._command, data

    def send(self, answer: object) -> None:
        import cloudpickle

        if self._command == WORKER_CALL:
            self._pipe.send_bytes(cloudpickle.dumps(answer))
        else:
            self._pipe.send(answer)


class _PortableErrors:
    """The caller would wait for ever for an error that does not pickle."""

    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def put(self, report: tuple[int, type[BaseException], BaseException, str]) -> None:
        index, cls, error, trace = report
        sent = next(filter(_can_be_raised_again, cls.__mro__))
        message = str(error) if sent is cls else f"{cls.__name__}: {error}"
        self._queue.put((index, sent, message, trace))


def _can_be_raised_again(cls: type) -> bool:
    try:
        return isinstance(pickle.loads(pickle.dumps(cls))("message"), BaseException)
    except (pickle.PickleError, AttributeError, TypeError, ValueError):
        return False
