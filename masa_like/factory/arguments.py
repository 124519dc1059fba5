"""`make_env`, and the entry point behind `gym.make`."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium as gym

from masa_like._checks import flag, function, keywords, merged, whole_number
from masa_like._files import StrPath
from masa_like._gym import Env, is_multiagent, layers
from masa_like._imports import load_reference
from masa_like.errors import InvalidTypeError, MasaLikeWarning
from masa_like.factory.base_env import EnvChoice, entry_for, several_agents
from masa_like.factory.constraints import choose_constraint
from masa_like.factory.plain_data import read_constraint, read_options
from masa_like.factory.recipe import Recipe
from masa_like.labels import CostFn, LabelFn
from masa_like.plugins import load_plugins
from masa_like.plugins.entries import ConstraintChoice, resolve
from masa_like.wrappers.base import ConstraintPersistentWrapper
from masa_like.wrappers.time_limit import horizon_of


def make_env(
    name: EnvChoice,
    constraint: ConstraintChoice | None = None,
    horizon: int | None = None,
    *,
    label_fn: LabelFn | str | None = None,
    cost_fn: CostFn | str | list[str] | None = None,
    signals: Mapping[str, Callable[..., Any] | str] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    constraint_kwargs: Mapping[str, Any] | None = None,
    shield: Any = None,
    shield_kwargs: Mapping[str, Any] | None = None,
    wrappers: Iterable[Callable[[Env], Env] | str] = (),
    record_video: bool = False,
    record_video_episode_trigger: Callable[[int], bool] | None = None,
    video_folder: StrPath = "videos",
    video_kwargs: Mapping[str, Any] | None = None,
    **constraint_options: Any,
) -> Env:
    """Make an environment that reports its costs and a verdict on each episode.

    The stack, innermost first, is the environment, `TimeLimit`, `LabelledEnv`, the constraint's
    wrapper, `ConstraintMonitor` and `RewardMonitor`; then, if asked for, the shield, `wrappers`
    and `RecordVideo`. What is left out comes from the environment's registry entry.

    Any function may be given as "module:name", and any constraint as a dict such as
    `{"type": "cmdp", "budget": 3}`.

    Args:
        name: A registry name, a Gymnasium id, an environment, or a function that makes one.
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
    if is_multiagent(name):
        raise several_agents(entry_for(name))
    return _recipe(
        name=name,
        constraint=constraint,
        horizon=horizon,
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
        constraint_options=constraint_options,
    ).build()


def recipe_for(more_keywords: Iterable[str], /, *args: Any, **kwargs: Any) -> Recipe:
    """Check the arguments of a call of `make_env`, and return its recipe unbuilt.

    `more_keywords` are the caller's own, to suggest for a misspelt one.
    """
    from inspect import signature

    call = signature(make_env).bind(*args, **kwargs)
    call.apply_defaults()
    return _recipe(*more_keywords, **call.arguments)


def _recipe(*more_keywords: str, **given: Any) -> Recipe:
    load_plugins()
    entry = entry_for(given["name"])
    horizon, label_fn = given["horizon"], given["label_fn"]
    options = merged(
        given["constraint_options"] | _if_given(cost_fn=given["cost_fn"]),
        "constraint_kwargs",
        given["constraint_kwargs"],
    )
    for name in options.keys() & {"layout", "layout_file", "render_mode", "slip_prob"}:
        raise InvalidTypeError(f"Pass {name} in env_kwargs={{{name!r}: ...}}.")
    if given["shield_kwargs"] and (given["shield"] is None or given["shield"] is False):
        raise InvalidTypeError("shield_kwargs would have no effect without shield=.")
    return Recipe(
        entry=entry,
        horizon=None if horizon is None else whole_number("horizon", horizon),
        constraints=choose_constraint(
            read_constraint(given["constraint"]),
            read_options(options),
            entry,
            [*keywords(make_env), *more_keywords],
        ),
        label_fn=None if label_fn is None else function("label_fn", label_fn),
        env_kwargs=merged({}, "env_kwargs", given["env_kwargs"]),
        shield=_shield(given["shield"]),
        shield_kwargs=merged({}, "shield_kwargs", given["shield_kwargs"]),
        signals=merged({}, "signals", given["signals"]),
        wrappers=_wrappers(given["wrappers"]),
        video=_video_keywords(given),
    )


def _if_given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _shield(given: Any) -> Any:
    if isinstance(given, str) and ":" in given:
        return load_reference(given)
    return None if given is False else given


def _wrappers(wrappers: Any) -> tuple[Callable[[Env], Env], ...]:
    if isinstance(wrappers, str) or not isinstance(wrappers, Iterable):
        raise InvalidTypeError(f"wrappers must be a list, such as [{wrappers!r}].")
    return tuple(function("Each of wrappers", wrapper) for wrapper in wrappers)


def _video_keywords(given: Mapping[str, Any]) -> dict[str, Any] | None:
    if not flag("record_video", given["record_video"]):
        return None
    direct = _if_given(episode_trigger=given["record_video_episode_trigger"])
    if given["video_folder"] != "videos":
        direct["video_folder"] = given["video_folder"]
    return {"video_folder": "videos"} | merged(direct, "video_kwargs", given["video_kwargs"])


def with_render_mode(mode: str | None, keywords: dict[str, Any], name: str = "") -> dict[str, Any]:
    """Move `render_mode` to `env_kwargs`, with the wrapper that `gym.make` would add."""
    if mode is None:
        return keywords
    metadata = getattr(resolve("factory", entry_for(name).factory), "metadata", {}) if name else {}
    added: list[Any] = []
    if mode.endswith("_list"):
        mode, added = mode.removesuffix("_list"), [gym.wrappers.RenderCollection]
    elif mode == "human" and mode not in metadata.get("render_modes", [mode]):
        mode, added = "rgb_array", [gym.wrappers.HumanRendering]
    env_kwargs = merged({"render_mode": mode}, "env_kwargs", keywords.get("env_kwargs"))
    wrappers = [*_wrappers(keywords.get("wrappers", ())), *added]
    return keywords | {"env_kwargs": env_kwargs, "wrappers": wrappers}


def make(
    name: str, render_mode: str | None = None, spec_horizon: int | None = None, **keywords: Any
) -> Env:
    """`spec_horizon` is the `max_episode_steps` of the spec that is being made again."""
    env = make_env(name, **with_render_mode(render_mode, keywords, name))
    if spec_horizon is not None and spec_horizon < (horizon_of(env) or 0):
        warnings.warn(
            f"gym.make cuts episodes at the spec's max_episode_steps={spec_horizon}, before the "
            "horizon and so without a verdict. Use spec.make(horizon=...).",
            MasaLikeWarning,
            stacklevel=3,
        )
    for layer in layers(env):
        if isinstance(layer, ConstraintPersistentWrapper):
            layer._made_by_id = True
    return env
