"""The closed-form shield of the Point tasks. docs/navigation.md proves its margin."""

from typing import Any, Protocol

import numpy as np

from masa_like._arrays import EVERY, Floats
from masa_like._gym import Action, Env, StepResult
from masa_like.constraints import RiskBound
from masa_like.constraints.table import MonitorTable
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.shield_rule import ShieldRule
from masa_like.core.spec import SafetySpec
from masa_like.envs.navigation._dynamics import PointDynamics
from masa_like.envs.navigation._env import PointEnv
from masa_like.envs.navigation._kernels import OFFSET, kernels
from masa_like.envs.navigation._labels import circle_cost_fn, goal_cost_fn
from masa_like.errors import InfeasibleError, InvalidValueError, LimitError, NoModelError
from masa_like.labels import TERMINATED, Labels

# What the discrete substeps add to the distance that a coasting robot strays from its segment.
_STRAY, _STRAY_PER_STEP = 5e-4, 1.6e-6
_MOST_MOVES = 500_000


class _Stack(Protocol):
    env: Env
    spec: SafetySpec

    def own_dynamics(self, num_envs: int) -> BatchDynamics: ...


def _unsafe(circle: bool) -> Labels:
    return (circle_cost_fn if circle else goal_cost_fn).labels


def margin(horizon: int) -> float:
    """Return how far from its segment a robot can get by coasting, however it turns."""
    return 2.0 * OFFSET + _STRAY + _STRAY_PER_STEP * horizon


class Coasting(ShieldRule):
    """Passes a thrust if the robot could coast to rest after it. Otherwise it keeps the turn only.

    Args:
        dynamics: The copies to guard.
        bound: Any bound, as the risk is 0.
        horizon: The most steps of an episode.
    """

    def __init__(self, dynamics: PointDynamics, bound: RiskBound | None, horizon: int) -> None:
        super().__init__(bound, len(dynamics.states))
        self._dynamics, self._horizon, self._margin = dynamics, horizon, margin(horizon)

    @property
    def summary(self) -> str:
        return "closed form"

    def start(self, copies: Any, states: object, chosen: bool) -> None:
        dynamics = self._dynamics
        fields = dynamics.fields_of(np.atleast_1d(copies))
        if kernels().clearances(fields, dynamics.circle, dynamics.level).min() < self._margin:
            raise InfeasibleError(
                f"Over {self._horizon:,} steps the shield needs a margin of {self._margin:.3g}, "
                "which this start does not leave. Use a shorter horizon.",
                1.0,
            )

    def filter(self, copies: Any, proposed: Action) -> Floats:
        dynamics, executed = self._dynamics, np.array(proposed, np.float64, order="C")
        actions = executed.reshape(-1, 2)
        fields = dynamics.fields_of(EVERY if len(actions) == len(self.certified) else copies)
        after = kernels().clearances_after(fields, actions, dynamics.circle, dynamics.level)
        actions[:, 0] = np.where(after >= self._margin, actions[:, 0], 0.0)
        return executed

    def confirm(self, result: StepResult) -> None:
        if entered := _unsafe(self._dynamics.circle) & result[4]["labels"]:
            raise InvalidValueError(
                f"The shielded robot has the label {min(entered)!r}, so something other than its "
                "actions changed the environment's state. The shield's guarantee does not hold."
            )

    def for_batch(self, dynamics: BatchDynamics) -> ShieldRule:
        if not isinstance(dynamics, PointDynamics):
            raise NoModelError("This shield runs only on the navigation tasks' own dynamics.")
        return Coasting(dynamics, self.bound, self._horizon)


def shield_rule(stack: _Stack, bound: RiskBound) -> ShieldRule | None:
    """Return the rule, if every episode without a hazard or a crossed boundary is satisfied."""
    base, spec = stack.env.unwrapped, stack.spec
    if not isinstance(base, PointEnv) or spec.horizon is None:
        return None
    try:
        dynamics = stack.own_dynamics(1)
        never = _unsafe(base.circle) | {TERMINATED}
        safe = [labels for labels in dynamics.letters if never.isdisjoint(labels)]
        for part in spec.constraints.parts:
            table = MonitorTable([part.monitor], safe, _MOST_MOVES)
            table.explore(spec.horizon)
            if not table.verdicts(range(1, len(table.memories))).all():
                return None
    except (NoModelError, LimitError):
        return None
    return Coasting(base._dynamics, bound, spec.horizon)
