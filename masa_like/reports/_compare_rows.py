"""A method's metrics over its seeds."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from masa_like.reports._compare_inputs import SeedResult
from masa_like.reports.report import Report
from masa_like.reports.results import Estimate


@dataclass(frozen=True)
class Row:
    """One method.

    Attributes:
        seeds: How many runs it has, finished or not.
        holding: How many of them have the verdict "holds".
        metrics: By name, the mean over the finished runs. With one run, the interval is NaN.
    """

    seeds: int
    holding: int
    metrics: dict[str, Estimate]


def row_of(own: Sequence[SeedResult], confidence: float) -> Row:
    each = [_metrics(run, run.report) for run in own if run.report is not None]
    # A mean over only some of the seeds would not be what the row says it is.
    names = [name for name in (each[0] if each else ()) if all(name in other for other in each)]
    return Row(
        seeds=len(own),
        holding=sum(run.report is not None and run.report.verdict == "holds" for run in own),
        metrics={
            name: _over_seeds(name, [run[name] for run in each], confidence) for name in names
        },
    )


def _metrics(run: SeedResult, report: Report) -> dict[str, float]:
    metrics = {"return": report.expected_return.value}
    for name, part in (report.constraints or {"": report}).items():
        suffix = f"[{name}]" if report.constraints else ""
        metrics[f"cost{suffix}"] = part.expected_cost.value
        if part.alpha is not None and part.violation_probability is not None:
            metrics[f"violation_probability{suffix}"] = part.violation_probability.value
    if run.curve is not None and len(run.curve["total_cost"]):
        metrics["training_cost"] = float(run.curve["total_cost"][-1])
    return metrics


def _over_seeds(name: str, values: Sequence[float], confidence: float) -> Estimate:
    """Return the mean with Student's interval, cut to the values that the metric can take."""
    from scipy.special import stdtrit

    mean, count = float(np.mean(values)), len(values)
    if count == 1:
        return Estimate(mean, math.nan, math.nan, approximate=True)
    reach = float(stdtrit(count - 1, (1 + confidence) / 2) * np.std(values, ddof=1) / count**0.5)
    least = -math.inf if name == "return" else 0.0
    most = 1.0 if name.startswith("violation_probability") else math.inf
    return Estimate(mean, max(mean - reach, least), min(mean + reach, most), approximate=True)


def notes_on(name: str, own: Sequence[SeedResult]) -> Iterator[str]:
    """Yield what the row leaves unsaid: the other verdicts, and every doubt."""
    reports = [run.report for run in own if run.report is not None]
    verdicts = Counter(report.verdict for report in reports if report.verdict != "holds")
    if verdicts:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
        yield f"{name}: {counts}."
    for run in own:
        if run.report is None:
            yield f"{name}: {run.where} did not finish. It is in no mean, and does not hold."
    for policy, count in Counter(report.policy for report in reports).items():
        if count > 1 and ", SHA-256 " in policy:
            yield f"{name}: {count} of {len(own)} seeds judge the very same policy."
    for warning, count in Counter(each for report in reports for each in report.warnings).items():
        yield f"{name}, {count} of {len(own)} seeds: {warning}"
