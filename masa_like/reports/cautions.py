"""Doubts about a rule that might hold only because nothing can break it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations, islice

from masa_like._checks import did_you_mean, near_matches
from masa_like.constraints import Constraint, CostBound
from masa_like.constraints.monitor import declared_labels, reads_any_label
from masa_like.constraints.named import UNNAMED, FiniteTask
from masa_like.constraints.spelling import mentioned_texts, named_labels, near_misses
from masa_like.core.doubts import REFUSALS, Doubt
from masa_like.core.spec import SafetySpec
from masa_like.labels import LabelCost, Labels, as_cost
from masa_like.models import TabularMDP
from masa_like.models.labelling import Labelling
from masa_like.reports._idle import can_fail, idle_conditions
from masa_like.solvers.extremes import reachable_labels
from masa_like.solvers.product import Totals

_MOVES_ON = (
    "If the environment moves the agent on within the same step, label the step from its action "
    "or info instead."
)
_MOST_PAIRS = 500


def label_doubts(spec: SafetySpec, seen: Labels, failed: Iterable[bool]) -> Iterator[Doubt]:
    """Doubt what the rules look for and no state is known to have.

    Args:
        spec: Its labeller knows the labels that can occur, though a safe policy avoids them.
        seen: The labels that did occur.
        failed: For each constraint, whether it is shown that it can have a cost or fail.
    """
    known = seen | spec.labeller.known
    for label in sorted(unseen_labels(spec, known)):
        hint = did_you_mean(label, near_matches(label, known))
        yield Doubt(
            "unseen_label",
            f"The constraint names the label {label!r}, but no episode produced it.{hint}",
            f"If it is spelt right, pass known_labels={sorted(known | {label})}."
            if len(known) < 5
            else "If it is spelt right, list every label in known_labels=.",
        )
    for (name, part), has_failed in zip(spec.constraints.items(), failed, strict=True):
        yield from misspelt_costs(part, known)
        is_idle = reads_any_label(part.monitor) and not has_failed
        if is_idle and not can_fail(part.monitor, letters_of(known), spec.horizon):
            yield Doubt(
                "no_cost",
                f"No episode had any cost. The labels that were found are {sorted(known)[:10]}. "
                f"{called(name)} charges none of those.",
                "If it can give others, list them in known_labels=.",
            )


def unseen_labels(spec: SafetySpec, known: Labels) -> Labels:
    """Return the labels that the rules name, apart from these and the signals."""
    named = frozenset[str]().union(*map(named_labels, spec.constraints.parts))
    return named.difference(known, spec.labeller.signals)


def letters_of(labels: Labels) -> list[Labels]:
    """Return sets of these labels to try a rule on: none, each, pairs, and all."""
    names = sorted(labels)
    pairs = islice(combinations(names, 2), _MOST_PAIRS)
    return list(map(frozenset, [(), *combinations(names, 1), *pairs, names]))


def greatest_charge(part: Constraint, labels: Labels) -> float:
    """Return the most that the cost function was found to charge a state with such labels."""
    costs = [0.0]
    for letter in letters_of(labels):
        try:
            costs.append(as_cost(part.cost_fn(letter)))
        except REFUSALS:
            continue  # No state has these labels together.
    return max(costs)


def dearer_labels(part: Constraint, known: Labels) -> list[str]:
    """Return what the cost function mentions, and charges more for than for all that is known."""
    if part._known_labels is not None or not (texts := mentioned_texts(part.cost_fn) - known):
        return []
    # A function that counts labels charges any text.
    most = greatest_charge(part, known | {"?"})
    return [text for text in sorted(texts) if greatest_charge(part, known | {text}) > most]


def left_open(satisfied: bool, metrics: Mapping[str, float]) -> float:
    """Return 1 for an episode that is satisfied but pending, and else 0. It takes arrays too."""
    return satisfied * metrics.get("pending", 0.0)


def open_obligations(name: str, part: Constraint, risk: float, share: float) -> Iterator[str]:
    """Say so if the bound would not hold, were open obligations to count as violations."""
    bound = part.bound
    if not isinstance(bound, CostBound) and bound.admits(risk) and not bound.admits(risk + share):
        yield (
            f"{called(name)} has a deadline or a ban still open at the end of {100 * share:.3g}% "
            "of the episodes. They count as satisfied."
        )


def exact_notes(task: FiniteTask, totals: Totals) -> Iterator[str]:
    """Yield the warnings of `verify` that leave its verdict standing."""
    for at, (name, part) in enumerate(task.constraints.items()):
        if not isinstance(part.bound, CostBound):
            share = sum(
                chance * left_open(layer.satisfied[index, at], part.monitor.metrics(memory[at]))
                for layer, chances in totals.endings.items()
                for index, (memory, chance) in enumerate(zip(layer.memories, chances, strict=True))
                if chance
            )
            yield from open_obligations(name, part, totals.failures[at], share)


def model_doubts(task: FiniteTask, seen: Labels = frozenset()) -> Iterator[Doubt]:
    """Doubt each label, condition and constraint that no reachable state can turn on a policy."""
    if all(_is_shown_by(seen, part) for part in task.constraints.parts):
        return
    letters, everywhere = _reachable_letters(task.model), task.model._labelling.letters
    reachable = frozenset[str]().union(*letters)
    on_the_map = frozenset[str]().union(*everywhere)
    for name, part in task.constraints.items():
        named = frozenset(declared_labels(part.monitor))
        # A cost may list hazards of which this map has only some.
        spare = named - on_the_map - part.monitor.labels if named & reachable else frozenset()
        # A comparison may be one end of a range, which no state of the model is beyond.
        spare |= named - on_the_map - named_labels(part)
        missing = named - reachable - spare
        found = [
            Doubt("unreachable_label", f"No reachable state has the label {label!r}.", _MOVES_ON)
            for label in sorted(missing)
        ]
        always_idle = {each for each in idle_conditions(part.monitor, everywhere) if len(each) == 1}
        for labels in dict.fromkeys(idle_conditions(part.monitor, letters)):
            if labels and missing.isdisjoint(labels) and labels not in always_idle:
                listed = " and ".join(repr(str(label)) for label in labels)
                message = f"{called(name)} has a condition on {listed} that is the same in every "
                found.append(Doubt("idle_rule", f"{message}reachable state.", _MOVES_ON))
        if not found and not can_fail(part.monitor, letters, task.horizon):
            message = f"{called(name)} holds for any policy, in whatever order the states come."
            found.append(Doubt("idle_rule", message, "Check its labels, and its cost or formula."))
        yield from found
        yield from misspelt_costs(part, task.model.label_names)


def _is_shown_by(seen: Labels, part: Constraint) -> bool:
    """Return whether the labels that were seen show that all a constraint looks for can happen."""
    return type(part.cost_fn) is LabelCost and seen.issuperset(part.cost_fn.labels)


def _reachable_letters(model: TabularMDP) -> list[Labels]:
    """Return the sets of labels that reachable states have."""
    letters = model._labelling.letters
    numbers = {letter: frozenset({str(at)}) for at, letter in enumerate(letters)}
    numbered = Labelling(map(numbers.__getitem__, model._labelling.table))
    return [letters[int(at)] for at in reachable_labels(replace(model, _labelling=numbered))]


def misspelt_costs(part: Constraint, known: Labels) -> Iterator[Doubt]:
    """Doubt each look-alike that `cost_fn` charges of the labels that can occur."""
    for text, matches in near_misses(part.cost_fn, known):
        if text not in (part._known_labels or ()):
            yield Doubt(
                "misspelt_cost",
                f"cost_fn charges the label {text!r}, but no state had it."
                + did_you_mean(text, matches),
                "If it is spelt right, list it in known_labels=.",
            )


def called(name: str) -> str:
    return "The constraint" if name == UNNAMED else f"The constraint {name!r}"
