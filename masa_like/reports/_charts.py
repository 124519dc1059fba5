"""An explanation's signals over time, in characters and in SVG."""

from collections.abc import Iterator
from html import escape
from itertools import groupby

import numpy as np

from masa_like.reports.results import Chart, Explanation
from masa_like.reports.text import printable

_COLUMNS, _ROWS, _MARKS = 64, 7, "*o+x"
_WIDTH, _LEFT, _RIGHT = 760, 70, 20
_COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#e69f00")


def as_characters(why: Explanation) -> str:
    """Draw the signals against their thresholds, over a line that marks the window and failure."""
    first, span = why.steps[0], max(why.steps[-1] - why.steps[0], 1)
    width = span * min(_COLUMNS // span, 3) or _COLUMNS

    def column(step: int) -> int:
        return round((step - first) * width / span)

    rows: list[tuple[str, str]] = []
    for chart in why.charts:
        (low, high), height = _range(chart), 2 if chart.is_flag else _ROWS

        def row(value: float, low: float = low, high: float = high, top: int = height - 1) -> int:
            return round((high / 2 - value / 2) / (high / 2 - low / 2) * top)

        grid = np.full((height, width + 1), " ")
        grid[list(map(row, chart.limits))] = "-"
        for mark, values in zip(_MARKS, chart.lines.values(), strict=False):
            for step, value in zip(why.steps, values, strict=True):
                if value is not None:
                    grid[row(value), column(step)] = mark
        ticks = {row(value): text for value, text in _ticks(chart)}
        names = [f"{mark} {name}" for mark, name in zip(_MARKS, chart.lines, strict=False)]
        rows.append(("", "  " + printable("   ".join(names if names[1:] else chart.lines))))
        rows += [(ticks.get(at, ""), " |" + "".join(cells)) for at, cells in enumerate(grid)]
    axis = ["-"] * (width + 1)
    for at in range(column(why.window[0]), column(why.window[1]) + 1):
        axis[at] = "="
    key = [f"X fails at {why.step}"]
    if why.window[0] < why.window[1]:
        key.insert(0, f"= window {why.window[0]} to {why.window[1]}")
    if why.started is not None and why.started != why.step:
        axis[column(why.started)] = "S"
        key.insert(0, f"S starts at {why.started}")
    axis[column(why.step)] = "X"
    ends = f"  {first} {why.steps[-1]:>{max(width - len(str(first)), 1)}}"
    rows += [("", " +" + "".join(axis)), ("step", ends), ("", "  " + ", ".join(key))]
    margin = max(len(tick) for tick, _ in rows)
    return "\n".join(f"{tick:>{margin}}{rest}".rstrip() for tick, rest in rows)


def as_svg(why: Explanation) -> str:
    """Draw the same, one chart under another."""
    first, span = why.steps[0], max(why.steps[-1] - why.steps[0], 1)

    def x(step: int) -> float:
        return round(_LEFT + (step - first) / span * (_WIDTH - _LEFT - _RIGHT), 1)

    shapes, top = list[str](), 44
    for chart in why.charts:
        height = 26 if chart.is_flag else 110
        shapes += _svg_chart(chart, [x(step) for step in why.steps], top, height)
        top += height + 40
    bottom, (opens, closes) = top - 32, map(x, why.window)
    band = f'<rect class="window" x="{opens}" y="20" width="{closes - opens:.1f}" '
    shapes.insert(0, f'{band}height="{bottom - 20}"/>')
    marks = [("fails", why.step, "start" if x(why.step) < _WIDTH - 130 else "end", 14)]
    if why.started is not None and why.started != why.step:
        marks.append(("starts", why.started, "end" if x(why.started) > 130 else "start", -1))
    for word, step, anchor, y in marks:
        shapes.append(f'<path class="{word}" d="M{x(step)} 20V{bottom}"/>')
        shapes.append(_text(x(step), y if y > 0 else bottom + 32, f"{word} at step {step}", anchor))
    for step in sorted({*np.linspace(first, why.steps[-1], 6).round().astype(int).tolist()}):
        shapes.append(_text(x(step), bottom + 16, str(step), "middle"))
    shapes.append(_text(_LEFT - 28, bottom + 16, "step", "end"))
    name = escape(f"The signals of episode {printable(str(why.episode))} over time")
    opening = f'<svg viewBox="0 0 {_WIDTH} {bottom + 40}" role="img" aria-label="{name}">'
    return f"{opening}{''.join(shapes)}</svg>"


def _svg_chart(chart: Chart, xs: list[float], top: int, height: int) -> Iterator[str]:
    low, high = _range(chart)

    def y(value: float) -> float:
        return round(top + (high / 2 - value / 2) / (high / 2 - low / 2) * height, 1)

    yield f'<path class="axis" d="M{_LEFT} {top}v{height}H{_WIDTH - _RIGHT}"/>'
    for limit in chart.limits:
        yield f'<path class="limit" d="M{_LEFT} {y(limit)}H{_WIDTH - _RIGHT}"/>'
    taken: list[float] = []
    for value, text in reversed(_ticks(chart)):  # A threshold's number goes before an end's.
        if all(abs(y(value) - other) > 12 for other in taken):
            taken.append(y(value))
            yield _text(_LEFT - 6, y(value) + 4, text, "end")
    names = []
    for colour, (name, values) in zip(_COLOURS, chart.lines.items(), strict=False):
        names.append(f'<tspan fill="{colour}">{escape(printable(name))}</tspan>')
        points = ((x, None if v is None else y(v)) for x, v in zip(xs, values, strict=True))
        for is_known, run in groupby(points, lambda point: point[1] is not None):
            if is_known:  # A flag keeps its value until the next step.
                path = "".join(
                    f"M{x} {y}h0" if not at else f"H{x}V{y}" if chart.is_flag else f"L{x} {y}"
                    for at, (x, y) in enumerate(run)
                )
                yield f'<path class="line" stroke="{colour}" d="{path}"/>'
    yield f'<text x="{_LEFT}" y="{top - 9}">{", ".join(names)}</text>'


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _range(chart: Chart) -> tuple[float, float]:
    values = [x for line in chart.lines.values() for x in line if x is not None]
    values += (0.0, 1.0) if chart.is_flag else chart.limits
    low, high = min(values, default=0.0), max(values, default=0.0)
    room = 0.0 if low / 2 < high / 2 else max(abs(low) / 10, 1.0)
    return low - room, high + room


def _ticks(chart: Chart) -> list[tuple[float, str]]:
    if chart.is_flag:
        return [(0.0, "false"), (1.0, "true")]
    return [(value, f"{value:.5g}") for value in (*_range(chart), *chart.limits)]
