"""A cost critic for an on-policy learner, and the advantages that follow from it."""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from masa_like._arrays import Flags
from masa_like._checks import merged, real_number, whole_number
from masa_like._gym import Observation
from masa_like.core.infos import InfoDict
from masa_like.learners.base import CostAware, Options

_CRITIC_EPOCHS = 3
_CUT = "TimeLimit.truncated"


class CostValues(nn.Module):
    """The discounted cost to come under each constraint, from a network like the reward's."""

    def __init__(self, policy: ActorCriticPolicy, count: int) -> None:
        super().__init__()
        self.space, self.scales_images = policy.observation_space, policy.normalize_images
        self.features = policy.make_features_extractor()
        sizes = (
            policy.net_arch.get("vf", []) if isinstance(policy.net_arch, dict) else policy.net_arch
        )
        layers = create_mlp(self.features.features_dim, count, sizes, policy.activation_fn)
        self.values = nn.Sequential(*layers)
        self.optimizer = torch.optim.Adam(self.parameters())

    def forward(self, observations: PyTorchObs) -> Tensor:
        inputs = preprocess_obs(observations, self.space, self.scales_images)
        values: Tensor = self.values(self.features(inputs))
        return values


class OnPolicyCosts(CostAware, OnPolicyAlgorithm):
    """Learns the costs' values beside the reward's.

    Args:
        min_std: A floor on the spread of continuous actions. A policy whose spread has collapsed
            no longer answers to a price.
    """

    batch_size: int

    def __init__(
        self, policy: str | type[BasePolicy], env: object, *, min_std: float = 0.0, **options: Any
    ) -> None:
        self.min_std = real_number("min_std", min_std)
        self.cost_critic: CostValues | None = None
        super().__init__(policy, env, **options)

    @classmethod
    def defaults(cls, copies: int, horizon: int | None, given: Options) -> Options:
        n_steps = whole_number("n_steps", given.get("n_steps", max(50, math.ceil(3200 / copies))))
        size = n_steps * copies
        own = {"n_steps": n_steps, "batch_size": size // math.gcd(size, 8 if n_steps > 15 else 1)}
        # With tanh, a policy is slow to learn to steer round a hazard, and learns to stop instead.
        network = {"activation_fn": nn.ReLU} | merged(
            {}, "policy_kwargs", given.get("policy_kwargs")
        )
        options = {"learning_rate": 1e-3, **own, **given, "policy_kwargs": network}
        return super().defaults(copies, horizon, options)

    def _setup_model(self) -> None:
        super()._setup_model()
        for gauge in self.controller.gauges.values():
            gauge.rollout = self.n_steps * self.n_envs
        # It is kept outside the policy, so that the plain algorithm can load a saved model too.
        if count := len(self.controller.bounds):
            self.cost_critic = (self.cost_critic or CostValues(self.policy, count)).to(self.device)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_costs", "_dones", "_afterwards"]

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        shape, buffer = (self.n_steps, self.n_envs), self.rollout_buffer
        self._costs = np.zeros((*shape, len(self.controller.bounds)))
        self._dones, self._afterwards = np.zeros(shape, np.bool_), np.zeros(shape, np.float32)
        if is_whole := super().collect_rollouts(*args, **kwargs):
            buffer.rewards += self._afterwards
            with torch.no_grad():
                last = self.policy.predict_values(self._inputs(self._last_obs))
            buffer.compute_returns_and_advantage(last, self._dones[-1])
        return is_whole

    def _update_info_buffer(self, infos: list[InfoDict], dones: Flags | None = None) -> None:
        """Stable-Baselines3 calls this after each step, just before it stores it."""
        at, ended = self.rollout_buffer.pos, np.flatnonzero(np.asarray(dones)).tolist()
        super()._update_info_buffer([infos[copy] for copy in ended], np.ones(len(ended), np.bool_))
        self._dones[at] = dones
        if self.cost_critic is not None:
            self._costs[at] = self._step_costs()
        # An episode that is cut short is worth what would have followed. Stable-Baselines3 would
        # ask the network for one copy at a time, so this takes the mark away from it.
        if cut := [copy for copy in ended if infos[copy].get(_CUT)]:
            for copy in cut:
                infos[copy][_CUT] = False
            lasts = self._inputs(_stacked([infos[copy]["terminal_observation"] for copy in cut]))
            with torch.no_grad():
                values = self.policy.predict_values(lasts).flatten()
                self._afterwards[at, cut] = self.gamma * values.cpu().numpy()
                if self.cost_critic is not None:
                    later = self.cost_critic(lasts).cpu().numpy()
                    self._costs[at, cut] += self.gamma * self._cost_units * later

    def _inputs(self, observations: Observation) -> PyTorchObs:
        return self.policy.obs_to_tensor(observations)[0]

    def _cost_advantages(self, critic: CostValues) -> Tensor:
        """Fit the critic to the rollout, and return advantages as [step, copy, constraint].

        They are generalised advantage estimates (Schulman et al., 2016), in the critic's units.
        """
        seen = self._rows(self.rollout_buffer.observations)
        costs, goes_on = self._in_units(self._costs), self._tensor(~self._dones)[..., None]
        with torch.no_grad():
            values = critic(seen).view_as(costs)
            last = critic(self._inputs(self._last_obs))
        after = torch.cat([values[1:], last[None]])
        advantages: Tensor = costs + self.gamma * goes_on * after - values
        for step in reversed(range(self.n_steps - 1)):
            advantages[step] += self.gamma * self.gae_lambda * goes_on[step] * advantages[step + 1]
        targets = (advantages + values).flatten(0, 1)
        self._update_learning_rate(critic.optimizer)
        for _ in range(_CRITIC_EPOCHS):
            for rows in torch.split(torch.randperm(len(targets)), self.batch_size):
                part = (
                    {k: v[rows] for k, v in seen.items()} if isinstance(seen, dict) else seen[rows]
                )
                descend(critic.optimizer, (critic(part) - targets[rows]).square().mean())
        return advantages

    def _price_advantages(self) -> None:
        """Take the price of its costs from each action's advantage, as the Lagrangian has it."""
        if self.cost_critic is not None:
            priced = self._cost_advantages(self.cost_critic) @ self._prices()
            self.rollout_buffer.advantages -= priced.cpu().numpy()

    def _keep_spread(self) -> None:
        if self.min_std and hasattr(self.policy, "log_std"):
            self.policy.log_std.data.clamp_(min=math.log(self.min_std))

    def _rows(self, stored: Observation) -> Any:
        """Return what the buffer holds as [step, copy, ...], with a row for each pair."""
        if isinstance(stored, dict):
            return {key: self._rows(part) for key, part in stored.items()}
        return torch.as_tensor(stored, device=self.device).flatten(0, 1)


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()


def _stacked(observations: list[Observation]) -> Observation:
    if isinstance(first := observations[0], dict):
        return {key: np.stack([each[key] for each in observations]) for key in first}
    return np.stack(observations)
