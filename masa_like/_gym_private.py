"""Every private name of Gymnasium's that this package relies on. Check these on an upgrade."""

import operator
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import _find_spec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.vector.async_vector_env import _async_worker

from masa_like._arrays import Flags
from masa_like.errors import WorkerError

find_spec = _find_spec  # Unlike gym.spec, it reads "module:id" and unversioned ids.
async_worker = _async_worker
WORKER_CALL = "_call"


def record_arguments(wrapper: gym.utils.RecordConstructorArgs, **arguments: object) -> None:
    """Note a wrapper's arguments for `env.spec`, without copying them."""
    gym.utils.RecordConstructorArgs.__init__(wrapper, _disable_deepcopy=True, **arguments)


def step_limit(limit: Any) -> int:
    """Return the number of steps that a `TimeLimit` allows."""
    return int(limit._max_episode_steps)


def _stored_as(name: str) -> Any:
    """Keep one of Gymnasium's attributes under our own name, so that a step reads it directly."""
    return property(operator.attrgetter(name), lambda self, value: setattr(self, name, value))


class TimeLimitBase(gym.wrappers.TimeLimit):
    _steps: Any
    _horizon: int
    _elapsed_steps, _max_episode_steps = _stored_as("_steps"), _stored_as("_horizon")


class EnvBase(gym.Env[int, int]):
    _generator: np.random.Generator | None = None
    _np_random = _stored_as("_generator")


class VectorHooks(gym.vector.VectorEnv[Any, Any, Any]):
    """Lets a sync or async vector adjust the batch before a copy's info joins it."""

    def _before_adding(self, batch: dict[str, object], info: dict[str, object], copy: int) -> Any:
        """Return the part of `info` that is left for Gymnasium to add."""
        raise NotImplementedError

    def _add_info(self, vector_infos: Any, env_info: Any, env_num: int) -> Any:
        rest = self._before_adding(vector_infos, env_info, env_num)
        return super()._add_info(vector_infos, rest, env_num)


class SyncBase(SyncVectorEnv):
    _ended: Flags
    _autoreset_envs = _stored_as("_ended")


class AsyncBase(AsyncVectorEnv):
    """Notes a worker's failure in `_failed`, and refuses calls after it."""

    _failed = False
    _watching: Callable[[], Any]

    def _check_spaces(self) -> None:
        # The constructor calls this last. If it raises, the caller has nothing to close.
        try:
            with self._watching():
                super()._check_spaces()  # type: ignore[no-untyped-call]
        except BaseException:
            self.close()
            raise

    def _assert_is_running(self) -> None:
        super()._assert_is_running()
        if self._failed:
            raise WorkerError("A worker has failed. Close this environment, and make a new one.")

    def _raise_if_errors(self, successes: Any) -> None:
        self._failed |= not all(successes)
        super()._raise_if_errors(successes)
