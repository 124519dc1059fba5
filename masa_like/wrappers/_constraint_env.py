"""The wrapper that runs a constraint's monitor."""

import math
from collections.abc import Mapping
from typing import Any

from masa_like.constraints import Constraint, Monitor
from masa_like.constraints.monitor import Automaton, verdict_of
from masa_like.constraints.named import AnyConstraint, JointConstraint, automata_of, parts_of
from masa_like.constraints.options import awaits_cost_fn, missing_cost_fn
from masa_like.errors import InvalidTypeError, InvalidValueError, ResetNeededError
from masa_like.labels import Labels, as_cost
from masa_like.wrappers._automaton_observation import AutomatonObservation
from masa_like.wrappers._known_labels import check_spelling
from masa_like.wrappers._labelled import LabelledEnv
from masa_like.wrappers.base import (
    Env,
    RecordedWrapper,
    ResetResult,
    StepResult,
    get_wrapped,
    is_wrapped,
)


class BaseConstraintEnv(RecordedWrapper):
    """Runs a constraint's monitor on a `LabelledEnv`, and puts each cost in `info["cost"]`.

    It refuses a step unless an episode is running, so no state goes unseen.

    Args:
        env: An environment with a `LabelledEnv` among its layers.
        constraint: A result of `make_constraint`.
    """

    # The name and the env_kwargs that `make_env` was given, for reports.
    _made_from: tuple[str, Mapping[str, Any]] | None = None

    def __init__(self, env: Env, constraint: Constraint) -> None:
        if not isinstance(constraint, Constraint):
            raise InvalidTypeError(
                f"constraint must be a result of make_constraint(...), not {constraint!r}."
            )
        self._attach(env, constraint, {"constraint": constraint})

    def _attach(self, env: Env, constraint: AnyConstraint, arguments: Mapping[str, Any]) -> None:
        RecordedWrapper.__init__(self, env, **arguments)
        labelled = get_wrapped(env, LabelledEnv)
        if labelled is None:
            raise InvalidValueError(
                f"{type(self).__name__} reads labels. Wrap the environment in LabelledEnv first."
            )
        if is_wrapped(env, BaseConstraintEnv):
            raise InvalidValueError(
                "The environment already has a constraint, whose verdict a second would hide. "
                "For several at once, give make_env a dict of make_constraint(...) results."
            )
        self._known_labels: Labels = frozenset()
        for part in parts_of(constraint):
            if awaits_cost_fn(part):
                missing_cost_fn()
            self._known_labels |= check_spelling(part, labelled)
        self._constraint = constraint
        self._monitor: Monitor[Any] = constraint.monitor
        self._is_automaton = isinstance(self._monitor, Automaton)
        self._view = AutomatonObservation(env.observation_space, constraint)
        if self._view.kind != "none":
            self.observation_space = self._view.space
        self._shows_state = self._view.kind != "none"
        self._stride = self._view._width if self._view.kind == "discrete" else 0
        self._running = False
        # The last state seen: its observation before any automaton joins it, and its figures.
        self._inner_obs: Any = None
        self._memory = self._monitor.initial()
        self._cost = self._cum_cost = 0.0

    @property
    def cost_fn(self) -> Any:
        """The constraint's cost function, or None."""
        return self._monitor.cost_fn

    @property
    def constraint_type(self) -> str:
        """The kind of constraint, such as "cmdp"."""
        return str(self._constraint.type)

    @property
    def _memories(self) -> tuple[Any, ...]:
        """The memory of each of the constraint's parts."""
        return self._memory if isinstance(self._constraint, JointConstraint) else (self._memory,)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        self._running = False
        obs, info = self.env.reset(seed=seed, options=options)
        self._memory, cost = self._monitor.start(_labels_in(info), info)
        self._inner_obs = obs
        info["cost"] = self._cost = self._cum_cost = as_cost(cost, "The monitor's cost")
        if self._is_automaton:
            info["automaton_state"] = self._memory
        self._running = True
        return self._view.join(obs, self._memory), info

    def step(self, action: Any) -> StepResult:
        if not self._running:
            raise ResetNeededError
        self._running = False  # Stays so if anything below raises.
        obs, reward, terminated, truncated, info = self.env.step(action)
        labels = info["labels"] if "labels" in info else _labels_in(info)
        memory, cost = self._monitor.step(self._memory, labels, info)
        if type(cost) is not float or not 0.0 <= cost < math.inf:
            cost = as_cost(cost, "The monitor's cost")
        self._inner_obs = obs
        self._memory = memory
        info["cost"] = self._cost = cost
        self._cum_cost += cost
        if self._is_automaton:
            info["automaton_state"] = memory
            if self._stride and type(obs) is int:
                obs += self._stride * memory  # What `join` gives, without the call.
            elif self._shows_state:
                obs = self._view.join(obs, memory)
        elif self._shows_state:
            obs = self._view.join(obs, memory)
        self._running = not (terminated or truncated)
        return obs, reward, terminated, truncated, info


class JointConstraintEnv(BaseConstraintEnv):
    """Runs several named constraints at once. `info["cost"]` is the sum of their costs.

    Args:
        env: An environment with a `LabelledEnv` among its layers.
        constraints: Results of `make_constraint`, by name.
    """

    def __init__(self, env: Env, constraints: Mapping[str, Constraint]) -> None:
        joint = JointConstraint(constraints)
        self._attach(env, joint, {"constraints": dict(joint)})
        automata = automata_of(joint)
        self._only_automaton = next(iter(automata)) if len(automata) == 1 else None
        self._monitor = self._ledger = _Ledger(joint)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        obs, info = super().reset(seed=seed, options=options)
        return obs, self._with_automaton_state(info)

    def step(self, action: Any) -> StepResult:
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, reward, terminated, truncated, self._with_automaton_state(info)

    def _with_automaton_state(self, info: dict[str, Any]) -> dict[str, Any]:
        if self._only_automaton is not None:
            info["automaton_state"] = self._memory[self._only_automaton]
        return info


class _Ledger(Monitor[Any]):
    """Steps a joint monitor for one environment, and notes each part's costs on the way."""

    def __init__(self, joint: JointConstraint) -> None:
        self._joint = joint.monitor
        self.costs = self.totals = [0.0] * len(joint)

    def initial(self) -> Any:
        return self._joint.initial()

    def start(self, labels: Labels, info: Mapping[str, Any]) -> tuple[Any, float]:
        self.totals = [0.0] * len(self.totals)
        return self.step(None, labels, info)

    def step(self, memory: Any, labels: Labels, info: Mapping[str, Any]) -> tuple[Any, float]:
        memory, self.costs = self._joint.step_each(memory, labels, info)
        self.totals = [total + cost for total, cost in zip(self.totals, self.costs, strict=True)]
        return memory, math.fsum(self.costs)

    def satisfied(self, memory: Any) -> bool:
        return verdict_of(self._joint, memory)


def _labels_in(info: dict[str, Any]) -> Labels:
    if "labels" not in info:
        raise InvalidValueError(
            "info has no 'labels': a wrapper between LabelledEnv and the constraint dropped them."
        )
    return info["labels"]  # type: ignore[no-any-return]
