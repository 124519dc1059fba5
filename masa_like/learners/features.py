"""A network's inputs for a robot with lidars."""

from collections.abc import Sequence

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

# A lidar reads 1 at no distance. Whether a robot is safe is decided in the last quarter.
_NEAR, _MAGNIFICATION = 0.75, 10.0
_GREATEST = 5.0  # A collision gives a far greater acceleration.


class LidarFeatures(BaseFeaturesExtractor):
    """Puts sensors and lidars on one scale, and adds some lidars' near range, magnified.

    Args:
        observation_space: A flat Box: the sensors, and then values from 0 to 1.
        scales: A factor for each sensor.
        near: The first column to magnify, and the one after the last.
    """

    factors: torch.Tensor
    shifts: torch.Tensor

    def __init__(
        self, observation_space: spaces.Box, scales: Sequence[float], near: Sequence[int] = (0, 0)
    ) -> None:
        (width,), self._near = observation_space.shape, slice(*near)
        super().__init__(observation_space, width + len(range(width)[self._near]))
        lidars = width - len(scales)
        self.register_buffer("factors", torch.tensor([*map(float, scales), *[2.0] * lidars]))
        self.register_buffer("shifts", torch.tensor([0.0] * len(scales) + [-0.3] * lidars))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        near = (observations[:, self._near] - _NEAR).relu() * _MAGNIFICATION
        scaled = torch.addcmul(self.shifts, observations, self.factors)
        return torch.cat([scaled.clamp(-_GREATEST, _GREATEST), near], 1)
