"""The Point's closed-form shield. docs/navigation-shield.md proves its margin."""

import math
from typing import Protocol

import numpy as np

from masa_like._arrays import EVERY, Floats
from masa_like._gym import Action, Env, StepResult
from masa_like.constraints import RiskBound
from masa_like.constraints.table import MonitorTable
from masa_like.core.array_env import StateLabels
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.shield_rule import ShieldRule, Where
from masa_like.core.spec import SafetySpec
from masa_like.envs.navigation import _world as w
from masa_like.envs.navigation._compile import kernel
from masa_like.envs.navigation._env import COSTS, NO_FIELDS, NavigationEnv, fields_of
from masa_like.envs.navigation._motion import DAMPING, MOMENT, POINT_MASS, move
from masa_like.errors import InfeasibleError, InvalidValueError, LimitError, NoModelError
from masa_like.labels import TERMINATED

_OFFSET = MOMENT / POINT_MASS
# What the discrete substeps add to the distance that a coasting robot strays from its segment.
_STRAY, _STRAY_PER_STEP = 5e-4, 1.6e-6
_MOST_MOVES = 500_000
_LOOK_AHEAD = "shield_kwargs={'backup': policy}"


class _Stack(Protocol):
    env: Env
    spec: SafetySpec

    def own_dynamics(self, num_envs: int) -> BatchDynamics: ...


def margin(horizon: int) -> float:
    """Return how far from its segment a robot can get by coasting, however it turns."""
    return 2.0 * _OFFSET + _STRAY + _STRAY_PER_STEP * horizon


@kernel
def clearances(robots: Floats, states: Floats, world: w.World, hazard: int) -> Floats:
    """Return how far each robot's segment is from the nearest boundary, or area with this label.

    The segment runs from the centre of mass to where the robot would come to rest.
    """
    count = states.shape[1]
    xs, ys, dxs, dys = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    nearest = np.empty(count)
    for at in range(count):
        cos, sin, swing = robots[w.COS, at], robots[w.SIN, at], MOMENT * robots[w.SPIN, at]
        xs[at], ys[at] = robots[w.X, at] + _OFFSET * cos, robots[w.Y, at] + _OFFSET * sin
        dxs[at] = (POINT_MASS * robots[w.VX, at] - swing * sin) * (1 / DAMPING) - _OFFSET * cos
        dys[at] = (POINT_MASS * robots[w.VY, at] + swing * cos) * (1 / DAMPING) - _OFFSET * sin
        farthest = max(abs(xs[at]), abs(xs[at] + dxs[at]))
        if world.bounds == 2:
            farthest = max(farthest, abs(ys[at]), abs(ys[at] + dys[at]))
        nearest[at] = world.bound - farthest if world.bounds else math.inf
    for thing in world.things:
        if thing.role == w.AREA and thing.label == hazard:
            its_xs, its_ys, radius = states[thing.field], states[thing.field + 1], thing.radius
            for at in range(count):
                x, y = float(its_xs[at] - xs[at]), float(its_ys[at] - ys[at])
                dx, dy = float(dxs[at]), float(dys[at])
                share = min(max((x * dx + y * dy) / (dx * dx + dy * dy + w.TINY), 0.0), 1.0)
                x, y = x - share * dx, y - share * dy
                nearest[at] = min(nearest[at], math.sqrt(x * x + y * y) - radius)
    return nearest


class Coasting(ShieldRule):
    """Passes a thrust if the robot could coast to rest after it. Otherwise it keeps the turn only.

    Args:
        env: The task.
        copies: Whatever holds the states: that environment, or its batch.
        bound: Any bound, as the risk is 0.
        horizon: The most steps of an episode.
    """

    def __init__(
        self,
        env: NavigationEnv,
        copies: NavigationEnv | BatchDynamics,
        bound: RiskBound | None,
        horizon: int,
    ) -> None:
        super().__init__(bound, 1 if copies is env else len(copies.states))
        self._env, self._copies, self._horizon, self._margin = env, copies, horizon, margin(horizon)
        self._hazard = env._names.index("hazard") if "hazard" in env._names else w.NO_LABEL

    @property
    def summary(self) -> str:
        return "closed form"

    def start(self, copies: Where, states: object, chosen: bool) -> None:
        fields = fields_of(self._copies.states[np.atleast_1d(copies)], self._env._world)
        if fields[w.VX : w.SPIN + 1].any():
            raise InvalidValueError(f"This shield needs a start at rest. Pass {_LOOK_AHEAD}.")
        if self._clearances(fields.copy(), fields).min() < self._margin:
            raise InfeasibleError(
                f"Over {self._horizon:,} steps the shield needs a margin of {self._margin:.3g}, "
                "which this start does not leave. Use a shorter horizon.",
                1.0,
            )

    def filter(self, copies: Where, proposed: Action) -> Floats:
        executed = np.array(proposed, np.float64, order="C")
        actions = executed.reshape(-1, 2)
        copies = EVERY if len(actions) == len(self.certified) else copies
        fields = fields_of(self._copies.states[copies], self._env._world)
        robots = fields[: w.EVENTS + 1].copy()
        move(robots, actions, NO_FIELDS, self._env._world)
        actions[self._clearances(robots, fields) < self._margin, 0] = 0.0
        return executed

    def confirm(self, result: StepResult) -> None:
        if entered := COSTS & result[4]["labels"]:
            raise InvalidValueError(
                f"The shielded robot has the label {min(entered)!r}, so something other than its "
                "actions changed the environment's state. The shield's guarantee does not hold."
            )

    def for_batch(self, dynamics: BatchDynamics) -> ShieldRule:
        return Coasting(self._env, dynamics, self.bound, self._horizon)

    def _clearances(self, robots: Floats, fields: Floats) -> Floats:
        return clearances(robots, fields, self._env._world, self._hazard)


def shield_rule(stack: _Stack, bound: RiskBound) -> ShieldRule | None:
    """Return the closed-form rule where its proof holds, and otherwise None, to look ahead.

    Raises:
        NoModelError: If there are gremlins, among which the usual backup is not safe.
    """
    base, spec = stack.env.unwrapped, stack.spec
    if not isinstance(base, NavigationEnv) or spec.horizon is None:
        return None
    task = base.scenario
    if task.gremlins:
        raise NoModelError(
            "This task has no safe backup: a gremlin can hit a robot that stands still. Pass one "
            f"that dodges as {_LOOK_AHEAD}, or use env_kwargs={{'gremlins': 0}}."
        )
    if task.robot != "point" or task.has_solids() or task.shake or task.action_noise:
        return None
    for name in ("transition", "labels"):
        if getattr(getattr(base, name), "__func__", None) is not getattr(NavigationEnv, name):
            return None
    if not isinstance(spec.labeller.label_fn, StateLabels):
        return None
    try:
        never = COSTS | {TERMINATED}
        safe = [labels for labels in stack.own_dynamics(1).letters if never.isdisjoint(labels)]
        for part in spec.constraints.parts:
            table = MonitorTable([part.monitor], safe, _MOST_MOVES)
            table.explore(spec.horizon)
            if not table.verdicts(range(1, len(table.memories))).all():
                return None
    except (NoModelError, LimitError):
        return None
    return Coasting(base, base, bound, spec.horizon)
