"""`make_vec_env`."""

from dataclasses import replace
from functools import partial
from multiprocessing import get_all_start_methods
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from masa_like._checks import did_you_mean, keywords, near_matches, one_of, whole_number
from masa_like.envs import TabularEnv
from masa_like.errors import USE_EVALUATE, InvalidTypeError, InvalidValueError, NoModelError
from masa_like.factory.arguments import recipe_for
from masa_like.factory.base_env import EnvChoice, Instance
from masa_like.factory.recipe import Recipe
from masa_like.plugins.entries import ConstraintChoice
from masa_like.vector._lagrangian import lift_lagrangian
from masa_like.vector.batched import BatchedVectorEnv
from masa_like.vector.stepped import AsyncEnv, SyncEnv
from masa_like.wrappers.base import Env, layers

VectorEnv = gym.vector.VectorEnv[Any, Any, Any]

_AUTORESET_MODES = {mode.name.lower(): mode for mode in AutoresetMode}
_ONE_FOR_EACH = "Pass its name, or a function that makes a new environment on each call."


def make_vec_env(
    name: EnvChoice,
    constraint: ConstraintChoice | None = None,
    horizon: int | None = None,
    *,
    num_envs: int,
    mode: str = "auto",
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    context: str | None = None,
    **make_env_keywords: Any,
) -> VectorEnv:
    """Make a Gymnasium `VectorEnv` of `num_envs` copies of what `make_env` makes.

    With a shield, its `action_masks()` says which actions would pass, as [copy, action].

    Args:
        name: As for `make_env`. An environment that is already made can only be batched.
        constraint: As for `make_env`.
        horizon: As for `make_env`.
        num_envs: The number of copies.
        mode: "sync" steps the copies in turn, "async" in a process each, and "batched" steps a
            finite model as arrays. "auto" is "batched" where that changes nothing but the
            random draws, and otherwise "sync".
        autoreset_mode: A `gymnasium.vector.AutoresetMode`, or "next_step", "same_step" or
            "disabled".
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
    num_envs = whole_number("num_envs", num_envs)
    mode = one_of("mode", mode, ("auto", "batched", "sync", "async"))
    autoreset = _autoreset_mode(autoreset_mode)
    if context is not None:
        one_of("context", context, get_all_start_methods())
        if mode != "async":
            raise InvalidTypeError("context= would have no effect without mode='async'.")
    recipe, finish = lift_lagrangian(_recipe(name, constraint, horizon, make_env_keywords))
    builders = [partial(_build, recipe, copy) for copy in range(num_envs)]
    if mode == "async":
        _refuse_instance(recipe)
        return finish(AsyncEnv(builders, autoreset, context))
    first = builders[0]()
    if mode != "sync":
        try:
            _require_batchable(recipe, first, same_infos=mode == "auto")
            return finish(BatchedVectorEnv(first, num_envs, autoreset, recipe.shield))
        except NoModelError as error:
            if mode == "batched":
                first.close()
                why = str(error).replace(USE_EVALUATE, "").strip()
                raise NoModelError(f"This cannot be batched. {why} Use mode='sync'.") from error
    if num_envs > 1:
        _refuse_instance(recipe)
    envs = SyncEnv([lambda: first, *builders[1:]], autoreset_mode=autoreset)
    envs.env_fns = builders
    if len({id(env.unwrapped) for env in envs.envs}) < num_envs:
        raise InvalidValueError(f"The copies would share one environment. {_ONE_FOR_EACH}")
    return finish(envs)


def _recipe(name: Any, constraint: Any, horizon: Any, given: dict[str, Any]) -> Recipe:
    try:
        return recipe_for(name, constraint, horizon, **given)
    except InvalidTypeError as error:
        for keyword in given:
            matches = near_matches(keyword, keywords(make_vec_env)[3:], cutoff=0.7)
            if matches and str(error).startswith((f"Unknown keyword {keyword!r}", f"{keyword}=")):
                hint = did_you_mean(keyword, matches)
                raise InvalidTypeError(f"Unknown keyword {keyword!r}.{hint}") from error
        raise


def _autoreset_mode(given: object) -> AutoresetMode:
    for mode in AutoresetMode:
        if given in (mode, mode.value):
            return mode
    return _AUTORESET_MODES[one_of("autoreset_mode", given, _AUTORESET_MODES)]


def _build(recipe: Recipe, copy: int) -> Env:
    if recipe.video is None:
        return recipe.build()
    # Each copy numbers its own episodes, so their files would replace each other.
    prefix = f"{recipe.video.get('name_prefix', 'rl-video')}-env-{copy}"
    return replace(recipe, video={**recipe.video, "name_prefix": prefix}).build()


def _refuse_instance(recipe: Recipe) -> None:
    # Copying it is no way out: a label_fn that refers to the original would judge that instead.
    if isinstance(recipe.entry.factory, Instance):
        raise InvalidTypeError(
            f"The copies cannot share an environment that is already made. {_ONE_FOR_EACH}"
        )


def _require_batchable(recipe: Recipe, env: Env, same_infos: bool) -> None:
    """Refuse what the engine would leave out. It checks the model and the monitors itself."""
    base = env.unwrapped
    name = type(base).__name__
    if recipe.wrappers:
        raise NoModelError("wrappers= apply to single environments.")
    if recipe.video is not None or env.render_mode is not None:
        raise NoModelError("Only single environments render.")
    if any(isinstance(layer, gym.wrappers.RecordEpisodeStatistics) for layer in layers(env)):
        raise NoModelError("RecordEpisodeStatistics applies to single environments.")
    if hasattr(base, "action_masks") and recipe.shield is None:
        raise NoModelError(f"{name} has action masks of its own.")
    # Gymnasium's toy-text environments follow their tables, but also report `prob` and the like.
    if not isinstance(base, TabularEnv) and (same_infos or hasattr(base, "model")):
        raise NoModelError(f"{name} is not a TabularEnv, so its step is code of its own.")
