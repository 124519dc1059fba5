"""From the arguments of `train` to what each seed does, with every default filled in."""

import math
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, fields
from itertools import chain, count, islice
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from masa_like import learners
from masa_like._checks import flag, known_keywords, merged, one_of, whole_number
from masa_like._gym import Env, is_wrapped
from masa_like.adapters.sb3._learner_options import learner_options
from masa_like.adapters.sb3._spaces import as_learnt
from masa_like.core.episode import play
from masa_like.errors import InvalidTypeError, InvalidValueError, NoModelError
from masa_like.factory import Task
from masa_like.learners.base import CostAware, Options
from masa_like.stack.scan import Stack
from masa_like.vector.batched import BatchedVectorEnv
from masa_like.wrappers import (
    LagrangianWrapper,
    NormWrapper,
    OneHotObsWrapper,
    RewardShapingWrapper,
    SauteWrapper,
)
from masa_like.wrappers.multipliers import Gains

_ALGORITHMS = {
    "ppo": "PPOLagrangian",
    "trpo": "TRPOLagrangian",
    "cpo": "CPO",
    "focops": "FOCOPS",
    "sac": "SACLagrangian",
}
_METHODS = ("lagrangian", "saute", "plain")
# A multiplier moves about once for each episode of a copy, so a copy needs this many.
_EPISODES_OF_A_COPY = 32
_PROBE_STEPS = 1000
_NEEDLESS = {
    NormWrapper: "train normalises by itself, and this wrapper's statistics would not be saved",
    gym.wrappers.NormalizeObservation: "train normalises by itself, and saves the statistics",
    LagrangianWrapper: "train prices costs by itself, with the gains in method_kwargs",
    RewardShapingWrapper: "it would have no effect, as the learners read the plain cost. Their "
    "cost critic brings a late cost forward",
}


@dataclass(frozen=True, kw_only=True)
class Training:
    """The keywords of `train` that decide its result, and are not the task's."""

    algo: str
    method: str
    steps: int
    num_envs: int
    action_repeat: int
    normalise: bool
    learner_kwargs: Options
    method_kwargs: Options
    episodes: int
    deterministic: bool

    @property
    def learner(self) -> type[CostAware]:
        return _learner(self.algo)

    def priced(self, task: Task) -> list[str]:
        """Return the names of the constraints that the learner puts a price on."""
        unshielded = _unshielded(task) or list(task.constraints)
        return unshielded if self.method == "lagrangian" else []

    def seen(self, task: Task) -> Task:
        """Return the task within the wrappers through which the learner sees it."""
        with closing(task.make()) as env:
            wrappers = as_learnt(env, self.method, self.method_kwargs)
            is_index = (
                isinstance(space := env.observation_space, spaces.Discrete) and not space.start
            )
        # Under VecNormalize, Stable-Baselines3's replay buffer fails on a Discrete observation.
        if self.algo == "sac" and is_index and self.method != "saute":
            wrappers.append(OneHotObsWrapper)
        return task.replace(wrappers=[*task.wrappers, *wrappers])


def planned(task: Task, **given: Any) -> Training:
    """Check the keywords of `train`, and choose those that are None to suit the task."""
    algo = one_of("algo", given["algo"], _ALGORITHMS)
    given = _with_suggestions(task, algo, given)
    method = given["method"]
    if method is None:
        method = "lagrangian" if _unshielded(task) or algo == "cpo" else "plain"
    with closing(task.make()) as env:
        _check_stack(env, algo)
        options = _method_options(one_of("method", method, _METHODS), given["method_kwargs"], env)
        wrappers, stack = [*task.wrappers, *as_learnt(env, method, options)], Stack(env)
        horizon, finite = stack.spec.horizon or 1, False
        with suppress(NoModelError):
            finite = stack.view.task is not None
    with closing(task.replace(wrappers=wrappers).make_vec(1)) as envs:
        batched = isinstance(envs.unwrapped, BatchedVectorEnv)

    def chosen(name: str, default: int) -> int:
        return default if given[name] is None else whole_number(name, given[name])

    repeat, learner = chosen("action_repeat", 1), learner_options(_learner(algo), given)
    if algo == "sac":
        steps, copies = chosen("steps", 100_000), chosen("num_envs", 1)
        learner = {"buffer_size": min(steps, 1_000_000)} | learner
    else:
        steps = chosen("steps", (2_000_000 if finite else 10_000_000) if batched else 1_000_000)
        fitting = 2 ** int(math.log2(max(steps / horizon / _EPISODES_OF_A_COPY, 8)))
        copies = chosen("num_envs", min(fitting, 256 if batched else 16))
        learner = {"final_learning_rate": 0.0} | learner
    # `evaluate` steps a stack that has wrappers or margins, which takes far longer.
    is_quick = batched and not (wrappers or stack.spec.has_margins)
    return Training(
        algo=algo,
        method=method,
        steps=steps,
        num_envs=copies,
        action_repeat=repeat,
        normalise=given["normalise"] is None or flag("normalise", given["normalise"]),
        learner_kwargs=_learner(algo).defaults(
            copies, math.ceil(horizon / repeat), {"device": "cpu"} | learner
        ),
        method_kwargs=options,
        episodes=chosen("episodes", _enough_episodes(task, horizon, is_quick)),
        deterministic=flag("deterministic", given["deterministic"]),
    )


def _learner(algo: str) -> type[CostAware]:
    found: type[CostAware] = getattr(learners, _ALGORITHMS[algo])
    return found


def _unshielded(task: Task) -> list[str]:
    shielded: Any = task.shield_kwargs.get("constraints") or task.constraints
    return [name for name in task.constraints if task.shield is None or name not in shielded]


def _with_suggestions(task: Task, algo: str, given: Options) -> Options:
    """Fill in the settings of the task's registry entry, and over them those under `algo`.

    Over those go the ones under its "shielded", if a shield keeps every constraint.
    """
    layers = [dict(task.entry.training)]
    for key in (algo, "shielded")[: 1 if _unshielded(task) else 2]:
        layers.append(merged({}, f"The entry's training for {key!r}", layers[-1].get(key)))
    own: Options = {}
    learner: Options = {}
    for layer in layers:
        own |= {name: x for name, x in layer.items() if name not in (*_ALGORITHMS, "shielded")}
        learner |= merged({}, "learner_kwargs", layer.get("learner_kwargs"))
    for name in own:
        one_of("setting of the entry's training", name, {x.name for x in fields(Training)})
    asked = merged({}, "learner_kwargs", given["learner_kwargs"])
    network = merged({}, "policy_kwargs", learner.get("policy_kwargs"))
    with closing(task.make()) as env:
        is_flat = isinstance(env.observation_space, spaces.Box)
    # An entry's features are of its own observations, as the environment gives them.
    if task.wrappers or not is_flat or given["normalise"]:
        network = {key: x for key, x in network.items() if not key.startswith("features_")}
        own.pop("normalise", None)
    own_network = merged({}, "policy_kwargs", asked.get("policy_kwargs"))
    if "features_extractor_class" in own_network:
        network.pop("features_extractor_kwargs", None)
    if "n_steps" in asked or given["num_envs"] is not None:
        learner.pop("batch_size", None)
    if "steps" in own:
        own["steps"] = round(own["steps"] * _tightness(task))
    settings = given | {name: value for name, value in own.items() if given[name] is None}
    networks = {"policy_kwargs": network | own_network} if network else {}
    return settings | {"learner_kwargs": learner | asked | networks}


def _tightness(task: Task) -> float:
    """Return how much longer than usual a task takes to learn: up to 2, under a low budget."""
    usual, asked = (
        getattr(getattr(each, "bound", None), "budget", None)
        for each in (task.entry.constraint, task.constraint)
    )
    return min(max(usual / asked, 1.0), 2.0) if usual and asked else 1.0


def _enough_episodes(task: Task, horizon: int, is_quick: bool) -> int:
    """Return more for a tight bound: an interval allows for some unseen episodes of the worst."""
    bounds = [task.constraints[name].bound for name in _unshielded(task)]
    worst = [(horizon if hasattr(x, "budget") else 1) / x.limit for x in bounds if x.limit]
    if is_quick:
        return round(min(max(2000, 1e6 / horizon, *(40 * x for x in worst)), 10_000))
    return round(min(max(100, 0, *(12.5 * x for x in worst)), 500))


def _check_stack(env: Env, algo: str) -> None:
    for wrapper, why in _NEEDLESS.items():
        if is_wrapped(env, wrapper):
            raise InvalidValueError(f"Take {wrapper.__name__} out of the task: {why}.")
    if algo == "sac" and not isinstance(env.action_space, spaces.Box):
        raise InvalidValueError(f"SAC needs continuous actions, not {env.action_space}. Use ppo.")


def _method_options(method: str, given: Mapping[str, object] | None, env: Env) -> Options:
    options = merged({}, "method_kwargs", given)
    if method == "lagrangian":
        known_keywords("The method 'lagrangian'", Gains, options)
        return options | {"gains": "auto"} if Gains(**options).gains == "auto" else options
    if method == "saute":
        known_keywords("SauteWrapper", SauteWrapper, options)
        if "unsafe_reward" not in options:
            options["unsafe_reward"] = _below_any_reward(env)
        if options["unsafe_reward"] is None:
            raise InvalidValueError("Without an unsafe_reward, nothing keeps to the budget.")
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
