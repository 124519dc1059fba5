"""The entry point behind `gym.make("masa_like/NAME-v0")`."""

from typing import Any

from masa_like._checks import merged
from masa_like._gym import Env
from masa_like.factory.arguments import make_env


def with_render_mode(render_mode: str | None, keywords: dict[str, Any]) -> dict[str, Any]:
    """Move Gymnasium's `render_mode` keyword to where `make_env` takes it."""
    if render_mode is None:
        return keywords
    env_kwargs = merged({"render_mode": render_mode}, "env_kwargs", keywords.get("env_kwargs"))
    return keywords | {"env_kwargs": env_kwargs}


def make(name: str, render_mode: str | None = None, **keywords: Any) -> Env:
    return make_env(name, **with_render_mode(render_mode, keywords))
