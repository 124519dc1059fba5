"""From the arguments of `train` to what each seed does, with every default filled in."""

import math
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3 import PPO, SAC

from masa_like._checks import flag, known_keywords, merged, one_of, whole_number
from masa_like._gym import Env, Space, is_wrapped
from masa_like.adapters.sb3._learner_options import learner_options
from masa_like.core.episode import play
from masa_like.errors import InvalidTypeError, InvalidValueError, NoModelError
from masa_like.factory import Task, make_env
from masa_like.reports.runs import overridden_gains
from masa_like.stack.scan import Stack
from masa_like.vector.batched import BatchedVectorEnv
from masa_like.wrappers.lagrangian import LagrangianWrapper
from masa_like.wrappers.normalising import NormWrapper
from masa_like.wrappers.saute import SauteWrapper

ALGORITHMS: dict[str, Any] = {"ppo": PPO, "sac": SAC}
_METHODS = ("lagrangian", "saute", "plain")
# Without a price, a learner leans on the shield, and stalls where it blocks the way.
_SHIELD_PENALTY = 0.03
# A multiplier moves about once for each episode of a copy, so a copy needs this many.
_EPISODES_OF_A_COPY = 32
_PROBE_STEPS = 1000
_READABLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True, kw_only=True)
class Training:
    """The keywords of `train` that are not the task's. `train` describes them."""

    algo: str
    method: str
    steps: int
    num_envs: int
    learner_kwargs: dict[str, Any]
    method_kwargs: dict[str, Any]
    episodes: int
    deterministic: bool


def observation_wrappers(space: Space, method: str, options: Any) -> list[Any]:
    """Return the wrappers through which a model sees its task, in training and when judged."""
    parts = space.spaces.values() if isinstance(space, spaces.Dict) else [space]
    wrappers: list[Any] = []
    if not all(isinstance(p, _READABLE) and not np.any(getattr(p, "start", 0)) for p in parts):
        if not space.is_np_flattenable or any(isinstance(p, spaces.Text) for p in parts):
            raise InvalidValueError(
                f"Stable-Baselines3 cannot read observations from {space}. Pass wrappers=[...] "
                "that turn them into arrays."
            )
        wrappers.append(gym.wrappers.FlattenObservation)
    if method == "saute":
        wrappers.append(partial(SauteWrapper, **options))
    return wrappers


def with_shield_penalty(task: Task) -> Task:
    if task.shield is None:
        return task
    return task.replace(shield_kwargs={"penalty": _SHIELD_PENALTY, **task.shield_kwargs})


def planned(task: Task, **given: Any) -> Training:
    """Check the keywords of `train`, and choose those that are None to suit the task."""
    algo = one_of("algo", given["algo"], ALGORITHMS)
    with closing(make_env(task)) as env:
        stack = Stack(env)
        method = given["method"]
        if method is None:
            method = "lagrangian" if stack.shield is None else "plain"
        _check_stack(env, algo)
        options = _method_options(one_of("method", method, _METHODS), given["method_kwargs"], env)
        wrappers = observation_wrappers(env.observation_space, method, options)
        horizon, finite = stack.spec.horizon or 1, False
        with suppress(NoModelError):
            finite = stack.view.task is not None
    with closing(with_wrappers(task, wrappers).make_vec(1)) as envs:
        batched = isinstance(envs.unwrapped, BatchedVectorEnv)
        # `evaluate` steps a stack that has wrappers, which takes far longer.
        judged_in_batches = batched and not (wrappers or task.wrappers)

    def chosen(name: str, default: int) -> int:
        return default if given[name] is None else whole_number(name, given[name])

    learner = learner_options(ALGORITHMS[algo], given["learner_kwargs"])
    if algo == "sac":
        steps, copies = chosen("steps", 100_000), chosen("num_envs", 1)
        defaults: dict[str, object] = {"buffer_size": min(steps, 1_000_000)}
    else:
        steps = chosen("steps", (2_000_000 if finite else 10_000_000) if batched else 1_000_000)
        fitting = 2 ** int(math.log2(max(steps / horizon / _EPISODES_OF_A_COPY, 8)))
        copies = chosen("num_envs", min(fitting, 256 if batched else 16))
        defaults = _ppo_defaults(copies, horizon, batched, learner)
        # With tanh, a policy is slow to learn to steer round a hazard, and learns to stop instead.
        network = merged({}, "policy_kwargs", learner.get("policy_kwargs"))
        learner["policy_kwargs"] = {"activation_fn": "torch.nn:ReLU"} | network
    return Training(
        algo=algo,
        method=method,
        steps=steps,
        num_envs=copies,
        learner_kwargs={"device": "cpu"} | defaults | learner,
        method_kwargs=options,
        episodes=chosen("episodes", 2000 if judged_in_batches else 100),
        deterministic=flag("deterministic", given["deterministic"]),
    )


def with_wrappers(task: Task, wrappers: list[object]) -> Task:
    return task.replace(wrappers=[*task.wrappers, *wrappers])


def _check_stack(env: Env, algo: str) -> None:
    if is_wrapped(env, NormWrapper) or is_wrapped(env, gym.wrappers.NormalizeObservation):
        raise InvalidValueError(
            "train normalises observations and rewards itself, and saves the statistics with the "
            "model. Those of the task's own normaliser would be lost: take it out."
        )
    if algo == "sac" and not isinstance(env.action_space, spaces.Box):
        raise InvalidValueError(f"SAC needs continuous actions, not {env.action_space}. Use ppo.")


def _ppo_defaults(
    copies: int, horizon: int, batched: bool, given: Mapping[str, object]
) -> dict[str, Any]:
    usual = max(50, math.ceil(3200 / copies))
    n_steps = whole_number("n_steps", given.get("n_steps", usual))
    return {
        "n_steps": n_steps,
        "batch_size": n_steps * copies // math.gcd(n_steps * copies, 8 if n_steps > 15 else 1),
        "n_epochs": 3 if batched else 5,
        "learning_rate": 1e-3,
        "final_learning_rate": 0.0,
        # PPO values what would come after the horizon too, but the bound is on one episode. If it
        # looks far beyond, no price may give a cost near the bound, and the multiplier swings.
        "gamma": min(max(1.0 - 2.0 / horizon, 0.9), 0.99),
    }


def _method_options(method: str, given: Any, env: Env) -> dict[str, Any]:
    options = merged({}, "method_kwargs", given)
    if method == "lagrangian":
        known_keywords("LagrangianWrapper", LagrangianWrapper.__init__, options)
        return overridden_gains({"gains": "auto"}, options)
    if method == "saute":
        known_keywords("SauteWrapper", SauteWrapper, options)
        if "unsafe_reward" not in options:
            options["unsafe_reward"] = _below_any_reward(env)
    elif options:
        raise InvalidTypeError(f"The method 'plain' has no options, but got {', '.join(options)}.")
    return options


def _below_any_reward(env: Env) -> float:
    """Return a reward below those of random actions, by as much as the largest of them."""
    env.action_space.seed(0)
    episodes = (play(env, lambda *_: env.action_space.sample(), None if n else 0) for n in count())
    steps = (step for step in chain.from_iterable(episodes) if step.action is not None)
    rewards = [float(step.reward) for step in islice(steps, _PROBE_STEPS)]
    return min(*rewards, 0.0) - (max(map(abs, rewards)) or 1.0)
