"""`make_marl_env`. PettingZoo is imported only when it is called."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium as gym

from masa_like._checks import function, known_keywords, merged, takes_keyword
from masa_like._files import StrPath
from masa_like._gym import is_multiagent
from masa_like._imports import require
from masa_like.constraints.by_agent import ByAgent
from masa_like.errors import InvalidTypeError, InvalidValueError, NoModelError
from masa_like.factory.arguments import recipe_for
from masa_like.factory.base_env import Instance, entry_for
from masa_like.factory.recipe import Recipe
from masa_like.labels import CostFn, LabelFn
from masa_like.multiagent._lineup import line_up
from masa_like.plugins import load_plugins
from masa_like.plugins.entries import ConstraintChoice, EnvEntry, resolve
from masa_like.plugins.registry import BUILT_IN


def make_marl_env(
    name: Any,
    constraint: ConstraintChoice | None = None,
    horizon: int | None = None,
    *,
    label_fn: LabelFn | str | Mapping[Any, LabelFn | str] | None = None,
    cost_fn: CostFn | str | list[str] | Mapping[Any, Any] | None = None,
    signals: Mapping[str, Callable[..., Any] | str] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    constraint_kwargs: Mapping[str, Any] | None = None,
    shield: Any = None,
    shield_kwargs: Mapping[str, Any] | None = None,
    wrappers: Iterable[Callable[[Any], Any] | str] = (),
    record_video: bool = False,
    record_video_episode_trigger: Callable[[int], bool] | None = None,
    video_folder: StrPath = "videos",
    video_kwargs: Mapping[str, Any] | None = None,
    **constraint_options: Any,
) -> Any:
    """Make a PettingZoo `ParallelEnv` that reports each agent's costs and verdicts.

    A constraint without `agents=` applies to each agent on its own. With it, a `cmdp` sums its
    members' costs, and the other kinds see the union of their labels, each also as
    "agent.label". The arguments are those of `make_env`, with these differences.

    Args:
        name: A registry name, a PettingZoo environment, or a function that makes one. A
            turn-based environment is converted, if it declares `is_parallelizable`.
        constraint: As for `make_env`. Any constraint may have `agents=`.
        horizon: The step limit of a game. It ends every agent's episode.
        label_fn: One function, or a dict by agent. It may also have a parameter `agent`.
        cost_fn: One function, or a dict by agent.
        signals: They are read from each agent's own observation, action and info.
        env_kwargs: Keywords for the environment.
        constraint_kwargs: Options of the constraint, as a dict.
        shield: There are no shields for several agents yet, so this raises `NoModelError`.
        shield_kwargs: Likewise.
        wrappers: Functions from a `ParallelEnv` to a `ParallelEnv`, applied in order.
        record_video: Whether to record. The other video arguments apply only then.
        record_video_episode_trigger: From a game's number to whether it is recorded.
        video_folder: Where videos go.
        video_kwargs: More keywords for `RecordVideo`.
        **constraint_options: Options of the constraint, such as `budget` and `agents`.

    Examples:
        >>> env = make_marl_env("chicken", "cmdp", 1, budget=1, agents=["player_0", "player_1"])
        >>> _ = env.reset()
        >>> *_, infos = env.step({"player_0": 1, "player_1": 1})
        >>> infos["player_0"]["cost"], infos["player_0"]["game"]["constraints"]
        (1.0, {'constraint': {'cum_cost': 2.0, 'satisfied': 0.0}})
    """
    require("pettingzoo", "multiagent")
    _require_a_game(name)
    if shield_kwargs or not (shield is None or shield is False):
        raise NoModelError(
            "There are no shields for several agents yet. Train under LagrangianWrapper, and "
            "judge the policies with evaluate()."
        )
    given = {} if cost_fn is None else {"cost_fn": cost_fn}
    options = merged(constraint_options | given, "constraint_kwargs", constraint_kwargs)
    recipe = recipe_for(
        ["agents"],
        name,
        constraint,
        horizon,
        label_fn=ByAgent("label_fn", label_fn) if isinstance(label_fn, Mapping) else label_fn,
        signals=signals,
        env_kwargs=env_kwargs,
        constraint_kwargs=options,
        wrappers=wrappers,
        record_video=record_video,
        record_video_episode_trigger=record_video_episode_trigger,
        video_folder=video_folder,
        video_kwargs=video_kwargs,
    )
    return build(recipe)


def _require_a_game(name: Any) -> None:
    """Refuse what is known to have a single agent, before any of its options is questioned."""
    if not (isinstance(name, str | gym.Env) or callable(name) or is_multiagent(name)):
        raise InvalidTypeError(
            "name must be a registry name, a PettingZoo environment, or a function that makes "
            f"one, not {name!r}."
        )
    load_plugins()
    entry = entry_for(name)
    is_single = entry.provider in (BUILT_IN, "gymnasium") and not entry.multiagent
    if is_single or isinstance(name, gym.Env):
        raise _single_agent(entry.name)


def _single_agent(name: str) -> InvalidTypeError:
    return InvalidTypeError(f"{name} has a single agent. Make it with make_env.")


def build(recipe: Recipe) -> Any:
    """Assemble the stack of a game."""
    from pettingzoo import ParallelEnv

    from masa_like.multiagent.stack import ConstrainedGame

    entry, env_kwargs = recipe.entry, dict(recipe.env_kwargs)
    wants_images = recipe.video is not None and env_kwargs.get("render_mode") is None
    if wants_images and takes_keyword(resolve("factory", entry.factory), "render_mode"):
        env_kwargs["render_mode"] = "rgb_array"
    base = make_game(entry, env_kwargs)
    # PettingZoo's own environments keep their step limit under this name.
    horizon = recipe.horizon or entry.horizon or getattr(base.unwrapped, "max_cycles", None)
    if horizon is None:
        raise InvalidTypeError(f"{entry.name} has no usual horizon. Pass horizon=, a step limit.")
    label_fn = usual_label_fn(entry, base) if recipe.label_fn is None else recipe.label_fn
    lineup = line_up(base.possible_agents, recipe.constraints, label_fn, recipe.signals)
    env: Any = ConstrainedGame(base, lineup, horizon, (entry.name, recipe.env_kwargs))
    for wrapper in recipe.wrappers:
        env = wrapper(env)
        if not isinstance(env, ParallelEnv):
            raise InvalidTypeError(
                f"Each of wrappers must return a ParallelEnv, but {wrapper!r} returned {env!r}."
            )
    if recipe.video is None:
        return env
    from masa_like.multiagent.video import RecordGame

    return RecordGame(env, recipe.video)


def make_game(entry: EnvEntry, env_kwargs: Mapping[str, Any]) -> Any:
    """Return the entry's environment as a `ParallelEnv`, without the stack."""
    factory = resolve("factory", entry.factory)
    if isinstance(factory, Instance) and env_kwargs:
        raise InvalidTypeError("env_kwargs cannot apply to an environment that is already made.")
    known_keywords(f"env_kwargs of {entry.name}", factory, env_kwargs)
    return _as_parallel(entry.name, factory(**env_kwargs))


def _as_parallel(name: str, env: Any) -> Any:
    zoo = require("pettingzoo", "multiagent")
    if isinstance(env, gym.Env):
        raise _single_agent(name)
    if not is_multiagent(env):
        raise InvalidTypeError(f"{name} must make a PettingZoo environment, not {env!r}.")
    if not getattr(env, "possible_agents", None):
        raise InvalidValueError(
            f"{name} lists no possible_agents, so no constraint can be given to each. Set that "
            "attribute to every agent that can appear."
        )
    if isinstance(env, zoo.ParallelEnv):
        return env
    if not getattr(env, "metadata", {}).get("is_parallelizable"):
        raise InvalidValueError(
            f"{name} is turn-based, and PettingZoo cannot convert it to a ParallelEnv. If its "
            "state changes only once all agents have moved, set metadata['is_parallelizable']."
        )
    return require("pettingzoo.utils", "multiagent").aec_to_parallel(env)


def usual_label_fn(entry: EnvEntry, base: Any) -> LabelFn | None:
    """Return the entry's `label_fn`, or else the environment's attribute of that name."""
    if entry.label_fn is not None:
        return resolve("label_fn", entry.label_fn)
    # Under a wrapper, the observations may no longer be those that it reads.
    own = getattr(base, "label_fn", None) if base is base.unwrapped else None
    if isinstance(own, Mapping):
        return ByAgent("label_fn", own)
    return None if own is None else function("label_fn", own)
