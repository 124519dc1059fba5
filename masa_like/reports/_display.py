"""A report as a table, in text and in HTML."""

from collections.abc import Iterator, Mapping

import numpy as np

from masa_like._arrays import Array, Floats
from masa_like.reports._intervals import quantiles
from masa_like.reports.results import ConstraintReport, Estimate, Explanation, ReportFields
from masa_like.reports.text import in_notebook, printable

_Row = tuple[str, str, str]
_MOST_IDS = 5


def as_text(report: ReportFields) -> str:
    rows = table_of(report)
    # A value with nothing to its right does not push the intervals out.
    name_width = max(len(name) for name, _, _ in rows)
    value_width = max(len(value) for _, value, interval in rows if interval or value == "value")
    table = [f"{a:<{name_width}}  {b:<{value_width}}  {c}".rstrip() for a, b, c in rows]
    blocks = [title(report), "\n".join(table), *map(in_words, _of_the_worst(report))]
    return "\n\n".join(filter(None, [*blocks, "\n".join(_notes(report))]))


def in_words(why: Explanation) -> str:
    of = "" if why.constraint is None else f", {why.constraint}"
    return "\n  ".join([printable(f"Episode {why.episode}{of}:"), *reasons_of(why)])


def reasons_of(why: Explanation) -> list[str]:
    """Return the sentences of an explanation, fit to show."""
    lines = [f"The rule {why.rule} failed at step {why.step}."]
    lines += [] if why.part is None else [f"The part that failed is {why.part}."]
    lines += why.reasons
    for step, values in sorted(why.values.items()):
        if shown := [f"{name} = {x:.7g}" for name, x in values.items() if x is not None]:
            lines.append(f"Values at step {step}: {', '.join(shown)}.")
    return list(map(printable, lines))


def _of_the_worst(report: ReportFields) -> list[Explanation]:
    """Return the explanations of the worst episode. A game may have one for each agent."""
    found = report.explanations
    return [each for each in found if each.episode == found[0].episode][:_MOST_IDS]


def as_html(report: ReportFields) -> str:
    reasons = (line for why in _of_the_worst(report) for line in in_words(why).split("\n  "))
    return in_notebook(title(report), table_of(report), (*reasons, *_notes(report)))


def title(report: ReportFields) -> str:
    count = report.episodes
    how = ["exact" if count is None else f"{count:,} episode{'s' * (count != 1)}"]
    if report.method == "run":
        how = ["one run", *(f"{x:,} steps" for x in report.per_episode.get("ep_length", ()))]
    for word, applies in (
        (f"seed {report.seed}", report.seed is not None),
        (f"until {report.until}", report.until is not None),
        ("deterministic actions", report.deterministic is True),
        ("sampled actions", report.deterministic is False),
        ("not strict", not report.strict),
        ("PARTIAL", report.partial),
    ):
        how += [word] if applies else []
    horizon = "" if report.horizon is None else f", horizon {report.horizon}"
    return printable(f"{report.environment}{horizon} ({', '.join(how)})")


def verdict_text(report: ReportFields) -> str:
    standing = [name for name in report.doubts if name not in report.accepted]
    others = sum(doubt_in(warning, report) is None for warning in report.warnings)
    remarks = [f"doubts: {', '.join(standing)}"] if standing else []
    remarks += [f"accepted: {', '.join(report.accepted)}"] if report.accepted else []
    remarks += [f"{others} warning{'s' * (others > 1)}"] if others else []
    return report.verdict + printable(f" ({'; '.join(remarks)})" if remarks else "")


def doubt_in(warning: str, report: ReportFields) -> str | None:
    """Return the name of the doubt whose text this is, if it is one."""
    name = warning.partition(": ")[0]
    return name if name in report.doubts else None


def table_of(report: ReportFields) -> list[_Row]:
    """Return the header and the rows of a report's table."""
    interval = "" if report.confidence is None else f"{100 * report.confidence:g}% interval"
    rows = _run_rows(report) if report.method == "run" else _rows(report)
    return [("", "value", interval), *((printable(a), printable(b), c) for a, b, c in rows)]


def _run_rows(report: ReportFields) -> Iterator[_Row]:
    """One run is no sample, so it has no rates and no intervals."""
    for name, part in [("", report), *report.constraints.items()]:
        indent = "  " if name else ""
        if name:
            yield f"{name}:", "", ""
        if name in report.rules:
            yield f"{indent}rule", report.rules[name], ""
        yield f"{indent}verdict", part.verdict if name else verdict_text(report), ""
        yield f"{indent}total cost", f"{part.expected_cost.value:.7g}", ""
        if part.least_margin is not None:
            yield f"{indent}margin", f"{part.least_margin:.4g}", ""
        for step in () if name else _first_failures(report):
            yield "first failure", f"at step {step:,.0f}", ""


def worst_first(report: ReportFields) -> Array:
    """Return the positions of the episodes in the order of `worst`."""
    table = report.per_episode
    margins = [column for name, column in table.items() if name.partition("[")[0] == "margin"]
    keys = [np.min(margins, axis=0)] if margins else []
    keys += [-table["cum_cost"], table["satisfied"]]
    # The last key decides first. Costs of different constraints cannot be added up.
    for verdict in ("inconclusive", "violated"):
        at_fault = {n: part for n, part in report.constraints.items() if part.verdict == verdict}
        for name, part in reversed(at_fault.items()):
            keys += [] if part.budget is None else [-table[f"cum_cost[{name}]"]]
        if at_fault:
            keys.append(sum(table[f"satisfied[{name}]"] for name in at_fault))
    return np.lexsort(keys)


def episode_ids(report: ReportFields, positions: Array) -> list[int | str]:
    """Return the numbers of these episodes, or their ids in a log."""
    table = report.per_episode
    return list((table["episode"][positions] if "episode" in table else positions).tolist())


def _first_failures(report: ReportFields) -> Floats:
    steps = np.asarray(report.per_episode.get("first_failure", []), np.float64)
    failed: Floats = steps[steps >= 0]
    return failed


def _rows(report: ReportFields) -> Iterator[_Row]:
    yield from _constraint_rows(report, report, "")
    if len(steps := _first_failures(report)):
        quartiles = quantiles(steps, (0.0, 0.5, 1.0)).values()
        yield (
            "first failure",
            "at step {:.0f} at the earliest, median {:.0f}, latest {:.0f}".format(*quartiles),
            "",
        )
    if report.violations and "episode" in report.per_episode:
        ids = episode_ids(report, worst_first(report)[: min(report.violations, _MOST_IDS)])
        yield "worst episodes", ", ".join(map(str, ids)), ""
    yield _estimate_row("expected return", report.expected_return, report)
    for agent, estimate in report.agent_returns.items():
        yield _estimate_row(f"  {agent}", estimate, report)
    if report.interventions is not None:
        yield "shield interventions", f"{report.interventions:,}", ""
    for name, part in report.constraints.items():
        yield f"{name}:", "", ""
        yield from _constraint_rows(part, report, "  ")


def _constraint_rows(part: ConstraintReport, report: ReportFields, indent: str) -> Iterator[_Row]:
    yield f"{indent}verdict", verdict_text(report) if part is report else part.verdict, ""
    if part.more_episodes is not None:
        yield f"{indent}episodes needed", f"about {part.more_episodes:,} more", ""
    elif part.verdict == "inconclusive" and 0 in (part.alpha, part.budget) and report.episodes:
        yield f"{indent}episodes needed", "no sample can show a bound of 0", ""
    yield f"{indent}bound", f"{part.bound} ({part.type})", ""
    if part.violations is not None:
        yield f"{indent}violations", f"{part.violations:,} of {report.episodes:,}", ""
    yield _estimate_row(f"{indent}violation probability", part.violation_probability, report)
    yield _estimate_row(f"{indent}expected cost", part.expected_cost, report)
    if part.least_margin is not None:
        yield f"{indent}least margin", f"{part.least_margin:.4g}", ""
    for name, figures in (
        ("margin quantiles", {level: x for level, x in part.margin_quantiles.items() if level}),
        ("cost quantiles", part.cost_quantiles),
        ("cost CVaR", part.cost_cvar),
    ):
        if figures:
            yield indent + name, _by_level(figures), ""


def _estimate_row(name: str, estimate: Estimate | None, report: ReportFields) -> _Row:
    if estimate is None:
        return name, "no exact figure", ""
    if report.method == "exact":
        return name, f"{estimate.value:.9g}", ""
    kind = "approximate" if estimate.approximate else "exact"
    return name, f"{estimate.value:.5g}", f"{estimate.low:.5g} to {estimate.high:.5g} ({kind})"


def _by_level(figures: Mapping[float, float]) -> str:
    return ", ".join(f"{100 * level:g}%: {cost:.4g}" for level, cost in figures.items())


def _notes(report: ReportFields) -> list[str]:
    def heading(warning: str) -> str:
        if (name := doubt_in(warning, report)) is None:
            return "Warning: "
        return "Accepted doubt " if name in report.accepted else "Doubt "

    return [heading(warning) + printable(warning) for warning in report.warnings]
