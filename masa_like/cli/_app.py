"""The commands together, and what becomes of an error."""

import os
import re
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Annotated, Any

import gymnasium as gym
import typer
from typer.core import TyperCommand

from masa_like.cli import _compare, _inspect, _judge, _logs, _run, _train
from masa_like.cli._output import Exit, show
from masa_like.errors import InvalidTypeError, InvalidValueError, MasaLikeError


class GuardedCommand(TyperCommand):
    """Never ends with 0 when it has not judged what it was given."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Of a repeated option only the last would count, and a rule would be dropped.
        given = [word.partition("=")[0] for word in args]
        for parameter in self.params:
            flag = parameter.opts[0]
            if flag.startswith("--") and not parameter.multiple and given.count(flag) > 1:
                fix = " Join the rules with &." if flag == "--formula" else ""
                raise InvalidTypeError(f"{flag} is given twice.{fix}")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError as error:  # Typer would exit with 1, which is a verdict.
            raise OSError(f"A pipe closed before the command had finished: {error}") from error
        except SystemExit as error:
            raise InvalidValueError(
                'Code that a "module:name" points at called sys.exit, so nothing was judged. Put '
                "what a script runs under `if __name__ == '__main__':`."
            ) from error


app = typer.Typer(
    name="masa-like",
    help="Train, run and judge policies under safety constraints.",
    epilog="Exit codes: 0 holds, 1 violated, 2 usage error, 3 inconclusive, 4 crash, "
    "130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_command = partial(app.command, cls=GuardedCommand)
_command("list")(_inspect.list_registered)
_command()(_run.run)
_command()(_judge.evaluate)
_command()(_logs.evaluate_log)
_command()(_run.replay)
_command()(_judge.verify)
_command()(_judge.solve)
_command()(_train.train)
_command()(_compare.compare)
_command()(_inspect.check)
_command()(_inspect.ltl)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(version("masa-like"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run the command line, and exit with its code."""
    # As with `python -m`, a "module:name" may point into the working folder.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    with warnings.catch_warnings(), _sigterm_as_ctrl_c():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="masa-like")
        except (MasaLikeError, gym.error.Error, OSError) as error:
            show(f"Error: {_with_flags(str(error))}", err=True)
            sys.exit(Exit.USAGE)
        # Python's own code for a crash is 1, which a build would read as a verdict.
        except Exception:  # noqa: BLE001
            traceback.print_exc()
            sys.exit(Exit.CRASH)


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """A job scheduler stops a command by SIGTERM, and its finished work must be kept then too."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            restore.callback(signal.signal, signal.SIGTERM, before)
        yield


def _with_flags(message: str) -> str:
    """Spell the keywords that a message recommends as this program's options."""
    keywords = (
        r"\b(alpha|budget|constraint|cost_fn|cost_when|formula|horizon|label_fn)=(?![\w'\"{])"
    )
    message = message.replace("same_task=True", "--same-task")
    return re.sub(keywords, lambda found: "--" + found[1].replace("_", "-"), message)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    show(f"Warning: {message}", err=True)
