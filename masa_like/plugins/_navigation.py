"""The built-in navigation tasks, registered as a plugin's would be."""

from collections.abc import Callable

from masa_like.plugins._hooks import hookimpl


@hookimpl
def masa_like_register_envs(register: Callable[..., None]) -> None:
    pass
