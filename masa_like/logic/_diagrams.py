"""Decision diagrams over labels (Bryant, 1986), with any numbers at their leaves.

A state's edges are one diagram whose leaves are its targets. So the cost of an automaton does
not double with each label, as that of a table over all sets of labels would.

A diagram is an int: the index of its top node or, if negative, the leaf `~number`.
"""

from collections.abc import Callable, Iterator, Sequence

from masa_like.logic.limits import Work

Node = tuple[int, int, int]
"""The index of the label tested, then the diagram if it is absent, and if it is present."""

Operation = Callable[[int, int], int]
FALSE, TRUE = ~0, ~1


class Diagrams:
    """A store in which equal diagrams are the same int, and children come before parents."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.nodes: list[Node] = []
        self._indices: dict[Node, int] = {}

    def node(self, level: int, absent: int, present: int) -> int:
        if absent == present:
            return absent
        node = level, absent, present
        index = self._indices.setdefault(node, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
        return index

    def pointwise(
        self,
        settle: Callable[[int, int], int | None],
        sources: tuple[Sequence[Node], Sequence[Node]] | None = None,
    ) -> Operation:
        """Lift an operation on leaves to diagrams, from this store or else from `sources`.

        `settle` gives the result for two leaves, and for any pair that needs no descent.
        """
        left_nodes, right_nodes = sources or (self.nodes, self.nodes)
        done: dict[tuple[int, int], int] = {}

        def apply(left: int, right: int) -> int:
            result = done.get((left, right))
            if result is None:
                result = settle(left, right)
                if result is None:
                    level, absent, present = split(left_nodes, left, right_nodes, right)
                    result = self.node(level, apply(*absent), apply(*present))
                self.work.spend()
                done[left, right] = result
            return result

        return apply

    def copier(
        self, source: Sequence[Node], new_leaf: Callable[[int], int]
    ) -> Callable[[int], int]:
        """Return a function that copies a diagram of `source` here, and replaces its leaves."""
        done: dict[int, int] = {}

        def copy(diagram: int) -> int:
            if diagram < 0:
                return new_leaf(diagram)
            if diagram not in done:
                level, absent, present = source[diagram]
                done[diagram] = self.node(level, copy(absent), copy(present))
            return done[diagram]

        return copy


def split(
    left_nodes: Sequence[Node], left: int, right_nodes: Sequence[Node], right: int
) -> tuple[int, tuple[int, int], tuple[int, int]]:
    """Return the first label that either diagram tests, and the pair without it and with it."""
    if left < 0:
        level, absent, present = right_nodes[right]
        return level, (left, absent), (left, present)
    level, absent, present = left_nodes[left]
    if right >= 0:
        other_level, other_absent, other_present = right_nodes[right]
        if other_level == level:
            return level, (absent, other_absent), (present, other_present)
        if other_level < level:
            return other_level, (left, other_absent), (left, other_present)
    return level, (absent, right), (present, right)


def leaves(nodes: Sequence[Node], diagram: int, seen: set[int]) -> Iterator[int]:
    """Yield the leaves of a diagram that are not yet in `seen`, and add all that it visits."""
    stack = [diagram]
    while stack:
        if (top := stack.pop()) not in seen:
            seen.add(top)
            if top < 0:
                yield top
            else:
                _, absent, present = nodes[top]
                stack += present, absent


def settle_and(left: int, right: int) -> int | None:
    if left in (FALSE, right) or right == TRUE:
        return left
    return right if right == FALSE or left == TRUE else None


def settle_or(left: int, right: int) -> int | None:
    if left in (TRUE, right) or right == FALSE:
        return left
    return right if right == TRUE or left == FALSE else None
