"""A comparison as text, Markdown, HTML, LaTeX and CSV. Users' names stay text in each."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence

from masa_like.reports._compare_rows import Row
from masa_like.reports.results import Estimate
from masa_like.reports.text import (
    in_markdown,
    in_notebook,
    in_spreadsheet,
    markdown_table,
    printable,
)

Cells = Sequence[Sequence[str]]
Section = tuple[str, Cells, Sequence[str]]  # A title, a table and its notes.
_CSV_VERSION = 1
_HEADINGS = {
    "return": "Return",
    "cost": "Episode cost",
    "violation_probability": "Violation probability",
    "training_cost": "Cost during training",
    "scaled_return": "Scaled return",
    "share_of_bound": "Cost or risk / bound",
}
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break, these would be read as its argument.
    "[": "{[}",
    "*": "{*}",
}


def heading(metric: str) -> str:
    kind, bracket, name = metric.partition("[")
    return _HEADINGS[kind] + (f" ({name[:-1]})" if bracket else "")


def metric_names(rows: Mapping[str, Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows.values() for name in row.metrics))


def cells_of(rows: Mapping[str, Row]) -> Cells:
    metrics = metric_names(rows)
    table = [["Method", *map(heading, metrics), "Seeds that hold"]]
    for name, row in rows.items():
        shown = [_cell(row.metrics.get(metric)) for metric in metrics]
        table.append([name, *shown, f"{row.holding} of {row.seeds}"])
    return table


def written(sections: Sequence[Section], form: str) -> str:
    """Return tables as "text", "markdown", "html" or "latex"."""
    write = {"text": _text, "markdown": _markdown, "html": in_notebook, "latex": _latex}[form]
    return "\n".join(
        write(
            printable(title), [[*map(printable, line)] for line in cells], [*map(printable, notes)]
        )
        for title, cells, notes in sections
    )


def _cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return "n/a"
    if math.isnan(estimate.low):
        return number(estimate.value)
    return f"{number(estimate.value)} ({number(estimate.low)} to {number(estimate.high)})"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.4g}"


def _text(title: str, cells: Cells, notes: Sequence[str]) -> str:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
    return "\n".join([title, "", *lines, "", *notes, *[""] * bool(notes)])


def _markdown(title: str, cells: Cells, notes: Sequence[str]) -> str:
    lines = [in_markdown(title), "", *markdown_table(cells), ""]
    return "\n".join([*lines, *(f"- {in_markdown(note)}" for note in notes), ""])


def _latex(title: str, cells: Cells, notes: Sequence[str]) -> str:
    def row(line: Sequence[str], numbers: bool) -> str:
        name, *rest = (cell.translate(str.maketrans(_LATEX)) for cell in line)
        if numbers:
            rest = [re.sub(r"(?<!e)-", "$-$", cell) for cell in rest]
        return " & ".join([name, *rest]) + r" \\"

    lines = [
        *(f"% {text}" for text in (title, *notes)),
        r"\begin{tabular}{l" + "r" * (len(cells[0]) - 1) + "}",
        r"\hline",
        row(cells[0], False),
        r"\hline",
        *(row(line, True) for line in cells[1:]),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join([*lines, ""])


def as_csv(rows: Mapping[str, Row], confidence: float) -> str:
    metrics, text = metric_names(rows), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = [metric + end for metric in metrics for end in ("", "_low", "_high")]
    writer.writerow(["method", "seeds", "holding", *columns, "confidence", "format_version"])
    absent = Estimate(math.nan, math.nan, math.nan)
    for name, row in rows.items():
        each = (row.metrics.get(metric, absent) for metric in metrics)
        numbers = ["" if math.isnan(x) else x for e in each for x in (e.value, e.low, e.high)]
        shown = in_spreadsheet(name)
        writer.writerow([shown, row.seeds, row.holding, *numbers, confidence, _CSV_VERSION])
    return text.getvalue()
