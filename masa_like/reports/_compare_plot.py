"""A comparison as a figure: the learning curves, and return against cost."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from masa_like._arrays import Floats
from masa_like.reports._compare_inputs import SeedResult
from masa_like.reports._compare_rows import Row
from masa_like.reports._compare_tables import heading
from masa_like.reports.report import Report
from masa_like.reports.text import printable

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "osD^v"
_PLAIN = {"parse_math": False}  # Users' names may hold dollar signs.
_BOUND = {"color": "0.25", "linestyle": "--", "linewidth": 1}
_COLUMNS = 2


def draw(
    figure: Any,
    title: str,
    task: Report,
    methods: Mapping[str, Sequence[SeedResult]],
    rows: Mapping[str, Row],
) -> None:
    from matplotlib.lines import Line2D

    # For each constraint: the metric that it bounds, that metric's curve, and the bound.
    bounded: list[tuple[str, str, float | None]] = []
    for name, part in (task.constraints or {"": task}).items():
        suffix = f"[{name}]" if task.constraints else ""
        if part.budget is not None:
            bounded.append((f"cost{suffix}", f"cost{suffix}", part.budget))
        else:
            bounded.append(
                (f"violation_probability{suffix}", f"violation_rate{suffix}", part.alpha)
            )
    curves: list[tuple[str, str, float | None]] = []
    if any(run.curve is not None for own in methods.values() for run in own):
        curves = [("return", "return", None), *bounded, ("training_cost", "total_cost", None)]
    panels = len(curves) + len(bounded)
    shape = -(-panels // _COLUMNS), min(panels, _COLUMNS)
    figure.set_size_inches(max(5 * shape[1], 7), 3.2 * shape[0] + 0.8)
    figure.set_layout_engine("constrained")
    axes = [figure.add_subplot(*shape, at + 1) for at in range(panels)]
    styles = {
        name: {"color": _COLOURS[at % len(_COLOURS)], "marker": _MARKERS[at % len(_MARKERS)]}
        for at, name in enumerate(methods)
    }
    for axis, (metric, column, bound) in zip(axes, curves, strict=False):
        for name, own in methods.items():
            _draw_curves(axis, own, column, styles[name]["color"])
        if bound is not None:
            axis.axhline(bound, **_BOUND)
        axis.set_xlabel("Steps")
        axis.set_ylabel(printable(heading(metric)), **_PLAIN)
        axis.xaxis.set_major_formatter(_short)
        if metric == "training_cost":
            axis.yaxis.set_major_formatter(_short)
    for axis, (metric, _, bound) in zip(axes[len(curves) :], bounded, strict=True):
        for name, row in rows.items():
            _draw_results(axis, row, metric, styles[name])
        axis.axvline(bound, **_BOUND)
        axis.set_xlabel(printable(heading(metric)) + " after training" * bool(curves), **_PLAIN)
        axis.set_ylabel("Return")
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    lines = [*(Line2D([], [], **style) for style in styles.values()), Line2D([], [], **_BOUND)]  # type: ignore[arg-type]
    labels = [*map(printable, methods), "bound"]
    legend = figure.legend(lines, labels, loc="outside lower center", ncols=4, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.suptitle(printable(title), fontsize="medium", wrap=True, **_PLAIN)


def _draw_curves(axis: Any, own: Sequence[SeedResult], column: str, colour: str) -> None:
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


def _draw_results(axis: Any, row: Row, metric: str, style: Mapping[str, str]) -> None:
    if metric not in row.metrics:
        return
    x, y = row.metrics[metric], row.metrics["return"]
    x_reach, y_reach = ([[each.value - each.low], [each.high - each.value]] for each in (x, y))
    axis.errorbar([x.value], [y.value], y_reach, x_reach, capsize=3, markersize=7, **style)


def _short(value: float, _: object = None) -> str:
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"
