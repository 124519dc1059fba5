"""The progress bar of a long run."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_SECONDS_BEFORE_PROGRESS = 2.0
_SECONDS_BETWEEN_UPDATES = 0.25
_WIDTH = 30
_Show = Callable[[int], None]


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts episodes, and shows a bar once the run proves long."""
    began, done = time.monotonic(), 0
    show: _Show | None = None

    def advance(count: int) -> None:
        nonlocal show, done
        done += count
        if show is None and time.monotonic() - began > _SECONDS_BEFORE_PROGRESS:
            from rich.console import Console

            bar = _in_notebook if Console(file=sys.stderr).is_jupyter else _in_terminal
            show = stack.enter_context(bar(total))
        if show is not None:
            show(done)

    with ExitStack() as stack:
        yield advance


@contextmanager
def _in_terminal(total: int) -> Iterator[_Show]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(file=sys.stderr)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("Episodes", total=total)
    with bar:
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def _in_notebook(total: int) -> Iterator[_Show]:
    """Update one line of text, as rich's own bar needs ipywidgets."""
    from IPython.display import DisplayHandle

    handle: Any = DisplayHandle()  # type: ignore[no-untyped-call]
    shown_at = -_SECONDS_BETWEEN_UPDATES

    def show(done: int) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= _SECONDS_BETWEEN_UPDATES:
            bar = ("█" * (_WIDTH * done // total)).ljust(_WIDTH, "░")
            handle.update({"text/plain": f"Episodes {bar} {done:,}/{total:,}"}, raw=True)
            shown_at = time.monotonic()

    handle.display({"text/plain": ""}, raw=True)
    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)
