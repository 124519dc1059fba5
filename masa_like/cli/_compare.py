"""The command `compare`."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from masa_like._checks import one_of
from masa_like._files import atomic_path
from masa_like.cli._judge import Confidence
from masa_like.cli._output import AsJson, exit_code, print_json, show
from masa_like.errors import InvalidTypeError


def compare(
    paths: Annotated[
        list[str],
        Argument(metavar="[NAME=]PATH...", help="Run folders or reports. One NAME pools several."),
    ],
    gate: Annotated[
        bool, Option("--gate", help="Test whether the second of two paths is less safe.")
    ] = False,
    across: Annotated[
        str | None, Option(metavar="tasks|budgets", help="Take runs that differ in these.")
    ] = None,
    format: Annotated[str, Option(help="What to print: text, markdown, latex or csv.")] = "text",
    confidence: Confidence = 0.95,
    same_task: Annotated[
        bool, Option("--same-task", help="Your word that code which differs is of one task.")
    ] = False,
    save: Annotated[
        list[Path] | None,
        Option(
            dir_okay=False,
            help="Write the table (.md, .tex, .csv, .txt) or plots (.png, .pdf, .svg). Repeatable.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare methods over their seeds. Exits with 0 whatever the verdicts, but under --gate."""
    from masa_like.reports import comparison

    if gate:
        if len(paths) != 2 or across is not None:
            raise InvalidTypeError("--gate takes two paths, OLD and NEW, and no --across.")
        _gate(paths, "json" if as_json else format, confidence, same_task, save or [])
    if as_json:
        raise InvalidTypeError("--json is for --gate. For a table as data, use --format csv.")
    one_of("format", format, ("text", "markdown", "latex", "csv"))
    for path in save or ():
        one_of("file type", path.suffix.lower(), comparison.SUFFIXES)
    # A folder may be called lr=0.001.
    bare = [text for text in paths if "=" not in text or Path(text).exists()]
    methods = comparison.named_by_path(bare, across is not None)
    for name, _, path_text in (text.partition("=") for text in paths if text not in bare):
        methods.setdefault(name, []).append(Path(path_text))
    result = comparison.compare(methods, confidence=confidence, same_task=same_task, across=across)
    show(result if format == "text" else getattr(result, f"to_{format}")().rstrip("\n"))
    if format == "csv":  # The other forms hold the notes.
        for note in result.notes:
            show(note, err=True)
    for path in save or ():
        result.save(path)


def _gate(
    paths: list[str], form: str, confidence: float, same_task: bool, save: list[Path]
) -> NoReturn:
    from masa_like.reports.comparison import FORMS, written
    from masa_like.reports.gate import Gate

    one_of("format of --gate:", form, (*FORMS.values(), "json"))
    forms = {path: FORMS[one_of("file type", path.suffix.lower(), FORMS)] for path in save}
    result = Gate(paths[0], paths[1], confidence, same_task)
    if form == "json":
        print_json(result.to_dict())
    else:
        show(written(result.sections(), form).rstrip())
    for path, own in forms.items():
        with atomic_path(path) as scratch:
            scratch.write_text(written(result.sections(), own), encoding="utf-8")
    raise typer.Exit(exit_code(result.verdict))
