"""The data of a report, and the verdicts that follow from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from masa_like._arrays import Array
from masa_like.constraints import Constraint, CostBound

Verdict = Literal["holds", "violated", "inconclusive", "no violation in this run"]
SAFE: tuple[Verdict, ...] = ("holds", "no violation in this run")


@dataclass(frozen=True)
class Estimate:
    """A figure with its interval. An exact figure has `low == value == high`.

    Attributes:
        value: The sample mean, or the exact figure.
        low: The lower end of the interval.
        high: The upper end.
        approximate: Whether the interval's coverage is not guaranteed.
    """

    value: float
    low: float
    high: float
    approximate: bool = False


@dataclass(frozen=True, kw_only=True)
class ConstraintReport:
    """What a policy does to one constraint.

    Attributes:
        type: The kind of constraint.
        bound: The bound, in words.
        budget: The bound on the expected cost, if that is what is bounded.
        alpha: The bound on the violation probability, likewise.
        verdict: "holds" or "violated" if the whole interval says so, else "inconclusive". One
            run is no sample, so in place of "holds" it gets "no violation in this run".
        expected_cost: The mean total cost of an episode.
        violation_probability: The chance that an episode ends unsatisfied. None where `verify`
            has no exact figure.
        violations: The number of unsatisfied episodes in a sample.
        cost_quantiles: The sample's total cost at each level.
        cost_cvar: For each level, the mean total cost of the episodes past that share.
        margin_quantiles: For a formula of comparisons, the episodes' margin at each level. The
            least margin is at level 0.
        more_episodes: If the sample is too small for a verdict, about how many more episodes like
            these would give one. None if no number would.
    """

    type: str
    bound: str
    budget: float | None = None
    alpha: float | None = None
    verdict: Verdict
    expected_cost: Estimate
    violation_probability: Estimate | None
    violations: int | None = None
    cost_quantiles: Mapping[float, float] = field(default_factory=dict)
    cost_cvar: Mapping[float, float] = field(default_factory=dict)
    margin_quantiles: Mapping[float, float] = field(default_factory=dict)
    more_episodes: int | None = None

    @property
    def least_margin(self) -> float | None:
        """The smallest margin of any episode, if the episodes have margins."""
        return self.margin_quantiles.get(0.0)

    def __bool__(self) -> bool:
        """True only if the bound holds, so that `assert verify(...)` cannot pass otherwise."""
        return self.verdict in SAFE


def verdict_on(part: Constraint, bounded: Estimate) -> Verdict:
    """Judge the interval of what the constraint bounds."""
    if part.bound.admits(bounded.high):
        return "holds"
    return "inconclusive" if part.bound.admits(bounded.low) else "violated"


def never_holding(report: ConstraintReport) -> ConstraintReport:
    return replace(report, verdict="inconclusive") if report.verdict in SAFE else report


def judged(
    part: Constraint, cost: Estimate, risk: Estimate | None, **sample: Any
) -> ConstraintReport:
    bounded = cost if isinstance(part.bound, CostBound) else risk
    return ConstraintReport(
        type=part.type,
        bound=str(part.bound),
        budget=getattr(part.bound, "budget", None),
        alpha=getattr(part.bound, "alpha", None),
        verdict="inconclusive" if bounded is None else verdict_on(part, bounded),
        expected_cost=cost,
        violation_probability=risk,
        **sample,
    )


def joint_report(
    parts: Iterable[ConstraintReport], cost: Estimate, risk: Estimate | None, **sample: Any
) -> ConstraintReport:
    verdicts = {part.verdict for part in parts}
    worst_first: tuple[Verdict, ...] = ("violated", "inconclusive", *SAFE)
    return ConstraintReport(
        type="joint",
        bound="each constraint's own",
        verdict=next(verdict for verdict in worst_first if verdict in verdicts),
        expected_cost=cost,
        violation_probability=risk,
        **sample,
    )


@dataclass(frozen=True)
class Chart:
    """Quantities at each drawn step, by name, and their thresholds. A value may be None."""

    lines: Mapping[str, tuple[float | None, ...]]
    limits: tuple[float, ...] = ()
    is_flag: bool = False


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Why an episode breaks a constraint. Step 0 is the reset.

    Attributes:
        episode: Its number, or its id in a log.
        constraint: The constraint's name if there are several, and in a game whose it is.
        rule: What the constraint asks.
        part: The part of it that failed, if it has several.
        step: Where it failed.
        started: Where an implication's premise started the obligation, if one did.
        window: The first and the last step that led to the failure.
        reasons: What happened, in sentences.
        values: The signals' values at `started` and at `step`, by step and name.
        steps: The steps that `charts` show.
        charts: The signals and the labels around the failure.
    """

    episode: int | str
    constraint: str | None
    rule: str
    part: str | None
    step: int
    started: int | None
    window: tuple[int, int]
    reasons: tuple[str, ...]
    values: Mapping[int, Mapping[str, float | None]]
    steps: tuple[int, ...]
    charts: tuple[Chart, ...]


class EpisodeTable(dict[str, Array]):
    """Columns with a row per episode."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping) or self.keys() != other.keys():
            return False
        return all(np.array_equal(column, other[name]) for name, column in self.items())

    def __ne__(self, other: object) -> bool:
        return not self == other


@dataclass(frozen=True, kw_only=True, repr=False)
class ReportFields(ConstraintReport):
    """The data of a `Report`, which describes each field."""

    method: Literal["exact", "sampled", "run"]
    environment: str
    policy: str = field(compare=False)
    horizon: int | None
    expected_return: Estimate
    constraints: Mapping[str, ConstraintReport] = field(default_factory=dict)
    episodes: int | None = None
    interventions: int | None = None
    seed: int | None = None
    confidence: float | None = None
    partial: bool = False
    warnings: tuple[str, ...] = ()
    setup: Mapping[str, Any] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict, compare=False)
    deterministic: bool | None = field(default=None, compare=False)
    strict: bool = False
    doubts: tuple[str, ...] = ()
    accepted: tuple[str, ...] = ()
    until: str | None = None
    episodes_asked: int | None = None
    agent_returns: Mapping[str, Estimate] = field(default_factory=dict)
    rules: Mapping[str, str] = field(default_factory=dict, compare=False)
    explanations: tuple[Explanation, ...] = field(default=(), compare=False)
    per_episode: Mapping[str, Array] = field(default_factory=EpisodeTable)
