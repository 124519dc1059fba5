"""The most that any episode of a model can collect."""

import numpy as np

from masa_like._arrays import Floats
from masa_like.models import TabularMDP

_MOST_WORK = 50_000_000


def greatest_total(model: TabularMDP, horizon: int, gains: Floats) -> Floats:
    """Return, for each start state, a bound on the sum of the transitions' `gains` on any path.

    It is the longest path, unless the model is large: the steps past a fixed amount of work then
    each add the greatest gain.
    """
    starts = model._offsets[: -1 : model.n_actions]
    goes_on = ~model.terminal[model._successors]
    totals = np.zeros(model.n_states)
    exact_steps = min(horizon, _MOST_WORK // len(gains))
    for _ in range(exact_steps):
        longer = np.maximum.reduceat(gains + goes_on * totals[model._successors], starts)
        if np.array_equal(longer, totals):
            return totals
        totals = longer
    return totals + (horizon - exact_steps) * max(float(gains.max()), 0.0)
