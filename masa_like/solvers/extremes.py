"""The most that any episode of a model can collect, and the labels that it can meet."""

import numpy as np

from masa_like._arrays import Floats
from masa_like.labels import Labels
from masa_like.models import TabularMDP

_MOST_WORK = 50_000_000
_MOST_SWEEPS = 1_000


def greatest_total(model: TabularMDP, horizon: int, gains: Floats) -> Floats:
    """Return, for each start state, a bound on the sum of the transitions' `gains` on any path.

    It is the longest path, unless the model is large or the horizon long. The steps past a fixed
    amount of work then each add the most that the last sweep added to any state, which no later
    sweep can exceed.
    """
    starts = model._offsets[: -1 : model.n_actions]
    goes_on = ~model.terminal[model._successors]
    totals, growth = np.zeros(model.n_states), float(gains.max())
    exact_steps = min(horizon, _MOST_SWEEPS, _MOST_WORK // len(gains))
    for _ in range(exact_steps):
        longer = np.maximum.reduceat(gains + goes_on * totals[model._successors], starts)
        if np.array_equal(longer, totals):
            return totals
        totals, growth = longer, float((longer - totals).max())
    return totals + (horizon - exact_steps) * max(growth, 0.0)


def reachable_labels(model: TabularMDP) -> Labels:
    """Return the labels of the states that some path from a start enters."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    offsets = model._offsets[:: model.n_actions]
    goes_on = np.repeat(~model.terminal, np.diff(offsets)) & (model._probabilities > 0)
    # Copies, as they change below; and of 32 bits, as older SciPy takes no others.
    edges = goes_on.astype(np.float64), model._successors.astype("i4"), offsets.astype("i4")
    graph = csr_array(edges, shape=(model.n_states,) * 2)
    graph.eliminate_zeros()
    steps = dijkstra(graph, indices=np.flatnonzero(model.initial), min_only=True)
    labelling = model._labelling
    letters = np.unique(labelling.letter_of[np.isfinite(steps)])
    return frozenset[str]().union(*(labelling.letters[at] for at in letters))
