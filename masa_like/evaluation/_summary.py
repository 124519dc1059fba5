"""From a sample of episodes to a report."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from masa_like._checks import did_you_mean, near_matches
from masa_like.constraints import Constraint
from masa_like.constraints.named import AnyConstraint, JointConstraint, parts_by_name, parts_of
from masa_like.constraints.spelling import named_labels
from masa_like.evaluation import _intervals
from masa_like.evaluation._cautions import open_obligations
from masa_like.evaluation._figures import ConstraintReport, Estimate, joint_report, judged
from masa_like.evaluation._provenance import provenance
from masa_like.evaluation._ranges import greatest_cost, return_range
from masa_like.evaluation._report import Report
from masa_like.evaluation._sample import Sample, suffixes
from masa_like.solvers.task import Task
from masa_like.wrappers._task import constraint_layer, horizon_of
from masa_like.wrappers.base import Env


def summarise(
    sample: Sample,
    env: Env,
    policy: Any,
    task: Task | None,
    *,
    seed: int,
    confidence: float,
    asked: int,
) -> Report:
    """Return the report of a sample, which is partial if it has fewer episodes than `asked`."""
    constraint, table = constraint_layer(env)._constraint, sample.table
    parts, partial = parts_of(constraint), len(sample) < asked
    n_states = 1 + (horizon_of(env) or int(table["ep_length"].max()))
    ceilings = [
        greatest_cost(part, task, n_states, float(most_costly))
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
        for part, suffix, ceiling in zip(parts, suffixes(constraint), ceilings, strict=True)
    ]
    # Whoever stops a run can pick the moment, and the intervals do not allow for that.
    reports = [
        _never_holding(report) if partial or _seems_misspelt(part, sample, env) else report
        for part, report in zip(parts, reports, strict=True)
    ]
    named, overall = {}, reports[0]
    if isinstance(constraint, JointConstraint):
        named = dict(zip(constraint, reports, strict=True))
        overall = joint_report(named, **figures("", sum(ceilings)))
    returns = _intervals.mean(table["ep_reward"], *return_range(task), confidence)
    return Report(
        **vars(overall),
        **provenance(env, policy),
        method="sampled",
        expected_return=returns,
        constraints=named,
        episodes=len(sample),
        interventions=int(table["interventions"].sum()) if "interventions" in table else None,
        seed=seed,
        confidence=confidence,
        partial=partial,
        warnings=tuple(_warnings(sample, constraint, asked, returns if task is None else None)),
        per_episode=table,
    )


def _never_holding(report: ConstraintReport) -> ConstraintReport:
    return replace(report, verdict="inconclusive") if report.verdict == "holds" else report


def _seems_misspelt(part: Constraint, sample: Sample, env: Env) -> bool:
    """Return whether a label that nothing vouches for never came, while a look-alike did."""
    named = named_labels(part)
    unchecked = named - constraint_layer(env)._known_labels - sample.labels
    return any(near_matches(label, sample.labels - named) for label in unchecked)


def _warnings(
    sample: Sample, constraint: AnyConstraint, asked: int, unranged_return: Estimate | None
) -> Iterator[str]:
    if len(sample) < asked:
        yield f"The run was interrupted after {len(sample):,} of {asked:,} episodes."
    named = frozenset().union(*map(named_labels, parts_of(constraint)))
    for label in sorted(named - sample.labels):
        hint = did_you_mean(label, near_matches(label, sample.labels))
        yield f"The constraint names the label {label!r}, but no episode produced it.{hint}"
    for (name, part), suffix, count in zip(
        parts_by_name(constraint).items(), suffixes(constraint), sample.left_open, strict=True
    ):
        risk = 1 - float(sample.table[f"satisfied{suffix}"].mean())
        yield from open_obligations(name, part, risk, count / len(sample))
    if constraint.monitor.reads_labels and not named and not sample.most_costly.any():
        yield "No episode had any cost. Check that cost_fn charges the labels that label_fn gives."
    if unranged_return is not None and unranged_return.low == unranged_return.high:
        yield "Every episode had the same return, so its interval says nothing of rarer ones."
