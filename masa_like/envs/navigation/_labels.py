"""The labels and costs of the Point tasks."""

from typing import Any

from masa_like._gym import Env, Observation
from masa_like.errors import InvalidTypeError
from masa_like.labels import LabelCost, Labels

# By letter, whose bits are `UNSAFE` and `AT_GOAL`.
GOAL_LETTERS = tuple(map(frozenset, ((), ("hazard",), ("goal",), ("goal", "hazard"))))
CIRCLE_LETTERS = tuple(map(frozenset, ((), ("out_of_bounds",))))


def goal_label_fn(obs: Observation, env: Env) -> Labels:
    """Give `hazard` inside a hazard, and `goal` to the step that reaches a goal."""
    return _labels_of(env, circle=False)


def circle_label_fn(obs: Observation, env: Env) -> Labels:
    """Give `out_of_bounds` beyond a boundary."""
    return _labels_of(env, circle=True)


def _labels_of(env: Any, circle: bool) -> Labels:
    # The other family's labels would pass unnoticed, and cost nothing.
    if getattr(env, "circle", None) is not circle:
        raise InvalidTypeError(
            f"This label_fn is for the {'circle' if circle else 'goal'} tasks, not for "
            f"{type(env).__name__}. Leave label_fn out, to use the environment's own."
        )
    return env.labels  # type: ignore[no-any-return]


goal_cost_fn, circle_cost_fn = LabelCost("hazard"), LabelCost("out_of_bounds")
goal_label_fn.names = GOAL_LETTERS[-1]  # type: ignore[attr-defined]
circle_label_fn.names = CIRCLE_LETTERS[-1]  # type: ignore[attr-defined]
