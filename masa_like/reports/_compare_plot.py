"""A comparison as a figure: the learning curves, and return against cost."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from masa_like._arrays import Floats
from masa_like.reports._compare_inputs import SeedResult
from masa_like.reports._compare_rows import Row, limits_of
from masa_like.reports._compare_tables import heading
from masa_like.reports.report import Report
from masa_like.reports.results import Estimate
from masa_like.reports.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "osD^v"
_BOUND = "0.4"
_COLUMNS = 2


def draw(
    figure: "Figure",
    title: str,
    task: Report,
    methods: Mapping[str, Sequence[SeedResult]],
    rows: Mapping[str, Row],
) -> None:
    limits = limits_of(task)
    curves: list[str] = []
    if any(run.curve is not None for own in methods.values() for run in own):
        curves = ["return", *limits, "training_cost"]
    axes = _panels(figure, title, len(curves) + len(limits), list(rows))
    for axis, metric in zip(axes, curves, strict=False):
        column = metric.replace("violation_probability", "violation_rate", 1)
        for at, own in enumerate(methods.values()):
            _draw_curves(axis, own, column.replace("training_cost", "total_cost"), _style(at)[0])
        if metric in limits:
            axis.axhline(limits[metric], color=_BOUND, linestyle="--")
        _label(axis, "Steps", heading(metric))
        axis.xaxis.set_major_formatter(_short)
        if metric == "training_cost":
            axis.yaxis.set_major_formatter(_short)
    for axis, (metric, bound) in zip(axes[len(curves) :], limits.items(), strict=True):
        for at, row in enumerate(rows.values()):
            if metric in row.metrics:
                _point(axis, row.metrics[metric], row.metrics["return"], at)
        axis.axvline(bound, color=_BOUND, linestyle="--")
        _label(axis, heading(metric) + " after training" * bool(curves), "Return")


def draw_budgets(
    figure: "Figure", title: str, metric: str, by_bound: Mapping[float, Mapping[str, Row]]
) -> None:
    """Draw the return and the bounded metric against the bound."""
    bounds = sorted(by_bound)
    names = list(by_bound[bounds[0]])
    axes = _panels(figure, f"{title}. A hollow mark has a seed that does not hold.", 2, names)
    for axis, shown in zip(axes, ("return", metric), strict=True):
        for at, name in enumerate(names):
            rows = [by_bound[bound][name] for bound in bounds]
            axis.plot(bounds, [row.metrics[shown].value for row in rows], color=_style(at)[0])
            for bound, row in zip(bounds, rows, strict=True):
                _point(axis, _exact(bound), row.metrics[shown], at, row.holding == row.seeds)
        kind = metric.replace("cost", "Budget", 1).replace("violation_probability", "Alpha", 1)
        _label(axis, kind, heading(shown))
    axes[1].plot(bounds, bounds, color=_BOUND, linestyle="--")


def draw_tasks(figure: "Figure", title: str, rows: Mapping[str, Row]) -> None:
    """Draw each method's interquartile means, and the share of its seeds that hold."""
    names, each = list(rows), list(rows.values())
    metrics = [name for name in each[0].metrics if all(name in row.metrics for row in each)]
    axes = _panels(figure, title, len(metrics), names)
    for axis, metric in zip(axes, metrics, strict=True):
        for at, row in enumerate(each):
            _point(axis, _exact(100 * row.holding / row.seeds), row.metrics[metric], at)
        if metric == "share_of_bound":
            axis.axhline(1, color=_BOUND, linestyle="--")
        axis.set_xlim(-5, 105)
        _label(axis, "Seeds that hold, %", heading(metric))


def _panels(figure: "Figure", title: str, count: int, names: Sequence[str]) -> list["Axes"]:
    from matplotlib.lines import Line2D

    shape = -(-count // _COLUMNS), min(count, _COLUMNS)
    figure.set_size_inches(max(5 * shape[1], 7), 3.2 * shape[0] + 0.8)
    figure.set_layout_engine("constrained")
    lines = [Line2D([], [], color=c, marker=m) for c, m in map(_style, range(len(names)))]
    lines.append(Line2D([], [], color=_BOUND, linestyle="--"))
    labels = [*map(printable, names), "bound"]
    legend = figure.legend(lines, labels, loc="outside lower center", ncols=4, frameon=False)
    for text in (*legend.get_texts(), figure.suptitle(printable(title), size="medium", wrap=True)):
        text.set_parse_math(False)  # Users' names may hold dollar signs.
    return [figure.add_subplot(*shape, at + 1) for at in range(count)]


def _label(axis: "Axes", x: str, y: str) -> None:
    axis.set_xlabel(printable(x), parse_math=False)
    axis.set_ylabel(printable(y), parse_math=False)
    axis.spines[["top", "right"]].set_visible(False)


def _style(method: int) -> tuple[str, str]:
    return _COLOURS[method % len(_COLOURS)], _MARKERS[method % len(_MARKERS)]


def _draw_curves(axis: "Axes", own: Sequence[SeedResult], column: str, colour: str) -> None:
    """Draw each seed faintly, and their mean over the steps that all the finished ones cover."""
    finished: list[tuple[Floats, Floats]] = []
    for run in own:
        if run.curve is None or column not in run.curve:
            continue
        known = ~np.isnan(run.curve[column])
        steps, values = run.curve["steps"][known], run.curve[column][known]
        axis.plot(steps, values, color=colour, alpha=0.3, linewidth=0.8)
        if run.report is not None and known.any():
            finished.append((steps, values))
    if finished:
        grid = np.unique(np.concatenate([steps for steps, _ in finished]))
        each = [np.interp(grid, *curve, left=np.nan, right=np.nan) for curve in finished]
        marker = "." if len(grid) == 1 else None
        axis.plot(grid, np.mean(each, axis=0), color=colour, linewidth=1.8, marker=marker)


def _point(axis: "Axes", x: Estimate, y: Estimate, method: int, filled: bool = True) -> None:
    x_reach, y_reach = ([[each.value - each.low], [each.high - each.value]] for each in (x, y))
    colour, marker = _style(method)
    face = colour if filled else "white"
    axis.errorbar(
        [x.value], [y.value], y_reach, x_reach, capsize=3, c=colour, marker=marker, ms=7, mfc=face
    )


def _exact(value: float) -> Estimate:
    return Estimate(value, np.nan, np.nan)


def _short(value: float, _: object = None) -> str:
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"
