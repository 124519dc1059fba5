"""The commands together, and what becomes of an error."""

import os
import signal
import sys
import traceback
import warnings
from functools import partial
from typing import Annotated, Any, NoReturn

import gymnasium as gym
import typer
from typer.core import TyperCommand, TyperGroup

from masa_like.cli import _compare, _falsify, _inspect, _judge, _logs, _run, _train
from masa_like.cli._guard import check_outputs
from masa_like.cli._output import Exit, show, with_flags
from masa_like.errors import InvalidTypeError, MasaLikeError
from masa_like.reports.text import redacted_text

# Typer does not export it, and takes it from Click or from its own copy, by version.
_UsageError: type[typer.BadParameter] = typer.BadParameter.__mro__[1]


class GuardedCommand(TyperCommand):
    """Drops no option, and overwrites no input."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Of a repeated option only the last would count, and a rule would be dropped.
        given = [word.partition("=")[0] for word in args]
        for parameter in self.params:
            flag = parameter.opts[0]
            if flag.startswith("--") and not parameter.multiple and given.count(flag) > 1:
                fix = " Join the rules with &." if flag == "--formula" else ""
                raise InvalidTypeError(f"{flag} is given twice.{fix}")
        rest = super().parse_args(ctx, args)
        check_outputs(ctx.params)
        return rest


class GuardedGroup(TyperGroup):
    """Gives every error its exit code. Python and Typer would often give 1, which is a verdict."""

    def invoke(self, ctx: Any) -> object:
        try:
            return super().invoke(ctx)
        except (typer.Exit, KeyboardInterrupt):
            raise
        except _UsageError as error:
            _fail(Exit.USAGE, f"Error: {error.format_message()} (-h shows the options.)")
        except (MasaLikeError, gym.error.Error, OSError) as error:
            _fail(Exit.USAGE, f"Error: {with_flags(str(error))}")
        except SystemExit:
            _fail(
                Exit.USAGE,
                'Error: Code that a "module:name" points at called sys.exit, so nothing was '
                "judged. Put what a script runs under `if __name__ == '__main__':`.",
            )
        except BaseException:  # noqa: BLE001
            _fail(Exit.CRASH, traceback.format_exc().rstrip())


def _fail(code: Exit, message: str) -> NoReturn:
    try:
        show(redacted_text(message), err=True)
    finally:
        sys.exit(code)


app = typer.Typer(
    name="masa-like",
    cls=GuardedGroup,
    help="Train, run and judge policies under safety constraints.",
    epilog="Exit codes: 0 the bound holds; 1 it is violated, or a check, a gate or a search found "
    "a failure; 2 usage error; 3 inconclusive; 4 crash; 130 interrupted. run, replay and compare "
    "without --gate judge nothing, and exit with 0 whatever the episodes did.",
    context_settings={"help_option_names": ["-h", "--help"]},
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
_command()(_logs.monitor)
_command()(_run.replay)
_command()(_judge.verify)
_command()(_judge.solve)
_command()(_falsify.falsify)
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
    # A job scheduler stops a command by SIGTERM, and its finished work must be kept then too.
    before = signal.signal(signal.SIGTERM, _interrupt)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="masa-like")
    finally:
        signal.signal(signal.SIGTERM, before)


def _interrupt(*_: object) -> None:
    # Only once: `timeout` signals a process and then its group, while the work is being saved.
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    show(f"Warning: {redacted_text(str(message))}", err=True)
