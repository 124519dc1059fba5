"""A report as a table, in text and in HTML."""

from collections.abc import Iterator, Mapping
from html import escape

from masa_like.reports.results import ConstraintReport, Estimate, ReportFields

_Row = tuple[str, str, str]


def as_text(report: ReportFields) -> str:
    rows = [_heading(report), *_rows(report)]
    # A value with nothing to its right does not push the intervals out.
    name_width = max(len(name) for name, _, _ in rows)
    value_width = max(len(value) for _, value, interval in rows if interval or value == "value")
    table = [f"{a:<{name_width}}  {b:<{value_width}}  {c}".rstrip() for a, b, c in rows]
    return "\n".join(
        [title(report), "", *table, *(["", *notes] if (notes := _notes(report)) else [])]
    )


def as_html(report: ReportFields) -> str:
    def line(tag: str, row: _Row) -> str:
        style = 'style="text-align: left; white-space: pre"'
        return "<tr>" + "".join(f"<{tag} {style}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"

    body = "".join(line("td", row) for row in _rows(report))
    notes = "".join(f"<p>{escape(note)}</p>" for note in _notes(report))
    # The classes keep notebooks from reading a user's dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title(report))}</b></p>'
        f"<table><thead>{line('th', _heading(report))}</thead><tbody>{body}</tbody></table>"
        f"{notes}</div>"
    )


def title(report: ReportFields) -> str:
    how = (
        "exact" if report.episodes is None else f"{report.episodes:,} episodes, seed {report.seed}"
    )
    partial = ", PARTIAL" if report.partial else ""
    return f"{report.environment}, horizon {report.horizon} ({how}{partial})"


def _heading(report: ReportFields) -> _Row:
    return (
        "",
        "value",
        "" if report.confidence is None else f"{100 * report.confidence:g}% interval",
    )


def _rows(report: ReportFields) -> Iterator[_Row]:
    yield from _constraint_rows(report, report, "")
    yield _estimate_row("expected return", report.expected_return, report)
    if report.interventions is not None:
        yield "shield interventions", f"{report.interventions:,}", ""
    for name, part in report.constraints.items():
        yield f"{name}:", "", ""
        yield from _constraint_rows(part, report, "  ")


def _constraint_rows(part: ConstraintReport, report: ReportFields, indent: str) -> Iterator[_Row]:
    yield f"{indent}verdict", part.verdict, ""
    yield f"{indent}bound", f"{part.bound} ({part.type})", ""
    if part.violations is not None:
        yield f"{indent}violations", f"{part.violations:,} of {report.episodes:,}", ""
    yield _estimate_row(f"{indent}violation probability", part.violation_probability, report)
    yield _estimate_row(f"{indent}expected cost", part.expected_cost, report)
    for name, figures in (("cost quantiles", part.cost_quantiles), ("cost CVaR", part.cost_cvar)):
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
    return [f"Warning: {warning}" for warning in report.warnings]
