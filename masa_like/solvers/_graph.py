"""What the shape of a model decides alone: probabilities of 0 and 1, and end components.

The algorithms are those of Baier and Katoen, "Principles of Model Checking", section 10.6.
A *choice* is a state with one action, which is a row of the transition matrix.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

Floats = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Matrix: TypeAlias = "csr_array[np.float64]"


class Decided(NamedTuple):
    """The states whose chance is exactly 0, exactly 1, and neither.

    Attributes:
        groups: A number from 0 up for each undecided state, shared within an end component.
    """

    never: Mask
    surely: Mask
    groups: Indices


def spans(offsets: Indices, rows: Indices) -> Indices:
    """Return the positions `offsets[row]:offsets[row + 1]` of all `rows`, end to end."""
    stops = offsets[rows + 1]
    lengths = stops - offsets[rows]
    shifts = (stops - lengths.cumsum()).repeat(lengths)
    positions: Indices = shifts + np.arange(len(shifts))
    return positions


def components(sources: Indices, targets: Indices, size: int, *, strong: bool) -> Indices:
    """Number the connected components of the graph with these edges."""
    graph = csr_array((np.ones(len(sources)), (sources, targets)), shape=(size, size))
    return connected_components(graph, connection="strong" if strong else "weak")[1]


def decide(matrix: Matrix, left: Mask, right: Mask, maximise: bool) -> Decided:
    """Analyse `left U right`, for the policy that maximises its chance or else minimises it."""
    n_actions = matrix.shape[0] // len(left)
    graph = Graph(matrix, np.arange(len(left)).repeat(n_actions))
    allowed = (left & ~right).repeat(n_actions)
    if maximise and n_actions > 1:
        return _decide_greatest(graph, right, allowed)
    attract = graph.can_reach if n_actions == 1 else graph.cannot_avoid
    never = ~attract(right, allowed.copy())
    surely = ~graph.can_reach(never, allowed)
    # No end component is left: a policy could stay in it, so its states would be in `never`.
    return Decided(never, surely, np.arange(np.count_nonzero(~(never | surely))))


def _decide_greatest(graph: "Graph", right: Mask, allowed: Mask) -> Decided:
    never = ~graph.can_reach(right, allowed)
    at_risk = cornered = graph.cannot_avoid(never, allowed)
    while not ((surely := graph.can_reach(right, allowed)) | at_risk).all():
        at_risk = graph.cannot_avoid(~surely, allowed)
    undecided = ~(never | surely)
    if (roaming := undecided & ~cornered).any():
        groups = np.unique(graph.end_components(roaming)[undecided], return_inverse=True)[1]
        return Decided(never, surely, groups)
    return Decided(never, surely, np.arange(np.count_nonzero(undecided)))


class Graph:
    """The transitions, indexed backwards. `allowed` is always a mask of choices.

    `owners` has the state of each choice, in increasing order.
    """

    def __init__(self, matrix: Matrix, owners: Indices) -> None:
        self.n_states, self._owners = matrix.shape[1], owners
        backwards = matrix.tocsc()
        self._offsets, self._choices = backwards.indptr, backwards.indices

    def can_reach(self, target: Mask, allowed: Mask) -> Mask:
        """Return the states from which some path of allowed choices leads to `target`."""
        if not (allowed.any() and target.any()):
            return target.copy()
        # One search from an extra node finds them all. Forbidden edges lead back to that node.
        root, index = self.n_states, self._choices.dtype
        owners = self._owners.astype(index)
        owners[~allowed] = root
        edges = np.concatenate([owners.take(self._choices), target.nonzero()[0]], dtype=index)
        offsets = np.concatenate([self._offsets, [len(edges)]], dtype=index)
        graph = csr_array((np.ones(len(edges)), edges, offsets), shape=(root + 1, root + 1))
        found = np.zeros(root, np.bool_)
        found[breadth_first_order(graph, root, return_predecessors=False)[1:]] = True
        return found

    def cannot_avoid(self, target: Mask, allowed: Mask) -> Mask:
        """Return the states from which every policy may reach `target`.

        Choices that may enter those states are struck from `allowed`, in place.
        """
        found, left = target.copy(), self._counts(allowed)
        frontier: Indices = target.nonzero()[0]
        while frontier.size:
            choices: Indices = self._choices[spans(self._offsets, frontier)]
            choices = _distinct(np.sort(choices[allowed[choices]]))
            allowed[choices] = False
            states = self._owners[choices]
            np.subtract.at(left, states, 1)
            frontier = _distinct(states[left[states] == 0])
            found[frontier] = True
        return found

    def end_components(self, within: Mask) -> Indices:
        """Number the states, alike only within a largest set that a policy can roam for ever."""
        allowed = within[self._owners]
        choices = self._choices
        targets = np.arange(self.n_states).repeat(np.diff(self._offsets))
        while True:
            self.cannot_avoid(self._counts(allowed) == 0, allowed)
            kept = allowed[choices]
            choices, targets = choices[kept], targets[kept]
            sources = self._owners[choices]
            groups = components(sources, targets, self.n_states, strong=True)
            if not (leaving := groups[sources] != groups[targets]).any():
                return groups
            allowed[choices[leaving]] = False

    def _counts(self, allowed: Mask) -> Indices:
        return np.bincount(self._owners[allowed], minlength=self.n_states)


def _distinct(increasing: Indices) -> Indices:
    first = np.ones(len(increasing), np.bool_)
    np.not_equal(increasing[1:], increasing[:-1], out=first[1:])
    return increasing[first]
