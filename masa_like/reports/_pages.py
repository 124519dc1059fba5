"""A report as a document to hand over: one HTML file, or Markdown."""

import json
import re
from collections.abc import Iterator, Sequence
from html import escape

from masa_like.reports._charts import as_characters, as_svg
from masa_like.reports._display import doubt_in, reasons_of, table_of, title, verdict_text
from masa_like.reports.results import Explanation, ReportFields
from masa_like.reports.text import (
    html_table,
    in_markdown,
    markdown_table,
    printable,
    redacted,
    redacted_text,
)

_Table = Sequence[Sequence[str]]
# A heading, and then a table whose first row is its header, or an explanation.
_Section = tuple[str, _Table | Explanation]

_COLOURS = {"violated": "#b3261e", "inconclusive": "#8a5a00"}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; max-width: 58rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.4rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
.verdict { color: white; font-size: 1.2rem; padding: .6rem 1rem; border-radius: 6px;
  print-color-adjust: exact }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .25rem .8rem .25rem 0;
  border-bottom: 1px solid #ddd; white-space: pre-wrap; min-width: 6.5rem }
td:first-child { width: 11rem } svg { width: 100%; font-size: 13px; break-inside: avoid }
path { fill: none } .axis { stroke: #999 } .window { fill: #fdf0d5 }
.line { stroke-width: 2; stroke-linecap: round; stroke-linejoin: round }
.limit { stroke: #1c1c1c; stroke-dasharray: 5 4 } .fails { stroke: #b3261e; stroke-width: 2 }
.starts { stroke: #8a5a00; stroke-width: 2; stroke-dasharray: 2 3 }
"""


def as_page(report: ReportFields) -> str:
    """Return HTML that has no script, and loads nothing."""
    name, colour = escape(title(report)), _COLOURS.get(report.verdict, "#1b6e3c")
    lines = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f"<title>{name}</title><style>{_STYLE}</style></head><body><h1>{name}</h1>",
        f'<p class="verdict" style="background: {colour}">{escape(verdict_text(report))}</p>',
    ]
    for heading, content in _sections(report):
        lines.append(f"<h2>{escape(printable(heading))}</h2>")
        if isinstance(content, Explanation):
            items = "".join(f"<li>{escape(each)}</li>" for each in reasons_of(content))
            lines.append(f"<ul>{items}</ul>{as_svg(content)}")
        else:
            lines.append(html_table(content))
    return "\n".join([*lines, "</body></html>\n"])


def as_markdown(report: ReportFields) -> str:
    name, verdict = in_markdown(title(report)), in_markdown(verdict_text(report))
    lines = [f"# {name}", "", f"**Verdict: {verdict}**"]
    for heading, content in _sections(report):
        lines += ["", f"## {in_markdown(heading)}", ""]
        if isinstance(content, Explanation):
            drawing = as_characters(content)
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", drawing))])
            lines += [f"- {in_markdown(each)}" for each in reasons_of(content)]
            lines += ["", f"{fence}text", drawing, fence]
        else:
            lines += markdown_table(content)
    return "\n".join(lines) + "\n"


def _sections(report: ReportFields) -> Iterator[_Section]:
    rules = [
        (name or part.type, report.rules.get(name, "not recorded"), part.bound, part.verdict)
        for name, part in (report.constraints or {"": report}).items()
    ]
    if report.method != "run":  # One run has no rate to bound, and its table has the rules.
        yield "Rules", [("constraint", "rule", "bound", "verdict"), *rules]
    remarks = [("kind", "what was found")]
    for warning in report.warnings:
        name = doubt_in(warning, report)
        kind = f"accepted doubt {name}" if name in report.accepted else f"doubt {name}"
        remarks.append((kind, warning.partition(": ")[2]) if name else ("warning", warning))
    yield "Doubts and warnings", remarks if remarks[1:] else [*remarks, ("none", "")]
    yield "Results", table_of(report)
    for why in report.explanations:
        which = "" if why.constraint is None else f", {why.constraint}"
        yield "Why it failed" if report.method == "run" else f"Episode {why.episode}{which}", why
    settings = {
        "policy": redacted_text(report.policy),
        "episodes": report.episodes_asked,
        **{
            name: getattr(report, name) for name in ("seed", "confidence", "deterministic", "until")
        },
        "strict": report.strict,
        "accept": report.accepted,
        **report.setup,
        "versions": ", ".join(map(" ".join, report.versions.items())),
    }
    rows = [
        (name, x if isinstance(x := redacted(value), str) else json.dumps(x, ensure_ascii=False))
        for name, value in settings.items()
        if value not in (None, (), [], {}, "")
    ]
    yield "To repeat it", [("setting", "value"), *rows]
