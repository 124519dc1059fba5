"""The entry points behind `gym.make` and `gym.make_vec`."""

import warnings

import gymnasium as gym

from masa_like._checks import merged
from masa_like._gym import Env, VectorEnv, layers
from masa_like.errors import MasaLikeWarning
from masa_like.factory.base_env import entry_for
from masa_like.factory.makers import make_env, make_vec_env
from masa_like.factory.task import Keywords
from masa_like.plugins.entries import resolve
from masa_like.stack.base import ConstraintPersistentWrapper
from masa_like.stack.time_limit import horizon_of


def make(
    name: str, render_mode: str | None = None, spec_horizon: int | None = None, **keywords: object
) -> Env:
    """`spec_horizon` is the `max_episode_steps` of the spec that is being made again."""
    env = make_env(name, **_with_render_mode(render_mode, keywords, name))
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


def make_vec(
    name: str,
    render_mode: str | None = None,
    max_episode_steps: int | None = None,
    spec_horizon: int | None = None,
    **keywords: object,
) -> VectorEnv:
    # Gymnasium also passes on the limit in a stack's own spec, which only repeats its horizon.
    if max_episode_steps not in (None, spec_horizon):
        keywords = merged({"horizon": max_episode_steps}, "max_episode_steps", keywords)
    return make_vec_env(name, **_with_render_mode(render_mode, keywords, name))


def _with_render_mode(mode: str | None, keywords: Keywords, name: str) -> Keywords:
    """Move `render_mode` to `env_kwargs`, with the wrapper that `gym.make` would add."""
    if mode is None:
        return keywords
    metadata = getattr(resolve("factory", entry_for(name).factory), "metadata", {})
    added: list[object] = []
    if mode.endswith("_list"):
        mode, added = mode.removesuffix("_list"), [gym.wrappers.RenderCollection]
    elif mode == "human" and mode not in metadata.get("render_modes", [mode]):
        mode, added = "rgb_array", [gym.wrappers.HumanRendering]
    env_kwargs = merged({"render_mode": mode}, "env_kwargs", keywords.get("env_kwargs"))
    wrappers = [*keywords.get("wrappers", ()), *added]
    return keywords | {"env_kwargs": env_kwargs, "wrappers": wrappers}
