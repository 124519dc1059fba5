"""`make_vec_env`, and the entry point behind `gym.make_vec`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from multiprocessing import get_all_start_methods
from typing import Any

from gymnasium.vector import AutoresetMode

from masa_like._checks import keywords, merged, one_of, scalar, whole_number
from masa_like._gym import Env, VectorEnv
from masa_like.errors import (
    USE_EVALUATE,
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    MasaLikeError,
    NoModelError,
)
from masa_like.factory.arguments import recipe_for, with_render_mode
from masa_like.factory.base_env import EnvChoice, Instance
from masa_like.factory.recipe import Recipe
from masa_like.plugins.entries import ConstraintChoice
from masa_like.training.lagrangian import LagrangianWrapper
from masa_like.vector.batched import BatchedVectorEnv
from masa_like.vector.stepped import AsyncEnv, SyncEnv
from masa_like.vector.wrapped import WrappedBatch
from masa_like.wrappers.observations import FlattenDictObsWrapper, OneHotObsWrapper
from masa_like.wrappers.stack import Match

_AUTORESET_MODES = {mode.name.lower(): mode for mode in AutoresetMode}
_MOST_COPIES = {"batched": 10_000_000, "sync": 100_000, "async": 4_096}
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
        mode: "sync" steps the copies in turn, "async" in a process each, and "batched" steps
            them all at once, as arrays. "auto" is "batched" where that changes nothing but the
            random draws, and otherwise "sync". A batch tabulates your own `label_fn` and
            `cost_fn` once; with `wrappers` and such a function, "auto" is "sync".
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
    num_envs = whole_number("num_envs", scalar(num_envs))
    mode = one_of("mode", mode, ("auto", "batched", "sync", "async"))
    autoreset = _autoreset_mode(autoreset_mode)
    if context is not None:
        one_of("context", context, get_all_start_methods())
        if mode != "async":
            raise InvalidTypeError("context= would have no effect without mode='async'.")
    recipe = recipe_for(keywords(make_vec_env), name, constraint, horizon, **make_env_keywords)
    recipe, finish = _lift_lagrangian(recipe)
    _check_count(num_envs, "batched" if mode == "auto" else mode)
    if mode == "async":
        _refuse_instance(recipe)
        return finish(AsyncEnv(_builders(recipe, num_envs), autoreset, context))
    first = _build(recipe, 0)
    if mode != "sync":
        try:
            match = Match.INFOS if mode == "auto" else Match.STEPS
            if not recipe.wrappers:
                return finish(BatchedVectorEnv(first, num_envs, autoreset, match))
            build = partial(_build, recipe, 0)
            return finish(WrappedBatch(first, build, recipe.wrappers, num_envs, autoreset, match))
        except NoModelError as error:
            if mode == "batched":
                first.close()
                why = str(error).replace(USE_EVALUATE, "").strip()
                raise NoModelError(f"This cannot be batched. {why} Use mode='sync'.") from error
    if num_envs > 1:
        _refuse_instance(recipe)
    if num_envs > _MOST_COPIES["sync"]:
        first.close()
        _check_count(num_envs, "sync")
    builders = _builders(recipe, num_envs)
    envs = SyncEnv([lambda: first, *builders[1:]], autoreset_mode=autoreset)
    envs.env_fns = builders
    if len({id(env.unwrapped) for env in envs.envs}) < num_envs:
        raise InvalidValueError(f"The copies would share one environment. {_ONE_FOR_EACH}")
    return finish(envs)


def _autoreset_mode(given: object) -> AutoresetMode:
    for mode in AutoresetMode:
        if given in (mode, mode.value):
            return mode
    return _AUTORESET_MODES[one_of("autoreset_mode", given, _AUTORESET_MODES)]


def _check_count(num_envs: int, mode: str) -> None:
    if num_envs > (most := _MOST_COPIES[mode]):
        raise LimitError(
            f"num_envs={num_envs:,} is more than the {most:,} copies that the {mode} mode takes. "
            "Use fewer copies for more steps."
        )


def _builders(recipe: Recipe, num_envs: int) -> list[Callable[[], Env]]:
    return [partial(_build, recipe, copy) for copy in range(num_envs)]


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


def _lift_lagrangian(recipe: Recipe) -> tuple[Recipe, Callable[[VectorEnv], VectorEnv]]:
    """Move a `LagrangianWrapper` from each copy to the vector, where it serves all of them.

    Return the recipe of one copy, and the function that finishes the vector.

    The wrapper moves only if that changes no reward. If it stays, the copies share their
    multipliers in one process, and raise an error that names the fix in several.
    """
    for at, wrapper in reversed(list(enumerate(recipe.wrappers))):
        if (wrapper.func if isinstance(wrapper, partial) else wrapper) is LagrangianWrapper:
            others = recipe.wrappers[:at] + recipe.wrappers[at + 1 :]
            return replace(recipe, wrappers=others), partial(_wrap_or_close, wrapper)
        if wrapper not in (FlattenDictObsWrapper, OneHotObsWrapper):
            break
    return recipe, lambda envs: envs


def _wrap_or_close(wrapper: Callable[[Any], Any], envs: Any) -> Any:
    try:
        return wrapper(envs)
    except MasaLikeError:
        envs.close()  # The caller never gets hold of its workers.
        raise


def make_vec(
    name: str,
    render_mode: str | None = None,
    max_episode_steps: int | None = None,
    spec_horizon: int | None = None,
    **keywords: Any,
) -> VectorEnv:
    # Gymnasium also passes on the limit in a stack's own spec, which only repeats its horizon.
    if max_episode_steps not in (None, spec_horizon):
        keywords = merged({"horizon": max_episode_steps}, "max_episode_steps", keywords)
    return make_vec_env(name, **with_render_mode(render_mode, keywords, name))
