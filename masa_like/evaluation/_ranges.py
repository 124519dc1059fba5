"""What an episode could return or cost, beyond what a sample happened to show."""

import math

import numpy as np

from masa_like.constraints import Constraint, CostBound
from masa_like.constraints.monitor import NO_INFO, Accumulator
from masa_like.solvers.extremes import greatest_total
from masa_like.solvers.task import Task


def return_range(task: Task | None) -> tuple[float, float]:
    """Return the least and the greatest return. Without a model the range is empty."""
    if task is None:
        return math.inf, -math.inf
    model, starts = task.model, task.model.initial > 0
    loss, gain = (greatest_total(model, task.horizon, sign * model._rewards) for sign in (-1, 1))
    return -float(loss[starts].max()), float(gain[starts].max())


def greatest_cost(part: Constraint, task: Task | None, n_states: int, most_costly: float) -> float:
    """Return the greatest total cost that an interval should allow for.

    Args:
        part: The constraint.
        task: The finite task, if there is one.
        n_states: The most states that an episode sees.
        most_costly: The greatest cost of a single state in the sample.
    """
    if task is not None and isinstance(part.monitor, Accumulator):
        model, labelling = task.model, task.model._labelling
        by_letter = [part.monitor.start(letter, NO_INFO)[1] for letter in labelling.letters]
        costs = np.array(by_letter)[labelling.letter_of]
        totals = costs + greatest_total(model, task.horizon, costs[model._successors])
        return float(totals[model.initial > 0].max())
    # A sample without a cost gives no scale, so it takes the usual one. Where a verdict hangs on
    # the figure, every state of an unseen episode may be as dear as the most_costly seen.
    return (most_costly or 1.0) * (n_states if isinstance(part.bound, CostBound) else 1)
