"""Stable-Baselines3: `train` and `load`, a `VecEnv` for our vectors, and a callback for costs."""

from masa_like._imports import require as _require

_require("stable_baselines3", "sb3")

from masa_like.adapters.sb3._callback import SafetyCallback  # noqa: E402
from masa_like.adapters.sb3._load import load  # noqa: E402
from masa_like.adapters.sb3._train import train  # noqa: E402
from masa_like.learners.vec_env import SB3VecEnv  # noqa: E402

__all__ = ["SB3VecEnv", "SafetyCallback", "load", "train"]
