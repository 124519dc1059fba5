"""`compare`: methods side by side, over their seeds."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from masa_like._checks import flag, one_of, probability
from masa_like._files import StrPath, atomic_path
from masa_like._imports import require
from masa_like.errors import InvalidValueError
from masa_like.reports import _compare_tables as tables
from masa_like.reports._compare_inputs import SeedResult, named_by_path, read_methods
from masa_like.reports._compare_plot import draw
from masa_like.reports._compare_rows import notes_on, row_of
from masa_like.reports.report import Report
from masa_like.reports.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["SUFFIXES", "Comparison", "compare", "named_by_path"]

_PICTURES = (".png", ".pdf", ".svg")
SUFFIXES = (".md", ".tex", ".csv", ".txt", *_PICTURES)
Source = Report | StrPath


def compare(
    methods: Mapping[str, Source | Iterable[Source]] | Iterable[StrPath] | StrPath,
    *,
    confidence: float = 0.95,
    same_task: bool = False,
) -> "Comparison":
    """Compare methods on one task, each over its seeds.

    Args:
        methods: By name, each method's reports, saved reports or folders from `train`. Or a list
            of paths, whose folders then name the methods.
        confidence: The confidence of each two-sided interval over seeds.
        same_task: Your word that the runs are of one task, where that cannot be seen: it holds
            something that is not data, or the source file of one of its functions has changed.

    Raises:
        InvalidValueError: If the runs are of different tasks, or a method's are not its seeds.

    Examples:
        >>> from masa_like import evaluate, make_env
        >>> env = make_env("bridge_crossing")
        >>> reports = [evaluate(env, episodes=100, seed=seed) for seed in range(3)]
        >>> row = compare({"uniform": reports}).rows["uniform"]
        >>> row.holding, row.seeds, list(row.metrics)
        (0, 3, ['return', 'cost', 'violation_probability'])
    """
    if probability("confidence", confidence) in (0.0, 1.0):
        raise InvalidValueError(f"confidence must be between 0 and 1, not {confidence}.")
    return Comparison(read_methods(methods, flag("same_task", same_task)), float(confidence))


class Comparison:
    """The result of `compare`. It prints as a table and shows as one in a notebook.

    Attributes:
        rows: By method: `seeds`, how many are `holding`, and `metrics`, each an `Estimate`. They
            are `return`, `cost`, `violation_probability` where that is what is bounded, and
            `training_cost` for run folders. A named constraint's end in `[NAME]`.
        notes: The other verdicts, the runs that did not finish, and the reports' warnings.
        confidence: The confidence of each interval.
    """

    def __init__(self, methods: Mapping[str, list[SeedResult]], confidence: float) -> None:
        self._methods, self.confidence = methods, confidence
        self.rows = {name: row_of(own, confidence) for name, own in methods.items()}
        self.notes = tuple(
            printable(note) for name, own in methods.items() for note in notes_on(name, own)
        )
        reports = (run.report for own in methods.values() for run in own)
        self._task = task = next(report for report in reports if report is not None)
        bounds = [f"{name}: {part.bound}" for name, part in task.constraints.items()]
        self._title = (
            f"{task.environment}, horizon {task.horizon}, {'; '.join(bounds) or task.bound}"
        )

    def to_markdown(self) -> str:
        """Return the table and its notes."""
        return tables.as_markdown(*self._parts())

    def to_latex(self) -> str:
        """Return a `tabular` that needs no package. The notes are comments above it."""
        return tables.as_latex(*self._parts())

    def to_csv(self) -> str:
        """Return a row for each method, with the numbers in full."""
        return tables.as_csv(self.rows, self.confidence)

    def plot(self) -> "Figure":
        """Return a Matplotlib figure of return against cost, and of any learning curves.

        It needs the `plot` extra.
        """
        figure: Figure = require("matplotlib.pyplot", "plot").figure()
        draw(figure, self._title, self._task, self._methods, self.rows)
        return figure

    def save(self, path: StrPath) -> None:
        """Write the table (.md, .tex, .csv, .txt) or the figure (.png, .pdf, .svg)."""
        suffix = one_of("file type", Path(path).suffix.lower(), SUFFIXES)
        with atomic_path(path) as scratch:
            if suffix in _PICTURES:
                figure = require("matplotlib.figure", "plot").Figure()
                draw(figure, self._title, self._task, self._methods, self.rows)
                figure.savefig(scratch, dpi=110)
                return
            writers = {".md": self.to_markdown, ".tex": self.to_latex, ".csv": self.to_csv}
            scratch.write_text(writers.get(suffix, lambda: f"{self}\n")(), encoding="utf-8")

    def _parts(self) -> tuple[str, tables.Cells, list[str]]:
        meaning = f"Means over seeds, with {100 * self.confidence:g}% intervals (Student's t)."
        if any(sum(run.report is not None for run in own) == 1 for own in self._methods.values()):
            meaning += " One seed gives no interval."
        return self._title, tables.cells_of(self.rows), [meaning, *self.notes]

    def __repr__(self) -> str:
        return tables.as_text(*self._parts())

    def _repr_html_(self) -> str:
        return tables.as_html(*self._parts())
