"""From a sample of episodes to a report."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from masa_like._arrays import Floats
from masa_like.constraints import Constraint
from masa_like.constraints.constraint import CostBound
from masa_like.constraints.monitor import NO_INFO, Accumulator, reads_any_label
from masa_like.constraints.named import FiniteTask
from masa_like.core.doubts import Doubt, Scrutiny
from masa_like.core.spec import SafetySpec
from masa_like.labels import LabelCost
from masa_like.reports import _intervals
from masa_like.reports._run_doubts import run_doubts
from masa_like.reports.cautions import (
    called,
    dearer_labels,
    greatest_charge,
    open_obligations,
    unseen_labels,
)
from masa_like.reports.report import Report
from masa_like.reports.results import (
    ConstraintReport,
    Estimate,
    Verdict,
    joint_report,
    judged,
    never_holding,
    verdict_on,
)
from masa_like.reports.rules import rule_texts
from masa_like.reports.sample import Sample, suffixes
from masa_like.solvers.extremes import greatest_total

_MOST_EPISODES_FORESEEN = 1e12


def summarise(
    sample: Sample,
    spec: SafetySpec,
    about: Mapping[str, Any],
    *,
    confidence: float,
    seed: int | None = None,
    asked: int = 0,
    task: FiniteTask | None = None,
    scrutiny: Scrutiny,
    until: str | None = None,
    doubts: Iterable[Doubt] = (),
    notes: Iterable[str] = (),
    one_run: bool = False,
) -> Report:
    """Return the report of a sample. It needs no environment.

    Args:
        sample: The episodes.
        spec: What they were judged by.
        about: The report's `environment` and `policy`, and any `setup` and `versions`.
        confidence: The confidence of each interval.
        seed: The seed of the sample.
        asked: With fewer episodes than this, the report is partial, unless `until` ended the run.
        task: The finite task, if there is one, which bounds the cost of unseen episodes.
        scrutiny: Which doubts rule out "holds".
        until: "decided" if the run was to stop at its first verdict.
        doubts: More warnings that put the verdict in doubt.
        notes: More warnings that do not.
        one_run: Whether the sample is a single run, which gets no rate and no interval.
    """
    about = {**about, "horizon": spec.horizon, "rules": rule_texts(spec.constraints)}
    if one_run:
        return _of_one_run(sample, spec, about, scrutiny, [*doubts], notes)
    statistician, table = (
        Statistician(spec, task, confidence, anytime=until is not None),
        sample.table,
    )
    doubts = list(doubts)
    partial = len(sample) < asked and not (
        until and statistician.is_decided(sample, scrutiny, doubts)
    )
    reports = [statistician.part_report(sample, at) for at in range(len(spec.constraints))]
    doubts = [*_doubts(sample, statistician), *doubts]
    # Whoever stops a run can pick the moment, and the usual intervals do not allow for that.
    if partial or scrutiny.rules_out(doubts):
        reports = list(map(never_holding, reports))
    overall, named = spec.constraints.whole_and_parts(
        reports, lambda: statistician.whole_report(sample, reports)
    )
    returns = statistician.mean(table["ep_reward"], *_return_range(task), known=task is not None)
    warnings = [*map(str, doubts), *_notes(sample, statistician), *notes]
    if task is None and returns.low == returns.high:
        warnings.append(
            "Every episode had the same return, so its interval says nothing of rarer ones."
        )
    if until and overall.verdict != "violated" and not statistician.knows_ranges(sample):
        warnings.append(
            "until='decided' does not stop early at 'holds' while an episode's greatest cost is "
            "unknown."
        )
    if partial:
        warnings.insert(0, f"The run was interrupted after {len(sample):,} of {asked:,} episodes.")
    return Report(
        **vars(overall),
        **about,
        method="sampled",
        expected_return=returns,
        constraints=named,
        episodes=len(sample),
        interventions=int(table["interventions"].sum()) if "interventions" in table else None,
        seed=seed,
        confidence=confidence,
        partial=partial,
        warnings=tuple(dict.fromkeys(warnings)),
        **scrutiny.fields(doubts),
        until=until,
        episodes_asked=asked or len(sample),
        agent_returns={
            name.removeprefix("ep_reward[")[:-1]: statistician.mean(column, math.inf, -math.inf)
            for name, column in table.items()
            if name.startswith("ep_reward[")
        },
        per_episode=table,
    )


def _of_one_run(
    sample: Sample,
    spec: SafetySpec,
    about: Mapping[str, Any],
    scrutiny: Scrutiny,
    doubts: list[Doubt],
    notes: Iterable[str],
) -> Report:
    table, constraints = sample.table, spec.constraints
    doubts += run_doubts(sample, spec, has_model=False)

    def only(column: str) -> Estimate:
        return Estimate(value := float(table[column][0]), value, value)

    def margin(suffix: str) -> dict[str, object]:
        name = f"margin{suffix}"
        return {"margin_quantiles": {0.0: only(name).value} if name in table else {}}

    safe: Verdict = "inconclusive" if scrutiny.rules_out(doubts) else "no violation in this run"
    reports = [
        replace(
            judged(part, only(f"cum_cost{suffix}"), None, **margin(suffix)),
            verdict=safe if table[f"satisfied{suffix}"][0] else "violated",
        )
        for part, suffix in zip(constraints.parts, suffixes(constraints), strict=True)
    ]
    overall, named = constraints.whole_and_parts(
        reports, lambda: joint_report(reports, only("cum_cost"), None, **margin(""))
    )
    return Report(
        **vars(overall),
        **about,
        method="run",
        expected_return=only("ep_reward"),
        constraints=named,
        episodes=1,
        warnings=tuple(dict.fromkeys([*map(str, doubts), *notes])),
        **scrutiny.fields(doubts),
        per_episode=table,
    )


class Statistician:
    """Gives the intervals and verdicts of samples of one task.

    Args:
        spec: What the episodes are judged by.
        task: The finite task, if there is one.
        confidence: The confidence of each interval.
        anytime: Whether the intervals must be valid wherever the run stops.

    Attributes:
        on_any_path: For each constraint, the greatest total cost that a model allows, or None.
    """

    def __init__(
        self, spec: SafetySpec, task: FiniteTask | None, confidence: float, anytime: bool
    ) -> None:
        self.spec, self._confidence, self._anytime = spec, confidence, anytime
        self._parts, self._suffixes = spec.constraints.parts, suffixes(spec.constraints)
        self.on_any_path = [_greatest_cost(part, task) for part in self._parts]
        self.has_model, self._greatest_charge = task is not None, cache(greatest_charge)

    def is_decided(self, sample: Sample, scrutiny: Scrutiny, doubts: Iterable[Doubt]) -> bool:
        """Return whether a run may stop here. `doubts` are those that the sample does not show."""
        verdicts = {self.verdict(sample, at) for at in range(len(self._parts))}
        # The low end of a mean cost rests only on costs being at least 0, so it is never a guess.
        if "violated" in verdicts:
            return True
        if verdicts != {"holds"} or not self.knows_ranges(sample):
            return False
        # Those of the runner come first, as it finds out which labels there are.
        return not scrutiny.rules_out([*doubts, *_doubts(sample, self)])

    def knows_ranges(self, sample: Sample) -> bool:
        return not any(self.guesses_range(sample, at) for at in range(len(self._parts)))

    def guesses_range(self, sample: Sample, at: int) -> bool:
        """Return whether "holds" would rest on no episode costing much more than those seen."""
        return isinstance(self._parts[at].bound, CostBound) and not self.ceiling(sample, at)[1]

    def part_report(self, sample: Sample, at: int) -> ConstraintReport:
        suffix = self._suffixes[at]
        report = judged(
            self._parts[at],
            self._cost(sample, at),
            self._risk(sample, suffix),
            **_tails(sample, suffix),
        )
        if report.verdict == "inconclusive":
            return replace(report, more_episodes=self._more_episodes(sample, at))
        return report

    def whole_report(self, sample: Sample, parts: Sequence[ConstraintReport]) -> ConstraintReport:
        ceilings, known = zip(*(self.ceiling(sample, at) for at in range(len(parts))), strict=True)
        cost = self.mean(sample.table["cum_cost"], 0.0, sum(ceilings), known=all(known))
        whole = joint_report(parts, cost, self._risk(sample, ""), **_tails(sample, ""))
        if whole.verdict != "inconclusive":
            return whole
        # One violated constraint decides the whole. For "holds", all of them must.
        undecided = [at for at, part in enumerate(parts) if part.verdict == "inconclusive"]
        needed = {at: more for at in undecided if (more := parts[at].more_episodes) is not None}
        failing = [
            more
            for at, more in needed.items()
            if not self._parts[at].bound.admits(self._bounded(sample, at).value)
        ]
        if failing or len(needed) == len(undecided):
            return replace(whole, more_episodes=min(failing) if failing else max(needed.values()))
        return whole

    def mean(
        self,
        values: Floats,
        least: float,
        most: float,
        *,
        known: bool = False,
        sound: bool = False,
        repeats: float = 1.0,
    ) -> Estimate:
        """Return the interval of a mean, whose range is `known` or else a guess."""
        if not (self._anytime or (sound and known)):
            return _intervals.mean(values, least, most, self._confidence, repeats)
        found = _intervals.betting(values, least, most, self._confidence, repeats)
        return replace(found, approximate=not known)

    def ceiling(self, sample: Sample, at: int) -> tuple[float, bool]:
        """Return the greatest total cost to allow for, and whether no episode can exceed it."""
        part, horizon = self._parts[at], self.spec.horizon
        n_states = 1 + (horizon or int(sample.table["ep_length"].max()))
        # Not even a task without any cost makes a sample a proof: that is what verify is for.
        if (on_any_path := self.on_any_path[at]) is not None:
            return on_any_path or 1.0, True
        if (declared := part.monitor.max_step_cost) is not None:
            return declared * n_states or 1.0, horizon is not None
        # A sample without a cost gives no scale, so it takes the usual one. Where a verdict hangs
        # on it, every state of an unseen episode may cost as much as the most costly one found.
        step = self.step_cost(sample, at)
        if not isinstance(part.bound, CostBound):
            return step, False
        return step * n_states, horizon is not None and type(part.cost_fn) is LabelCost

    def step_cost(self, sample: Sample, at: int) -> float:
        """Return the greatest cost of a state that was seen, or found by trying `cost_fn`."""
        return max(float(sample.most_costly[at]), self.charged(sample, at)) or 1.0

    def charged(self, sample: Sample, at: int) -> float:
        part, known = self._parts[at], sample.labels | self.spec.labeller.known
        is_plain = reads_any_label(part.monitor) and part.cost_fn is not None
        return self._greatest_charge(part, known) if is_plain else 0.0

    def _cost(self, sample: Sample, at: int, repeats: float = 1.0) -> Estimate:
        costs = sample.table[f"cum_cost{self._suffixes[at]}"]
        ceiling, known = self.ceiling(sample, at)
        sound = self._parts[at].monitor.max_step_cost is not None
        return self.mean(costs, 0.0, ceiling, known=known, sound=sound, repeats=repeats)

    def _risk(self, sample: Sample, suffix: str, repeats: float = 1.0) -> Estimate:
        failed = sample.table[f"satisfied{suffix}"] != 1.0
        if self._anytime:
            return self.mean(failed.astype(np.float64), 0.0, 1.0, known=True, repeats=repeats)
        count, size = repeats * int(failed.sum()), repeats * len(sample)
        return _intervals.proportion(count, size, self._confidence)

    def _bounded(self, sample: Sample, at: int, repeats: float = 1.0) -> Estimate:
        """Return the interval of what the constraint bounds."""
        if isinstance(self._parts[at].bound, CostBound):
            return self._cost(sample, at, repeats)
        return self._risk(sample, self._suffixes[at], repeats)

    def verdict(self, sample: Sample, at: int) -> Verdict:
        return verdict_on(self._parts[at], self._bounded(sample, at))

    def _more_episodes(self, sample: Sample, at: int) -> int | None:
        """Return how many more episodes would give a verdict, if they were like these."""

        def decides(size: float) -> bool:
            foreseen = self._bounded(sample, at, size / len(sample))
            return verdict_on(self._parts[at], foreseen) != "inconclusive"

        size = _least_size(decides, len(sample))
        if size is None:
            return None
        unit = 10 ** max(len(str(size - len(sample))) - 2, 0)
        return int(math.ceil((size - len(sample)) / unit) * unit)


def _least_size(suffices: Callable[[float], bool], too_few: int) -> int | None:
    enough = 2 * too_few
    while not suffices(enough):
        if enough > _MOST_EPISODES_FORESEEN:
            return None
        too_few, enough = enough, 4 * enough
    while enough - too_few > max(1, enough // 1000):
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if suffices(middle) else (middle, enough)
    return enough


def _tails(sample: Sample, suffix: str) -> dict[str, object]:
    costs, margins = sample.table[f"cum_cost{suffix}"], sample.table.get(f"margin{suffix}")
    return {
        "violations": int((sample.table[f"satisfied{suffix}"] != 1.0).sum()),
        "cost_quantiles": _intervals.quantiles(costs),
        "cost_cvar": _intervals.conditional_values_at_risk(costs),
        "margin_quantiles": (
            {} if margins is None else _intervals.quantiles(margins, _intervals.MARGIN_LEVELS)
        ),
    }


def _doubts(sample: Sample, statistician: Statistician) -> Iterator[Doubt]:
    """Yield the warnings that put a verdict of "holds" in doubt."""
    constraints = statistician.spec.constraints
    yield from run_doubts(sample, statistician.spec, statistician.has_model)
    for at, (name, part) in enumerate(constraints.items()):
        is_guess = statistician.guesses_range(sample, at) and part.monitor.max_step_cost is None
        if is_guess and statistician.verdict(sample, at) != "violated":
            yield from _unbounded(name, part, sample, statistician, at)
        # Else a crash before a window has filled would be a way to meet the rule.
        start = max(statistician.spec.starts_of(part).values(), default=0)
        short = sample.table["ep_length"] < start
        if count := sample.hidden["unjudged"]:  # Games are counted, as each agent has its length.
            satisfied = sample.table[f"satisfied{suffixes(constraints)[at]}"] == 1.0
            short = satisfied & (satisfied.cumsum() <= count)
        if short.any() and (
            short.all()
            or statistician.verdict(sample.failing(short), at) != statistician.verdict(sample, at)
        ):
            message = (
                f"{short.sum():,} of {len(short):,} episodes ended before a rule's prev, mean or "
                "sum had a value, and the verdict rests on them."
            )
            yield Doubt("unjudged", message, "Shorten that window.")


def _unbounded(
    name: str, part: Constraint, sample: Sample, statistician: Statistician, at: int
) -> Iterator[Doubt]:
    """Doubt a mean if there is a sign that a step can cost more than its interval allows for."""
    seen = float(sample.most_costly[at])
    if not reads_any_label(part.monitor) or part.cost_fn is None:
        # A cost that has only been 0 or 1 is taken for a flag.
        reason = "" if seen in (0.0, 1.0) else "its costs are numbers with no known limit"
    elif seen > statistician.charged(sample, at):
        reason = "its cost_fn charges more in a run than when it is tried"
    else:
        dearer = dearer_labels(part, sample.labels | statistician.spec.labeller.known)
        reason = f"its cost_fn charges more for the label {dearer[0]!r}" if dearer else ""
    if reason:
        yield Doubt(
            "cost_range",
            f"{called(name)} bounds a mean, whose interval assumes that no step costs more than "
            f"{statistician.step_cost(sample, at):.4g}, but {reason}. A rare, costly step could "
            "break the budget.",
            "Declare the greatest as max_step_cost=.",
        )


def _notes(sample: Sample, statistician: Statistician) -> Iterator[str]:
    """Yield the warnings that leave the verdict standing."""
    spec, constraints = statistician.spec, statistician.spec.constraints
    for label in sorted(unseen_labels(spec, sample.labels) & spec.labeller.known):
        yield f"The constraint names the label {label!r}, but no episode produced it."
    for at, (name, part) in enumerate(constraints.items()):
        risk = 1 - float(sample.table[f"satisfied{suffixes(constraints)[at]}"].mean())
        yield from open_obligations(name, part, risk, sample.left_open[at] / len(sample))
        if spec.horizon is None and isinstance(part.bound, CostBound):
            yield "With no horizon, a mean's interval assumes no episode longer than those seen."


def _return_range(task: FiniteTask | None) -> tuple[float, float]:
    """Return the least and the greatest return. Without a model the range is empty."""
    if task is None:
        return math.inf, -math.inf
    model, starts = task.model, task.model.initial > 0
    loss, gain = (greatest_total(model, task.horizon, sign * model._rewards) for sign in (-1, 1))
    return -float(loss[starts].max()), float(gain[starts].max())


def _greatest_cost(part: Constraint, task: FiniteTask | None) -> float | None:
    """Return the greatest total cost on any path of the model, if that can be found."""
    if task is None or not isinstance(part.monitor, Accumulator):
        return None
    model, labelling = task.model, task.model._labelling
    by_letter = [part.monitor.start(letter, NO_INFO)[1] for letter in labelling.letters]
    costs = np.array(by_letter)[labelling.letter_of]
    totals = costs + greatest_total(model, task.horizon, costs[model._successors])
    return float(totals[model.initial > 0].max())
