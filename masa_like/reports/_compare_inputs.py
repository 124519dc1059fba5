"""From what a user gives `compare` to the runs of each method."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from masa_like._arrays import Floats
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.reports import runs
from masa_like.reports.identity import is_same_run, task_differences
from masa_like.reports.report import Report


@dataclass(frozen=True)
class SeedResult:
    """One seed of a method.

    Attributes:
        where: Its path, or its place among the reports, for messages.
        report: None if training did not finish.
        settings: Only a run folder has them, and a curve.
    """

    where: str
    report: Report | None
    settings: runs.Settings | None = None
    curve: Mapping[str, Floats] | None = None


Methods = dict[str, list[SeedResult]]


def read_methods(given: object, several_tasks: bool = False) -> Methods:
    sources = given if isinstance(given, Mapping) else named_by_path(_listed(given), several_tasks)
    if not sources:
        raise InvalidValueError("There is nothing to compare. Give run folders or reports.")
    methods = {}
    for name, own in sources.items():
        if not isinstance(name, str):
            raise InvalidTypeError(f"A method's name must be text, not {name!r}.")
        methods[name] = [
            run
            for at, each in enumerate(_listed(own))
            for run in _read(each, f"{name}[{at}]", several_tasks)
        ]
        if not methods[name]:
            raise InvalidValueError(f"{name!r} has no runs.")
    return methods


def by_task(methods: Methods, same_task: bool, across: str | None = None) -> list[Methods]:
    """Return the runs of each task. Unless `across` says how they differ, there must be one."""
    each = [(name, run) for name, own in methods.items() for run in own]
    finished = [(run, run.report) for _, run in each if run.report is not None]
    if not finished:
        raise InvalidValueError(f"No run has finished: none has a {runs.REPORT}.")
    if across != "tasks":
        _check_one_task(finished, same_task, across == "budgets")
    groups: list[list[tuple[SeedResult, Report]]] = []
    for run, report in finished:
        alike = (group for group in groups if not task_differences(group[0][1], report)[0])
        if (group := next(alike, None)) is None:
            groups.append(group := [])
        group.append((run, report))
    tasks: list[Methods] = [{name: [] for name in methods} for _ in groups]
    for name, run in each:
        homes = (at for at, own in enumerate(groups) if any(_is_with(run, x) for x, _ in own))
        if (at := next(homes, None if across else 0)) is None:
            raise InvalidValueError(f"Neither {run.where} nor any seed of its task has finished.")
        tasks[at][name].append(run)
    for group, task in zip(groups, tasks, strict=True):
        _check_one_task(group, same_task)
        for name, own in task.items():
            _check_one_method(name, own)
            _check_separate(name, own)
    return tasks


def _is_with(run: SeedResult, finished: SeedResult) -> bool:
    if run.report is None and run.settings is not None and finished.settings is not None:
        return run.settings.task == finished.settings.task
    return run is finished


def _check_one_task(
    finished: list[tuple[SeedResult, Report]], same_task: bool, but_bounds: bool = False
) -> None:
    # Every pair of setups, as an older report may lack what tells two others apart.
    kinds: list[tuple[str, Report]] = []
    for run, report in finished:
        for where, other in kinds:
            differing, unsure = task_differences(other, report, but_bounds)
            if differing:
                raise InvalidValueError(
                    f"{where} and {run.where} are of different tasks: they differ in "
                    f"{', '.join(differing)}. Compare the runs of one task at a time, or rank "
                    "methods with across='tasks' or across='budgets'."
                )
            if unsure and not same_task:
                raise InvalidValueError(
                    f"{where} and {run.where} may be of different tasks: their "
                    f"{', '.join(unsure)} is not data, or is code whose source differs. If they "
                    "are of one task, say so with same_task=True."
                )
        if all(other.setup != report.setup for _, other in kinds):
            kinds.append((run.where, report))


def named_by_path(paths: Iterable[object], several_tasks: bool = False) -> dict[str, list[Path]]:
    """Name each method by its folder or file. Over several tasks, those of one name are pooled."""
    by_home: dict[Path, list[Path]] = {}
    for each in paths:
        if not isinstance(each, str | os.PathLike):
            raise InvalidTypeError(
                f"Expected a path, not a {type(each).__name__}. Give reports under a name, as in "
                "compare({'ours': [report]})."
            )
        home = Path(os.path.abspath(each))
        if home.name == runs.REPORT:
            home = home.parent
        if home.name.startswith("seed-"):
            home = home.parent
        by_home.setdefault(home, []).append(Path(each))
    short = {home: home.name if home.is_dir() else home.stem for home in by_home}
    if len(set(short.values())) < len(short) and not several_tasks:
        shared = Path(os.path.commonpath(list(by_home))).parent
        short = {home: str(home.relative_to(shared)) for home in by_home}
    named: dict[str, list[Path]] = {}
    for home, own in by_home.items():
        named.setdefault(short[home], []).extend(own)
    return named


def _listed(given: object) -> list[object]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _read(source: object, place: str, several_tasks: bool) -> Iterator[SeedResult]:
    if isinstance(source, Report):
        yield SeedResult(place, source)
        return
    if not isinstance(source, str | os.PathLike):
        raise InvalidTypeError(
            f"{place} must be a report or a path, not a {type(source).__name__}."
        )
    path = Path(source)
    if not path.exists():
        raise InvalidValueError(f"There is no run folder or report at {path}.")
    if path.name == runs.REPORT and runs.is_seed_folder(path.parent):
        path = path.parent
    if not path.is_dir():
        yield SeedResult(str(path), Report.load(path))
        return
    inner = sorted(path.glob(f"*/seed-*/{runs.SETTINGS}")) if several_tasks else []
    is_own = not inner or any(path.glob("seed-*"))
    for folder in [*(runs.seed_folders(path) if is_own else ()), *(x.parent for x in inner)]:
        report, has_curve = folder / runs.REPORT, (folder / runs.CURVE).exists()
        yield SeedResult(
            str(folder),
            Report.load(report) if report.exists() else None,
            runs.Settings.load(folder) if runs.is_seed_folder(folder) else None,
            runs.load_curve(folder) if has_curve else None,
        )


def _check_separate(name: str, own: list[SeedResult]) -> None:
    """Refuse runs that are not separate seeds, as the intervals take them to be."""
    seen: dict[tuple[str, object], SeedResult] = {}
    for run in own:
        keys: list[tuple[str, object]] = [("path", os.path.realpath(run.where))]
        if run.settings is not None:
            keys.append(("seed", run.settings.seed))
        for key in keys:
            if seen.setdefault(key, run) is not run:
                raise InvalidValueError(
                    f"{seen[key].where} and {run.where} are the same {key[0]}, which would count "
                    f"twice for {name!r}. Give each seed once."
                )
    for one, other in combinations(own, 2):
        if (
            one.report is not None
            and other.report is not None
            and is_same_run(one.report, other.report)
        ):
            raise InvalidValueError(
                f"{one.where} and {other.where} are of the same run of {one.report.policy!r}, "
                f"which would count twice for {name!r}. Give one report of each trained policy. "
                "If separate trainings ended alike, evaluate each with a seed of its own."
            )


def _check_one_method(name: str, own: list[SeedResult]) -> None:
    first: dict[str, tuple[object, SeedResult]] = {}
    for run in own:
        for what, value in _method_of(run).items():
            expected, other = first.setdefault(what, (value, run))
            if value != expected:
                raise InvalidValueError(
                    f"{other.where} and {run.where} differ in {what}, so they are not seeds of "
                    f"one method, {name!r}. Give each method a name of its own."
                )


def _method_of(run: SeedResult) -> dict[str, object]:
    method = {}
    if run.report is not None:
        bound = run.report.setup.get("shield")
        # An ActionFilter has no bound.
        method["shield"] = run.report.setup.get("shield_rule") if bound is None else bound
        if run.report.deterministic is not None:
            method["deterministic"] = run.report.deterministic
    if run.settings is not None:
        method |= {key: value for key, value in run.settings.training.items() if key != "episodes"}
        named = run.settings.task.get("shield")
        method["ActionFilter"] = named if isinstance(named, str) else None
        method["shield_kwargs"] = run.settings.task.get("shield_kwargs")
    return method
