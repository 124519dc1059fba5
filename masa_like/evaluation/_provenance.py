"""What a report says of how it was made, so that it can be repeated."""

import platform
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like.constraints import Constraint
from masa_like.policies.forms import PolicyLike
from masa_like.wrappers.stack import StackView


def provenance(stack: StackView, policy: PolicyLike) -> dict[str, Any]:
    """Return the fields of a `Report` that describe what was judged, and the software."""
    from importlib.metadata import version

    name, env_kwargs = stack.made_from
    constraints, shield = stack.spec.constraints, stack.shield
    lone, named = constraints.whole_and_parts(list(map(_options, constraints.parts)), dict)
    return {
        "environment": name,
        "policy": _policy_text(policy),
        "setup": {
            "layers": [type(each).__name__ for each in stack.layers][::-1],
            "env_kwargs": _described(env_kwargs),
            "constraint": named or lone,
            "shield": None if shield is None else shield.bound.alpha,
        },
        "versions": {
            "masa_like": version("masa-like"),
            "gymnasium": gym.__version__,
            "numpy": np.__version__,
            "scipy": version("scipy"),
            "python": platform.python_version(),
        },
    }


def _policy_text(policy: PolicyLike) -> str:
    if not isinstance(policy, np.ndarray | list | tuple):
        return policy if isinstance(policy, str) else _text_of(policy)
    array = np.ascontiguousarray(policy, np.float64)
    return f"array {array.shape}, SHA-256 {sha256(array.data).hexdigest()[:16]}"


def _options(part: Constraint) -> dict[str, str]:
    return {} if part._origin is None else _described(part._origin.options)


def _described(options: Mapping[str, Any]) -> dict[str, str]:
    return {name: _text_of(value) for name, value in options.items()}


def _text_of(value: Any) -> str:
    # A function's repr holds its address, which differs from run to run.
    return getattr(value, "__qualname__", None) or repr(value).split(" at 0x")[0]
