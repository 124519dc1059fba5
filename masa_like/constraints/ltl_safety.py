"""The `ltl_safety` constraint."""

from functools import partial
from typing import TYPE_CHECKING

from masa_like._checks import flag, one_of
from masa_like.constraints.constraint import Constraint, RiskBound
from masa_like.constraints.formula import MOST_REMEMBERED, MachineMonitor
from masa_like.constraints.options import alternatives
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import TERMINATED, Labels

if TYPE_CHECKING:
    from masa_like.logic import DFA


class LTLSafety(MachineMonitor):
    """Runs a snapshot of a DFA. A memory is the position of a state in `dfa.states`.

    A hand-built DFA may have edges out of a violation state. Each ordinary state that they lead
    to gets a second memory, after the others, so that the violation is not forgotten.
    """

    def __init__(
        self,
        dfa: "DFA",
        obs_type: str,
        sticky_cost: bool,
        on_termination: str,
        apart: bool = False,
    ) -> None:
        from masa_like.logic import DFACostFn
        from masa_like.logic.pending import Obligations, unmet_states
        from masa_like.logic.program import Program

        self.cost_fn = DFACostFn(dfa, sticky_cost)
        machine = dfa._snapshot()
        super().__init__(dfa._text or None, machine.labels, obs_type, on_termination)
        recovered = sorted(machine.reachable(machine.violations).keys() - machine.violations)
        self._load(machine, (*range(len(machine.roots)), *recovered))
        self._second_memory = {state: at for at, state in enumerate(recovered, len(machine.roots))}
        self._violated = machine.violations | set(self._second_memory.values())
        self._obligations, self._unmet = Obligations(machine), frozenset[int]()
        self._doomed: dict[tuple[int, Labels], bool] = {}
        self._reads_end = on_termination != "forgive" and bool(machine.violations)
        # A state that is repeated changes nothing without a count of steps.
        counts = len(machine.roots) - len(machine.violations) > 1
        if self.tree is None:
            self._deadline = machine.steps_to_violation() or 0
        else:
            program = Program(self.tree)
            self._deadline, counts = program.latest_deadline(), counts and program.span > 1
        if on_termination == "repeat":
            self._reads_end &= counts
        elif self._reads_end and self.formula is not None:
            from masa_like.logic.compiler import compile_text

            # A deadline is open also where the initial state has one that is as near.
            self._unmet = unmet_states(machine, compile_text(self.formula, True, True, apart))

    def for_group(self) -> "LTLSafety":
        from masa_like.logic.limits import MOST_WORK

        options = self.obs_type, self.cost_fn._sticky, str(self.on_termination)
        return _compiled(str(self.formula), *options, MOST_WORK, apart=True)

    def _move(self, memory: int, labels: Labels) -> tuple[int, float]:
        target, cost = self.cost_fn._move(self.state_of[memory], labels)
        if memory in self._violated:
            return self._second_memory.get(target, target), cost
        if self._reads_end and TERMINATED in labels and not cost:
            repeats = self.on_termination == "repeat"
            if self._is_doomed(target, frozenset(labels)) if repeats else self._is_pending(target):
                return min(self.machine.violations), 1.0
        return target, cost

    def _is_doomed(self, state: int, labels: Labels) -> bool:
        """Return whether these labels, repeated for ever, lead to a violation."""
        known, path = self._doomed, set()
        if len(known) > MOST_REMEMBERED:
            self._doomed = known = {}
        while not (state in path or state in self._violated or (state, labels) in known):
            path.add(state)
            state = self.machine.successor(state, labels)
        doomed = known.get((state, labels), state in self._violated)
        known.update(((each, labels), doomed) for each in path)
        return doomed

    def _is_pending(self, memory: int) -> bool:
        if memory in self._violated:
            return False
        return memory in self._unmet or self._obligations.pending(int(memory))

    def satisfied(self, memory: int) -> bool:
        return memory not in self._violated

    def metrics(self, memory: int) -> dict[str, float]:
        violated = memory in self._violated
        return {"violated": float(violated), "pending": float(self._is_pending(memory))}


def _compiled(
    formula: str,
    obs_type: str,
    sticky_cost: bool,
    on_termination: str,
    most_work: int,
    apart: bool = False,
) -> LTLSafety:
    from masa_like.logic import dfa_of
    from masa_like.logic.compiler import compile_text

    dfa = dfa_of(compile_text(formula, apart=apart, most_work=most_work), formula)
    return LTLSafety(dfa, obs_type, sticky_cost, on_termination, apart)


@alternatives({"formula"}, {"dfa"})
def ltl_safety(
    *,
    formula: str | None = None,
    dfa: "DFA | None" = None,
    alpha: float = 0.0,
    obs_type: str = "none",
    sticky_cost: bool = False,
    on_termination: str = "repeat",
    rules_version: int | None = None,
) -> Constraint:
    """A safety formula, or an automaton, is never violated."""
    from masa_like.constraints.windows import WindowMonitor, chosen, require_always

    bound = RiskBound(alpha)
    on_termination = one_of("on_termination", on_termination, ("repeat", "forgive", "violate"))
    options = obs_type, flag("sticky_cost", sticky_cost), on_termination
    if formula is not None:
        if dfa is not None:
            raise InvalidTypeError("Give formula or dfa, not both.")
        windows = WindowMonitor(formula, partial(_compiled, formula, *options), *options)
        return Constraint(chosen(windows, rules_version == 1), bound)
    if dfa is None:
        raise InvalidTypeError(
            "The 'ltl_safety' constraint needs formula=, such as 'G !lava', or dfa=."
        )
    monitor = LTLSafety(dfa, *options)
    require_always(monitor)
    if monitor.tree is None and monitor.machine.steps_to_violation() is None:
        raise InvalidValueError(
            "No edges lead from the automaton's initial state to an accepting (violation) state, "
            "so every episode would satisfy it. Add all edges before making the constraint."
        )
    return Constraint(monitor, bound)
