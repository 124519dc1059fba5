"""Normalised observations and rewards, for one environment or several."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers.utils import RunningMeanStd
from numpy.typing import ArrayLike, NDArray

from masa_like._arrays import Copies
from masa_like._checks import as_reward, flag, probability, real_number
from masa_like._files import StrPath, check_saved, read_versioned, write_versioned
from masa_like._gym import Action, Env, Observation, ResetOptions, ResetResult, Space, StepResult
from masa_like.errors import FileFormatError, InvalidTypeError, InvalidValueError
from masa_like.stack.base import RecordedWrapper, single

_KIND, _VERSION = "normaliser", 1
# Each set of statistics, with the settings that give it its meaning. The first turns it on.
_SETTINGS = {
    "obs_rms": ("norm_obs", "clip_obs", "eps"),
    "rew_rms": ("norm_rew", "clip_rew", "gamma", "eps"),
}


class Normaliser:
    """A base class that gives a wrapper its settings, its statistics, `save` and `load`.

    The wrapper calls `_start_normalising` from its constructor, `_restart_returns` when copies
    reset, and `_normalised_obs` and `_normalised_rewards` on batches with one row per copy.
    """

    def _start_normalising(
        self,
        space: Space,
        n_envs: int,
        *,
        norm_obs: bool,
        norm_rew: bool,
        training: bool,
        clip_obs: float,
        clip_rew: float,
        gamma: float,
        eps: float,
    ) -> Space:
        """Check the settings, and return the space of one normalised observation."""
        self.norm_obs = flag("norm_obs", norm_obs)
        self.norm_rew = flag("norm_rew", norm_rew)
        self.training = flag("training", training)
        self.clip_obs = _positive("clip_obs", clip_obs)
        self.clip_rew = _positive("clip_rew", clip_rew)
        self.gamma = probability("gamma", gamma)
        self.eps = _positive("eps", eps)
        self.obs_rms = _statistics(space.shape or ())
        self.rew_rms = _statistics(())
        self._returns = np.zeros(n_envs)
        if not norm_obs:
            return space
        if not isinstance(space, spaces.Box):
            raise InvalidTypeError(
                f"norm_obs needs a Box of observations, not {space}. Put OneHotObsWrapper or "
                "FlattenDictObsWrapper inside, or pass norm_obs=False."
            )
        return spaces.Box(-self.clip_obs, self.clip_obs, space.shape, np.float32)

    def _normalised_obs(self, batch: Observation) -> Observation:
        """Return a new float32 array with a row per observation, or `batch` if that is off."""
        if not self.norm_obs or not len(batch):
            return batch
        rms, values = self.obs_rms, np.asarray(batch, np.float64)
        if self.training:
            _update(rms, values, "An observation")
        scaled = (values - rms.mean) / np.sqrt(rms.var + self.eps)
        return scaled.clip(-self.clip_obs, self.clip_obs).astype(np.float32)

    def _normalised_rewards(self, rewards: ArrayLike) -> NDArray[np.float64]:
        """Return one reward per copy, divided by the deviation of the discounted return."""
        values = np.asarray(rewards, np.float64)
        if self.norm_rew:
            if self.training:
                returns = self.gamma * self._returns + values
                _update(self.rew_rms, returns, "A reward")
                self._returns = returns
            values = values / np.sqrt(self.rew_rms.var + self.eps)
            values = values.clip(-self.clip_rew, self.clip_rew)
        return values

    def _restart_returns(self, copies: Any = slice(None)) -> None:
        """Forget the discounted return of the copies with this index or boolean mask."""
        self._returns[copies] = 0.0

    def save(self, path: StrPath) -> None:
        """Write the statistics and the settings to a JSON file, atomically."""
        content: dict[str, object] = {}
        for name, settings in _SETTINGS.items():
            rms = getattr(self, name)
            content |= {setting: getattr(self, setting) for setting in settings}
            content[name] = {"mean": rms.mean.tolist(), "var": rms.var.tolist(), "count": rms.count}
        write_versioned(path, _KIND, _VERSION, content)

    def load(self, path: StrPath) -> None:
        """Take the statistics that this wrapper uses from a file that `save` wrote.

        Raises:
            FileFormatError: If the file is damaged, or was saved with other shapes or settings.
                The wrapper then stays as it was.
        """
        with read_versioned(path, _KIND, _VERSION) as stored:
            loaded = {
                name: self._matching(path, stored, name)
                for name, settings in _SETTINGS.items()
                if getattr(self, settings[0])
            }
        for name, moments in loaded.items():
            rms = getattr(self, name)  # Changed in place, as wrappers may share one.
            rms.mean, rms.var, rms.count = moments

    def _matching(self, path: StrPath, stored: Mapping[str, Any], name: str) -> tuple[object, ...]:
        for setting in _SETTINGS[name]:
            check_saved(path, setting, stored[setting], getattr(self, setting))
        mean, var = (np.array(stored[name][key], np.float64) for key in ("mean", "var"))
        if mean.shape != var.shape or not np.isfinite([mean, var]).all() or (var < 0).any():
            raise InvalidValueError(f"{name} needs a finite mean and variance for each feature.")
        if mean.shape != (shape := getattr(self, name).mean.shape):
            raise FileFormatError(
                f"{path} holds {name} of shape {mean.shape}, but this wrapper needs {shape}. "
                "Load it into a stack like the one that saved it."
            )
        return mean, var, _positive("count", stored[name]["count"])


class SeparateNormalisers(Normaliser):
    """As many normalisers as there are copies, all like one, with their statistics in arrays.

    Each array has a row for each copy. So to the base class, the observations of some copies are
    one large observation, and their rewards one reward with several parts.
    """

    def __init__(self, like: Normaliser, count: int) -> None:
        for name in {"training", *_SETTINGS["obs_rms"], *_SETTINGS["rew_rms"]}:
            setattr(self, name, getattr(like, name))
        self.rows = {}
        for name in _SETTINGS:
            rms = getattr(like, name)
            counts = np.full((count, *[1] * rms.mean.ndim), rms.count)
            self.rows[name] = [np.stack([rms.mean] * count), np.stack([rms.var] * count), counts]
            setattr(self, name, _statistics(()))
        self.returns = np.zeros(count)

    def observations(self, batch: Observation, copies: Copies) -> Observation:
        """Return the normalised observations of `copies`, with which `batch` aligns."""
        with self._statistics_of("obs_rms", copies):
            return self._normalised_obs(batch[None])[0]

    def rewards(self, batch: Observation, copies: Copies) -> Observation:
        self._returns = self.returns[None, copies]
        with self._statistics_of("rew_rms", copies):
            scaled = self._normalised_rewards(batch[None])[0]
        self.returns[copies] = self._returns[0]
        return scaled

    def of_each(self, name: str) -> tuple[RunningMeanStd, ...]:
        """Return a copy of each copy's `obs_rms` or `rew_rms`."""
        each = []
        for mean, var, count in zip(*self.rows[name], strict=True):
            each.append(rms := _statistics(()))
            rms.mean, rms.var, rms.count = mean.copy(), var.copy(), count.item()
        return tuple(each)

    def take(self, name: str, each: Sequence[RunningMeanStd]) -> None:
        """Give the copies these statistics: one for each, or one for all."""
        for rows, part in zip(self.rows[name], ("mean", "var", "count"), strict=True):
            rows[:] = np.reshape([getattr(rms, part) for rms in each], (len(each), *rows.shape[1:]))

    @contextmanager
    def _statistics_of(self, name: str, copies: Copies) -> Iterator[None]:
        rms, rows = getattr(self, name), self.rows[name]
        rms.mean, rms.var, rms.count = (array[copies] for array in rows)
        yield
        for array, values in zip(rows, (rms.mean, rms.var, rms.count), strict=True):
            array[copies] = values


def _positive(what: str, value: object) -> float:
    if not (number := real_number(what, value)):
        raise InvalidValueError(f"{what} must be above 0, not {value!r}.")
    return number


def _statistics(shape: tuple[int, ...]) -> Any:
    return RunningMeanStd(shape=shape)  # type: ignore[no-untyped-call]


def _update(rms: Any, batch: NDArray[np.float64], what: str) -> None:
    if not np.isfinite(batch).all():
        raise InvalidValueError(
            f"{what} is not finite, and would spoil the running statistics for good. "
            "Replace such values in a wrapper inside the normaliser."
        )
    if len(batch) == 1:
        rms.update_from_moments(batch[0], 0.0, 1)  # The same as `update`, without its reductions.
    else:
        rms.update(batch)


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

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        self._restart_returns()
        return self._normalised_obs([obs])[0], info

    def step(self, action: Action) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        (reward,) = self._normalised_rewards([as_reward(reward)]).tolist()
        if terminated or truncated:
            self._restart_returns()  # An Autoreset inside would skip `reset`.
        return self._normalised_obs([obs])[0], reward, terminated, truncated, info
