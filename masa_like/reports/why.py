"""Why an episode is unsatisfied: the part of the rule, the steps, and the signals' values."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from masa_like.constraints import Constraint
from masa_like.constraints.accumulators import TotalCost, UnsafeFraction
from masa_like.constraints.monitor import declared_labels
from masa_like.core.doubts import REFUSALS
from masa_like.core.judge import Judge
from masa_like.labels import MISSING, Labels, missing_in, visible
from masa_like.logic.expressions import Number, comparison_of
from masa_like.logic.starts import Starts
from masa_like.logic.syntax import Formula, labels_of, rules_of, signs
from masa_like.reports._blame import Blame, Fact, Sequel
from masa_like.reports._charts import as_characters as drawing
from masa_like.reports._display import episode_ids, in_words, worst_first
from masa_like.reports.results import Chart, Explanation, ReportFields
from masa_like.reports.rules import rule_text, text_of, tree_of

__all__ = ["Witness", "as_text", "drawing", "worst_failures"]

Values = Callable[[int], Mapping[str, float]]
_MOST_EPISODES, _MOST_POINTS, _MOST_CHARTS, _MOST_FACTS = 3, 129, 6, 8


def worst_failures(report: ReportFields) -> list[int | str]:
    """Return the few unsatisfied episodes that a report explains."""
    order = worst_first(report)
    return episode_ids(report, order[report.per_episode["satisfied"][order] != 1][:_MOST_EPISODES])


def as_text(explanations: Iterable[Explanation]) -> str:
    """Return each explanation in words, and drawn in characters."""
    return "\n\n".join(f"{in_words(each)}\n\n{drawing(each)}" for each in explanations)


class _Finding(NamedTuple):
    """What went wrong, apart from the signals' values."""

    reasons: list[str]
    window: tuple[int, int]
    labels: Sequence[str]
    part: str | None = None
    started: int | None = None


class Witness:
    """Follows a judge through one episode, as its `observer`, and then says why it failed.

    Args:
        read: Gives the signals' values in the state that the judge has just entered.
    """

    def __init__(self, read: Callable[[], Mapping[str, float]] | None = None) -> None:
        self._read, self._values = read, dict[int, Mapping[str, float]]()
        self._labels: list[Labels] = []
        self._costs: list[list[float]] = []
        self._episode = 0

    def see(self, judge: Judge, labels: Labels) -> None:
        if len(self._labels) > 1 and judge.started != self._episode:
            return  # A wrapper has begun the next episode.
        del self._labels[judge.steps :], self._costs[judge.steps :]
        self._labels.append(labels | judge.labeller.missing if judge.waiting else labels)
        self._costs.append(judge.costs)
        self._episode, self._constraints = judge.started, judge.constraints
        self._end = tuple(judge.memories), judge._failures, judge._terminated
        if self._read is not None:
            with suppress(*REFUSALS):  # A signal may need an environment that has moved on.
                self._values[judge.steps] = self._read()

    def explain(self, episode: int | str, values: Values | None = None) -> Iterator[Explanation]:
        """Explain each unsatisfied constraint. `values` gives the signals at a step."""
        if not self._labels:
            return
        (memories, failures, _), last = self._end, len(self._labels) - 1
        for at, (name, part) in enumerate(self._constraints.items()):
            if part.monitor.satisfied(memories[at]):
                continue
            # A share can fall again, so only the end decides it.
            step = last if isinstance(part.monitor, UnsafeFraction) else failures.get(at, last)
            costs = [each[at] for each in self._costs]
            found = self._broken(part, step) or self._charged(part, step, costs)
            marked = sorted({step, *([] if found.started is None else [found.started])})
            steps = _shown_steps([*marked, *found.window], last)
            seen = {x: values(x) if values else self._values.get(x, {}) for x in steps}
            charts = self._charts(found.labels, seen)
            numbers = [name for chart in charts for name in chart.lines if name in seen[step]]
            if isinstance(part.monitor, TotalCost):
                totals = list(accumulate(costs))
                line = {"total cost": tuple(totals[each] for each in steps)}
                charts.insert(0, Chart(line, (part.monitor.budget,)))
            yield Explanation(
                episode=episode,
                constraint=name if self._constraints.named else None,
                rule=rule_text(part),
                part=found.part,
                step=step,
                started=found.started,
                window=found.window,
                reasons=tuple(found.reasons),
                values={x: {n: _finite(seen[x].get(n)) for n in numbers} for x in marked},
                steps=tuple(steps),
                charts=tuple(charts[:_MOST_CHARTS]),
            )

    def _broken(self, part: Constraint, step: int) -> _Finding | None:
        """Find the part of a formula that is false, on the least that must be assumed."""
        if (tree := tree_of(part)) is None:
            return None
        # A rule starts when its values exist. One that fails sooner does so in that state alone.
        starts, helpful = Starts(tree), {label for label, helps in signs(tree) if helps}
        start = next((at for at in range(step) if starts.runs(missing_in(self._labels[at]))), step)
        states = [x | (helpful & missing_in(x)) if MISSING in x else x for x in self._labels]
        sequels: dict[Sequel, str | None] = {"any": None}
        if step == len(states) - 1:
            repeats = self._end[2] and part.monitor.on_termination == "repeat"
            ending = "terminated, and its last state lasts for ever" if repeats else "ended"
            sequels["same" if repeats else "none"] = f"At step {step} the episode {ending}."
        for sequel, note in sequels.items():
            blame = Blame(tree, states[start : step + 1], sequel)
            for rule in (each for each in rules_of(tree) if blame.is_sure(each, 0, False)):
                facts = [
                    each._replace(first=each.first + start, last=each.last + start)
                    for each in blame.facts(rule, 0, False)
                ]
                found = _finding(rule, facts, step, sequel)
                return found._replace(
                    reasons=[*found.reasons, *filter(None, [note])],
                    part=text_of(rule) if len(list(rules_of(tree))) > 1 else None,
                )
        reason = f"From step {step} on, nothing that follows could satisfy the rule."
        return _Finding([*filter(None, sequels.values()), reason], (step, step), labels_of(tree))

    def _charged(self, part: Constraint, step: int, costs: Sequence[float]) -> _Finding:
        charged = [at for at in range(step + 1) if costs[at]]
        named, reasons = list(dict.fromkeys(declared_labels(part.monitor))), []
        if charged:
            total = f"the total cost was {math.fsum(costs[: step + 1]):g}"
            states = f"{len(charged):,} of {step + 1:,} states had a cost"
            reasons.append(f"By step {step}, {states}, first at step {charged[0]}, and {total}.")
        if part.monitor.reads_labels:
            labels = visible(self._labels[step])
            shown = sorted(labels.intersection(named) if named else labels)
            reasons += [f"At step {step}, these held: {', '.join(shown)}."] if shown else []
            named = named or shown
        return _Finding(reasons, (min(charged, default=step), step), named)

    def _charts(
        self, labels: Sequence[str], seen: Mapping[int, Mapping[str, float]]
    ) -> list[Chart]:
        """Give each quantity a chart with its thresholds, and any other label one of 0 and 1."""
        charts: dict[str, Chart] = {}
        for label in labels:
            sides = getattr(comparison_of(label), "operands", ())
            names = [str(side) for side in sides if not isinstance(side, Number)]
            if not any(name in values for values in seen.values() for name in names):
                truths = tuple(float(label in self._labels[step]) for step in seen)
                charts[label] = Chart({str(label): truths}, is_flag=True)
                continue
            chart = charts.get(names[0], Chart({}))
            lines = {x: tuple(_finite(values.get(x)) for values in seen.values()) for x in names}
            limits = (x.value for x in sides if isinstance(x, Number) and math.isfinite(x.value))
            charts[names[0]] = replace(
                chart, lines={**chart.lines, **lines}, limits=(*chart.limits, *limits)
            )
        return list(charts.values())


def _finding(rule: Formula, facts: list[Fact], step: int, sequel: Sequel) -> _Finding:
    reasons = []
    facts.sort(key=lambda fact: (not fact.triggers, fact.first))
    for formula, truth, first, last, triggers in facts[:_MOST_FACTS]:
        found = f"{text_of(formula)} was {'true' if truth else 'false'}"
        if first > step:
            due = f"{text_of(formula)} would be {'true' if truth else 'false'} at step {first}"
            reasons.append(due + "." if sequel == "same" else f"Step {first} never came.")
        elif first == min(last, step):
            started = ", which started the obligation" if triggers else ""
            reasons.append(f"At step {first}, {found}{started}.")
        else:
            reasons.append(f"At every step from {first} to {min(last, step)}, {found}.")
    started_at = max((fact.first for fact in facts if fact.triggers), default=None)
    due_from = min((fact.first for fact in facts if not fact.triggers), default=step)
    return _Finding(
        list(dict.fromkeys(reasons)),
        (min(due_from, step), step),
        labels_of(rule),
        started=None if started_at is None else min(started_at, step),
    )


def _shown_steps(marked: list[int], last: int) -> list[int]:
    """Return the steps to draw: the marked ones, and a spread over them and their surroundings."""
    around = max((max(marked) - min(marked)) // 4, 25)
    ends = max(min(marked) - around, 0), min(max(marked) + around // 2, last)
    return sorted({*marked, *np.linspace(*ends, _MOST_POINTS).round().astype(int).tolist()})


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
