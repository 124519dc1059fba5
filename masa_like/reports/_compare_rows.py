"""A method's metrics over its seeds."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from masa_like._arrays import Floats
from masa_like.errors import InvalidValueError
from masa_like.reports._compare_inputs import Methods, SeedResult
from masa_like.reports.report import Report
from masa_like.reports.results import ConstraintReport, Estimate

_RESAMPLES, _AT_ONCE = 20_000, 500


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


def bounds_of(report: Report) -> dict[str, ConstraintReport]:
    """Return each constraint, by what follows the names of its metrics."""
    return {f"[{name}]": part for name, part in report.constraints.items()} or {"": report}


def limits_of(report: Report) -> dict[str, float]:
    """Return the bound of each metric that has one."""
    return {
        ("cost" if part.alpha is None else "violation_probability") + suffix: bound
        for suffix, part in bounds_of(report).items()
        if (bound := part.budget if part.alpha is None else part.alpha) is not None
    }


def title_of(report: Report) -> str:
    bounds = [f"{name}: {part.bound}" for name, part in report.constraints.items()]
    horizon = "" if report.horizon is None else f", horizon {report.horizon}"
    return f"{report.environment}{horizon}, {'; '.join(bounds) or report.bound}"


def reports_of(own: Sequence[SeedResult]) -> list[Report]:
    return [run.report for run in own if run.report is not None]


def row_of(own: Sequence[SeedResult], confidence: float) -> Row:
    each = [_metrics(run, run.report) for run in own if run.report is not None]
    # A mean over only some of the seeds would not be what the row says it is.
    names = [name for name in (each[0] if each else ()) if all(name in other for other in each)]
    return Row(
        seeds=len(own),
        holding=sum(report.verdict == "holds" for report in reports_of(own)),
        metrics={
            name: _over_seeds(name, [run[name] for run in each], confidence) for name in names
        },
    )


def _metrics(run: SeedResult, report: Report) -> dict[str, float]:
    metrics = {"return": report.expected_return.value}
    for suffix, part in bounds_of(report).items():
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


def rows_across(tasks: Mapping[str, Methods], rescale: bool, confidence: float) -> dict[str, Row]:
    """Return each method's interquartile means over all the tasks (Agarwal et al., 2021)."""
    scores: dict[str, list[list[dict[str, float]]]] = {}
    for title, methods in tasks.items():
        returns = [x.expected_return.value for own in methods.values() for x in reports_of(own)]
        span = (min(returns), max(returns)) if rescale else None
        for name, own in methods.items():
            found = [_scores(run, run.report, span) for run in own if run.report is not None]
            scores.setdefault(name, []).append(found)
            if not found or len(found) != len(scores[name][0]):
                raise InvalidValueError(
                    f"{name!r} has {len(found)} finished seeds on {title}. A method needs the same "
                    "number on every task, at least one, or the tasks would not weigh alike. "
                    "Give all of a method's folders one name."
                )
    rows = {}
    for name, table in scores.items():
        own = [run for methods in tasks.values() for run in methods[name]]
        metrics = {
            metric: interquartile_mean(
                np.array([[x[metric] for x in r] for r in table]), confidence
            )
            for metric in table[0][0]
            if all(metric in run for row in table for run in row)
        }
        rows[name] = Row(len(own), row_of(own, confidence).holding, metrics)
    return rows


def _scores(run: SeedResult, report: Report, span: tuple[float, float] | None) -> dict[str, float]:
    metrics, limits = _metrics(run, report), limits_of(report)
    scores = {"return": metrics["return"]}
    if span is not None:
        least, most = span
        scores = {"scaled_return": (metrics["return"] - least) / (most - least or 1)}
    if limits and all(limit and name in metrics for name, limit in limits.items()):
        scores["share_of_bound"] = max(metrics[name] / limit for name, limit in limits.items())
    return scores


def interquartile_mean(scores: Floats, confidence: float) -> Estimate:
    """Take a row of seeds for each task. The bootstrap draws each task's seeds on their own."""

    def middle(tables: Floats) -> Floats:
        ordered, cut = np.sort(tables.reshape(len(tables), -1)), scores.size // 4
        means: Floats = ordered[:, cut : scores.size - cut].mean(axis=1)
        return means

    value, (tasks, seeds) = float(middle(scores[None])[0]), scores.shape
    if seeds == 1:
        return Estimate(value, math.nan, math.nan, approximate=True)
    rng, rows = np.random.default_rng(0), np.arange(tasks)[:, None]
    drawn = [
        middle(scores[rows, rng.integers(seeds, size=(_AT_ONCE, tasks, seeds))])
        for _ in range(_RESAMPLES // _AT_ONCE)
    ]
    low, high = np.quantile(drawn, [(1 - confidence) / 2, (1 + confidence) / 2]).tolist()
    return Estimate(value, min(low, value), max(high, value), approximate=True)


def notes_on(name: str, own: Sequence[SeedResult]) -> Iterator[str]:
    """Yield what the row leaves unsaid: the other verdicts, and every doubt."""
    reports = reports_of(own)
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
