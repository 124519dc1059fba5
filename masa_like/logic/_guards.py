"""The guard of an edge as short text (Minato, 1992)."""

import re
from collections.abc import Callable, Sequence

from masa_like.errors import LimitError
from masa_like.labels import SignalLabel
from masa_like.logic._diagrams import FALSE, TRUE, Diagrams, Node, settle_and, settle_or, split
from masa_like.logic.expressions import comparison_of
from masa_like.logic.limits import Work

Cube = tuple[tuple[int, bool], ...]
"""A conjunction: the index of each label in it, and whether that label is present."""

_MOST_CUBES = 4096
_PLAIN_LABEL = re.compile(r"(?!(and|or|not|true|false)$)[a-z_][a-z0-9_]*")


def quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def label_text(label: str) -> str:
    """Return a label as a formula must spell it."""
    if isinstance(label, SignalLabel):
        return str(label) if comparison_of(label) is None else f"({label})"
    return label if _PLAIN_LABEL.fullmatch(label) else quoted(label)


def guard_text(
    nodes: Sequence[Node],
    diagram: int,
    target: int,
    name: Callable[[int], str],
    true: str = "true",
) -> str:
    """Return the condition under which a diagram leads to `target`, with `name` for labels."""
    covers = _Covers()
    guard = covers.store.copier(nodes, lambda leaf: TRUE if ~leaf == target else FALSE)(diagram)
    if guard == TRUE:
        return true
    texts = []
    # The complement of a conjunction of many rules is far shorter than the conjunction.
    for shape, function in (("{}", guard), ("!({})", covers.negate(guard))):
        if (cubes := covers.cover(function, function)[1]) is not None:
            terms = (" & ".join("!" * (not on) + name(at) for at, on in cube) for cube in cubes)
            texts.append(shape.format(" | ".join(terms)))
            if len(cubes) <= 2:
                break
    if not texts:
        raise LimitError(
            f"A guard has more than {_MOST_CUBES:,} terms, too many to write out. "
            "Split the rule into several named constraints."
        )
    return min(texts, key=len)


class _Covers:
    """Finds disjunctions of cubes from which nothing can be dropped."""

    def __init__(self) -> None:
        self.store = Diagrams(Work())
        self._and, self._or = self.store.pointwise(settle_and), self.store.pointwise(settle_or)
        self.negate = self.store.copier(self.store.nodes, {TRUE: FALSE, FALSE: TRUE}.__getitem__)
        self._found: dict[tuple[int, int], tuple[int, list[Cube] | None]] = {}

    def cover(self, least: int, most: int) -> tuple[int, list[Cube] | None]:
        """Return a function between two others, and its cubes, or None if they are too many."""
        if least == FALSE:
            return FALSE, []
        if most == TRUE:
            return TRUE, [()]
        if (least, most) not in self._found:
            self._found[least, most] = self._cover_anew(least, most)
        return self._found[least, most]

    def _cover_anew(self, least: int, most: int) -> tuple[int, list[Cube] | None]:
        nodes, both, either, not_ = self.store.nodes, self._and, self._or, self.negate
        level, (least_off, most_off), (least_on, most_on) = split(nodes, least, nodes, most)
        off, off_cubes = self.cover(both(least_off, not_(most_on)), most_off)
        on, on_cubes = self.cover(both(least_on, not_(most_off)), most_on)
        uncovered = either(both(least_off, not_(off)), both(least_on, not_(on)))
        rest, rest_cubes = self.cover(uncovered, both(most_off, most_on))
        function = either(self.store.node(level, off, on), rest)
        if off_cubes is None or on_cubes is None or rest_cubes is None:
            return function, None
        cubes = [((level, False), *cube) for cube in off_cubes]
        cubes += [((level, True), *cube) for cube in on_cubes] + rest_cubes
        self.store.work.spend(len(cubes) // 4)
        return function, cubes if len(cubes) <= _MOST_CUBES else None
