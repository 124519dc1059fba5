"""Normalisation for the list API."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from masa_like.errors import InvalidTypeError
from masa_like.wrappers._list_vec import ListReset, ListStep, VecEnvWrapperBase
from masa_like.wrappers._normaliser import Normaliser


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
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ListReset:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._restart_returns()
        return list(self._normalised_obs(observations)), infos

    def reset_done(
        self,
        dones: Iterable[bool],
        *,
        seed: int | None = None,
        options: dict[str, Any] | None = None,
    ) -> ListReset:
        observations, infos = self.env.reset_done(dones, seed=seed, options=options)
        copies = [copy for copy, obs in enumerate(observations) if obs is not None]
        self._restart_returns(copies)
        fresh = iter(self._normalised_obs([observations[copy] for copy in copies]))
        return [None if obs is None else next(fresh) for obs in observations], infos

    def step(self, actions: Any) -> ListStep:  # type: ignore[override]
        observations, rewards, terminals, truncations, infos = self.env.step(actions)
        observations = list(self._normalised_obs(observations))
        rewards = self._normalised_rewards(rewards)
        self._restart_returns(np.logical_or(terminals, truncations))
        return observations, rewards, terminals, truncations, infos
