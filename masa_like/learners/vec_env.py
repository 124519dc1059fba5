"""A Gymnasium vector environment as a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import (
    VecEnvIndices,
    VecEnvObs,
    VecEnvStepReturn,
)

from masa_like._gym import Action, Env, Observation, VectorEnv, is_wrapped, layers
from masa_like.constraints.constraint import Bound
from masa_like.core.infos import UNJUDGED, InfoDict, totals_in
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.learners._copy_info import lazy_info, lazy_infos
from masa_like.vector.batched import BatchedVectorEnv
from masa_like.vector.rows import info_of, rows_of
from masa_like.vector.stepped import AsyncEnv
from masa_like.wrappers.copies import without_tensors
from masa_like.wrappers.vector_base import CopiesWrapper, copies_have, copies_of

# Other classes may ignore `reset_mask`, and then cut every copy's episode short.
_HEED_RESET_MASK = (AsyncEnv, SyncVectorEnv, BatchedVectorEnv, CopiesWrapper)
_CUT = "TimeLimit.truncated"


class SB3VecEnv(VecEnv):
    """Lets Stable-Baselines3 train on what `make_vec_env` returns, in any mode.

    A copy is reset in the step that ends its episode. That step's `info` is the ended episode's,
    with `terminal_observation`, `TimeLimit.truncated` and, for SB3's log of returns, `episode`.
    The new episode's first `info` is in `reset_infos`.

    Args:
        envs: A vector environment. Under Gymnasium's vector wrappers, it needs same-step
            autoreset.

    Attributes:
        step_infos: The last step's infos as `envs` gave them, with an array for each key. They
            are much quicker to read than each copy's `info`.

    Examples:
        >>> from masa_like import make_vec_env
        >>> venv = SB3VecEnv(make_vec_env("colour_grid_world", horizon=1, num_envs=2))
        >>> _ = venv.seed(1), venv.reset()
        >>> obs, rewards, dones, infos = venv.step(np.array([1, 2]))
        >>> obs, [int(info["terminal_observation"]) for info in infos]
        (array([0, 0]), [1, 9])
    """

    def __init__(self, envs: VectorEnv) -> None:
        if not isinstance(envs, gym.vector.VectorEnv):
            raise InvalidTypeError(
                f"SB3VecEnv takes what make_vec_env returns, not {envs!r}. A single environment "
                "goes to Stable-Baselines3 as it is."
            )
        self._resets_itself = envs.metadata.get("autoreset_mode") is AutoresetMode.SAME_STEP
        is_known = all(isinstance(layer, _HEED_RESET_MASK) for layer in layers(envs))
        if not (self._resets_itself or is_known):
            raise InvalidValueError(
                f"{envs} may not be able to reset single copies. Make it with "
                "autoreset_mode='same_step'."
            )
        # Named as in SB3's wrappers, which `get_wrapped` and `describe` look through.
        self.venv = envs
        self.step_infos: InfoDict = {}
        self._base: Any = envs.unwrapped
        self._is_batched = isinstance(self._base, BatchedVectorEnv)
        # Other classes may reuse the arrays of their infos, so these are read at once.
        self._is_lazy = is_known and self._is_batched
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    @property
    def bounds(self) -> dict[str, Bound]:
        """Each constraint's `CostBound` or `RiskBound`, by name."""
        return dict(self.get_attr("_info_reader", 0)[0].bounds)

    def reset(self) -> VecEnvObs:
        if any(options != self._options[0] for options in self._options):
            raise InvalidValueError("A vector environment gives all copies the same reset options.")
        obs, infos = self.venv.reset(seed=self._seeds[0], options=dict(self._options[0]) or None)
        self.reset_infos = [info_of(infos, copy) for copy in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return obs  # type: ignore[no-any-return]

    def step_async(self, actions: Action) -> None:
        self._actions = without_tensors(actions)

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, terminated, truncated, batch = self.venv.step(self._actions)
        self.step_infos, dones = batch, terminated | truncated
        if self._is_lazy:
            infos = lazy_infos(batch, self.num_envs, _CUT, False)
        else:
            infos = [info_of(batch, copy) | {_CUT: False} for copy in range(self.num_envs)]
        if ended := dones.nonzero()[0].tolist():
            if self._resets_itself:
                last_obs, (lasts, firsts) = batch["final_obs"][ended], _split(batch)
            else:
                last_obs, lasts = rows_of(self.venv.observation_space, obs, ended), batch
                obs, firsts = self.venv.reset(options={"reset_mask": dones.copy()})
            own_info = lazy_info if self._is_lazy else info_of
            for copy, seen in zip(ended, last_obs, strict=True):
                infos[copy] = info = own_info(lasts, copy)
                info["terminal_observation"], info[_CUT] = seen, not terminated[copy]
                if (totals := totals_in(info)) and "episode" not in info:
                    info["episode"] = {
                        "r": float(totals["ep_reward"]),
                        "l": int(totals["ep_length"]),
                    }
                self.reset_infos[copy] = own_info(firsts, copy)
        return obs, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.venv.close()

    def get_images(self) -> Sequence[Observation]:
        return self.venv.render() or ()

    def has_attr(self, attr_name: str) -> bool:
        return copies_have(self.venv if self._is_batched else self._base, attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if not self.has_attr(attr_name):
            raise AttributeError(f"The copies of {self.venv} have no attribute {attr_name!r}.")
        if not self._is_batched:
            values = self._base.call("get_wrapper_attr", attr_name)
        elif attr_name in ("observation_space", "action_masks"):
            own = self.observation_space if "space" in attr_name else self._base.action_masks
            values = [own] * self.num_envs
        else:
            values = copies_of(self.venv).get_attr(attr_name)
        return [values[copy] for copy in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        if self._is_batched and indices is None:
            copies_of(self.venv).set_attr(attr_name, value)
        else:
            self.env_method("set_wrapper_attr", attr_name, value, indices=indices)

    def env_method(
        self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object
    ) -> list[Any]:
        copies = list(self._get_indices(indices))
        if method_name == "action_masks":
            return list(self._base.action_masks()[copies])
        if isinstance(self._base, SyncVectorEnv):
            methods = (self._base.envs[copy].get_wrapper_attr(method_name) for copy in copies)
            return [method(*args, **kwargs) for method in methods]
        if self._is_batched or copies != list(range(self.num_envs)):
            raise InvalidValueError(
                f"{method_name} cannot be called on single copies of {self.venv}. "
                "Make it with mode='sync'."
            )
        if not self.has_attr(method_name):
            raise AttributeError(f"The copies of {self.venv} have no method {method_name!r}.")
        return list(self._base.call(method_name, *args, **kwargs))

    def env_is_wrapped(
        self,
        wrapper_class: type[Env],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        # The copies are alike, so one that is at hand or newly built speaks for all.
        if self._is_batched:
            singles = (getattr(layer, "single", None) for layer in layers(self.venv))
            found = any(is_wrapped(each, wrapper_class) for each in (*singles, self._base._single))
        elif isinstance(self._base, SyncVectorEnv):
            found = is_wrapped(self._base.envs[0], wrapper_class)
        else:
            with self._base.env_fns[0]() as env:
                found = is_wrapped(env, wrapper_class)
        return [found for _ in self._get_indices(indices)]


def _split(batch: InfoDict) -> tuple[InfoDict, InfoDict]:
    """Return the last infos of episodes and the first of the next, from a same-step autoreset."""
    firsts = {key: own for key, own in batch.items() if key not in ("final_obs", "final_info")}
    # These are of the ended episodes. The first is RecordEpisodeStatistics's.
    late = batch.keys() & {"episode", "_episode", UNJUDGED, f"_{UNJUDGED}"}
    return batch.get("final_info", {}) | {key: firsts.pop(key) for key in late}, firsts
