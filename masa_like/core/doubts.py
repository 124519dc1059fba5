"""Reasons why a verdict of "holds" may not mean what its reader thinks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from masa_like._checks import flag, one_of
from masa_like.errors import InvalidTypeError

# Each name is described in docs/evaluate.md.
NAMES = (
    *("nan", "cut_short", "unseen_label", "no_cost", "cost_range", "open_obligation"),
    *("unreachable_label", "idle_rule", "misspelt_cost", "under_labels", "unused_setting"),
    *("unchecked_workers", "policy_memory", "policy_keywords", "normaliser", "absent_agent"),
    *("log_gaps", "log_endings", "log_observations"),
)


class Doubt(NamedTuple):
    """A doubt that a run raised.

    Attributes:
        name: Its kind, by which a user accepts it.
        message: What was found.
        fix: What settles it.
    """

    name: str
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.message} {self.fix}".strip()


@dataclass(frozen=True)
class Scrutiny:
    """Which doubts rule out "holds": under `strict`, all but those that the user accepts."""

    strict: bool
    accept: tuple[str, ...]

    @classmethod
    def of(cls, strict: bool, accept: Iterable[str]) -> "Scrutiny":
        """Check a user's arguments."""
        if isinstance(accept, str) or not isinstance(accept, Iterable):
            raise InvalidTypeError(f"accept must be a list of names, such as [{accept!r}].")
        return cls(flag("strict", strict), tuple(one_of("doubt", name, NAMES) for name in accept))

    def rules_out(self, doubts: Iterable[Doubt]) -> bool:
        return self.strict and any(doubt.name not in self.accept for doubt in doubts)

    def fields(self, doubts: Iterable[Doubt]) -> dict[str, Any]:
        """Return what a report records of these doubts."""
        names = tuple(dict.fromkeys(doubt.name for doubt in doubts))
        accepted = tuple(name for name in names if name in self.accept)
        return {"strict": self.strict, "doubts": names, "accepted": accepted}
