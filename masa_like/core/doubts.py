"""Reasons why a verdict of "holds" may not mean what its reader thinks."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

from masa_like._checks import flag, one_of
from masa_like.errors import InvalidTypeError

# Each name is described in docs/evaluate.md.
NAMES = (
    *("nan", "diverged", "cut_short", "under_labels", "unjudged", "unused_setting"),
    *("unseen_label", "no_cost", "misspelt_cost", "cost_range", "unreachable_label", "idle_rule"),
    *("unchecked_workers", "policy_memory", "policy_keywords", "normaliser", "absent_agent"),
    *("log_gaps", "log_endings", "log_ids", "log_observations"),
)
REFUSALS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
"""What a user's function may raise when it is tried on a value that it never meets."""


class Doubt(NamedTuple):
    """A doubt that a run raised.

    Attributes:
        name: Its kind, by which a user accepts it.
        message: What was found.
        fix: What settles it. If this names no argument, the text adds `accept`.
    """

    name: str
    message: str
    fix: str

    def __str__(self) -> str:
        accept = "" if re.search(r"\w=", self.fix) else f"If it is meant, accept=[{self.name!r}]."
        return " ".join(filter(None, [f"{self.name}:", self.message, self.fix, accept]))


class Fields(TypedDict):
    strict: bool
    doubts: tuple[str, ...]
    accepted: tuple[str, ...]


@dataclass(frozen=True)
class Scrutiny:
    """Which doubts rule out "holds": under `strict`, all but those that the user accepts.

    A run that has blown up is no evidence of safety even without `strict`.
    """

    strict: bool
    accept: tuple[str, ...]

    @classmethod
    def of(cls, strict: bool, accept: Iterable[str]) -> "Scrutiny":
        """Check a user's arguments."""
        if isinstance(accept, str) or not isinstance(accept, Iterable):
            raise InvalidTypeError(f"accept must be a list of names, such as [{accept!r}].")
        return cls(flag("strict", strict), tuple(one_of("doubt", name, NAMES) for name in accept))

    def rules_out(self, doubts: Iterable[Doubt]) -> bool:
        counted = {doubt.name for doubt in doubts}.difference(self.accept)
        return bool(counted if self.strict else counted & {"nan", "diverged"})

    def fields(self, doubts: Iterable[Doubt]) -> Fields:
        """Return what a report records of these doubts."""
        names = tuple(dict.fromkeys(doubt.name for doubt in doubts))
        accepted = tuple(name for name in names if name in self.accept)
        return {"strict": self.strict, "doubts": names, "accepted": accepted}
