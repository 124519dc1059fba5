"""TRPO-Lagrangian and CPO."""

import math
from copy import copy
from functools import partial

import torch
from gymnasium import spaces
from sb3_contrib import TRPO
from sb3_contrib.common.utils import conjugate_gradient_solver, flat_grad
from stable_baselines3.common.distributions import kl_divergence
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from masa_like.errors import InvalidValueError
from masa_like.learners._on_policy import OnPolicyCosts
from masa_like.learners.base import Options

_MARGIN_RATE = 0.25


class TRPOLagrangian(OnPolicyCosts, TRPO):
    """TRPO on the reward's advantage minus a multiplier times each cost's.

    Ray, Achiam and Amodei (2019), "Benchmarking Safe Exploration in Deep Reinforcement Learning",
    with multipliers under PID control (Stooke, Achiam and Abbeel, 2020).
    """

    @classmethod
    def defaults(cls, copies: int, horizon: int | None, given: Options) -> Options:
        own = {"n_critic_updates": 3, "cg_max_steps": 10}
        return super().defaults(copies, horizon, {**own, **given})

    def train(self) -> None:
        self._price_advantages()
        TRPO.train(self)
        self._keep_spread()


class CPO(TRPOLagrangian):
    """Takes the best step within a trust region that a linear model of the cost allows.

    Achiam, Held, Tamar and Abbeel (2017), "Constrained Policy Optimization". It takes one
    constraint, and has no multiplier.

    A step that is fitted to a sample lowers the true cost by less than the model says, and so the
    cost would rest far over the bound. A margin that adds up the excess makes up for that.
    """

    _margin = 0.0

    def _setup_model(self) -> None:
        if (count := len(self.controller.bounds)) != 1:
            raise InvalidValueError(
                f"CPO keeps to one constraint, but was given {count}. Use TRPO-Lagrangian."
            )
        super()._setup_model()
        self.controller.moves = False

    def train(self) -> None:
        policy, buffer, every = self.policy, self.rollout_buffer, self.sub_sampling_factor
        policy.set_training_mode(True)
        costs = self._cost_advantages(self.cost_critic).flatten()  # type: ignore[arg-type]
        rewards = self._rows(buffer.advantages)
        advantages = torch.stack([rewards - rewards.mean(), costs - costs.mean()])[:, ::every]
        seen, actions = self._rows(buffer.observations), self._rows(buffer.actions)[::every]
        seen = {k: v[::every] for k, v in seen.items()} if isinstance(seen, dict) else seen[::every]
        is_discrete = isinstance(self.action_space, spaces.Discrete)
        actions = actions.flatten() if is_discrete else actions.float()
        with torch.no_grad():
            old = copy(policy.get_distribution(seen))
            old_log_prob = old.log_prob(actions)

        def changes() -> tuple[Tensor, Tensor, Tensor]:
            """Return the mean gain in reward and in cost, and the distance from the old policy."""
            now = policy.get_distribution(seen)
            ratios = (now.log_prob(actions) - old_log_prob).exp()
            reward, cost = (advantages * (ratios - 1.0)).mean(1)
            return reward, cost, kl_divergence(now, old).mean()

        reward, cost, divergence = changes()
        weights, g, slope, _ = self._compute_actor_grad(divergence, reward)
        b, measured = flat_grad(cost, weights, retain_graph=True), self._excess()
        curvature = partial(self.hessian_vector_product, weights, slope)
        inverse_g, inverse_b = (
            conjugate_gradient_solver(curvature, x, self.cg_max_steps) for x in (g, b)
        )
        # No step can lower the cost by more than this, so a greater margin would only wind up.
        most = math.sqrt(2.0 * self.target_kl * max(float(b @ inverse_b), 0.0))
        self._margin = min(max(self._margin + _MARGIN_RATE * measured, 0.0), most)
        excess = measured + self._margin
        step = constrained_step(g, b, inverse_g, inverse_b, excess, self.target_kl)
        with torch.no_grad():
            start = parameters_to_vector(weights)
            for tried in range(self.line_search_max_iter):
                share = self.line_search_shrinking_factor**tried
                vector_to_parameters(start + share * step, weights)
                reward, cost, divergence = changes()
                gains = excess > 0.0 or reward > 0.0
                if gains and cost <= max(-excess, 0.0) and divergence <= self.target_kl:
                    break
            else:
                vector_to_parameters(start, weights)
        self._fit_values(weights)
        self._keep_spread()
        self._n_updates += 1

    def _excess(self) -> float:
        """Return by how much this update should lower the cost of a step, in the critic's units."""
        (gauge,), (unit,) = self.controller.gauges.values(), self._cost_units
        if (last := gauge.last) is None or not unit:
            return -math.inf
        excess = (last.mean - gauge.aim(last)) * last.episodes / last.steps / unit
        # Long episodes span many updates, and tell of them late. Each then does its share.
        updates = max(last.steps / (self.n_steps * self.n_envs), 1.0)
        return float(excess / (2.0 * updates - 1.0))

    def _fit_values(self, of_actor: list[torch.nn.Parameter]) -> None:
        optimizer = self.policy.optimizer
        self._update_learning_rate(optimizer)
        for _ in range(self.n_critic_updates):
            for batch in self.rollout_buffer.get(self.batch_size):
                errors = self.policy.predict_values(batch.observations).flatten() - batch.returns
                optimizer.zero_grad()
                torch.autograd.backward(errors.square().mean())
                for shared in of_actor:  # Or the policy would leave its trust region.
                    shared.grad = None
                optimizer.step()


def constrained_step(
    g: Tensor, b: Tensor, inverse_g: Tensor, inverse_b: Tensor, c: float, delta: float
) -> Tensor:
    """Return the x with the greatest g·x, where c + b·x ≤ 0 and x·Hx / 2 ≤ delta.

    The inverses are H⁻¹g and H⁻¹b. If no x meets both, it is the one with the least b·x.
    """
    q, r, s = (float(x @ y) for x, y in ((g, inverse_g), (b, inverse_g), (b, inverse_b)))
    free = math.sqrt(2.0 * delta / q) if q > 0.0 else 0.0
    if c + free * r <= 0.0 or s <= 0.0:
        return free * inverse_g
    if (room := 2.0 * delta - c * c / s) <= 0.0:
        return -math.sqrt(2.0 * delta / s) * inverse_b
    # To the constraint's plane by the shortest way, and then along it as far as is allowed.
    along = math.sqrt(room / rest) if (rest := q - r * r / s) > 1e-6 * q else 0.0
    return -c / s * inverse_b + along * (inverse_g - r / s * inverse_b)
