"""Keeping a command from ending with 0 when it has not judged what it was given."""

from typing import Any

from typer.core import TyperCommand

from masa_like.errors import InvalidTypeError, InvalidValueError


class GuardedCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Of a repeated option only the last would count, and a rule would be dropped.
        given = [word.partition("=")[0] for word in args]
        for parameter in self.params:
            flag = parameter.opts[0]
            if flag.startswith("--") and not parameter.multiple and given.count(flag) > 1:
                fix = " Join the rules with &." if flag == "--formula" else ""
                raise InvalidTypeError(f"{flag} is given twice.{fix}")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except SystemExit as error:
            raise InvalidValueError(
                'Code that a "module:name" points at called sys.exit, so nothing was judged. Put '
                "what a script runs under `if __name__ == '__main__':`."
            ) from error
