"""A report as a figure."""

from typing import TYPE_CHECKING

import numpy as np

from masa_like._arrays import Floats
from masa_like._imports import require
from masa_like.reports._display import title, verdict_text
from masa_like.reports.results import Estimate, ReportFields
from masa_like.reports.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BLUE = "#0072b2"
_MOST_BINS = 30
_PLAIN = {"parse_math": False}  # Users' names may hold dollar signs.


def plot(report: ReportFields) -> "Figure":
    pyplot = require("matplotlib.pyplot", "plot")
    sampled = bool(report.per_episode)
    figure, axes = pyplot.subplots(
        1 + sampled, 3, figsize=(11, 2.6 * (1 + sampled)), squeeze=False, layout="constrained"
    )
    figure.suptitle(f"{title(report)}: {verdict_text(report)}\nbound: {report.bound}", **_PLAIN)
    parts = [("all" if report.constraints else "", report), *report.constraints.items()]
    _intervals(
        axes[0, 0], "violation probability", [(n, p.violation_probability) for n, p in parts]
    )
    _intervals(axes[0, 1], "expected cost", [(name, part.expected_cost) for name, part in parts])
    _intervals(axes[0, 2], "expected return", [("", report.expected_return)])
    for row, (_, part) in enumerate(parts):
        for axis, bound in zip(axes[0], (part.alpha, part.budget), strict=False):
            if bound is not None:
                axis.vlines(bound, row - 0.4, row + 0.4, "black", "dashed", label="bound")
                axis.legend(axis.collections[-1:], ["bound"], frameon=False, loc="upper center")
    if sampled:
        columns = {"ep_length": "length", "cum_cost": "total cost", "ep_reward": "return"}
        for axis, (column, label) in zip(axes[1], columns.items(), strict=True):
            values = np.asarray(report.per_episode[column], float)
            axis.hist(values, bins=_bins(values), color=_BLUE)
            axis.locator_params(axis="x", nbins=6)
            axis.set(xlabel=f"episode {label}", ylabel="episodes")
    result: Figure = figure
    return result


def _bins(values: Floats) -> int | Floats:
    """Give whole numbers a whole number of values in each bin, so that the bars show no gaps."""
    if (values % 1).any():
        return _MOST_BINS
    width = np.ptp(values) // _MOST_BINS + 1
    return np.arange(values.min() - width, values.max() + 2 * width + 1, width) - 0.5


def _intervals(axis: "Axes", label: str, estimates: list[tuple[str, Estimate | None]]) -> None:
    for row, (_, estimate) in enumerate(estimates):
        if estimate is not None:
            errors = [[estimate.value - estimate.low], [estimate.high - estimate.value]]
            axis.errorbar([estimate.value], [row], xerr=errors, fmt="o", capsize=4, color=_BLUE)
    axis.set_yticks(range(len(estimates)), [printable(name) for name, _ in estimates], **_PLAIN)
    axis.set(xlabel=label, ylim=(len(estimates) - 0.5, -0.5))
    axis.locator_params(axis="x", nbins=5)
