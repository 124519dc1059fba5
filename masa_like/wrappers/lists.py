"""The list API: several environments whose results come as lists, and that never autoreset."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like._checks import scalar
from masa_like._gym import Action, Env, InfoDict, Observation, ResetOptions, is_wrapped
from masa_like.core.infos import UNJUDGED, judged
from masa_like.errors import InvalidTypeError, InvalidValueError, ResetNeededError
from masa_like.stack.base import ConstraintPersistentWrapper, ListOfEnvs
from masa_like.wrappers.copies import plain_step, seeds_for, without_tensors
from masa_like.wrappers.lagrangian import share_controller
from masa_like.wrappers.normalising import Normaliser

ListReset = tuple[list[Observation], list[InfoDict]]
ListStep = tuple[list[Observation], list[Any], list[bool], list[bool], list[InfoDict]]


class VecEnvWrapperBase(ConstraintPersistentWrapper, ListOfEnvs):
    """The base of the list API. By itself it passes every call to the list environment inside.

    Observations, rewards, terminals, truncations and infos are lists of length `n_envs`. The
    spaces are those of one copy.

    Attributes:
        n_envs: The number of copies.
    """

    n_envs: int

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if isinstance(env, VecEnvWrapperBase):
            self.n_envs = env.n_envs

    def reset_done(
        self, dones: Iterable[bool], *, seed: int | None = None, options: ResetOptions = None
    ) -> ListReset:
        """Reset the copies that `dones` marks. The others get None and {} in the two lists."""
        if not isinstance(self.env, VecEnvWrapperBase):
            raise NotImplementedError(f"{type(self).__name__} must define reset_done.")
        return self.env.reset_done(dones, seed=seed, options=options)


class VecWrapper(VecEnvWrapperBase):
    """Steps a list of environments in turn. Copy i is seeded with `seed + i`.

    Args:
        envs: Distinct environments with the same spaces.

    Examples:
        >>> from masa_like import make_env
        >>> envs = VecWrapper([make_env("colour_grid_world") for _ in range(2)])
        >>> _ = envs.reset(seed=0)
        >>> envs.step([1, 2])[:2]
        ([1, 9], [0.0, 0.0])
        >>> envs.reset_done([False, True])[0]
        [None, 0]
    """

    def __init__(self, envs: Iterable[Env]) -> None:
        self.envs = _checked_envs(envs)
        super().__init__(self.envs[0])
        self.n_envs = len(self.envs)
        share_controller(self.envs)
        self._running = [False] * self.n_envs

    def reset(  # type: ignore[override]
        self, *, seed: int | None = None, options: ResetOptions = None
    ) -> ListReset:
        return self.reset_done([True] * self.n_envs, seed=seed, options=options)

    def reset_done(
        self, dones: Iterable[bool], *, seed: int | None = None, options: ResetOptions = None
    ) -> ListReset:
        marks = list(map(scalar, self._one_each("dones", dones)))
        # A list of indices would be read as marks for other copies.
        if not all(np.ndim(mark) == 0 and mark in (0, 1) for mark in marks):
            raise InvalidTypeError(f"dones must hold True or False for each copy, not {marks!r}.")
        seeds = seeds_for(seed, self.n_envs)
        observations: list[Observation] = [None] * self.n_envs
        infos: list[InfoDict] = [{} for _ in self.envs]
        for copy, env in enumerate(self.envs):
            if marks[copy]:
                observations[copy], infos[copy] = env.reset(
                    seed=seeds[copy],
                    options=None if options is None else dict(options),
                )
                self._running[copy] = True
        return observations, infos

    def step(self, actions: Action) -> ListStep:  # type: ignore[override]
        actions = self._one_each("actions", actions)
        # Checked before any copy steps, as the results of those would be lost.
        for copy, env in enumerate(self.envs):
            if not self._running[copy] and not is_wrapped(env, gym.wrappers.Autoreset):
                raise ResetNeededError(
                    f"Copy {copy} has no episode running. Call reset() first, and "
                    "reset_done(dones) after a step that ends an episode."
                )
        results = list(map(plain_step, self.envs, actions))
        observations, rewards, terminals, truncations, infos = map(list, zip(*results, strict=True))
        self._running = [not (result[2] or result[3]) for result in results]
        for running, info in zip(self._running, infos, strict=True):
            if not running and "constraint" in info and not judged(info):
                info[UNJUDGED] = True
        return observations, rewards, terminals, truncations, infos

    def close(self) -> None:
        """Close every copy, even if one raises."""
        with ExitStack() as stack:
            for env in reversed(self.envs):
                stack.callback(env.close)

    def _one_each(self, what: str, values: object) -> list[object]:
        message = f"{what} must be a list with one entry for each of the {self.n_envs} copies"
        is_scalar = getattr(values, "ndim", 1) == 0
        if is_scalar or isinstance(values, dict | str) or not isinstance(values, Iterable):
            raise InvalidTypeError(f"{message}, not {values!r}.")
        if len(listed := list(values)) != self.n_envs:
            raise InvalidValueError(f"{message}, but it has {len(listed)}.")
        return listed


class DummyVecWrapper(VecWrapper):
    """One environment behind the list API. `step` takes a list of one action, or the action."""

    def __init__(self, env: Env) -> None:
        super().__init__([env])

    def step(self, actions: Action) -> ListStep:  # type: ignore[override]
        shape = self.action_space.shape
        if shape is None:
            is_bare = not isinstance(actions, list)
        else:
            is_bare = np.array(without_tensors(actions), object).shape == shape
        return super().step([actions] if is_bare else actions)


def _checked_envs(envs: object) -> list[Env]:
    listed = list(envs) if isinstance(envs, Iterable) else envs
    if not isinstance(listed, Sequence):
        raise InvalidTypeError(f"envs must be a list of environments, not {envs!r}.")
    if not listed:
        raise InvalidValueError("envs is empty. Give at least one environment.")
    first_with_base: dict[int, int] = {}
    for copy, env in enumerate(listed):
        if not isinstance(env, gym.Env) or is_wrapped(env, VecEnvWrapperBase):
            raise InvalidTypeError(f"Each copy must be a single gymnasium.Env, not {env!r}.")
        if (twin := first_with_base.setdefault(id(env.unwrapped), copy)) != copy:
            raise InvalidValueError(
                f"Copies {twin} and {copy} are the same environment. Make one for each, as "
                "[make_env(...) for _ in range(n)] does."
            )
        for space in ("observation_space", "action_space"):
            if getattr(env, space) != getattr(listed[0], space):
                raise InvalidValueError(
                    f"Copy {copy} has the {space} {getattr(env, space)}, but copy 0 has "
                    f"{getattr(listed[0], space)}. They must be the same."
                )
    return list(listed)


class VecNormWrapper(Normaliser, VecEnvWrapperBase):
    """Normalises the observations and rewards of all copies with one set of statistics.

    Labels, costs and reported returns come from inside, so they stay as they are.

    Args:
        env: A `VecWrapper` or a `DummyVecWrapper`, or a `VecEnvWrapperBase` around one.
        norm_obs: Whether to bring each feature to mean 0 and variance 1.
        norm_rew: Whether to divide rewards by the deviation of the discounted return.
        training: Whether the statistics still learn. Set the attribute to freeze them later.
        clip_obs: The greatest size of a normalised feature.
        clip_rew: The greatest size of a normalised reward.
        gamma: The discount of that return.
        eps: Added to each variance.

    Attributes:
        obs_rms: The running mean and variance of each feature.
        rew_rms: Those of the discounted return.
    """

    env: Any

    def __init__(
        self,
        env: VecEnvWrapperBase,
        norm_obs: bool = True,
        norm_rew: bool = True,
        training: bool = True,
        clip_obs: float = 10.0,
        clip_rew: float = 10.0,
        gamma: float = 0.99,
        eps: float = 1e-8,
    ) -> None:
        if not isinstance(env, VecEnvWrapperBase):
            raise InvalidTypeError(
                f"VecNormWrapper wraps a VecWrapper or a DummyVecWrapper, not {env!r}. For a "
                "single environment use NormWrapper. For what make_vec_env returns, use "
                "NormalizeObservation and NormalizeReward from gymnasium.wrappers.vector."
            )
        VecEnvWrapperBase.__init__(self, env)
        self.observation_space = self._start_normalising(
            env.observation_space,
            env.n_envs,
            norm_obs=norm_obs,
            norm_rew=norm_rew,
            training=training,
            clip_obs=clip_obs,
            clip_rew=clip_rew,
            gamma=gamma,
            eps=eps,
        )

    def reset(  # type: ignore[override]
        self, *, seed: int | None = None, options: ResetOptions = None
    ) -> ListReset:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._restart_returns()
        return list(self._normalised_obs(observations)), infos

    def reset_done(
        self, dones: Iterable[bool], *, seed: int | None = None, options: ResetOptions = None
    ) -> ListReset:
        observations, infos = self.env.reset_done(dones, seed=seed, options=options)
        copies = [copy for copy, obs in enumerate(observations) if obs is not None]
        self._restart_returns(copies)
        fresh = iter(self._normalised_obs([observations[copy] for copy in copies]))
        return [None if obs is None else next(fresh) for obs in observations], infos

    def step(self, actions: Action) -> ListStep:  # type: ignore[override]
        observations, rewards, terminals, truncations, infos = self.env.step(actions)
        observations = list(self._normalised_obs(observations))
        rewards = self._normalised_rewards(rewards).tolist()
        self._restart_returns(np.logical_or(terminals, truncations))
        return observations, rewards, terminals, truncations, infos
