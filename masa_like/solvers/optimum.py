"""The best policy that meets the bounds, by column generation (Dantzig and Wolfe, 1960).

The optimum mixes at most one deterministic policy more than there are bounds. Each round prices
the bounds from the best mixture so far, and backward induction finds the policy that is best at
those prices. Its gain over the mixture bounds the distance to the optimum.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from masa_like._arrays import Floats, Indices
from masa_like.constraints import CostBound, RiskBound
from masa_like.constraints.named import FiniteTask
from masa_like.errors import InfeasibleError, LimitError
from masa_like.solvers._mixture import Mixture
from masa_like.solvers.product import Chooser, Objective, Product, Totals
from masa_like.solvers.unrolled import Unrolled

_GAP = 1e-10
_MOST_ROUNDS = 2_000
# Aim a hair inside the bounds, so that rounding cannot cross them. Bounds that equal the least
# achievable get a second try a hair outside, well within the tolerance of a verdict.
_MARGINS = (1 - 1e-12, 1 + 1e-11)

_Actions = list[NDArray[np.integer]]


@dataclass(frozen=True)
class Optimum:
    """An optimal policy: at each step, [state, memory, action] probabilities."""

    value: float
    unrolled: Unrolled
    probabilities: list[Floats]
    visited: list[NDArray[np.bool_]]


def constrained_optimum(task: FiniteTask, risk: RiskBound | None = None) -> Optimum:
    """Return the best policy under the task's bounds, or else under one `risk` of any failure."""
    return _PriceSearch(task, risk).run()


class _PriceSearch:
    def __init__(self, task: FiniteTask, risk: RiskBound | None) -> None:
        self._constraints, self._joint = task.constraints, risk is not None
        self._bounds = [part.bound for part in task.constraints.parts] if risk is None else [risk]
        self._on_cost = np.array([isinstance(bound, CostBound) for bound in self._bounds])
        self._limits = np.array([bound.limit for bound in self._bounds])
        tracked = None if self._joint else np.flatnonzero(~self._on_cost).tolist()
        self._product = Product(task, tracked, stored=True)
        self._forbidden: dict[int, NDArray[np.bool_]] = {}

    def run(self) -> Optimum:
        product, alone = self._product, map(self._objective, np.eye(len(self._bounds)))
        least = [float(product.model.initial @ product.least(each)) for each in alone]
        if not all(bound.admits(value) for bound, value in zip(self._bounds, least, strict=True)):
            raise self._infeasible(least)
        if not self._forbid_what_breaks_zero_bounds():
            raise self._infeasible(least)
        # Each policy found, as the prices that give it, with its return and usage.
        found: list[tuple[list[float], float, list[float]]] = []
        for margin in _MARGINS:
            mixture = Mixture((self._limits * margin).tolist())
            for _, reward, usage in found:
                mixture.add(reward, usage)
            self._improve(mixture, found)
            if mixture.feasible:
                return self._blend([(found[at][0], share) for at, share in mixture.weights.items()])
        raise self._infeasible(least)

    def _improve(
        self, mixture: Mixture, found: list[tuple[list[float], float, list[float]]]
    ) -> None:
        for _ in range(_MOST_ROUNDS):
            prices, before = mixture.prices, mixture.value
            totals = self._product.totals(self._chooser(self._best_at(prices)))
            usage = self._usage(totals)
            found.append((prices, totals.reward, usage))
            gain = mixture.add(totals.reward, usage)
            if gain <= _GAP * max(1.0, abs(totals.reward)) or mixture.hopeless(before + gain):
                return
        raise LimitError(f"The optimum was not reached in {_MOST_ROUNDS:,} rounds.")

    def _usage(self, totals: Totals) -> list[float]:
        if self._joint:
            return [totals.any_failure]
        return list(map(float, np.where(self._on_cost, totals.costs, totals.failures)))

    def _objective(self, prices: Floats, reward: float = 0.0) -> Objective:
        if self._joint:
            return self._product.objective(reward=reward, any_failure=float(prices[0]))
        return Objective(reward, prices * self._on_cost, prices * ~self._on_cost)

    def _forbid_what_breaks_zero_bounds(self) -> bool:
        """No finite price enforces a bound of 0, so rule out actions. Return if that can work."""
        if self._limits.all():
            return True

        def safest(step: int, usage: Floats) -> Floats:
            least: Floats = usage.min(axis=1)
            self._forbidden[step] = usage > least[:, None]
            return least

        start_usage = self._product.backward(self._objective(1.0 * (self._limits == 0)), safest)
        return not start_usage[self._product.model.initial > 0].any()

    def _best_at(self, prices: Sequence[float]) -> _Actions:
        """Return the [state, memory] actions, step by step, that are best at these prices."""
        actions: _Actions = []
        dtype = np.min_scalar_type(self._product.model.n_actions)

        def cheapest(step: int, loss: Floats) -> Floats:
            if self._forbidden:
                loss[self._forbidden[step]] = np.inf
            best = loss.argmin(axis=1)
            actions.append(best.astype(dtype))
            return np.take_along_axis(loss, best[:, None], axis=1)[:, 0]

        self._product.backward(self._objective(np.array(prices), reward=-1.0), cheapest)
        return actions[::-1]

    def _chooser(self, actions: _Actions) -> Chooser:
        one_hot = np.eye(self._product.model.n_actions)

        def choose(step: int, states: Indices, memories: Indices) -> Floats:
            return one_hot[actions[step][states, memories]]

        return choose

    def _blend(self, shares: list[tuple[list[float], float]]) -> Optimum:
        """Turn a mixture of policies into one randomised policy with the same visits."""
        product, zeros = self._product, np.zeros(self._product.n_parts)
        tables = [self._best_at(prices) for prices, _ in shares]
        totals = [Totals(0.0, zeros.copy(), zeros.copy()) for _ in shares]
        weights = np.array([share for _, share in shares])
        sweeps = map(product.forward, map(self._chooser, tables), totals)
        probabilities, visited = [], []
        for step, taken in enumerate(zip(*sweeps, strict=True)):
            flow = np.tensordot(weights, taken, 1).transpose(0, 2, 1)
            mass = flow.sum(axis=2, keepdims=True)
            # Where it never goes, it acts as the heaviest policy of the mixture would.
            fallback = np.eye(product.model.n_actions)[tables[weights.argmax()][step]]
            probabilities.append(np.divide(flow, mass, out=fallback, where=mass > 0))
            visited.append(mass[..., 0] > 0)
        value = float(weights @ [each.reward for each in totals])
        return Optimum(value, product.unrolled, probabilities, visited)

    def _infeasible(self, least: list[float]) -> InfeasibleError:
        if self._joint or not self._constraints.named:
            return InfeasibleError(
                f"No policy has {self._bounds[0]}: the least achievable is {least[0]:.9g}.",
                least[0],
            )
        each = "; ".join(
            f"{name!r} asks for {part.bound}, and alone the least achievable is {value:.9g}"
            for (name, part), value in zip(self._constraints.items(), least, strict=True)
        )
        return InfeasibleError(f"No policy meets all the bounds at once: {each}.")
