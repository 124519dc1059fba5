"""The labels and costs of the Point tasks."""

from typing import Any

from masa_like.labels import LabelCost, Labels

# By letter, whose bits are `UNSAFE` and `AT_GOAL`.
GOAL_LETTERS = tuple(map(frozenset, ((), ("hazard",), ("goal",), ("goal", "hazard"))))
CIRCLE_LETTERS = tuple(map(frozenset, ((), ("out_of_bounds",))))


def goal_label_fn(obs: Any, env: Any) -> Labels:
    """Give `hazard` inside a hazard, and `goal` to the step that reaches a goal."""
    return env.labels  # type: ignore[no-any-return]


def circle_label_fn(obs: Any, env: Any) -> Labels:
    """Give `out_of_bounds` beyond a boundary."""
    return env.labels  # type: ignore[no-any-return]


goal_cost_fn, circle_cost_fn = LabelCost("hazard"), LabelCost("out_of_bounds")
goal_label_fn.names = GOAL_LETTERS[-1]  # type: ignore[attr-defined]
circle_label_fn.names = CIRCLE_LETTERS[-1]  # type: ignore[attr-defined]
