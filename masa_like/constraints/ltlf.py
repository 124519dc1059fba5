"""The `ltlf` constraint."""

from functools import partial

from masa_like.constraints.constraint import Constraint, RiskBound
from masa_like.constraints.formula import MachineMonitor
from masa_like.labels import Labels


class FiniteTrace(MachineMonitor):
    """Runs the automaton of a formula over finite traces. A memory is one of its states."""

    def __init__(self, formula: str, obs_type: str, most_work: int, apart: bool = False) -> None:
        from masa_like.logic.compiler import compile_text
        from masa_like.logic.parser import parse_ltl
        from masa_like.logic.program import Ending
        from masa_like.logic.truths import Truths

        machine = compile_text(formula, True, apart=apart, most_work=most_work)
        super().__init__(formula, machine.labels, obs_type, None)
        self._load(machine, range(len(machine.roots)))
        self._unmet = machine.unmet
        # An episode can end before the rule has started, and has then reached no goal.
        truths, initial = Truths(parse_ltl(formula)), machine.initial
        if initial not in machine.reachable(machine.targets(initial)) and not truths.value(
            truths.empty(), Ending.NONE
        ):
            self._unmet |= {initial}

    def for_group(self) -> "FiniteTrace":
        from masa_like.logic.limits import MOST_WORK

        return FiniteTrace(str(self.formula), self.obs_type, MOST_WORK, apart=True)

    def _move(self, memory: int, labels: Labels) -> tuple[int, float]:
        target = self.machine.successor(memory, labels)
        return target, float(target in self.machine.violations and target != memory)

    def satisfied(self, memory: int) -> bool:
        return memory not in self.machine.violations and memory not in self._unmet

    def metrics(self, memory: int) -> dict[str, float]:
        violated, pending = memory in self.machine.violations, memory in self._unmet
        return {"violated": float(violated), "pending": float(pending)}


def ltlf(
    *, formula: str, alpha: float = 0.0, obs_type: str = "none", rules_version: int | None = None
) -> Constraint:
    """A formula holds of the episode as a finite trace (De Giacomo and Vardi, 2013)."""
    from masa_like.constraints.windows import WindowMonitor, chosen

    windows = WindowMonitor(formula, partial(FiniteTrace, formula, obs_type), obs_type)
    return Constraint(chosen(windows, rules_version == 1), RiskBound(alpha))
