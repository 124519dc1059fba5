"""Normalised observations and rewards for one environment."""

from typing import Any

from masa_like.wrappers._copies import single
from masa_like.wrappers._normaliser import Normaliser
from masa_like.wrappers.base import Env, RecordedWrapper, ResetResult, StepResult

_FOR_VECTORS = (
    "Use VecNormWrapper on a VecWrapper, and the normalisers of gymnasium.wrappers.vector on what "
    "make_vec_env returns."
)


class NormWrapper(RecordedWrapper, Normaliser):
    """Standardises each feature of the observation, and scales the reward.

    It leaves `info` alone. So outside the stack, as `make_env(..., wrappers=[NormWrapper])`
    puts it, labels, costs and reported returns equal those of an unnormalised run.

    Args:
        env: The environment. With `norm_obs`, its observations must be a Box.
        norm_obs: Whether to standardise observations. They are then float32.
        norm_rew: Whether to divide rewards by the deviation of the discounted return.
        training: Whether the statistics follow what is seen. It can be changed at any time.
        clip_obs: The greatest size of a normalised feature.
        clip_rew: The greatest size of a normalised reward.
        gamma: The discount of that return.
        eps: Added to each variance, to keep a division by zero away.

    Attributes:
        obs_rms: Gymnasium's `RunningMeanStd` of each feature.
        rew_rms: Gymnasium's `RunningMeanStd` of the discounted return.

    Examples:
        >>> from masa_like import make_env
        >>> from masa_like.wrappers import OneHotObsWrapper
        >>> env = make_env("colour_grid_world", wrappers=[OneHotObsWrapper, NormWrapper])
        >>> env.observation_space, env.obs_rms.mean.shape
        (Box(-10.0, 10.0, (81,), float32), (81,))
    """

    def __init__(
        self,
        env: Env,
        norm_obs: bool = True,
        norm_rew: bool = True,
        training: bool = True,
        clip_obs: float = 10.0,
        clip_rew: float = 10.0,
        gamma: float = 0.99,
        eps: float = 1e-8,
    ) -> None:
        settings: dict[str, Any] = {
            "norm_obs": norm_obs,
            "norm_rew": norm_rew,
            "training": training,
            "clip_obs": clip_obs,
            "clip_rew": clip_rew,
            "gamma": gamma,
            "eps": eps,
        }
        super().__init__(single(env, _FOR_VECTORS), **settings)
        self.observation_space = self._start_normalising(env.observation_space, 1, **settings)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        self._restart_returns()
        return self._normalised_obs([obs])[0], info

    def step(self, action: Any) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        (reward,) = self._normalised_rewards([float(reward)])
        if terminated or truncated:
            self._restart_returns()  # An Autoreset inside would skip `reset`.
        return self._normalised_obs([obs])[0], reward, terminated, truncated, info
