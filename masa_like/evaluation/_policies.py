"""The forms in which a policy can be given, checked against an environment's spaces."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like._arrays import Floats
from masa_like._checks import checked_index, keywords, one_of
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.evaluation._planned import PlannedPolicy
from masa_like.wrappers._task import constraint_layer

_SUM_TOLERANCE = 1e-6
_SEES_AUTOMATON = " Its observations hold an automaton's state, unless you pass obs_type='none'."


class Uniform:
    """Every action is equally likely."""


class Table:
    """An array over discrete observations, held as [step, observation, action] probabilities."""

    def __init__(self, array: Any, env: gym.Env[Any, Any], horizon: int | None) -> None:
        observations, actions = env.observation_space, env.action_space
        if not isinstance(observations, gym.spaces.Discrete) or not isinstance(
            actions, gym.spaces.Discrete
        ):
            raise InvalidValueError(
                "An array policy needs Discrete observations and actions, but they are "
                f"{observations} and {actions}. Give a function of the observation."
            )
        self.first_observation = int(observations.start)
        n, n_actions = int(observations.n), int(actions.n)
        table = _numbers(array)
        self.timed = table.ndim == 3
        if table.shape == (n,):
            table = _one_hot(table - int(actions.start), actions)
        if table.shape[-2:] != (n, n_actions) or table.ndim > 3:
            raise InvalidValueError(
                f"The policy has shape {table.shape}, but this environment needs ({n},) for "
                f"actions, ({n}, {n_actions}) for probabilities, or (steps, {n}, {n_actions})."
                + (_SEES_AUTOMATON if constraint_layer(env)._shows_state else "")
            )
        if self.timed and (horizon is None or len(table) < horizon):
            need = "that play no part here" if horizon is None else f"but the horizon is {horizon}"
            raise InvalidValueError(f"The policy's shape {table.shape} has steps {need}.")
        self._steps = distributions(table).reshape(-1, n, n_actions)

    def at(self, step: int) -> Floats:
        """Return the [observation, action] probabilities of a step."""
        rows: Floats = self._steps[step if self.timed else 0]
        return rows


class Function:
    """A function of the observation, or an object with `predict`."""

    def __init__(self, policy: Any, env: gym.Env[Any, Any]) -> None:
        self.policy = policy
        self._predicts = hasattr(policy, "predict")
        self._call: Callable[..., Any] = policy.predict if self._predicts else policy
        taken = keywords(self._call) if self._predicts else []
        self._fixed = {"deterministic": True} if "deterministic" in taken else {}
        self._takes_state = "state" in taken
        masked = "action_masks" in taken and env.has_wrapper_attr("action_masks")
        self._masks = env.get_wrapper_attr("action_masks") if masked else None
        self.state: Any = None

    def __call__(self, observation: Any) -> Any:
        """Return an action, or a probability for each discrete action."""
        if not self._predicts:
            return self._call(observation)
        extra: dict[str, Any] = dict(self._fixed)
        if self._masks is not None:
            extra["action_masks"] = self._masks()
        if self.state is not None and self._takes_state:
            extra["state"] = self.state
        answer = self._call(observation, **extra)
        if isinstance(answer, tuple) and len(answer) == 2:
            answer, self.state = answer
        return answer


Policy = Uniform | Table | Function | PlannedPolicy


def read_policy(policy: Any, env: gym.Env[Any, Any], horizon: int | None) -> Policy:
    if isinstance(policy, str):
        one_of("policy", policy, ["uniform"])
        return Uniform()
    if isinstance(policy, PlannedPolicy):
        return policy._for(env, horizon)
    if isinstance(policy, np.ndarray | list | tuple):
        return Table(policy, env, horizon)
    if (callable(policy) or hasattr(policy, "predict")) and not inspect.isclass(policy):
        is_method = getattr(policy, "__name__", "") == "predict" and hasattr(policy, "__self__")
        return Function(policy.__self__ if is_method else policy, env)
    raise InvalidTypeError(
        "A policy is 'uniform', a function of the observation, an object with predict, an array, "
        f"or solve(env).policy; not {type(policy).__name__}."
    )


def is_distribution(answer: Any) -> bool:
    """Return whether a function's answer, for Discrete actions, is a row of probabilities."""
    return type(answer) is not int and np.ndim(answer) > 0


def action_probabilities(answer: Any, n_actions: int, observation: Any) -> Floats:
    """Read a function's answer as a probability for each action."""
    if not is_distribution(answer):
        return np.eye(1, n_actions, checked_index("policy's action", answer, n_actions)).ravel()
    row = _numbers(answer)
    if row.shape != (n_actions,):
        raise InvalidValueError(
            f"For the observation {observation!r} the policy gave shape {row.shape}. It must give "
            f"one action, or {n_actions} probabilities."
        )
    return distributions(row)


def distributions(table: Floats) -> Floats:
    """Check that the last axis holds probabilities, and take the rounding out of their sums."""
    sums = table.sum(axis=-1)
    wrong = ~(np.abs(sums - 1) <= _SUM_TOLERANCE) | (table < 0).any(axis=-1)
    if wrong.any():
        at = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
        where = f"Row {list(at)} of the policy" if at else "The policy's answer"
        raise InvalidValueError(
            f"{where} is {table[at].tolist()}, which sums to {sums[at]:.9g}. Probabilities must "
            "be at least 0 and sum to 1."
        )
    scaled: Floats = table / sums[..., None]
    return scaled


def _numbers(array: Any) -> Floats:
    try:
        return np.asarray(array, np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"The policy is not an array of numbers: {error}") from error


def _one_hot(chosen: Floats, space: gym.spaces.Discrete[Any]) -> Floats:
    if (bad := np.flatnonzero(~np.isin(chosen, np.arange(space.n)))).size:
        raise InvalidValueError(
            f"Entry {bad[0]} of the policy is {chosen[bad[0]] + space.start:g}, which is not an "
            f"action of {space}."
        )
    return np.eye(int(space.n))[chosen.astype(np.intp)]
