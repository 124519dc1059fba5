"""Looking inside a stack: its layers, and one real step as each layer saw it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from masa_like._gym import Action, Env, layers, watching
from masa_like.core.snapshots import snapshot
from masa_like.errors import InvalidTypeError

_WIDEST_CELL = 60


class _Text(str):
    """A str that a notebook or a prompt shows as `print` would."""

    def __repr__(self) -> str:
        return str(self)


def describe(env: Any) -> str:
    """Return a table of the layers of `env` and their spaces, outermost first.

    A vector whose copies are in this process is followed by the layers of its first copy.

    Examples:
        >>> from masa_like import make_env
        >>> from masa_like.wrappers import OneHotObsWrapper
        >>> print(describe(make_env("colour_grid_world", "cmdp", wrappers=[OneHotObsWrapper])))
        layer              observations                   actions
        OneHotObsWrapper   Box(0.0, 1.0, (81,), float32)  Discrete(5)
        RewardMonitor      Discrete(81)                   Discrete(5)
        ConstraintMonitor  Discrete(81)                   Discrete(5)
        CumulativeCostEnv  Discrete(81)                   Discrete(5)
        LabelledEnv        Discrete(81)                   Discrete(5)
        TimeLimit          Discrete(81)                   Discrete(5)
        ColourGridWorld    Discrete(81)                   Discrete(5)
    """
    if hasattr(env, "make_vec"):  # A Task.
        with closing(env.make()) as made:
            return describe(made)
    return table([("layer", "observations", "actions"), *_rows(env)])


def stack_of(env: Env) -> list[Any]:
    """Return the layers of an environment, outermost first, and refuse anything else."""
    if isinstance(env, type) or not all(hasattr(env, name) for name in ("step", "action_space")):
        raise InvalidTypeError(f"Expected an environment, such as make_env returns, not {env!r}.")
    # An environment may keep a simulator that is no layer under the name `env`.
    return [layer for layer in layers(env) if hasattr(layer, "action_space")]


def _rows(env: Env) -> Iterator[tuple[str, str, str]]:
    stack = stack_of(env)
    for layer in stack:
        yield type(layer).__name__, str(layer.observation_space), str(layer.action_space)
    if copies := vars(stack[-1]).get("envs"):
        yield from _rows(copies[0])


def table(rows: Sequence[Sequence[str]]) -> str:
    """Align cells in columns. A very wide cell pushes the rest of its own row along."""
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [
        max(len(cell) for cell in column if len(cell) <= _WIDEST_CELL)
        for column in zip(*cells, strict=True)
    ]
    return _Text("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


_LONGEST_VALUE = 40


@dataclass(eq=False)
class LayerStep:
    """One call of one layer's `step`. Its values are copies, taken at the time.

    Attributes:
        name: The layer's class name.
        depth: The number of layers outside it.
        action: What it received.
        result: What it returned.
    """

    name: str
    depth: int
    action: Any
    result: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class StepTrace:
    """What `trace_step` saw. It prints as a table.

    Attributes:
        result: What `env.step(action)` returned, to carry on with.
        steps: Each call of a layer's `step`, in the order in which they began. A layer that
            repeats actions gives the layers inside it several.
    """

    result: Any
    steps: tuple[LayerStep, ...]

    def __repr__(self) -> str:
        rows = [("layer", "action", "observation", "reward", "ended", "info")]
        for at, step in enumerate(self.steps):
            obs, reward, *_, info = step.result
            values = map(_brief, (step.action, obs, reward))
            changes = _changes(self._info_received(at), info)
            rows.append((step.name, *values, _ending(step.result), changes))  # type: ignore[arg-type]
        return str(table(rows))

    def _info_received(self, at: int) -> object:
        """Return the last info that the step at this position got from inside."""
        info, depth = {}, self.steps[at].depth
        for later in self.steps[at + 1 :]:
            if later.depth <= depth:
                break
            if later.depth == depth + 1:
                info = later.result[-1]
        return info


def trace_step(env: Env, action: Action) -> StepTrace:
    """Take one real step, and note what each layer received and returned.

    The episode moves on just as under `env.step(action)`. In the printed table, the actions go
    down and the results come up. Its last column has the keys of `info` that the layer added
    (+), changed (~) or dropped (-).

    Examples:
        >>> from masa_like import make_env
        >>> env = make_env("colour_grid_world", "cmdp", 1, env_kwargs={"slip_prob": 0.0})
        >>> _ = env.reset(seed=0)
        >>> trace = trace_step(env, 2)
        >>> print(trace)
        layer              action  observation  reward  ended      info
        RewardMonitor      2       9            0.0     truncated  +metrics
        ConstraintMonitor  2       9            0.0     truncated  +constraint
        CumulativeCostEnv  2       9            0.0     truncated  +cost
        LabelledEnv        2       9            0.0     truncated  +labels
        TimeLimit          2       9            0.0     truncated
        ColourGridWorld    2       9            0.0     no
        >>> obs, reward, terminated, truncated, info = trace.result
    """
    steps: list[LayerStep] = []
    with ExitStack() as watched:
        for depth, layer in enumerate(stack_of(env)):
            note = partial(_note_step, steps, type(layer).__name__, depth)
            watched.enter_context(watching(layer, "step", note))
        result = env.step(action)
    return StepTrace(result, tuple(step for step in steps if step.result))


def _note_step(
    steps: list[LayerStep],
    name: str,
    depth: int,
    step: Any,
    action: Action,
    *more: object,
    **named: Any,
) -> object:
    steps.append(noted := LayerStep(name, depth, snapshot(action)))
    result = step(action, *more, **named)
    noted.result = snapshot(result)
    return result


def _brief(value: object) -> str:
    with np.printoptions(precision=3, threshold=6, edgeitems=2, legacy="1.25"):
        text = " ".join(str(round(value, 6) if isinstance(value, float) else value).split())
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def _ending(result: tuple[Any, ...]) -> str:
    # Stable-Baselines3's vectors return four values, and Safety-Gymnasium six.
    names = ("done",) if len(result) == 4 else ("terminated", "truncated")
    flags = zip(names, result[-1 - len(names) : -1], strict=True)
    return ", ".join(name for name, flag in flags if np.any(flag)) or "no"


def _changes(before: object, after: object) -> str:
    if not isinstance(before, Mapping) or not isinstance(after, Mapping):
        return ""
    added = [f"+{key}" for key in after if key not in before]
    changed = [f"~{key}" for key in after if key in before and not _same(before[key], after[key])]
    return " ".join([*added, *changed, *(f"-{key}" for key in before if key not in after)])


def _same(one: Any, other: Any) -> bool:
    """Compare two snapshots. Their leaves are the same objects, unless a layer replaced one."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, np.ndarray):
        return one.shape == other.shape and bool(one.tobytes() == other.tobytes())
    return isinstance(one, int | float | str | frozenset | np.generic) and bool(one == other)
