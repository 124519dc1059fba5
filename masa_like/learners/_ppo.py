"""PPO-Lagrangian and FOCOPS."""

from copy import deepcopy
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.distributions import kl_divergence
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn

from masa_like._checks import real_number
from masa_like.errors import InvalidValueError
from masa_like.learners._on_policy import OnPolicyCosts
from masa_like.learners.base import Options


class PPOLagrangian(OnPolicyCosts, PPO):
    """PPO on the reward's advantage minus a multiplier times each cost's.

    Ray, Achiam and Amodei (2019), "Benchmarking Safe Exploration in Deep Reinforcement Learning",
    with multipliers under PID control (Stooke, Achiam and Abbeel, 2020).

    Args:
        mean_penalty: The weight in the loss of the square of the mean action, or of the logits.
            It keeps a mean from drifting so far past a limit that every sample is clipped.

    Examples:
        >>> from masa_like import Task
        >>> envs = Task("media_streaming", "cmdp", budget=1).make_vec(64)
        >>> PPOLagrangian("MlpPolicy", envs, seed=0).learn(3200).multipliers["constraint"] > 0
        True
    """

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: object,
        *,
        mean_penalty: float = 0.0,
        **options: Any,
    ) -> None:
        self.mean_penalty = real_number("mean_penalty", mean_penalty)
        super().__init__(policy, env, **options)

    @classmethod
    def defaults(cls, copies: int, horizon: int | None, given: Options) -> Options:
        return super().defaults(copies, horizon, {"n_epochs": 3 if copies > 16 else 5, **given})

    def train(self) -> None:
        self._price_advantages()
        self._improve()
        self._keep_spread()

    def _improve(self) -> None:
        with self.policy.action_net.register_forward_hook(self._penalise_mean):
            PPO.train(self)

    def _penalise_mean(self, _layer: nn.Module, _inputs: object, means: Tensor) -> None:
        """Add the penalty's gradient, as PPO's loss has no place for another term."""
        if self.mean_penalty and means.requires_grad:
            pull = 2.0 * self.mean_penalty * means.detach() / means.numel()
            means.register_hook(lambda gradient: gradient + pull)  # type: ignore[no-untyped-call]


class FOCOPS(PPOLagrangian):
    """Moves the policy towards the best one within a trust region, by first-order steps.

    Zhang, Vuong and Ross (2020), "First Order Constrained Optimization in Policy Space". The
    paper's ν is the multiplier, which is under the same control as the other learners'. Its δ is
    `target_kl`, 0.02 by default. PPO's clipping plays no part.

    Args:
        temperature: The paper's λ. A lower one takes greedier steps.
    """

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: object,
        *,
        temperature: float = 1.5,
        **options: Any,
    ) -> None:
        self.temperature = real_number("temperature", temperature, 1e-9)
        for name in ("clip_range", "clip_range_vf", "use_sde"):
            if options.get(name):
                raise InvalidValueError(f"FOCOPS has no {name}. Leave it out.")
        super().__init__(policy, env, **options)

    def _improve(self) -> None:
        policy, old, most = self.policy, deepcopy(self.policy), self.target_kl or 0.02
        policy.set_training_mode(True)
        self._update_learning_rate(policy.optimizer)
        for _ in range(self.n_epochs):
            moved = []
            for batch in self.rollout_buffer.get(self.batch_size):
                is_discrete = isinstance(self.action_space, spaces.Discrete)
                actions = batch.actions.flatten() if is_discrete else batch.actions
                with policy.action_net.register_forward_hook(self._penalise_mean):
                    now = policy.get_distribution(batch.observations)
                with torch.no_grad():
                    before = old.get_distribution(batch.observations)
                divergence = kl_divergence(now, before).reshape(len(actions), -1).sum(1)
                advantages = batch.advantages
                if self.normalize_advantage and len(advantages) > 1:
                    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
                log_prob = now.log_prob(actions)
                gain = (log_prob - batch.old_log_prob).exp() * advantages / self.temperature
                loss = ((divergence - gain) * (divergence.detach() <= most)).mean()
                errors = policy.predict_values(batch.observations).flatten() - batch.returns
                loss = loss + self.vf_coef * errors.square().mean()
                if self.ent_coef and (entropy := now.entropy()) is not None:
                    loss = loss - self.ent_coef * entropy.mean()
                policy.optimizer.zero_grad()
                torch.autograd.backward(loss)
                nn.utils.clip_grad_norm_(policy.parameters(), self.max_grad_norm)
                policy.optimizer.step()
                moved.append(divergence.mean().item())
            self._n_updates += 1
            if sum(moved) / len(moved) > most:
                break
