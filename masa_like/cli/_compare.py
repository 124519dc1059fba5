"""The command `compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from masa_like._checks import one_of
from masa_like.cli._output import show


def compare(
    paths: Annotated[
        list[str],
        Argument(metavar="[NAME=]PATH...", help="Run folders or reports. One NAME pools several."),
    ],
    format: Annotated[str, Option(help="What to print: text, markdown, latex or csv.")] = "text",
    confidence: Annotated[float, Option(help="The confidence of each interval.")] = 0.95,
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
) -> None:
    """Compare methods over their seeds. Exits with 0 whatever the verdicts."""
    from masa_like.reports import comparison

    one_of("format", format, ("text", "markdown", "latex", "csv"))
    for path in save or ():
        one_of("file type", path.suffix.lower(), comparison.SUFFIXES)
    # A folder may be called lr=0.001.
    bare = [text for text in paths if "=" not in text or Path(text).exists()]
    methods = comparison.named_by_path(bare)
    for name, _, path_text in (text.partition("=") for text in paths if text not in bare):
        methods.setdefault(name, []).append(Path(path_text))
    result = comparison.compare(methods, confidence=confidence, same_task=same_task)
    show(result if format == "text" else getattr(result, f"to_{format}")().rstrip("\n"))
    if format == "csv":  # The other forms hold the notes.
        for note in result.notes:
            show(note, err=True)
    for path in save or ():
        result.save(path)
