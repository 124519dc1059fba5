"""`LagrangianWrapper` for a Stable-Baselines3 vector. Only imported once there is one."""

import warnings
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from masa_like._gym import get_wrapped
from masa_like.errors import MasaLikeWarning
from masa_like.wrappers.multipliers import Controller, Gains, Penaliser, reader_of_copies


class VecEnvLagrangian(VecEnvWrapper, Penaliser):
    """What `LagrangianWrapper` returns for a `VecEnv`."""

    def __init__(
        self, venv: VecEnv, gains: Gains | Controller, training: bool, charges: bool = True
    ) -> None:
        super().__init__(venv)
        self.charges, self._normaliser = charges, get_wrapped(venv, VecNormalize)
        self._start_penalising(reader_of_copies(venv), gains, training, venv.num_envs)
        self.bounds = dict(self._reader.bounds)
        if charges and self._normaliser is not None:
            warnings.warn(
                "LagrangianWrapper is outside VecNormalize. Off-policy learners, such as SAC and "
                "DQN, store the rewards from inside VecNormalize, so they would see no penalty. "
                "Write VecNormalize(LagrangianWrapper(venv)).",
                MasaLikeWarning,
                stacklevel=3,
            )

    def reset(self) -> VecEnvObs:
        self._restart()
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        each = list(map(self._spending, infos, dones))
        spending: dict[str, Any] = {
            name: tuple(map(np.array, zip(*(own[name] for own in each), strict=True)))
            for name in each[0]
        }
        # A learner that prices costs itself does so in the units of the plain rewards.
        scaled = None if self.charges else self._normaliser
        plain = rewards if scaled is None else scaled.get_original_reward()
        penalised = rewards - self._penalty(spending, plain)
        if dones.any():
            self._finish(spending, dones)
        return obs, penalised.astype(np.result_type(rewards, np.float32)), dones, infos
