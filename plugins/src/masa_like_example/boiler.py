"""A plain Gymnasium environment, which knows nothing of masa_like."""

from typing import Any

import gymnasium as gym

_HOTTEST = 9
_HOT = 7


class Boiler(gym.Env[int, int]):
    """Action 1 pays 1 and heats by one or two degrees. Action 0 cools by two."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Discrete(_HOTTEST + 1)
        self.action_space = gym.spaces.Discrete(2)
        self._temperature = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._temperature = 0
        return self._temperature, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        change = int(self.np_random.integers(1, 3)) if action else -2
        self._temperature = min(max(self._temperature + change, 0), _HOTTEST)
        return self._temperature, float(action), False, False, {}


def label_fn(temperature: int) -> set[str]:
    return {"hot"} if temperature >= _HOT else set()
