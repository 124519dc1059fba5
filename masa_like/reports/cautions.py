"""Warnings for a verdict of "holds" that may not mean what its reader thinks."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from masa_like._checks import did_you_mean
from masa_like.constraints import Constraint, CostBound
from masa_like.constraints.monitor import Monitor, declared_labels
from masa_like.constraints.named import UNNAMED, ConstraintSet, FiniteTask
from masa_like.constraints.spelling import near_misses
from masa_like.core.doubts import Doubt
from masa_like.labels import LabelCost, Labels
from masa_like.models import TabularMDP
from masa_like.models.labelling import Labelling
from masa_like.reports._idle import idle_conditions
from masa_like.solvers.extremes import reachable_labels
from masa_like.solvers.product import Product, Totals

_MOVES_ON = (
    "If the environment moves the agent on within the same step, label the step from its action "
    "or info instead."
)


def left_open(satisfied: object, metrics: Mapping[str, Any]) -> Any:
    """Return 1 for an episode that is satisfied but pending, and else 0. It takes arrays too."""
    return satisfied * metrics.get("pending", 0.0)


def open_obligations(name: str, part: Constraint, risk: float, share: float) -> Iterator[Doubt]:
    """Warn if the bound holds only because episodes end before their deadlines do."""
    bound = part.bound
    if not isinstance(bound, CostBound) and bound.admits(risk) and not bound.admits(risk + share):
        yield (
            Doubt(
                "open_obligation",
                f"{called(name)} has an obligation still open at the end of {100 * share:.3g}% of "
                "the episodes. They count as satisfied, and the bound would not hold otherwise.",
                "With ltl_safety, pass on_termination='violate' so that a crash is no way out. The "
                "ltlf constraint can demand that a goal is reached before the end.",
            )
        )


def exact_cautions(task: FiniteTask, product: Product, totals: Totals) -> Iterator[Doubt]:
    """Yield the warnings of `verify`, for the totals of a policy on this product."""
    yield from doubts_of(task.constraints)
    names = enumerate(task.constraints)
    vacuous = [name for at, name in names if _holds_for_any(task, product, totals, at)]
    yield from unreachable_labels(task, doubted=vacuous)
    for at, (name, part) in enumerate(task.constraints.items()):
        yield from misspelt_costs(part, task.model.label_names)
        budgeted = isinstance(part.bound, CostBound)
        if name in vacuous:
            yield (
                Doubt(
                    "idle_rule",
                    f"{called(name)} {'has no cost' if budgeted else 'is satisfied'} on every "
                    "path of the model, so it holds for any policy.",
                    "Check the labels, the cost function or formula, and the horizon.",
                )
            )
        elif not budgeted:
            share = sum(
                chance * left_open(layer.satisfied[index, at], part.monitor.metrics(memory[at]))
                for layer, chances in totals.endings.items()
                for index, (memory, chance) in enumerate(zip(layer.memories, chances, strict=True))
                if chance
            )
            yield from open_obligations(name, part, totals.failures[at], share)


def _holds_for_any(task: FiniteTask, product: Product, totals: Totals, at: int) -> bool:
    budgeted = isinstance(task.constraints.parts[at].bound, CostBound)
    if (totals.costs if budgeted else totals.failures)[at]:
        return False
    objective = product.objective()
    (objective.costs if budgeted else objective.failures)[at] = 1.0
    worst = product.backward(objective, lambda _, worth: worth.max(axis=1))
    return not task.model.initial @ worst


def unreachable_labels(
    task: FiniteTask, seen: Labels = frozenset(), doubted: Collection[str] = ()
) -> Iterator[Doubt]:
    """Warn of each label, and each condition on several, that no path of the model meets.

    The conditions of the constraints that are named in `doubted` are left out.
    """
    if all(_is_shown_by(seen, part.monitor) for part in task.constraints.parts):
        return
    letters = _reachable_letters(task.model)
    reachable = frozenset[str]().union(*letters)
    on_the_map = frozenset[str]().union(*task.model._labelling.letters)
    missing: set[str] = set()
    for part in task.constraints.parts:
        named = frozenset(declared_labels(part.monitor))
        # A cost may list hazards of which this map has only some.
        spare = named - on_the_map - part.monitor.labels if named & reachable else frozenset()
        missing |= named - reachable - spare
    for label in sorted(missing):
        yield Doubt(
            "unreachable_label",
            f"No reachable state has the label {label!r}, so no policy can meet it.",
            _MOVES_ON,
        )
    for name, part in task.constraints.items():
        idle = () if name in doubted else idle_conditions(part.monitor, letters)
        for labels in dict.fromkeys(idle):
            if missing.isdisjoint(labels) and not reachable.isdisjoint(labels):
                listed = " and ".join(repr(str(label)) for label in labels)
                yield (
                    Doubt(
                        "idle_rule",
                        f"{called(name)} has a condition on {listed} that is the same in every "
                        f"reachable state, so it forbids nothing.",
                        _MOVES_ON,
                    )
                )


def _is_shown_by(seen: Labels, monitor: Monitor[Any]) -> bool:
    """Return whether the labels that were seen show that all a monitor looks for can happen."""
    declared = declared_labels(monitor)
    return not declared or (type(monitor.cost_fn) is LabelCost and seen.issuperset(declared))


def _reachable_letters(model: TabularMDP) -> list[Labels]:
    """Return the sets of labels that reachable states have."""
    letters = model._labelling.letters
    numbers = {letter: frozenset({str(at)}) for at, letter in enumerate(letters)}
    numbered = Labelling(map(numbers.__getitem__, model._labelling.table))
    return [letters[int(at)] for at in reachable_labels(replace(model, _labelling=numbered))]


def misspelt_costs(part: Constraint, seen: Labels) -> Iterator[Doubt]:
    """Doubt each look-alike that `cost_fn` charges of the labels that occurred."""
    for text, matches in near_misses(part.cost_fn, seen):
        if text not in (part._known_labels or ()):
            message = f"cost_fn charges the label {text!r}, but no state had it."
            yield Doubt("misspelt_cost", message, did_you_mean(text, matches).strip())


def doubts_of(constraints: ConstraintSet) -> Iterator[Doubt]:
    """Repeat the warnings that were given when the constraints were made."""
    for name, part in constraints.items():
        for doubt in part._doubts:
            yield Doubt("idle_rule", f"{called(name)}: {doubt}" if constraints.named else doubt, "")


def called(name: str) -> str:
    return "The constraint" if name == UNNAMED else f"The constraint {name!r}"
