"""What the conformance check finds."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from masa_like._files import versioned
from masa_like.errors import MasaLikeError


@dataclass(frozen=True)
class Check:
    """The outcome of one check.

    Attributes:
        name: What was checked, such as "seeding".
        status: "passed", "failed", or "skipped" where there was nothing to check or no means to.
        detail: What was covered, what is wrong, or why it was skipped.
    """

    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str

    def __str__(self) -> str:
        return f"{self.status:<8}{self.name:<11}{self.detail}"


@dataclass(frozen=True)
class Conformance:
    """The outcome of every check of one environment. `str()` gives a line for each.

    Attributes:
        environment: The environment's name.
        checks: The outcomes, in the order in which the checks ran.
    """

    environment: str
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        """Whether no check failed."""
        return all(check.status != "failed" for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        """Return the outcomes as plain values, ready for `json.dumps`."""
        checks = [asdict(check) for check in self.checks]
        content = {"environment": self.environment, "passed": self.passed, "checks": checks}
        return versioned("conformance", 1, content)

    def __str__(self) -> str:
        return "\n".join(map(str, self.checks))


class ConformanceError(MasaLikeError, AssertionError):
    """An environment failed the conformance check.

    Attributes:
        result: The outcome of every check, the passed ones too.
    """

    def __init__(self, result: Conformance) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        failures = [f"  {c.name}: {c.detail}" for c in self.result.checks if c.status == "failed"]
        return "\n".join([f"{self.result.environment} does not conform:", *failures])


class Flaw(Exception):
    """Ends a check as failed."""


class Skip(Exception):
    """Ends a check as skipped."""
