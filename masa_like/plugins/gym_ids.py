"""A Gymnasium id for each registered environment."""

import re

import gymnasium as gym

_NAMESPACE, _VERSION = "masa_like/", "-v0"


def register_gym_id(name: str) -> None:
    gym_id = f"{_NAMESPACE}{name}{_VERSION}"
    if gym_id not in gym.registry and re.fullmatch(r"[\w.-]+", name):
        gym.register(
            gym_id,
            entry_point="masa_like.factory.gym_entry_points:make",
            vector_entry_point="masa_like.factory.gym_entry_points:make_vec",
            kwargs={"name": name},
            # The stack enforces the order of calls itself, and must stay outermost.
            order_enforce=False,
            disable_env_checker=True,
        )


def registry_name(name: str) -> str:
    """Return the registry name inside one of our Gymnasium ids, or else `name` itself."""
    if name.startswith(_NAMESPACE):
        return name.removeprefix(_NAMESPACE).removesuffix(_VERSION)
    return name
