"""Potential-based shaping of the step cost (Ng, Harada and Russell, 1999)."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

from masa_like._checks import function, one_of, probability
from masa_like._gym import Action, Env, ResetOptions, ResetResult, StepResult, is_wrapped
from masa_like.constraints.formula import MachineMonitor
from masa_like.constraints.monitor import Automaton
from masa_like.constraints.named import ConstraintSet
from masa_like.core import infos
from masa_like.core.infos import InfoDict
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.logic.potentials import discounted_risk, nearness
from masa_like.stack.base import Effect, RecordedWrapper
from masa_like.stack.monitors import ConstraintMonitor
from masa_like.stack.scan import Stack


class RewardShapingWrapper(RecordedWrapper):
    """Replaces the step cost c with c + γΦ(q′) − Φ(q), where q is the automaton's state.

    The shaped cost goes in `info["cost"]` and `info["constraint"]["step"]["cost"]`, and c goes
    beside each as `raw_cost`. Rewards, totals and verdicts stay as they are. Φ counts as 0
    after termination, but not after truncation.

    Args:
        env: An environment whose constraint has one automaton.
        gamma: The learner's discount for costs.
        impl: The potential. "vi" is the discounted chance of a violation under random labels,
            "distance" is 1 / (1 + the fewest steps to one), and "none" is 0.
        potential: Your own Φ, in place of `impl`: a function of `info["automaton_state"]`. It
            is called here, once for each state.

    Examples:
        >>> from masa_like import make_env
        >>> env = make_env("colour_grid_world", "ltl_safety", 20, formula="G !blue")
        >>> env = RewardShapingWrapper(env, gamma=0.5, impl="distance")
        >>> _ = env.reset(seed=0)
        >>> info = env.step(0)[4]
        >>> info["cost"], info["raw_cost"]
        (-0.25, 0.0)
    """

    _effect = Effect.BYSTANDER

    def __init__(
        self,
        env: Env,
        gamma: float = 0.99,
        impl: str = "vi",
        *,
        potential: Callable[[int], float] | None = None,
    ) -> None:
        super().__init__(env, gamma=gamma, impl=impl, potential=potential)
        self._gamma = probability("gamma", gamma)
        one_of("impl", impl, ("vi", "distance", "none"))
        self._judge = Stack(env).judge
        self._position, automaton = _only_automaton(self._judge.constraints)
        if is_wrapped(env, RewardShapingWrapper):
            raise InvalidValueError("The cost is shaped already. Use one RewardShapingWrapper.")
        if not is_wrapped(env, ConstraintMonitor):
            raise InvalidValueError(
                "RewardShapingWrapper rewrites the report of ConstraintMonitor. Put it outside "
                "that wrapper, for example around the result of make_env."
            )
        if potential is None:
            self._potentials = _built_in_potentials(automaton, impl, self._gamma)
        elif impl != "vi":
            raise InvalidTypeError("Give impl or potential, not both.")
        else:
            self._potentials = _own_potentials(automaton, function("potential", potential))
        self._before: float | None = None

    @property
    def potentials(self) -> tuple[float, ...]:
        """Φ for each value of `info["automaton_state"]`."""
        return self._potentials

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        self._before = None
        self._shape(info, False, False)
        return obs, info

    def step(self, action: Action) -> StepResult:
        result = self.env.step(action)
        self._shape(result[4], result[2], result[3])
        return result

    def _shape(self, info: InfoDict, terminated: bool, truncated: bool) -> None:
        now = 0.0 if terminated else self._potentials[self._judge.memories[self._position]]
        # An episode's first state, which an Autoreset inside gives as a step, follows no move.
        shift = 0.0 if self._before is None else self._gamma * now - self._before
        self._before = None if terminated or truncated else now
        infos.shift_cost(info, shift)


def _only_automaton(constraints: ConstraintSet) -> tuple[int, Automaton]:
    automata = dict(constraints.automata)
    if len(automata) != 1:
        raise InvalidValueError(
            f"Shaping follows one automaton, but the constraint has {len(automata)}. Use one "
            "ltl_safety or ltlf constraint, and join several rules in its formula with &."
        )
    return automata.popitem()


def _built_in_potentials(automaton: Automaton, impl: str, gamma: float) -> tuple[float, ...]:
    if impl == "none":
        return (0.0,) * automaton.n_states
    if not isinstance(automaton, MachineMonitor):
        raise InvalidValueError(
            f"impl={impl!r} needs the automaton of ltl_safety or ltlf. For another kind, "
            "pass potential=, a function of info['automaton_state']."
        )
    machine = automaton.machine
    values = discounted_risk(machine, gamma) if impl == "vi" else nearness(machine)
    return tuple(values[list(automaton.state_of)].tolist())


def _own_potentials(automaton: Automaton, potential: Callable[[int], Any]) -> tuple[float, ...]:
    values = [potential(state) for state in range(automaton.n_states)]
    for state, value in enumerate(values):
        if not isinstance(value, Real) or not math.isfinite(value):
            error = InvalidValueError if isinstance(value, Real) else InvalidTypeError
            raise error(f"potential({state}) is {value!r}, but it must be a finite number.")
    return tuple(map(float, values))
