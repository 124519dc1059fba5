"""From a sample of episodes to a report."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from masa_like._checks import did_you_mean, near_matches
from masa_like.constraints import Constraint
from masa_like.constraints.constraint import CostBound
from masa_like.constraints.monitor import NO_INFO, Accumulator
from masa_like.constraints.named import ConstraintSet, Task
from masa_like.constraints.spelling import named_labels
from masa_like.core.spec import SafetySpec
from masa_like.reports import _intervals
from masa_like.reports.cautions import open_obligations
from masa_like.reports.report import Report
from masa_like.reports.results import ConstraintReport, Estimate, joint_report, judged
from masa_like.reports.sample import Sample, suffixes
from masa_like.solvers.extremes import greatest_total


def summarise(
    sample: Sample,
    spec: SafetySpec,
    about: Mapping[str, Any],
    *,
    confidence: float,
    seed: int | None = None,
    asked: int = 0,
    task: Task | None = None,
) -> Report:
    """Return the report of a sample. It needs no environment.

    Args:
        sample: The episodes.
        spec: What they were judged by.
        about: The report's `environment` and `policy`, and any `setup` and `versions`.
        confidence: The confidence of each interval.
        seed: The seed of the sample.
        asked: With fewer episodes than this, the report is partial.
        task: The finite task, if there is one, which bounds the cost of unseen episodes.
    """
    constraints, table = spec.constraints, sample.table
    parts, partial = constraints.parts, len(sample) < asked
    n_states = 1 + (spec.horizon or int(table["ep_length"].max()))
    ceilings = [
        _greatest_cost(part, task, n_states, float(most_costly))
        for part, most_costly in zip(parts, sample.most_costly, strict=True)
    ]

    def figures(suffix: str, ceiling: float) -> dict[str, Any]:
        costs = table[f"cum_cost{suffix}"]
        violations = int((table[f"satisfied{suffix}"] != 1.0).sum())
        # Not even a model without any cost makes a sample a proof: that is what verify is for.
        return {
            "cost": _intervals.mean(costs, 0.0, ceiling or 1.0, confidence),
            "risk": _intervals.proportion(violations, len(sample), confidence),
            "violations": violations,
            "cost_quantiles": _intervals.quantiles(costs),
            "cost_cvar": _intervals.conditional_values_at_risk(costs),
        }

    reports = [
        judged(part, **figures(suffix, ceiling))
        for part, suffix, ceiling in zip(parts, suffixes(constraints), ceilings, strict=True)
    ]
    # Whoever stops a run can pick the moment, and the intervals do not allow for that.
    reports = [
        _never_holding(report) if partial or _seems_misspelt(part, sample, spec) else report
        for part, report in zip(parts, reports, strict=True)
    ]
    overall, named = constraints.whole_and_parts(
        reports, lambda: joint_report(reports, **figures("", sum(ceilings)))
    )
    returns = _intervals.mean(table["ep_reward"], *_return_range(task), confidence)
    return Report(
        **vars(overall),
        **about,
        horizon=spec.horizon,
        method="sampled",
        expected_return=returns,
        constraints=named,
        episodes=len(sample),
        interventions=int(table["interventions"].sum()) if "interventions" in table else None,
        seed=seed,
        confidence=confidence,
        partial=partial,
        warnings=tuple(_warnings(sample, constraints, asked, returns if task is None else None)),
        per_episode=table,
    )


def _never_holding(report: ConstraintReport) -> ConstraintReport:
    return replace(report, verdict="inconclusive") if report.verdict == "holds" else report


def _seems_misspelt(part: Constraint, sample: Sample, spec: SafetySpec) -> bool:
    """Return whether a label that nothing vouches for never came, while a look-alike did."""
    named = named_labels(part)
    unchecked = named - spec.labeller.known - sample.labels
    return any(near_matches(label, sample.labels - named) for label in unchecked)


def _warnings(
    sample: Sample, constraints: ConstraintSet, asked: int, unranged_return: Estimate | None
) -> Iterator[str]:
    if len(sample) < asked:
        yield f"The run was interrupted after {len(sample):,} of {asked:,} episodes."
    named = frozenset().union(*map(named_labels, constraints.parts))
    for label in sorted(named - sample.labels):
        hint = did_you_mean(label, near_matches(label, sample.labels))
        yield f"The constraint names the label {label!r}, but no episode produced it.{hint}"
    for (name, part), suffix, count in zip(
        constraints.items(), suffixes(constraints), sample.left_open, strict=True
    ):
        risk = 1 - float(sample.table[f"satisfied{suffix}"].mean())
        yield from open_obligations(name, part, risk, count / len(sample))
    if constraints.monitor.reads_labels and not named and not sample.most_costly.any():
        yield "No episode had any cost. Check that cost_fn charges the labels that label_fn gives."
    if unranged_return is not None and unranged_return.low == unranged_return.high:
        yield "Every episode had the same return, so its interval says nothing of rarer ones."


def _return_range(task: Task | None) -> tuple[float, float]:
    """Return the least and the greatest return. Without a model the range is empty."""
    if task is None:
        return math.inf, -math.inf
    model, starts = task.model, task.model.initial > 0
    loss, gain = (greatest_total(model, task.horizon, sign * model._rewards) for sign in (-1, 1))
    return -float(loss[starts].max()), float(gain[starts].max())


def _greatest_cost(part: Constraint, task: Task | None, n_states: int, most_costly: float) -> float:
    """Return the greatest total cost that an interval should allow for.

    Args:
        part: The constraint.
        task: The finite task, if there is one.
        n_states: The most states that an episode sees.
        most_costly: The greatest cost of a single state in the sample.
    """
    if task is not None and isinstance(part.monitor, Accumulator):
        model, labelling = task.model, task.model._labelling
        by_letter = [part.monitor.start(letter, NO_INFO)[1] for letter in labelling.letters]
        costs = np.array(by_letter)[labelling.letter_of]
        totals = costs + greatest_total(model, task.horizon, costs[model._successors])
        return float(totals[model.initial > 0].max())
    # A sample without a cost gives no scale, so it takes the usual one. Where a verdict hangs on
    # the figure, every state of an unseen episode may cost as much as the most costly one seen.
    return (most_costly or 1.0) * (n_states if isinstance(part.bound, CostBound) else 1)
