"""SAC-Lagrangian."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.utils import polyak_update
from torch import Tensor, nn

from masa_like._arrays import Indices
from masa_like._gym import Observation
from masa_like.errors import InvalidValueError
from masa_like.learners._on_policy import descend
from masa_like.learners.base import CostAware


class CostActionValues(nn.Module):
    """A Q-network for each constraint's cost, like the reward's, with its slow copy."""

    def __init__(self, model: SAC, count: int) -> None:
        super().__init__()
        shape = model.policy._update_features_extractor(model.policy.critic_kwargs)
        shape.update(n_critics=count, share_features_extractor=False)
        self.online = ContinuousCritic(**shape)
        self.target = deepcopy(self.online).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.online.parameters())


class SACLagrangian(CostAware, SAC):
    """SAC whose actor climbs the reward's Q-value minus a multiplier times each cost's.

    Ha, Xu, Tan, Levine and Tan (2020), "Learning to Walk in the Real World with Minimal Human
    Effort", with multipliers under PID control (Stooke, Achiam and Abbeel, 2020). It needs
    continuous actions.
    """

    cost_critic: CostActionValues | None = None

    def _setup_model(self) -> None:
        if self.optimize_memory_usage:
            raise InvalidValueError("SAC-Lagrangian has no optimize_memory_usage. Leave it out.")
        super()._setup_model()
        if count := len(self.controller.bounds):
            self.cost_critic = (self.cost_critic or CostActionValues(self, count)).to(self.device)

    def _store_transition(self, replay_buffer: Any, *args: Any, **kwargs: Any) -> None:
        if self.cost_critic is not None:
            costs = self._step_costs()
            if not hasattr(replay_buffer, "costs"):  # There, they are saved along with it.
                if replay_buffer.size():
                    raise InvalidValueError("The replay buffer has no costs. Start with a new one.")
                replay_buffer.costs = np.zeros((replay_buffer.buffer_size, *costs.shape))
            replay_buffer.costs[replay_buffer.pos] = costs
        super()._store_transition(replay_buffer, *args, **kwargs)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if (critic := self.cost_critic) is None:
            return super().train(gradient_steps, batch_size)
        prices = self._prices()

        def priced(_: nn.Module, inputs: tuple[Tensor, ...], values: tuple[Tensor, ...]) -> object:
            if not inputs[1].requires_grad:  # Stored actions, on which the reward's critic learns.
                return values
            price = torch.cat(critic.online(*inputs), 1) @ prices
            return tuple(each - price[:, None] for each in values)

        self._update_learning_rate(critic.optimizer)
        for _ in range(gradient_steps):
            self._fit_costs(critic, batch_size)
        with self.critic.register_forward_hook(priced):
            return super().train(gradient_steps, batch_size)

    def _fit_costs(self, critic: CostActionValues, batch_size: int) -> None:
        buffer: Any = self.replay_buffer
        rows = tuple(
            np.random.randint(most, size=batch_size) for most in (buffer.size(), self.n_envs)
        )
        seen, after = (self._seen(x, rows) for x in (buffer.observations, buffer.next_observations))
        goes_on = self._tensor(1.0 - buffer.dones[rows] * (1.0 - buffer.timeouts[rows]))[:, None]
        with torch.no_grad():
            later = torch.cat(critic.target(after, self.actor(after)), 1)
        targets = self._in_units(buffer.costs[rows]) + self.gamma * goes_on * later
        values = torch.cat(critic.online(seen, self._tensor(buffer.actions[rows])), 1)
        descend(critic.optimizer, (values - targets).square().mean())
        polyak_update(critic.online.parameters(), critic.target.parameters(), self.tau)

    def _seen(self, stored: Observation, rows: tuple[Indices, ...]) -> object:
        """Return some of the buffer's observations, as the networks take them."""
        obs = {k: v[rows] for k, v in stored.items()} if isinstance(stored, dict) else stored[rows]
        if (scaled := self.get_vec_normalize_env()) is not None:
            obs = scaled.normalize_obs(obs)
        if isinstance(obs, dict):
            return {key: self._tensor(part) for key, part in obs.items()}
        return self._tensor(obs)
