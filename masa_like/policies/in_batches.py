"""A policy that its user has marked as `vectorized`."""

from collections.abc import Callable, Mapping

import numpy as np
from gymnasium import spaces

from masa_like._arrays import Array, Batch, batch_of_one, row
from masa_like._gym import Action, Observation
from masa_like.batch.engine import Engine
from masa_like.core.vectorized import per_copy
from masa_like.policies.base import Spaces, as_numpy, distributions
from masa_like.policies.functions import Function, Predictor


class InBatches(Function):
    """Gives an action for each copy, or for Discrete actions a row of probabilities."""

    def __init__(
        self,
        source: Predictor | Callable[..., Batch],
        where: Spaces,
        deterministic: bool,
        bound: Mapping[str, object],
    ) -> None:
        super().__init__(source, where, deterministic, bound)
        self._is_plain, self.acts_in_batches = False, self.masks is None

    def act_in_batch(self, engine: Engine, step: int) -> Array:
        answer: Array = self._ask_many(engine.observations(), engine.num_envs)
        if self._is_discrete and answer.shape[1:] == (spaces.flatdim(self._actions),) != (1,):
            return self._draw_each(distributions(answer.astype(np.float64)), np.arange(len(answer)))
        return answer

    def _ask(self, observation: Observation, copies: int = 1) -> Action:
        answer = row(self._ask_many(batch_of_one(observation), 1), 0)
        return np.asarray(answer) if isinstance(self._actions, spaces.Box) else answer

    def _ask_many(self, observations: Batch, copies: int) -> Batch:
        answer = as_numpy(super()._ask(observations, copies))
        return per_copy("The vectorized policy", answer, copies)
