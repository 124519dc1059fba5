"""Catching labels that would never hold, and so never cost anything."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType

from masa_like._checks import did_you_mean, names_in, near_matches
from masa_like.constraints.constraint import Constraint
from masa_like.constraints.cost_when import CostWhen
from masa_like.constraints.formula import FormulaMonitor
from masa_like.constraints.monitor import declared_labels
from masa_like.errors import UnknownNameError
from masa_like.labels import CostFn, LabelCost, Labels, SignalLabel, Signs

_FIX = " If the label is right, list it in known_labels=."
_MOST_ITEMS = 1000
# What a cost function may raise on labels that it does not expect.
_REFUSALS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    TypeError,
    ValueError,
)


def named_labels(constraint: Constraint) -> Labels:
    """Return the labels that a constraint declares, without its comparisons and paths."""
    declared = declared_labels(constraint.monitor)
    return frozenset(label for label in declared if not isinstance(label, SignalLabel))


def check_labels(named: Iterable[str], known: Labels) -> None:
    for label in sorted(set(named) - known):
        raise UnknownNameError(
            f"The environment has no label {label!r}.{did_you_mean(label, known)}{_FIX}"
        )


def check_produced(produced: Labels, known: Labels) -> None:
    """Refuse a label from `label_fn` that is a near miss of one in `known_labels`."""
    for label in sorted(produced - known):
        if matches := near_matches(label, known - produced, cutoff=0.75):
            raise UnknownNameError(
                f"label_fn gave {label!r}, which known_labels lacks."
                f"{did_you_mean(label, matches)}{_FIX}"
            )


def joined_operators(constraint: Constraint, known: Collection[str]) -> dict[str, str]:
    """Map each label that would show a word such as `Xdoor` to be `X door`, to the error."""
    monitor = constraint.monitor
    if not isinstance(monitor, FormulaMonitor) or monitor.formula is None:
        return {}
    if not any(label.startswith(("F", "G", "X")) for label in monitor.labels):
        return {}
    from masa_like.logic.parser import joined_words

    return {
        rest: f"The formula reads {word} as one label, but the environment has {rest!r}. For the "
        f'operator, put in the space: {fixed}. For a label, write "{word}".'
        for rest, (word, fixed) in joined_words(monitor.formula).items()
        if word not in known
    }


def check_cost_fn(cost_fn: CostFn, known: Labels) -> None:
    """Refuse a function that charges a near miss of a label, and not the label itself."""
    for text, matches in near_misses(cost_fn, known):
        raise UnknownNameError(
            f"cost_fn mentions {text!r}, but the environment has no such label."
            f"{did_you_mean(text, matches)}{_FIX}"
        )


def labels_read(cost_fn: CostFn | None, names: Collection[str]) -> set[str]:
    """Return those of `names` that change a plain cost function's cost, by trying them."""
    if cost_fn is None or isinstance(cost_fn, LabelCost | CostWhen):
        return set()
    return {name for name in names if _reads(cost_fn, name, set(names))}


def signs_by_trying(cost_fn: CostFn | None, names: Collection[str]) -> Signs:
    """Return which of `names` lower a plain cost function's cost, and which raise it."""
    read, signs = labels_read(cost_fn, names), set()
    others = mentioned_texts(cost_fn) | read
    for name in read:
        for beside in _contexts(others - {name}):
            with suppress(*_REFUSALS):
                without, with_it = (cost_fn(frozenset(x)) for x in (beside, {name, *beside}))  # type: ignore[misc]
                if without != with_it:
                    signs.add((name, bool(with_it < without)))
    return frozenset(signs)


def _contexts(others: set[str]) -> tuple[set[str], ...]:
    """Return the sets of other labels beside which a label is tried."""
    return set(), others, *({other} for other in sorted(others)[:64])


def near_misses(cost_fn: CostFn, known: Labels) -> Iterator[tuple[str, list[str]]]:
    """Yield the texts that look like a label and act as one. One function may serve many tasks."""
    mentioned = mentioned_texts(cost_fn)
    for text in sorted(mentioned - known):
        matches = near_matches(text, known - mentioned, cutoff=0.75)
        if matches and _reads(cost_fn, text, mentioned):
            yield text, matches


def _reads(cost_fn: CostFn, text: str, mentioned: set[str]) -> bool:
    """Return whether the text, as a label, gives another cost than a made-up label does."""

    def cost(labels: set[str]) -> str:
        try:
            return repr(cost_fn(frozenset(labels)))
        except _REFUSALS as error:
            return type(error).__name__

    for beside in _contexts(mentioned - {text}):
        # Twice each, so that noise or a count of calls is not taken for a difference.
        costs = [cost({label, *beside}) for label in (text, "?", "?", text)]
        if costs[0] == costs[3] != costs[1] == costs[2]:
            return True
    return False


def mentioned_texts(cost_fn: object) -> set[str]:
    """Return the strings in a function's code, and in the values and functions that it uses."""
    if cost_fn is None or isinstance(cost_fn, LabelCost | CostWhen):
        return set()
    logic = sys.modules.get("masa_like.logic")  # Without it, nothing is an automaton's cost.
    if logic is not None and isinstance(cost_fn, logic.DFACostFn):
        return set()
    texts, seen, layer = set[str](), dict[int, object](), [cost_fn]
    for _ in range(6):
        fresh = {id(value): value for value in layer if id(value) not in seen}
        seen |= fresh
        texts |= {value for value in fresh.values() if isinstance(value, str)}
        layer = [part for value in fresh.values() for part in _parts(value, value is cost_fn)]
    return texts


def _parts(value: object, is_top: bool) -> Iterable[object]:
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell)]
        used = [value.__globals__.get(name) for name in names_in(value.__code__)]
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        return value.__code__, *defaults, *cells, *used
    if isinstance(value, partial):
        return value.func, *value.args, *value.keywords.values()
    if isinstance(value, MethodType):
        return value.__func__, *getattr(value.__self__, "__dict__", {}).values()
    if isinstance(value, CodeType):
        return value.co_consts
    if isinstance(value, dict | list | tuple | set | frozenset) and len(value) <= _MOST_ITEMS:
        return (*value, *value.values()) if isinstance(value, dict) else tuple(value)
    if is_top or isinstance(value, LabelCost):
        return *getattr(value, "__dict__", {}).values(), *vars(type(value)).values()
    return ()


def _is_filled(cell: CellType) -> bool:
    return cell != CellType()
