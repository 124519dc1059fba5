"""The syntax tree of guards, LTL formulas and PCTL queries."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NoReturn

from masa_like.errors import FormulaError, InvalidTypeError, InvalidValueError
from masa_like.labels import Labels, Signs, as_labels
from masa_like.logic.limits import check_nesting


class Formula:
    """A node of the tree. It is immutable, and compares by its structure."""

    children: tuple["Formula", ...] = ()
    _depth = 0

    def _adopt(self, *children: "Formula") -> None:
        for child in children:
            if not isinstance(child, Formula):
                raise InvalidTypeError(
                    f"{type(self).__name__} takes formulas, such as Atom('lava'), not {child!r}."
                )
        depth = 1 + max((child._depth for child in children), default=0)
        check_nesting(depth)
        vars(self).update(children=children, _depth=depth)

    def sat(self, labels: Iterable[str]) -> bool:
        """Return whether a state with these labels satisfies the formula.

        Examples:
            >>> And(Atom("bomb"), Neg(Atom("medic"))).sat({"bomb"})
            True
        """
        return holds(self, as_labels(labels, "labels"))

    def __bool__(self) -> NoReturn:
        # `Atom("a") or Atom("b")` would silently drop one side.
        raise InvalidTypeError(
            "Python's and, or and not do not combine formulas. Use And, Or and Neg."
        )


@dataclass(frozen=True)
class Truth(Formula):
    """Holds in every state."""


@dataclass(frozen=True)
class Atom(Formula):
    """Holds in a state that has the label."""

    label: str

    def __post_init__(self) -> None:
        if not isinstance(self.label, str):
            raise InvalidTypeError(f"Atom takes a label, as a str, not {self.label!r}.")


@dataclass(frozen=True)
class _Unary(Formula):
    operand: Formula

    def __post_init__(self) -> None:
        self._adopt(self.operand)


@dataclass(frozen=True)
class _Binary(Formula):
    left: Formula
    right: Formula

    def __post_init__(self) -> None:
        self._adopt(self.left, self.right)


@dataclass(frozen=True, init=False)
class _Chain(Formula):
    operands: tuple[Formula, ...]

    def __init__(self, *operands: Formula) -> None:
        if not operands:
            raise InvalidValueError(f"{type(self).__name__} needs at least one formula.")
        # Flattened, so that a long chain built in pairs does not count as deep.
        groups = (each.children if type(each) is type(self) else (each,) for each in operands)
        self._adopt(*(operand for group in groups for operand in group))
        vars(self).update(operands=self.children)


class Neg(_Unary):
    """Holds where its operand does not."""


class And(_Chain):
    """Holds where all its operands do."""


class Or(_Chain):
    """Holds where any of its operands does."""


class Implies(_Binary):
    """Holds where `right` does, or `left` does not."""


class Iff(_Binary):
    """Holds where both sides agree."""


@dataclass(frozen=True)
class Until(_Binary):
    """`right` holds at some step from `first` to `last`, and `left` at every step before that.

    The present is step 0, and a `last` of None means no end. Every temporal operator is read
    as this one: `F a` is `true U a`, `X a` is `true U[1:1] a`, and `G a` is `!(true U !a)`.
    """

    first: int = 0
    last: int | None = None


@dataclass(frozen=True)
class Since(_Binary):
    """`right` held from `first` to `last` steps ago, and `left` at every step after that.

    Every past operator is read as this one: `once a` is `true since a`, `previous a` is
    `once[1:1] a`, and `historically a` is `!once !a`.
    """

    first: int = 0
    last: int | None = None


@dataclass(frozen=True)
class Probability(Formula):
    """PCTL's `P` operator, over `path` or, if `negated`, over its complement.

    Attributes:
        path: Both of its sides are state formulas, which may hold further `Probability` nodes.
        negated: True for `G`, `W` and `R`. The greatest chance of these is 1 minus the *least*
            chance of `path`.
        comparison: "<=", "<", ">=" or ">". It is None for `=?`, which only the root can be.
        threshold: What the chance is compared with, or None for `=?`.
        optimum: "min" for `Pmin`, "max" for `Pmax`, and None for `P`.
    """

    path: Until
    negated: bool = False
    comparison: Literal["<=", "<", ">=", ">"] | None = None
    threshold: float | None = None
    optimum: Literal["min", "max"] | None = None

    def __post_init__(self) -> None:
        self._adopt(self.path)


def negate(formula: Formula) -> Formula:
    return formula.operand if isinstance(formula, Neg) else Neg(formula)


def walk(formula: Formula) -> Iterator[Formula]:
    """Yield each node once, parents first and from left to right."""
    seen, stack = set(), [formula]
    while stack:
        if id(node := stack.pop()) not in seen:
            seen.add(id(node))
            yield node
            stack.extend(reversed(node.children))


def labels_of(formula: Formula) -> tuple[str, ...]:
    """Return the labels that a formula names, in order of appearance."""
    return tuple(dict.fromkeys(node.label for node in walk(formula) if isinstance(node, Atom)))


def is_temporal(formula: Formula) -> bool:
    return any(isinstance(node, Until | Since) for node in walk(formula))


def labels_of_the_present(formula: Formula) -> set[str]:
    """Return the labels that stand outside every operator that looks ahead."""
    if isinstance(formula, Atom | Until):
        return {formula.label} if isinstance(formula, Atom) else set()
    return set().union(*map(labels_of_the_present, formula.children))


def labels_with_edges(formula: Formula) -> set[str]:
    """Return each label whose change the formula looks for, as `!a & X a` does."""
    pairs = (node.operands for node in walk(formula) if isinstance(node, And))
    changes = (x for own in pairs for x in own if Until(Truth(), negate(x), 1, 1) in own)
    return {label for change in changes for label in labels_of(change)}


def rules_of(formula: Formula) -> Iterator[Formula]:
    """Yield formulas whose conjunction is `formula`. Each is cheaper to follow alone."""
    match formula:
        case And(operands):
            for operand in operands:
                yield from rules_of(operand)
        case Neg(Or(operands)):
            for operand in operands:
                yield from rules_of(negate(operand))
        case Neg(Until(Truth(), forbidden, first, last)):
            for rule in rules_of(negate(forbidden)):
                yield Neg(Until(Truth(), negate(rule), first, last))
        case _:
            yield formula


def signs(formula: Formula, wanted: bool = True) -> Signs:
    """Return each label with whether its holding helps the formula to be `wanted`, or both."""
    queue, seen = [(formula, wanted)], set()
    for node, helps in queue:
        if (id(node), helps) not in seen:
            seen.add((id(node), helps))
            for at, child in enumerate(node.children):
                flips = isinstance(node, Neg) or (isinstance(node, Implies) and at == 0)
                both = (True, False) if isinstance(node, Iff) else (helps != flips,)
                queue += [(child, sign) for sign in both]
    return frozenset((node.label, helps) for node, helps in queue if isinstance(node, Atom))


def holds(formula: Formula, labels: Labels) -> bool:
    """Evaluate a formula without temporal or `P` operators in one state."""
    match formula:
        case Atom(label):
            return label in labels
        case Truth():
            return True
        case Neg(operand):
            return not holds(operand, labels)
        case And(operands):
            return all(holds(operand, labels) for operand in operands)
        case Or(operands):
            return any(holds(operand, labels) for operand in operands)
        case Implies(left, right):
            return not holds(left, labels) or holds(right, labels)
        case Iff(left, right):
            return holds(left, labels) == holds(right, labels)
    raise FormulaError("One state's labels cannot decide a temporal or P operator.")
