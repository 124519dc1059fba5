"""Judging the copies of a vector environment that its user has made."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from masa_like._arrays import Flags, mapped
from masa_like._gym import (
    Action,
    Env,
    Observation,
    ResetOptions,
    ResetResult,
    Space,
    StepResult,
    VectorEnv,
    VectorStep,
)
from masa_like.core.actions import same
from masa_like.core.infos import InfoDict
from masa_like.core.snapshots import snapshot
from masa_like.errors import InvalidTypeError, InvalidValueError, ResetNeededError
from masa_like.vector.rows import info_of, rows_of
from masa_like.vector.stepped import SyncEnv

_FINAL = ("final_obs", "final_info")


class Playback(Env):
    """Returns what it was last given, so that a stack can judge states that came about elsewhere.

    Attributes:
        start: What `reset` returns.
        result: What `step` returns.
    """

    start: ResetResult
    result: StepResult

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.metadata = {"render_modes": []}

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        return self.start

    def step(self, action: Action) -> StepResult:
        return self.result


class JudgedVectorEnv(SyncEnv):
    """Steps the user's vector, and hands each copy's share to a stack of its own.

    Args:
        source: The user's vector.
        around: Puts the stack around one copy.
        horizon: The step limit.
        autoreset_mode: That of `source`.
    """

    def __init__(
        self,
        source: VectorEnv,
        around: Callable[[Env], Env],
        horizon: int,
        autoreset_mode: AutoresetMode,
    ) -> None:
        self.source, self._horizon, self._obs = source, horizon, None
        # Vectors such as Gymnasium's CartPole cannot reset one copy, but have a limit of their own.
        if hasattr(source.unwrapped, "max_episode_steps"):
            source.unwrapped.max_episode_steps = horizon
        spaces = source.single_observation_space, source.single_action_space
        self._copies = [Playback(*spaces) for _ in range(source.num_envs)]
        self._steps = np.zeros(source.num_envs, np.intp)
        # The copies that the horizon has ended, and that the source believes to be running.
        self._cut = np.zeros(source.num_envs, np.bool_)
        makers = [partial(around, copy) for copy in self._copies]
        super().__init__(makers, autoreset_mode=autoreset_mode)
        self.render_mode = source.render_mode

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> ResetResult:
        rest = dict(options or {})
        mask = rest.pop("reset_mask", np.ones(self.num_envs, np.bool_))
        self._restart(mask, seed, rest)
        result: ResetResult = super().reset(options=None if mask.all() else {"reset_mask": mask})
        return result

    def step(self, actions: Action) -> VectorStep:
        if self._obs is None:
            raise ResetNeededError
        self._check_step(actions, self._ended)
        given = snapshot(actions)  # The source may change them in place.
        self._obs, rewards, terminated, truncated, infos = self.source.step(actions)
        is_same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        for at, (copy, state) in enumerate(zip(self._copies, self._states(infos), strict=True)):
            copy.start = obs, info = state
            ends = bool(terminated[at]), bool(truncated[at])
            if is_same_step and any(ends):
                copy.start = obs, {key: own for key, own in info.items() if key not in _FINAL}
                obs, info = infos["final_obs"][at], info.get("final_info", {})
            copy.result = obs, rewards[at], *ends, info
        ended = np.array([any(copy.result[2:4]) for copy in self._copies])
        restarted = self._ended & (self.autoreset_mode is AutoresetMode.NEXT_STEP)
        self._steps = np.where(ended | restarted, 0, self._steps + 1)
        overdue, self._cut = self._cut, self._steps == self._horizon
        if (due := self._cut if is_same_step else overdue).any():
            self._restart(due, None, {})
        result: VectorStep = super().step(given)
        return result

    def render(self) -> Any:
        return self.source.render()

    def close_extras(self, **_: object) -> None:
        self.source.close()

    def _restart(self, mask: Flags, seed: Any, options: dict[str, object]) -> None:
        def others(obs: Observation) -> object:
            return mapped(lambda part: np.array(part)[~mask], obs)

        before = None if mask.all() else others(self._obs)
        options = options if mask.all() else options | {"reset_mask": mask.copy()}
        self._obs, infos = self.source.reset(seed=seed, options=options or None)
        if before is not None and not same(before, others(self._obs)):
            raise InvalidValueError(
                f"{type(self.source.unwrapped).__name__} changed other copies when it was asked "
                "to reset some, by options={'reset_mask': ...}. Give it a time limit of its own "
                f"that equals the horizon, {self._horizon}."
            )
        for copy, state, chosen in zip(self._copies, self._states(infos), mask, strict=True):
            copy.start = state if chosen else copy.start
        self._steps[mask], self._cut = 0, self._cut & ~mask

    def _states(self, infos: InfoDict) -> list[ResetResult]:
        if not isinstance(infos, dict):
            raise InvalidTypeError("The vector's infos must be a dict. Take off DictInfoToList.")
        every = list(range(self.num_envs))
        observations = rows_of(self.source.observation_space, self._obs, every)
        return [(obs, info_of(infos, at)) for at, obs in enumerate(observations)]
