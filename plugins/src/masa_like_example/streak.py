"""A constraint of one's own: a monitor, and a factory that pairs it with a bound."""

from collections.abc import Mapping
from typing import Any

from masa_like import Constraint, Monitor, RiskBound


class Streak(Monitor[int]):
    """Remembers for how long the label has held, until that has been too long."""

    def __init__(self, label: str, longest: int) -> None:
        self.labels = frozenset({label})
        self._longest = longest

    def initial(self) -> int:
        return 0

    def step(
        self, memory: int, labels: frozenset[str], info: Mapping[str, Any]
    ) -> tuple[int, float]:
        if not self.satisfied(memory):
            return memory, 0.0
        streak = memory + 1 if self.labels <= labels else 0
        return streak, float(not self.satisfied(streak))

    def satisfied(self, memory: int) -> bool:
        return memory <= self._longest


def max_streak(*, label: str, longest: int, alpha: float = 0.0) -> Constraint:
    return Constraint(Streak(label, longest), RiskBound(alpha))
