"""The batched form of each of our wrappers.

Each wraps a vector whose autoreset is next-step or disabled, and leaves the arithmetic to the
single wrapper. After a masked reset, the observations of the other copies mean nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorWrapper

from masa_like._arrays import Flags, Floats
from masa_like._gym import ResetOptions, ResetResult
from masa_like.batch.writer import Rows
from masa_like.core.infos import InfoDict, shift_cost
from masa_like.training.lagrangian import LagrangianWrapper, VectorLagrangian
from masa_like.training.normalising import NormWrapper, SeparateNormalisers
from masa_like.training.saute import SauteWrapper
from masa_like.training.shaping import RewardShapingWrapper
from masa_like.wrappers.flat_info import FlatInfoWrapper
from masa_like.wrappers.observations import FlattenDictObsWrapper, OneHotObsWrapper


class _Event(NamedTuple):
    """A step or a reset. Of the copies that `moved`, those of `first` began an episode."""

    infos: InfoDict
    moved: Flags
    first: Flags
    terminated: Flags


class _Stage(VectorWrapper):
    """Does for all copies what `single` would do for one.

    Attributes:
        heirs: Each copy's own wrapper, once a program has asked for them. From then on, their
            settings and statistics count.
    """

    def __init__(self, env: Any, single: Any) -> None:
        super().__init__(env)
        self.single = single
        self.heirs: list[Any] = []
        self._every = np.ones(env.num_envs, np.bool_)
        self._just_ended = ~self._every

    def hand_over(self, heirs: list[Any]) -> None:
        self.heirs = heirs

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> ResetResult:
        obs, infos = self.env.reset(seed=seed, options=options)
        mask = (options or {}).get("reset_mask", self._every)
        self._just_ended = self._just_ended & ~mask
        obs, _ = self._apply(obs, np.zeros(self.num_envs), _Event(infos, mask, mask, ~self._every))
        return obs, infos

    def step(self, actions: Any) -> Any:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        event = _Event(infos, self._every, self._just_ended, terminated)
        obs, rewards = self._apply(obs, rewards, event)
        if self.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP:
            self._just_ended = terminated | truncated
        return obs, rewards, terminated, truncated, infos

    def _apply(self, obs: Any, rewards: Floats, event: _Event) -> tuple[Any, Floats]:
        """Return new observations and rewards."""
        raise NotImplementedError


class _Encoding(_Stage):
    def _apply(self, obs: Any, rewards: Floats, event: _Event) -> tuple[Any, Floats]:
        return self.single._get_batch(obs), rewards


class _Saute(_Stage):
    def _apply(self, obs: Any, rewards: Floats, event: _Event) -> tuple[Any, Floats]:
        left = self.single._fractions_left(event.infos)
        # NumPy reads None as NaN.
        unsafe = np.array([own.unsafe_reward for own in self.heirs or [self.single]], np.float64)
        over = (np.min(left, axis=0) < 0.0) & ~event.first & ~np.isnan(unsafe)
        return self.single._join(obs, left, batched=True), np.where(over, unsafe, rewards)


class _Shaping(_Stage):
    def __init__(self, env: Any, single: Any) -> None:
        super().__init__(env, single)
        self._potentials, self._before = np.array(single.potentials), np.zeros(env.num_envs)

    def _apply(self, obs: Any, rewards: Floats, event: _Event) -> tuple[Any, Floats]:
        infos, moved, first, terminated = event
        now = np.where(terminated, 0.0, self._potentials[infos["automaton_state"]])
        shift: Any = np.where(moved & ~first, self.single._gamma * now - self._before, 0.0)
        self._before = np.where(moved, now, self._before)
        raw = infos["cost"].copy()  # The shift is added in place.
        shift_cost(infos, shift)
        for group in (infos, infos["constraint"]["step"]):
            group |= Rows(moved).masked(raw_cost=raw.copy())
        return obs, rewards


class _Normalising(_Stage):
    def __init__(self, env: Any, single: Any) -> None:
        super().__init__(env, single)
        self._all = SeparateNormalisers(single, env.num_envs)

    def hand_over(self, heirs: list[Any]) -> None:
        super().hand_over(heirs)
        for copy, heir in enumerate(heirs):
            self._all.hand_over(copy, heir)

    def _apply(self, obs: Any, rewards: Floats, event: _Event) -> tuple[Any, Floats]:
        moved, first = event.moved, event.first
        if self.heirs:
            return self._in_turn(obs, rewards, moved, first)
        self._all.returns[first] = 0.0
        if (paid := Rows(moved & ~first)).count:
            rewards = paid.spread(self._all.rewards(rewards[paid.copies], paid.copies))
        if self.single.norm_obs:
            seen = Rows(moved)
            obs = seen.spread(self._all.observations(obs[seen.copies], seen.copies))
        return obs, rewards

    def _in_turn(self, obs: Any, rewards: Floats, moved: Flags, first: Flags) -> tuple[Any, Floats]:
        """A program may have given the copies different settings, or made them share statistics."""
        shown = np.zeros(obs.shape, np.float32) if self.single.norm_obs else obs
        for copy in moved.nonzero()[0].tolist():
            own, row = self.heirs[copy], slice(copy, copy + 1)
            if first[copy]:
                own._restart_returns()
            else:
                rewards[row] = own._normalised_rewards(rewards[row])
            if self.single.norm_obs:
                shown[row] = own._normalised_obs(obs[row])
        return shown, rewards


class _PenalisingInTurn(VectorLagrangian):
    """As wrappers on each copy do, it charges a copy at the prices that earlier copies left."""

    def __init__(self, env: Any, single: Any) -> None:
        super().__init__(env, single._shared.gains, single.training)
        self.heirs: list[Any] = []

    def hand_over(self, heirs: list[Any]) -> None:
        self.heirs = heirs
        for heir in heirs:
            heir._shared = self._shared

    def step(self, actions: Any) -> Any:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        ended = terminated | truncated
        spending = self._vector_spending(infos, ended)
        before = dict(self._paid)
        if self.heirs:
            self.training = any(heir.training for heir in self.heirs)
        penalties = self._penalty(spending, rewards)
        costs = {name: paid - before[name] for name, paid in self._paid.items()}
        for copy in ended.nonzero()[0].tolist():
            if self.heirs:
                self.training = self.heirs[copy].training
            self._finish(spending, np.arange(self.num_envs) == copy)
            later = slice(copy + 1, None)
            penalties[later] = sum(m * costs[name][later] for name, m in self.multipliers.items())
        self._just_ended = ended
        return obs, rewards - penalties, terminated, truncated, infos


STAGES: dict[Any, Callable[[Any, Any], Any]] = {
    FlatInfoWrapper: lambda env, single: FlatInfoWrapper(env, single._flattener.keep),
    FlattenDictObsWrapper: _Encoding,
    LagrangianWrapper: _PenalisingInTurn,
    NormWrapper: _Normalising,
    OneHotObsWrapper: _Encoding,
    RewardShapingWrapper: _Shaping,
    SauteWrapper: _Saute,
}
