"""What a constraint asks, in words."""

from masa_like.constraints import Constraint
from masa_like.constraints.accumulators import TotalCost, UnsafeFraction
from masa_like.constraints.cost_when import CostWhen
from masa_like.constraints.formula import FormulaMonitor
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.pctl import AnyCost, PathFormula
from masa_like.constraints.reach_avoid import ReachAvoid
from masa_like.labels import LabelCost, SignalLabel
from masa_like.logic.syntax import (
    And,
    Atom,
    Formula,
    Iff,
    Implies,
    Neg,
    Or,
    Since,
    Truth,
    Until,
    negate,
)


def rule_texts(constraints: ConstraintSet) -> dict[str, str]:
    """Return the text of each by name. That of a lone one is ""."""
    return {name if constraints.named else "": rule_text(x) for name, x in constraints.items()}


def rule_text(part: Constraint) -> str:
    """Return what a constraint asks of an episode."""
    monitor, cost_fn = part.monitor, part.cost_fn
    if (tree := tree_of(part)) is not None:
        # As it was written, with any windows in seconds.
        given = part._origin.options if part._origin else {}
        return " ".join(str(given.get("formula") or text_of(tree)).split())
    if isinstance(cost_fn, CostWhen):
        cost = f"1 where {cost_fn.formula}"
    elif isinstance(cost_fn, LabelCost):
        cost = f"1 where {' | '.join(sorted(cost_fn.labels))}"
    else:
        cost = getattr(monitor, "_source", None) or getattr(cost_fn, "__name__", "its cost_fn")
        cost = "its cost_fn" if cost == "<lambda>" else cost
    if isinstance(monitor, TotalCost):
        return f"total cost <= {monitor.budget:g} (cost: {cost})"
    if isinstance(monitor, UnsafeFraction):
        return f"share of states with a cost <= {part.bound.limit:g} (cost: {cost})"
    if isinstance(monitor, AnyCost):
        return f"no cost (cost: {cost})"
    return (
        "given as an automaton" if isinstance(monitor, FormulaMonitor) else type(monitor).__name__
    )


def tree_of(part: Constraint) -> Formula | None:
    """Return the formula that a constraint amounts to, if there is one."""
    if isinstance(monitor := part.monitor, PathFormula):
        return monitor._path if monitor._wanted else Neg(monitor._path)
    if isinstance(monitor, AnyCost) and isinstance(monitor.cost_fn, CostWhen):
        return Neg(Until(Truth(), monitor.cost_fn._tree))
    if isinstance(monitor, AnyCost) and isinstance(monitor.cost_fn, LabelCost):
        hazards = list(map(Atom, sorted(monitor.cost_fn.labels)))
        return Neg(Until(Truth(), Or(*hazards) if hazards[1:] else hazards[0]))
    if isinstance(monitor, ReachAvoid):
        safe = Neg(Atom(monitor._avoid))
        return Until(safe, And(Atom(monitor._reach), safe))
    return monitor.tree if isinstance(monitor, FormulaMonitor) else None


def text_of(node: Formula, nested: bool = False) -> str:
    """Write a formula with the operators that a user would, in brackets if it is `nested`."""

    def window(of: Until | Since) -> str:
        last = "" if of.last is None else of.last
        return f"[{of.first}:{last}]" if of.first or of.last is not None else ""

    def prefixed(word: str, operand: Formula) -> str:
        text = text_of(operand, True)
        return word + ("" if text.startswith("(") else " ") + text

    parts, sign = node.children, ""
    match node:
        case Atom(label) if not isinstance(label, SignalLabel):
            return label if label.isidentifier() else f'"{label}"'
        case Atom(label):
            return f"({label})" if nested and " " in label else str(label)
        case Truth():
            return "true"
        case Until(Truth(), goal, 1, 1) | Since(Truth(), goal, 1, 1):
            return prefixed("X" if isinstance(node, Until) else "previous", goal)
        case Until(Truth(), goal) | Since(Truth(), goal):
            return prefixed(("F" if isinstance(node, Until) else "once") + window(node), goal)
        case Neg(Until(Truth(), goal) | Since(Truth(), goal) as inner):
            word = "G" if isinstance(inner, Until) else "historically"
            return prefixed(word + window(inner), negate(goal))
        case Neg(Until(guard, Neg(Or((*held, last)))) as inner) if last == negate(guard):
            parts, sign = (Or(*held) if held[1:] else held[0], last), "W" + window(inner)
        case Neg(operand):
            return "!" + text_of(operand, True)
        case Until() | Since():
            sign = ("U" if isinstance(node, Until) else "since") + window(node)
        case _:
            sign = {And: "&", Or: "|", Implies: "->", Iff: "<->"}[type(node)]
    texts = (text_of(part, not isinstance(part, Atom)) for part in parts)
    return ("({})" if nested else "{}").format(f" {sign} ".join(texts))
