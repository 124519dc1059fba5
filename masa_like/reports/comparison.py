"""`compare`: methods side by side, over their seeds."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from masa_like._checks import confidence_level, flag, one_of
from masa_like._files import StrPath, atomic_path
from masa_like._imports import require
from masa_like.errors import InvalidValueError
from masa_like.reports import _compare_tables as tables
from masa_like.reports._compare_inputs import Methods, by_task, named_by_path, read_methods
from masa_like.reports._compare_plot import draw, draw_budgets, draw_tasks
from masa_like.reports._compare_rows import (
    limits_of,
    notes_on,
    reports_of,
    row_of,
    rows_across,
    title_of,
)
from masa_like.reports._compare_tables import written
from masa_like.reports.report import Report
from masa_like.reports.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["FORMS", "SUFFIXES", "Comparison", "compare", "named_by_path", "written"]

_PICTURES = (".png", ".pdf", ".svg")
FORMS = {".txt": "text", ".md": "markdown", ".tex": "latex"}
SUFFIXES = (*FORMS, ".csv", *_PICTURES)
Source = Report | StrPath


def compare(
    methods: Mapping[str, Source | Iterable[Source]] | Iterable[StrPath] | StrPath,
    *,
    confidence: float = 0.95,
    same_task: bool = False,
    across: str | None = None,
) -> "Comparison":
    """Compare methods, each over its seeds.

    Args:
        methods: By name, each method's reports, saved reports or folders from `train`. Or a list
            of paths, whose folders then name the methods.
        confidence: The confidence of each two-sided interval over seeds.
        same_task: Your word that the runs are of one task, where that cannot be seen: it holds
            something that is not data, or the source file of one of its functions has changed.
        across: "tasks" takes runs of several tasks, and "budgets" of one task under several
            bounds. Each method then also gets its interquartile means over all of them.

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
    confidence = confidence_level(confidence)
    if across is not None:
        one_of("across", across, ("tasks", "budgets"))
    read = read_methods(methods, across is not None)
    return Comparison(by_task(read, flag("same_task", same_task), across), confidence, across)


class Comparison:
    """The result of `compare`. It prints as a table and shows as one in a notebook.

    Attributes:
        rows: By method: `seeds`, how many are `holding`, and `metrics`, each an `Estimate`. They
            are `return`, `cost`, `violation_probability` where that is what is bounded, and
            `training_cost` for run folders. A named constraint's end in `[NAME]`. With `across`
            they are `scaled_return` or, over budgets, `return`; and `share_of_bound`.
        tasks: By each task's title, its own rows.
        notes: The other verdicts, the runs that did not finish, and the reports' warnings.
        confidence: The confidence of each interval.
    """

    def __init__(self, tasks: list[Methods], confidence: float, across: str | None) -> None:
        self.confidence, self._across = confidence, across
        self._runs: dict[str, Methods] = {}
        self._reports: dict[str, Report] = {}
        for methods in tasks:
            where, report = next(
                (run.where, run.report)
                for own in methods.values()
                for run in own
                if run.report is not None
            )
            title = title_of(report)
            title += f", as in {where}" * (title in self._runs)
            self._runs[title], self._reports[title] = methods, report
        self.tasks = {
            title: {name: row_of(own, confidence) for name, own in methods.items()}
            for title, methods in self._runs.items()
        }
        self._title, self.rows = next(iter(self.tasks.items()))
        if across is not None:
            self._title = f"{len(tasks)} {across}" + f" of {report.environment}" * (
                across == "budgets"
            )
            self.rows = rows_across(self._runs, across == "tasks", confidence)
        self.notes = tuple(
            printable(note)
            for name in self.rows
            for note in notes_on(name, [run for methods in tasks for run in methods[name]])
        )

    def to_markdown(self) -> str:
        """Return the table and its notes."""
        return written(self._sections(), "markdown")

    def to_latex(self) -> str:
        """Return a `tabular` that needs no package. The notes are comments above it."""
        return written(self._sections(), "latex")

    def to_csv(self) -> str:
        """Return a row for each method, and with `across` for each task, in full numbers."""
        tasks = self.tasks.items() if self._across else ()
        own = {f"{name} on {title}": row for title, rows in tasks for name, row in rows.items()}
        return tables.as_csv(self.rows | own, self.confidence)

    def plot(self) -> "Figure":
        """Return a Matplotlib figure of return against cost, and of any learning curves.

        With `across`, it is against the budget, or the share of seeds that hold. It needs the
        `plot` extra.
        """
        return self._draw(require("matplotlib.pyplot", "plot").figure())

    def save(self, path: StrPath) -> None:
        """Write the table (.md, .tex, .csv, .txt) or the figure (.png, .pdf, .svg)."""
        suffix = one_of("file type", Path(path).suffix.lower(), SUFFIXES)
        with atomic_path(path) as scratch:
            if suffix in _PICTURES:
                self._draw(require("matplotlib.figure", "plot").Figure()).savefig(scratch, dpi=110)
                return
            text = self.to_csv() if suffix == ".csv" else written(self._sections(), FORMS[suffix])
            scratch.write_text(text, encoding="utf-8")

    def _draw(self, figure: "Figure") -> "Figure":
        title = self._title
        if self._across is None:
            draw(figure, title, self._reports[title], self._runs[title], self.rows)
        elif self._across == "tasks":
            draw_tasks(figure, f"Interquartile means over {title}", self.rows)
        else:
            limits = list(map(limits_of, self._reports.values()))
            varied = [name for name in limits[0] if len({own.get(name) for own in limits}) > 1]
            bounds = [own.get(name) for name in varied for own in limits]
            if len(varied) != 1 or None in bounds:
                raise InvalidValueError(
                    "To plot against a bound, the runs must differ in just one."
                )
            by_bound = {
                x[varied[0]]: rows for x, rows in zip(limits, self.tasks.values(), strict=True)
            }
            draw_budgets(figure, title, varied[0], by_bound)
        return figure

    def _sections(self) -> list[tables.Section]:
        level = f"{100 * self.confidence:g}% intervals"
        means = f"Means over seeds, with {level} (Student's t)."
        if any(len(reports_of(own)) == 1 for x in self._runs.values() for own in x.values()):
            means += " One seed gives no interval."
        if self._across is None:
            return [(self._title, tables.cells_of(self.rows), [means, *self.notes])]
        meaning = [
            f"Interquartile means, with {level} (stratified bootstrap). They leave out the worst "
            "quarter of the runs, so only the last column shows safety.",
            *["On each task, the least return of any run is scaled to 0 and the greatest to 1."]
            * (self._across == "tasks"),
            f"The tables below: {means}",
        ]
        own = [(title, tables.cells_of(rows), ()) for title, rows in self.tasks.items()]
        return [(self._title, tables.cells_of(self.rows), [*meaning, *self.notes]), *own]

    def __repr__(self) -> str:
        return written(self._sections(), "text").rstrip()

    def _repr_html_(self) -> str:
        return written(self._sections(), "html")
