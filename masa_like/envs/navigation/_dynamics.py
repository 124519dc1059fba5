"""Many copies of a Point task."""

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from masa_like._arrays import EVERY, Array, Copies, Flags, Floats, Indices
from masa_like._gym import ResetOptions
from masa_like.core.dynamics import BatchDynamics, as_array
from masa_like.envs.navigation._kernels import HAZARDS, N_BINS, N_SENSORS, kernels, n_fields
from masa_like.envs.navigation._labels import CIRCLE_LETTERS, GOAL_LETTERS
from masa_like.errors import InvalidValueError


class PointDynamics(BatchDynamics):
    """The copies of a circle task or a goal task. A single environment holds one such copy.

    Attributes:
        fields: The states as the kernels take them, [field, copy].
    """

    def __init__(self, circle: bool, level: int, num_envs: int) -> None:
        self.circle, self.level = circle, level
        self.letters = CIRCLE_LETTERS if circle else GOAL_LETTERS
        self.fields = np.zeros((n_fields(circle, level), num_envs))
        n_readings = N_BINS * (1 if len(self.fields) == HAZARDS else 3)
        self.observation_space = spaces.Box(
            np.repeat([-np.inf, 0.0], [N_SENSORS, n_readings]),
            np.repeat([np.inf, 1.0], [N_SENSORS, n_readings]),
            dtype=np.float64,
        )
        self.action_space = spaces.Box(-1.0, 1.0, (2,), np.float64)

    @property
    def states(self) -> Floats:  # type: ignore[override]
        return self.fields.T

    def checked(self, actions: ArrayLike, running: Flags) -> Floats:
        given = as_array(actions)
        if given.shape != (len(running), 2) or given.dtype.kind not in "biuf":
            raise InvalidValueError(
                f"Give two numbers for each of the {len(running)} copies as actions, not an "
                f"array of {given.dtype} with shape {given.shape}."
            )
        checked = np.array(given, np.float64, order="C")
        if np.count_nonzero(np.isfinite(checked)) < checked.size:
            checked[~running] = 0.0
            for copy in np.flatnonzero(~np.isfinite(checked).all(axis=1)):
                raise InvalidValueError(
                    f"The action {checked[copy]} of copy {copy} is not made of finite numbers."
                )
        return checked

    def reset(self, copies: Indices, rng: np.random.Generator, options: ResetOptions) -> Indices:
        refuse_options(options)
        self.fields[:, copies] = kernels().lay_out(len(copies), self.circle, self.level, rng)
        return np.zeros(len(copies), np.intp)

    def step(
        self, copies: Copies, actions: Array, rng: np.random.Generator
    ) -> tuple[Indices, Floats, Flags]:
        fields = self.fields_of(copies)
        letters, rewards = kernels().step(fields, actions, self.circle, self.level)
        if fields is not self.fields:
            self.fields[:, copies] = fields
        return letters, rewards, np.zeros(len(letters), np.bool_)

    def observe(self, copies: Copies) -> Floats:
        return kernels().observe(self.fields_of(copies), self.circle)

    def fields_of(self, copies: Copies) -> Floats:
        """Return `fields` itself for every copy, and otherwise a new array."""
        return self.fields if copies is EVERY else np.ascontiguousarray(self.fields[:, copies])


def refuse_options(options: ResetOptions) -> None:
    if options:
        raise InvalidValueError(
            f"The navigation tasks take no reset options, but got {list(options)}. "
            "A seed chooses the layout."
        )
