"""The intervals and verdicts of a sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from masa_like._arrays import Floats
from masa_like.constraints import Constraint
from masa_like.constraints.constraint import CostBound
from masa_like.constraints.monitor import NO_INFO, Accumulator, reads_any_label
from masa_like.constraints.named import FiniteTask
from masa_like.core.spec import SafetySpec
from masa_like.labels import LabelCost
from masa_like.reports import _intervals
from masa_like.reports.cautions import (
    greatest_charge,
)
from masa_like.reports.results import (
    ConstraintReport,
    Estimate,
    Verdict,
    joint_report,
    judged,
    verdict_on,
)
from masa_like.reports.sample import Sample, suffixes
from masa_like.solvers.extremes import greatest_total

_MOST_EPISODES_FORESEEN = 1e12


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


def _greatest_cost(part: Constraint, task: FiniteTask | None) -> float | None:
    """Return the greatest total cost on any path of the model, if that can be found."""
    if task is None or not isinstance(part.monitor, Accumulator):
        return None
    model, labelling = task.model, task.model._labelling
    by_letter = [part.monitor.start(letter, NO_INFO)[1] for letter in labelling.letters]
    costs = np.array(by_letter)[labelling.letter_of]
    totals = costs + greatest_total(model, task.horizon, costs[model._successors])
    return float(totals[model.initial > 0].max())
