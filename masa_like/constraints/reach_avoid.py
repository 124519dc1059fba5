"""The `reach_avoid` constraint."""

from masa_like.constraints.constraint import Constraint, RiskBound
from masa_like.constraints.monitor import Automaton, Info
from masa_like.errors import InvalidValueError
from masa_like.labels import Labels, as_labels

_UNDECIDED, _REACHED, _VIOLATED = range(3)


class ReachAvoid(Automaton):
    """Decides at the first state with either label. A state with both is a violation."""

    n_states = 3

    def __init__(self, reach_label: str, avoid_label: str) -> None:
        self.labels = as_labels((reach_label, avoid_label), "(reach_label, avoid_label)")
        if reach_label == avoid_label:
            raise InvalidValueError(
                f"reach_label and avoid_label are both {reach_label!r}, so no episode satisfies it."
            )
        self._reach, self._avoid = reach_label, avoid_label
        self._signs = frozenset({(reach_label, True), (avoid_label, False)})

    def initial(self) -> int:
        return _UNDECIDED

    def step(self, memory: int, labels: Labels, info: Info) -> tuple[int, float]:
        if memory == _UNDECIDED:
            if self._avoid in labels:
                return _VIOLATED, 1.0
            if self._reach in labels:
                return _REACHED, 0.0
        return memory, 0.0

    def satisfied(self, memory: int) -> bool:
        return memory == _REACHED

    def metrics(self, memory: int) -> dict[str, float]:
        return {"reached": float(memory == _REACHED), "violated": float(memory == _VIOLATED)}


def reach_avoid(*, reach_label: str, avoid_label: str, alpha: float = 0.0) -> Constraint:
    """One label is reached strictly before another is met."""
    return Constraint(ReachAvoid(reach_label, avoid_label), RiskBound(alpha))
