"""The `ltlf` constraint."""

from masa_like._checks import one_of
from masa_like.constraints.constraint import Constraint, RiskBound
from masa_like.constraints.ltl_safety import OBS_TYPES, MachineMonitor, doubted, forgotten_always
from masa_like.labels import Labels


class FiniteTrace(MachineMonitor):
    """Runs the automaton of a formula over finite traces. A memory is one of its states."""

    def __init__(self, formula: str, obs_type: str, of_all: Labels | None = None) -> None:
        from masa_like.logic.compiler import compile_text

        machine = compile_text(formula, True, of_all=of_all)
        super().__init__(machine, formula, range(len(machine.roots)))
        self.obs_type = one_of("obs_type", obs_type, OBS_TYPES)

    def for_group(self, of_all: Labels) -> "FiniteTrace":
        return FiniteTrace(str(self.formula), self.obs_type, of_all)

    def _move(self, memory: int, labels: Labels) -> tuple[int, float]:
        target = self.machine.successor(memory, labels)
        return target, float(target in self.machine.violations and target != memory)

    def satisfied(self, memory: int) -> bool:
        return memory not in self.machine.violations and memory not in self.machine.unmet

    def metrics(self, memory: int) -> dict[str, float]:
        violated, pending = memory in self.machine.violations, memory in self.machine.unmet
        return {"violated": float(violated), "pending": float(pending)}


def ltlf(*, formula: str, alpha: float = 0.0, obs_type: str = "none") -> Constraint:
    """A formula holds of the episode as a finite trace (De Giacomo and Vardi, 2013)."""
    from masa_like.logic.parser import parse_ltl

    bound, doubts = RiskBound(alpha), forgotten_always(parse_ltl(formula))
    return doubted(FiniteTrace(formula, obs_type), bound, doubts)
