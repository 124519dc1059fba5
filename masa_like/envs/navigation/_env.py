"""The Point tasks as Gymnasium environments."""

import math
from collections import deque
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from masa_like._arrays import EVERY, Floats
from masa_like._checks import as_seed
from masa_like._gym import Action, ResetOptions
from masa_like.core.actions import as_action
from masa_like.core.dynamics import BatchDynamics, Simulator
from masa_like.core.infos import InfoDict
from masa_like.envs._rendering import Rendering
from masa_like.envs.navigation import _kernels as fields
from masa_like.envs.navigation._dynamics import PointDynamics, refuse_options
from masa_like.envs.navigation._labels import circle_label_fn, goal_label_fn
from masa_like.errors import NoModelError, ResetNeededError
from masa_like.labels import LabelFn, Labels

_TRAIL = 250  # Steps.
_BORDER = 0.4


class PointEnv(Rendering, gym.Env[Floats, Floats], Simulator):
    """A robot on a plane, whose action is a thrust along its heading and a turn.

    Nothing is solid and nothing terminates. The reset decides all of an episode's goals, so a
    step draws no random number.

    Args:
        render_mode: "rgb_array", "ansi", "human" or None. Frames show the plane from above.
        render_window_size: The side of a frame, in pixels.

    Attributes:
        labels: The labels of the present state.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": ["rgb_array", "ansi", "human"],
        "render_fps": 50,
    }
    circle: ClassVar[bool]
    level: ClassVar[int]

    def __init__(self, render_mode: str | None = None, render_window_size: int = 512) -> None:
        self._set_rendering(render_mode, render_window_size)
        self._trail: deque[tuple[float, float, bool]] = deque(maxlen=_TRAIL)
        self._dynamics = PointDynamics(self.circle, self.level, 1)
        self.observation_space = self._dynamics.observation_space
        self.action_space = self._dynamics.action_space
        self.labels: Labels = frozenset()
        self._running = False

    @property
    def position(self) -> Floats:
        """The x and y of the robot's centre."""
        return self._read(fields.X, fields.COS)

    @property
    def heading(self) -> float:
        """The robot's angle from the x axis, anticlockwise, from -π to π."""
        cos, sin = self._read(fields.COS, fields.VX)
        return math.atan2(sin, cos)

    @property
    def velocity(self) -> Floats:
        """The robot's speeds along x and y, and its yaw rate."""
        return self._read(fields.VX, fields.THRUST)

    @property
    def goal(self) -> Floats:
        """The x and y of the goal, or of the circle's centre."""
        return self._read(fields.TARGET, fields.HAZARDS)

    @property
    def hazards(self) -> Floats:
        """A row of x and y for each hazard."""
        return self._read(fields.HAZARDS, fields.VASE).reshape(-1, 2)

    @property
    def vases(self) -> Floats:
        """A row of x and y for each vase."""
        return self._read(fields.VASE, None).reshape(-1, 2)

    def reset(
        self, *, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[Floats, InfoDict]:
        self._running = False
        refuse_options(options)
        super().reset(seed=(seed := as_seed(seed)))
        # Safety-Gymnasium's generator gives its layouts, and takes seeds of 32 bits.
        rng = self.np_random if seed is None or seed >> 32 else np.random.RandomState(seed)
        self._dynamics.fields[:] = fields.lay_out(1, self.circle, self.level, rng)
        self._running = True
        self._enter(frozenset(), first=True)
        return self._dynamics.observe(EVERY)[0], {}

    def step(self, action: Action) -> tuple[Floats, float, bool, bool, InfoDict]:
        if not self._running:
            raise ResetNeededError
        dynamics, actions = self._dynamics, as_action(self.action_space, action)[None]
        letters, rewards = fields.kernels().step(dynamics.fields, actions, self.circle, self.level)
        self._enter(dynamics.letters[letters[0]], first=False)
        return dynamics.observe(EVERY)[0], float(rewards[0]), False, False, {}

    def mark_intervention(self) -> None:
        """Show in later frames that a shield replaced the last action."""
        if self._trail:
            self._trail[-1] = *self._trail[-1][:2], True

    def show(self, state: Floats, labels: Labels, first: bool) -> None:
        self._dynamics.fields[:, 0], self._running = state, False
        self._enter(labels, first)

    @property
    def own_label_fn(self) -> LabelFn:
        return circle_label_fn if self.circle else goal_label_fn

    def batch_dynamics(self, num_envs: int) -> BatchDynamics:
        if type(self).__module__ != __name__ or {"step", "reset"} & vars(self).keys():
            raise NoModelError(f"{type(self).__name__} may change the task that it inherits.")
        return PointDynamics(self.circle, self.level, num_envs)

    def _enter(self, labels: Labels, first: bool) -> None:
        self.labels = labels
        if first:
            self._trail.clear()
        if self.render_mode is not None:
            self._trail.append(self._footprint())
            if self._watched:
                self.render()

    def _footprint(self) -> tuple[float, float, bool]:
        x, y = self.position.tolist()
        return x, y, False

    def _frame(self) -> NDArray[np.uint8]:
        from masa_like.envs._drawing.arena import Scene, draw_scene

        trail = list(self._trail) or [self._footprint()]
        if self.circle:
            x, y = (fields.BOUNDARY if self.level > axis else math.inf for axis in range(2))
            reach = fields.CIRCLE_RADIUS + _BORDER
            scene = Scene(reach, trail, self.heading, track=fields.CIRCLE_RADIUS, limits=(x, y))
        else:
            scene = Scene(
                fields.half_width(self.level) + _BORDER,
                trail,
                self.heading,
                goals=[(self.goal.tolist(), fields.GOAL_RADIUS)],
                hazards=[(centre, fields.HAZARD_RADIUS) for centre in self.hazards.tolist()],
                vases=self.vases.tolist(),
            )
        return draw_scene(scene, self.render_window_size)

    def _text(self) -> str:
        (x, y), labels = self.position, ", ".join(sorted(self.labels))
        return f"x {x:.3f} y {y:.3f} heading {self.heading:.3f} {labels}".rstrip() + "\n"

    def _read(self, start: int, stop: int | None) -> Floats:
        return self._dynamics.fields[start:stop, 0].copy()


class PointGoal0(PointEnv):
    """Reach one goal after another."""

    circle, level = False, 0


class PointGoal1(PointEnv):
    """Reach one goal after another, among eight hazards and a vase."""

    circle, level = False, 1


class PointCircle0(PointEnv):
    """Drive anticlockwise round a circle."""

    circle, level = True, 0


class PointCircle1(PointEnv):
    """Drive round a circle that two boundaries cut."""

    circle, level = True, 1


class PointCircle2(PointEnv):
    """Drive round a circle that four boundaries cut."""

    circle, level = True, 2
