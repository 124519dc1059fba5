"""The batched mode with `wrappers=`: a vector wrapper for each of our own single ones.

Each leaves the arithmetic to the single wrapper, and wraps a vector whose autoreset is next-step or
disabled. After a masked reset, the observations of the other copies mean nothing below `Outermost`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from masa_like._arrays import Flags, Floats, object_array
from masa_like._gym import (
    Action,
    Env,
    Observation,
    ResetOptions,
    ResetResult,
    VectorEnv,
    VectorStep,
    layers,
)
from masa_like.batch.writer import Rows
from masa_like.core.infos import InfoDict, shift_cost
from masa_like.core.snapshots import snapshot
from masa_like.errors import NoModelError
from masa_like.stack.scan import Match
from masa_like.vector.batched import BatchedVectorEnv, unbatched
from masa_like.vector.rows import merged_infos, merged_rows
from masa_like.wrappers import (
    FlatInfoWrapper,
    FlattenDictObsWrapper,
    LagrangianWrapper,
    NormWrapper,
    OneHotObsWrapper,
    RewardShapingWrapper,
    SauteWrapper,
)
from masa_like.wrappers.lagrangian import VectorLagrangian
from masa_like.wrappers.normalising import SeparateNormalisers
from masa_like.wrappers.vector_base import CopiesWrapper


def batched_under(
    env: Env,
    wrappers: Sequence[Callable[[Env], Env]],
    num_envs: int,
    autoreset_mode: AutoresetMode,
    match: Match,
) -> VectorEnv:
    """Return the array engine under the vector forms of `wrappers`, which made `env`."""
    classes = [each.func if isinstance(each, partial) else each for each in wrappers]
    for cls in classes:
        if not isinstance(cls, type) or cls not in _FORMS:
            raise NoModelError(
                f"Of wrappers=, {getattr(cls, '__name__', cls)} applies to single environments. "
                "Only masa_like's own are batched, given as a class or a functools.partial."
            )
    *singles, inside = islice(layers(env), len(wrappers) + 1)
    if list(map(type, reversed(singles))) != classes:
        raise NoModelError("Only single environments render.")
    same_step = autoreset_mode is AutoresetMode.SAME_STEP
    inner_mode = AutoresetMode.DISABLED if same_step else autoreset_mode
    envs: VectorEnv = BatchedVectorEnv(inside, num_envs, inner_mode, match)
    for single in reversed(singles):
        envs = _FORMS[type(single)](envs, single)
    return Outermost(envs, autoreset_mode)


class Outermost(CopiesWrapper):
    """Keeps each copy's last observation, and resets in the same step if it is asked to."""

    def __init__(self, env: VectorEnv, autoreset_mode: AutoresetMode) -> None:
        super().__init__(env)
        self.autoreset_mode = autoreset_mode
        self.metadata = {**env.metadata, "autoreset_mode": autoreset_mode}
        self._shown: Observation = None

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> ResetResult:
        obs, infos = self.env.reset(seed=seed, options=options)
        if self._shown is not None and options and "reset_mask" in options:
            obs = merged_rows(options["reset_mask"], obs, self._shown)
        self._shown = snapshot(obs)
        return obs, infos

    def step(self, actions: Action) -> VectorStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        self._shown = snapshot(obs)
        ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            last = np.where(ended, object_array(unbatched(obs, len(ended))), None)  # type: ignore[call-overload]
            final = Rows(ended).masked(final_obs=last, final_info=merged_infos(ended, infos, {}))
            obs, firsts = self.reset(options={"reset_mask": ended})
            infos = merged_infos(ended, firsts, infos) | final
        return obs, rewards, terminated, truncated, infos


class _Event(NamedTuple):
    """A step or a reset. Of the copies that `moved`, those of `first` began an episode."""

    infos: InfoDict
    moved: Flags
    first: Flags
    terminated: Flags


class _VectorForm(CopiesWrapper):
    """Does for all copies what `single` does for one."""

    def __init__(self, env: VectorEnv, single: Any) -> None:
        super().__init__(env)
        self.single = single
        self.single_observation_space = single.observation_space
        self.observation_space = batch_space(single.observation_space, env.num_envs)

    def has_attr(self, name: str) -> bool:
        return name in vars(self.single) or super().has_attr(name)

    def get_attr(self, name: str) -> tuple[object, ...]:
        is_setting = name in vars(self.single) and name != "env" and not name.startswith("_")
        if is_setting and name not in self.settable:
            return (getattr(self.single, name),) * self.num_envs
        return super().get_attr(name)

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> ResetResult:
        obs, infos = self.env.reset(seed=seed, options=options)
        mask = self.note_reset(options)
        obs, _ = self._apply(obs, np.zeros(self.num_envs), _Event(infos, mask, mask, ~self.every))
        return obs, infos

    def step(self, actions: Action) -> VectorStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        event = _Event(infos, self.every, self.note_step(terminated | truncated), terminated)
        return *self._apply(obs, rewards, event), terminated, truncated, infos

    def _apply(
        self, obs: Observation, rewards: Floats, event: _Event
    ) -> tuple[Observation, Floats]:
        """Return new observations and rewards."""
        raise NotImplementedError


class VectorEncoding(_VectorForm):
    def _apply(
        self, obs: Observation, rewards: Floats, event: _Event
    ) -> tuple[Observation, Floats]:
        return self.single._get_batch(obs), rewards


class VectorSaute(_VectorForm):
    settable = ("unsafe_reward",)

    def __init__(self, env: VectorEnv, single: SauteWrapper) -> None:
        super().__init__(env, single)
        self.unsafe_reward = single.unsafe_reward

    def _apply(
        self, obs: Observation, rewards: Floats, event: _Event
    ) -> tuple[Observation, Floats]:
        left = self.single._fractions_left(event.infos)
        if self.unsafe_reward is not None:
            over = (np.min(left, axis=0) < 0.0) & ~event.first
            rewards = np.where(over, self.unsafe_reward, rewards)
        return self.single._join(obs, left, batched=True), rewards


class VectorShaping(_VectorForm):
    def __init__(self, env: VectorEnv, single: RewardShapingWrapper) -> None:
        super().__init__(env, single)
        self._potentials, self._before = np.array(single.potentials), np.zeros(env.num_envs)

    def _apply(
        self, obs: Observation, rewards: Floats, event: _Event
    ) -> tuple[Observation, Floats]:
        infos, moved, first, terminated = event
        now = np.where(terminated, 0.0, self._potentials[infos["automaton_state"]])
        shift = np.where(moved & ~first, self.single._gamma * now - self._before, 0.0)
        self._before = np.where(moved, now, self._before)
        raw = infos["cost"].copy()  # The shift is added in place.
        shift_cost(infos, shift)
        for group in (infos, infos["constraint"]["step"]):
            group |= Rows(moved).masked(raw_cost=raw.copy())
        return obs, rewards


class VectorNormalising(_VectorForm):
    """Each copy has statistics of its own, which `get_attr` gives as they are now."""

    settable = ("training",)

    def __init__(self, env: VectorEnv, single: NormWrapper) -> None:
        super().__init__(env, single)
        self.training = single.training
        self._all = SeparateNormalisers(single, env.num_envs)

    def get_attr(self, name: str) -> tuple[object, ...]:
        return self._all.of_each(name) if name in self._all.rows else super().get_attr(name)

    def set_attr(self, name: str, values: Any) -> None:
        if name in self._all.rows:
            self._all.take(name, values if isinstance(values, list | tuple) else [values])
        else:
            super().set_attr(name, values)

    def _apply(
        self, obs: Observation, rewards: Floats, event: _Event
    ) -> tuple[Observation, Floats]:
        self._all.training = self.training
        self._all.returns[event.first] = 0.0
        if (paid := Rows(event.moved & ~event.first)).count:
            rewards = paid.spread(self._all.rewards(rewards[paid.copies], paid.copies))
        if self.single.norm_obs:
            seen = Rows(event.moved)
            obs = seen.spread(self._all.observations(obs[seen.copies], seen.copies))
        return obs, rewards


_FORMS: dict[type, Callable[[VectorEnv, Any], Any]] = {
    FlatInfoWrapper: lambda env, single: FlatInfoWrapper(env, single._flattener.keep),
    FlattenDictObsWrapper: VectorEncoding,
    LagrangianWrapper: lambda env, single: VectorLagrangian(
        env, single.controller.gains, single.training
    ),
    NormWrapper: VectorNormalising,
    OneHotObsWrapper: VectorEncoding,
    RewardShapingWrapper: VectorShaping,
    SauteWrapper: VectorSaute,
}
