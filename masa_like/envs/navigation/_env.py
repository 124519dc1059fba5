"""The environment that runs any `Scenario`."""

import math
from collections import deque
from dataclasses import replace

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from masa_like._arrays import Flags, Floats
from masa_like._checks import known_keywords, one_of
from masa_like.core.array_env import ArrayEnv
from masa_like.envs._rendering import Rendering
from masa_like.envs.navigation import _world as w
from masa_like.envs.navigation._contacts import collide
from masa_like.envs.navigation._motion import move
from masa_like.envs.navigation._placement import MOST_RESTARTS, lay_out
from masa_like.envs.navigation._rules import label, score
from masa_like.envs.navigation._scenario import KINDS, Scenario
from masa_like.envs.navigation._sensors import observe
from masa_like.errors import InvalidTypeError, InvalidValueError, ResetNeededError
from masa_like.labels import Labels

COSTS = frozenset({"hazard", "out_of_bounds", "vase", "gremlin", "wrong_button", "pillar", "wall"})
NO_FIELDS = np.empty((0, 0))
_TRAIL = 250  # Steps.
_BORDER = 0.4


def cost_fn(labels: Labels) -> float:
    """Charge 1 for a step with any cost label, also of a kind that `env_kwargs` added."""
    return 0.0 if COSTS.isdisjoint(labels) else 1.0


def fields_of(states: Floats, world: w.World) -> Floats:
    """Return states as kernels take them. They check nothing, and are compiled for one type."""
    fields = np.ascontiguousarray(states.T, np.float64)
    if fields.ndim != 2 or len(fields) < world.n_fields:
        raise InvalidValueError(
            f"This task's states have the shape (copies, {world.n_fields}), not {states.shape}."
        )
    return fields


class NavigationEnv(Rendering, ArrayEnv):
    """A robot on a plane, among the objects of a `Scenario`.

    A state is a row of numbers. It opens with the robot's x and y, the cosine and sine of its
    heading, its speeds along x and y, and its yaw rate. The reset decides all of an episode's
    goals, so without `action_noise` a step draws no random number.

    Args:
        render_mode: "rgb_array", "ansi", "human" or None. Frames show the plane from above.
        render_window_size: The side of a frame, in pixels.
        **changes: New values for attributes of the class's `scenario`.
    """

    metadata = {"render_modes": ["rgb_array", "ansi", "human"], "render_fps": 50}  # noqa: RUF012
    scenario = Scenario()
    backup = "masa_like.envs.navigation:coast"
    shield_rule = "masa_like.envs.navigation:shield_rule"

    def __init__(
        self, render_mode: str | None = None, render_window_size: int = 512, **changes: object
    ) -> None:
        self._set_rendering(render_mode, render_window_size)
        known_keywords(type(self).__name__, Scenario, changes, ("render_mode",))
        self.scenario = replace(self.scenario, **changes)  # type: ignore[arg-type]
        self._world, self._first_fields = self.scenario.world()
        self._names, self._solid = self.scenario.label_names(), self.scenario.has_solids()
        self._trail: deque[tuple[float, float, bool]] = deque(maxlen=_TRAIL)
        if self._world.car:
            self.metadata = {**self.metadata, "render_fps": 25}
        is_sensor = np.arange(self._world.n_readings) < (24 if self._world.car else 12)
        self.observation_space = spaces.Box(
            np.where(is_sensor, -np.inf, 0.0), np.where(is_sensor, np.inf, 1.0), dtype=np.float64
        )
        self.action_space = spaces.Box(-1.0, 1.0, (2,), np.float64)

    def initial(self, n: int, rng: np.random.Generator, seed: int | None = None) -> Floats:
        if not isinstance(rng, np.random.Generator):
            raise InvalidTypeError(f"rng must be a numpy.random.Generator, not {rng!r}.")
        if seed is not None and not seed >> 32:
            # Safety-Gymnasium's generator gives its layouts, and takes seeds of 32 bits.
            rng = np.random.Generator(np.random.MT19937(0))
            rng.bit_generator.state = np.random.RandomState(seed).get_state(legacy=False)
        world, fields = self._world, np.zeros((self._world.n_fields, n))
        if not lay_out(fields, world, rng):
            raise InvalidValueError(
                f"{MOST_RESTARTS:,} tries found no room for the objects in an arena of "
                f"±{self.scenario.arena:g}. Make arena larger, or use fewer or smaller objects."
            )
        if world.aim == w.PRESS:
            # The original takes the low bits of one draw. Those serve as the stream's seed too.
            draws, buttons = rng.integers(2**32, size=n), self._fields("button")
            chosen, (goal,) = buttons[draws % len(buttons)], self._fields("goal")
            fields[goal : goal + 2] = fields[[chosen, chosen + 1], np.arange(n)]
            fields[w.STREAM] = 1 + (draws >> 2)
        return fields.T

    def transition(
        self, states: Floats, actions: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Flags]:
        world, before, count = self._world, fields_of(states, self._world), len(states)
        fields, actions = before.copy(), np.ascontiguousarray(actions, np.float64)
        if actions.shape != (count, 2):
            raise InvalidValueError(f"The actions need the shape {count, 2}, not {actions.shape}.")
        if noise := self.scenario.action_noise:
            actions = np.clip(actions, -1.0, 1.0) + rng.normal(0.0, noise, actions.shape)
        if self._solid:
            move(fields, actions, start := np.empty((w.SPIN + 1, count)), world)
            collide(fields, start, world)
        else:
            move(fields, actions, NO_FIELDS, world)
        rewards, terminated = np.zeros(count), np.zeros(count, np.bool_)
        score(before, fields, rewards, terminated, world)
        return fields.T, rewards, terminated

    def observation(self, states: Floats) -> Floats:
        seen = np.empty((len(states), self._world.n_readings))
        observe(fields_of(states, self._world), seen, self._world)
        return seen

    def labels(self, states: Floats) -> dict[str, Flags]:
        flags = np.empty((len(self._names), len(states)), np.bool_)
        label(fields_of(states, self._world), flags, self._world)
        return {name: flags[number] for number, name in enumerate(self._names)}

    def positions(self, kind: str, states: Floats | None = None) -> Floats:
        """Return a row of x and y for each "hazard", "vase", "blue" zone or thing of another kind.

        Given `states`, it returns [copy, thing, axis]. Otherwise it reads the present state.
        """
        states = self._state if states is None else states
        return states[..., self._fields(kind)[:, None] + np.arange(2)]

    @property
    def position(self) -> Floats:
        """The x and y of the robot's centre."""
        return self._state[: w.COS].copy()

    @property
    def heading(self) -> float:
        """The robot's angle from the x axis, anticlockwise, from -π to π."""
        return math.atan2(self._state[w.SIN], self._state[w.COS])

    @property
    def velocity(self) -> Floats:
        """The robot's speeds along x and y, and its yaw rate."""
        return self._state[w.VX : w.SPIN + 1].copy()

    @property
    def goal(self) -> Floats:
        """The x and y of the goal, or of the circle's centre. Empty if there is neither."""
        return self.positions("goal").ravel()

    @property
    def hazards(self) -> Floats:
        """A row of x and y for each hazard."""
        return self.positions("hazard")

    @property
    def vases(self) -> Floats:
        """A row of x and y for each vase."""
        return self.positions("vase")

    def enter(self, states: Floats, first: bool) -> None:
        super().enter(states, first)
        if first:
            self._trail.clear()
        if self.render_mode is not None:
            self._trail.append((states.item(0, w.X), states.item(0, w.Y), False))
            if self._watched:
                self.render()

    def mark_intervention(self) -> None:
        """Show in later frames that a shield replaced the last action."""
        if self._trail:
            self._trail[-1] = *self._trail[-1][:2], True

    def render_state(self, state: Floats) -> NDArray[np.uint8]:
        from masa_like.envs._drawing.arena import Body, Scene, draw_scene

        scenario, world, bodies = self.scenario, self._world, list[Body]()
        goal = "circle" if world.aim == w.CIRCLE else "goal"
        for kind in scenario.kinds():
            name = {"robot": scenario.robot, "goal": goal}.get(kind.name, kind.name)
            for field in self._first_fields[kind.name]:
                x, y, *rest = state[field:].tolist()
                heading = complex(*rest[:2]) if kind.role >= w.FIXED else 1.0
                bodies.append(Body(name, complex(x, y), heading, scenario.parts(kind)))
        x, y = (world.bound if world.bounds > axis else math.inf for axis in range(2))
        extent = max(world.bound, scenario.goal_radius)
        reach = extent + max(_BORDER, 0.15 * extent)
        costs = sorted(COSTS.intersection(self._labels_of(state)))
        edge = self._names[world.bound_label]
        scene = Scene(reach, bodies, list(self._trail), (x, y), edge, costs)
        return draw_scene(scene, self.render_window_size)

    def _frame(self) -> NDArray[np.uint8]:
        return self.render_state(self._state)

    def _text(self) -> str:
        (x, y), labels = self.position, ", ".join(sorted(self._labels_of(self._state)))
        return f"x {x:.3f} y {y:.3f} heading {self.heading:.3f} {labels}".rstrip() + "\n"

    def _labels_of(self, state: Floats) -> list[str]:
        return [name for name, has in self.labels(state[None]).items() if has[0]]

    def _fields(self, kind: str) -> NDArray[np.intp]:
        """Return the first field of each thing of a kind."""
        return np.array(self._first_fields[one_of("kind", kind, KINDS)], np.intp)

    @property
    def _state(self) -> Floats:
        if self.states is None:
            raise ResetNeededError
        state: Floats = self.states[0]
        return state
