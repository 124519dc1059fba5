"""A table of the layers of a stack."""

from collections.abc import Iterator, Sequence
from typing import Any

from masa_like.errors import InvalidTypeError
from masa_like.wrappers.base import layers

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
    return table([("layer", "observations", "actions"), *_rows(env)])


def stack_of(env: Any) -> list[Any]:
    """Return the layers of an environment, outermost first, and refuse anything else."""
    if isinstance(env, type) or not all(hasattr(env, name) for name in ("step", "action_space")):
        raise InvalidTypeError(f"Expected an environment, such as make_env returns, not {env!r}.")
    # An environment may keep a simulator that is no layer under the name `env`.
    return [layer for layer in layers(env) if hasattr(layer, "action_space")]


def _rows(env: Any) -> Iterator[tuple[str, str, str]]:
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
