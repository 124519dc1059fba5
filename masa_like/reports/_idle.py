"""The parts of a rule that no state of a model can turn against a policy."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING

from masa_like.constraints.cost_when import CostWhen
from masa_like.constraints.formula import FormulaMonitor
from masa_like.constraints.monitor import NO_INFO, AnyMonitor
from masa_like.constraints.pctl import PathFormula
from masa_like.core.doubts import REFUSALS
from masa_like.labels import Labels, visible

if TYPE_CHECKING:
    from masa_like.logic.syntax import Formula

Names = tuple[str, ...]
_MOST_MOVES = 50_000


def idle_conditions(monitor: AnyMonitor, letters: Sequence[Labels]) -> Iterator[Names]:
    """Yield the labels of each condition that has its harmless value in all these letters."""
    if isinstance(monitor.cost_fn, CostWhen):
        yield from _idle_in(monitor.cost_fn._tree, True, letters)
    elif isinstance(monitor, PathFormula):
        yield from _idle_in(monitor._path, not monitor._wanted, letters)
    elif isinstance(monitor, FormulaMonitor) and monitor.tree is not None:
        yield from _idle_in(monitor.tree, False, letters)


def _idle_in(formula: "Formula", harmful: bool, letters: Sequence[Labels]) -> Iterator[Names]:
    """`harmful` is the value of the formula that leads to a cost or a violation."""
    from masa_like.logic.syntax import And, Iff, Implies, Neg, Or, holds, is_temporal, labels_of

    # Operators share their operands, so a node may be met many times.
    queue, met = [(formula, harmful)], set()
    for node, bad in queue:
        if (id(node), bad) in met:
            continue
        met.add((id(node), bad))
        if not is_temporal(node):
            if all(holds(node, letter) != bad for letter in letters):
                yield labels_of(node)
                continue
        elif isinstance(node, And | Or):
            # In a & b & X c, a & b is a condition too.
            present = [each for each in node.children if not is_temporal(each)]
            if len(present) > 1:
                queue.append((type(node)(*present), bad))
                queue += [(each, bad) for each in node.children if is_temporal(each)]
                continue
        for at, child in enumerate(node.children):
            flips = isinstance(node, Neg) or (isinstance(node, Implies) and at == 0)
            values = (True, False) if isinstance(node, Iff) else (bad != flips,)
            queue += [(child, value) for value in values]


def can_fail(monitor: AnyMonitor, letters: Sequence[Labels], horizon: int | None) -> bool:
    """Return whether states with these labels, in some order, could have a cost or fail."""
    if monitor.reads_info:
        return True
    read = letters if monitor._reads_end else list(map(visible, letters))
    layer, met, steps = {monitor.initial()}, set[object](), 0
    while layer and (horizon is None or steps <= horizon):
        if len(met) * len(read) > _MOST_MOVES:
            return True  # A doubt needs evidence, and this much is not searched for it.
        met |= layer
        following = set()
        for memory, letter in product(layer, read):
            with suppress(*REFUSALS):  # No state has these labels together.
                target, cost = monitor.step(memory, letter, NO_INFO)
                if cost or not monitor.satisfied(target):
                    return True
                following.add(monitor.canonical(target))
        layer, steps = following - met, steps + 1
    return False
