"""`make_env`, `make_vec_env` and `make_marl_env`. Each makes a `Task`, and then builds it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from masa_like._files import StrPath
from masa_like._gym import Env, VectorEnv
from masa_like._imports import require
from masa_like.factory.assembly import assemble
from masa_like.factory.base_env import EnvChoice, entry_for, require_agents
from masa_like.factory.task import ShieldChoice, Task
from masa_like.labels import CostFn, LabelFn
from masa_like.plugins import load_plugins
from masa_like.plugins.entries import ConstraintChoice
from masa_like.plugins.registry import BUILT_IN


def make_env(
    name: EnvChoice | Task,
    constraint: ConstraintChoice | None = None,
    horizon: int | None = None,
    *,
    label_fn: LabelFn | str | None = None,
    cost_fn: CostFn | str | list[str] | None = None,
    signals: Mapping[str, Callable[..., object] | str] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    constraint_kwargs: Mapping[str, object] | None = None,
    shield: ShieldChoice = None,
    shield_kwargs: Mapping[str, object] | None = None,
    wrappers: Iterable[Callable[[Env], Env] | str] = (),
    record_video: bool = False,
    record_video_episode_trigger: Callable[[int], bool] | None = None,
    video_folder: StrPath = "videos",
    video_kwargs: Mapping[str, object] | None = None,
    **constraint_options: object,
) -> Env:
    """Make an environment that reports its costs and a verdict on each episode.

    The stack, innermost first, is the environment, `TimeLimit`, `LabelledEnv`, the constraint's
    wrapper, `ConstraintMonitor` and `RewardMonitor`; then, if asked for, the shield, `wrappers`
    and `RecordVideo`. What is left out comes from the environment's registry entry.

    Any function may be given as "module:name", and any constraint as a dict such as
    `{"type": "cmdp", "budget": 3}`.

    Args:
        name: A registry name, a Gymnasium id, an environment, a function that makes one, or a
            `Task`.
        constraint: A registry name, a result of `make_constraint`, or a dict of such results.
        horizon: The step limit of an episode.
        label_fn: From an observation to an iterable of strings. It also gets `action`, `info`
            and `env`, if it has parameters of those names.
        cost_fn: From a set of labels to a finite cost, at least 0.
        signals: Names for the numbers that formulas compare. Each maps to an expression, such
            as "obs[2]", or to a function with the parameters of a `label_fn`.
        env_kwargs: Keywords for the environment, such as `render_mode`.
        constraint_kwargs: Options of the constraint, as a dict.
        shield: A bound on the chance that an episode ends unsatisfied, which then holds for any
            policy. True takes the constraint's `alpha`. It may also be an `ActionFilter`, or the
            "module:name" of one.
        shield_kwargs: More keywords for `Shield`, such as `backup` and `penalty`.
        wrappers: Functions from an environment to an environment, applied in order.
        record_video: Whether to record. The other video arguments apply only then.
        record_video_episode_trigger: From an episode's number to whether it is recorded.
        video_folder: Where videos go.
        video_kwargs: More keywords for `RecordVideo`.
        **constraint_options: Options of the constraint, such as `budget`.

    Examples:
        >>> env = make_env("colour_grid_world", "cmdp", 4, budget=0.0)
        >>> _ = env.reset(seed=1)
        >>> for _ in range(4):
        ...     obs, reward, terminated, truncated, info = env.step(2)
        >>> info["labels"], info["constraint"]["episode"]
        (frozenset({'blue'}), {'cum_cost': 1.0, 'satisfied': 0.0})
    """
    _check_agents(name, several=False)
    task = Task(
        name,
        constraint,
        horizon,
        label_fn=label_fn,
        cost_fn=cost_fn,
        signals=signals,
        env_kwargs=env_kwargs,
        constraint_kwargs=constraint_kwargs,
        shield=shield,
        shield_kwargs=shield_kwargs,
        wrappers=wrappers,
        record_video=record_video,
        record_video_episode_trigger=record_video_episode_trigger,
        video_folder=video_folder,
        video_kwargs=video_kwargs,
        **constraint_options,
    )
    env: Env = assemble(task, several=False)
    return env


def make_vec_env(
    name: EnvChoice | Task,
    constraint: ConstraintChoice | None = None,
    horizon: int | None = None,
    *,
    num_envs: int | None = None,
    mode: str = "auto",
    autoreset_mode: AutoresetMode | str | None = None,
    context: str | None = None,
    **make_env_keywords: Any,
) -> VectorEnv:
    """Make a Gymnasium `VectorEnv` of `num_envs` copies of what `make_env` makes.

    With a shield, its `action_masks()` says which actions would pass, as [copy, action].

    Args:
        name: As for `make_env`. An environment that is already made can only be batched. It may
            also be any Gymnasium `VectorEnv`, whose copies are then judged.
        constraint: As for `make_env`.
        horizon: As for `make_env`.
        num_envs: The number of copies, unless `name` is a vector.
        mode: "sync" steps the copies in turn, "async" in a process each, and "batched" steps
            them all at once, as arrays. "auto" is "batched" where that changes nothing but the
            random draws, and otherwise "sync". On a finite model, a batch tabulates your own
            `label_fn` and `cost_fn` once, so with such a function "auto" is "sync".
        autoreset_mode: A `gymnasium.vector.AutoresetMode`, or "next_step", "same_step" or
            "disabled". By default it is "next_step", or that of the vector given.
        context: How "async" starts its processes: "fork", "spawn" or "forkserver". By default,
            as `multiprocessing` does.
        **make_env_keywords: Any other keyword of `make_env`.

    Examples:
        >>> envs = make_vec_env("colour_grid_world", "cmdp", 4, num_envs=2, budget=0.0)
        >>> _ = envs.reset(seed=0)
        >>> obs, rewards, terminated, truncated, infos = envs.step([2, 4])
        >>> obs, infos["cost"]
        (array([9, 0]), array([0., 0.]))
    """
    _check_agents(name, several=False)
    task = Task(name, constraint, horizon, **make_env_keywords)
    return task.make_vec(num_envs, mode=mode, autoreset_mode=autoreset_mode, context=context)


def make_marl_env(
    name: Any,
    constraint: ConstraintChoice | None = None,
    horizon: int | None = None,
    **make_env_keywords: Any,
) -> Any:
    """Make a PettingZoo `ParallelEnv` that reports each agent's costs and verdicts.

    A constraint without `agents=` applies to each agent on its own. With it, a `cmdp` sums its
    members' costs, and the other kinds see the union of their labels, each also as
    "agent.label".

    Args:
        name: A registry name, a PettingZoo environment, or a function that makes one. A
            turn-based environment is converted, if it declares `is_parallelizable`.
        constraint: As for `make_env`. Any constraint may have `agents=`.
        horizon: The step limit of a game. It ends every agent's episode.
        **make_env_keywords: The other keywords of `make_env`, but there are no shields for several
            agents yet. `label_fn` and `cost_fn` may be dicts by agent, and a `label_fn` may have a
            parameter `agent`. Signals are read from each agent's own observation, action and
            info. `wrappers` go from a `ParallelEnv` to a `ParallelEnv`.

    Examples:
        >>> env = make_marl_env("chicken", "cmdp", 1, budget=1, agents=["player_0", "player_1"])
        >>> _ = env.reset()
        >>> *_, infos = env.step({"player_0": 1, "player_1": 1})
        >>> infos["player_0"]["cost"], infos["player_0"]["game"]["constraints"]
        (1.0, {'constraint': {'cum_cost': 2.0, 'satisfied': 0.0}})
    """
    require("pettingzoo", "multiagent")
    _check_agents(name, several=True)
    return assemble(Task(name, constraint, horizon, **make_env_keywords), several=True)


def _check_agents(name: EnvChoice | Task, several: bool) -> None:
    """Refuse what is known to be of the other kind, before any of its options is questioned."""
    load_plugins()
    entry = name.entry if isinstance(name, Task) else entry_for(name)
    if entry.multiagent or entry.provider in (BUILT_IN, "gymnasium") or isinstance(name, gym.Env):
        require_agents(entry, entry.multiagent, several)
