"""The immutable form of an automaton, which monitors share."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from masa_like.logic._diagrams import Node, leaves


@dataclass(frozen=True, repr=False)
class Machine:
    """A complete deterministic automaton whose states are 0, 1, 2 and so on.

    Attributes:
        labels: What the levels of the nodes stand for.
        nodes: The nodes of all diagrams.
        roots: For each state, the diagram that gives its successor.
        initial: The state before any labels are read.
        violations: The violation states.
        unmet: The other states in which a trace may not end. A safety automaton has none.
    """

    labels: tuple[str, ...]
    nodes: tuple[Node, ...]
    roots: tuple[int, ...]
    initial: int
    violations: frozenset[int]
    unmet: frozenset[int] = frozenset()

    def successor(self, state: int, labels: Container[str]) -> int:
        diagram = self.roots[state]
        while diagram >= 0:
            level, absent, present = self.nodes[diagram]
            diagram = present if self.labels[level] in labels else absent
        return ~diagram

    def targets(self, state: int) -> list[int]:
        """Return the successors of a state, in order."""
        return sorted(~leaf for leaf in leaves(self.nodes, self.roots[state], set()))

    def steps_to_violation(self) -> int | None:
        """Return the earliest step at which a trace can violate, or None if none can."""
        steps: dict[int, int] = {}
        for state, before in self.reachable([self.initial]).items():
            steps[state] = steps.get(before, -2) + 1
        return min((steps[state] for state in self.violations & steps.keys()), default=None)

    def reachable(self, starts: Iterable[int]) -> dict[int, int]:
        """Map each state that `starts` lead to, breadth first, to the state it was found from."""
        queue = list(starts)
        found_from = {state: state for state in queue}
        seen = {~state for state in queue}
        for state in queue:
            for leaf in leaves(self.nodes, self.roots[state], seen):
                found_from[~leaf] = state
                queue.append(~leaf)
        return found_from
