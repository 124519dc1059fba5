"""The hooks that a plugin implements."""

from collections.abc import Callable

import pluggy

PROJECT = "masa_like"

hookimpl = pluggy.HookimplMarker(PROJECT)
"""Marks a plugin's `masa_like_register_envs` and `masa_like_register_constraints`."""

_hookspec = pluggy.HookspecMarker(PROJECT)


@_hookspec
def masa_like_register_constraints(register: Callable[..., None]) -> None:
    """Call `register`, which takes the arguments of `register_constraint`, for each constraint."""


@_hookspec
def masa_like_register_envs(register: Callable[..., None]) -> None:
    """Call `register`, which takes the arguments of `register_env`, for each environment."""
