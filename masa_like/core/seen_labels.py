"""The labels of an `ArrayEnv`, for a judge that has no environment to ask."""

import numpy as np

from masa_like._gym import Observation
from masa_like.constraints.monitor import Info
from masa_like.core.array_env import ArrayEnv, StateLabels
from masa_like.errors import InvalidValueError
from masa_like.labels import Labels, as_labels


class SeenLabels:
    """Labels an observation that is the state itself, or else reads the labels from `info`."""

    def __init__(self, env: ArrayEnv, own: StateLabels) -> None:
        self._env, self._own, self.names = env, own, own.names

    def __call__(self, obs: Observation, info: Info) -> Labels:
        env = self._env
        if (
            type(env).observation is ArrayEnv.observation
            and env.observation_space.shape is not None
        ):
            given = self._own.arrays(env, np.asarray(obs)[None], 1)
            return frozenset(name for name, has in given.items() if has[0])
        if "labels" not in info:
            raise InvalidValueError(
                f"{type(env).__name__} labels its states, which its observations do not show. "
                "Pass the step's info, with its 'labels', or give the task a label_fn."
            )
        return self.names & as_labels(info["labels"], "info['labels']")
