"""Other libraries' interfaces. Those for Stable-Baselines3 are in `masa_like.adapters.sb3`."""

from masa_like.adapters._safety_gymnasium import FromSafetyGymnasium, ToSafetyGymnasium

__all__ = ["FromSafetyGymnasium", "ToSafetyGymnasium"]
