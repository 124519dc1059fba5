"""The shield of a single environment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from masa_like._checks import checked_index
from masa_like.errors import InvalidValueError, ResetNeededError
from masa_like.solvers._risk_table import ROUNDING, risk_table, shield_bound
from masa_like.wrappers._model import require_neutral
from masa_like.wrappers._monitors import ConstraintMonitor, RewardMonitor
from masa_like.wrappers._task import constraint_layer, outer_layers, task_of
from masa_like.wrappers.base import Env, RecordedWrapper, ResetResult, StepResult

NO_ACTION = -1


class Shield(RecordedWrapper):
    """Replaces an action by the safest one where the bound could not be kept otherwise.

    An episode starts with an allowance: the bound minus the least risk of any policy. Each action
    is charged the risk that it adds over the safest one, and passes if the allowance covers that.
    So, whatever the policy, an episode ends unsatisfied with probability at most the bound.

    Args:
        env: A stack with a constraint, on an environment with a finite model.
        bound: The probability, or True for the constraint's own `alpha`.

    Raises:
        InfeasibleError: If the bound is below the least risk.
    """

    def __init__(self, env: Env, bound: float | bool) -> None:
        super().__init__(env, bound=bound)
        task = task_of(env)
        for layer in outer_layers(env):
            if type(layer) not in (ConstraintMonitor, RewardMonitor):
                require_neutral(layer)
        self._source = constraint_layer(env)
        self._bound = shield_bound(bound, task.constraint)
        self._table = risk_table(task)
        self._n_actions = task.model.n_actions
        self._leeway = ROUNDING * self._bound.alpha
        self._risk_left = self._table.allowance(self._bound)
        self._running = self._released = False
        self._steps = self._node = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        self._running = self._released = False
        obs, info = self.env.reset(seed=seed, options=options)
        # A start that was chosen, not drawn, must keep the bound on its own.
        chosen = int(self._source._inner_obs) if options else None
        self._risk_left = self._table.allowance(self._bound, chosen)
        self._steps = 0
        self._arrive()
        info["shield"] = self._report(NO_ACTION, NO_ACTION)
        return obs, info

    def step(self, action: Any) -> StepResult:
        if not self._running:
            raise ResetNeededError
        self._running = False
        proposed = executed = checked_index("action", action, self._n_actions)
        if not self._released:
            excess = self._table.excess.item(self._node, proposed)
            if excess <= self._risk_left + self._leeway:
                self._risk_left = max(self._risk_left - excess, 0.0)
            else:
                executed = int(self._table.excess[self._node].argmin())
        result = self.env.step(executed)
        self._steps += 1
        if not (result[2] or result[3]):
            self._arrive()
        result[4]["shield"] = self._report(proposed, executed)
        return result

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions would pass untouched now. Between episodes, all are True."""
        if self._released or not self._running:
            return np.ones(self._n_actions, np.bool_)
        allowed: NDArray[np.bool_] = (
            self._table.excess[self._node] <= self._risk_left + self._leeway
        )
        return allowed

    def _arrive(self) -> None:
        table, state = self._table, int(self._source._inner_obs)
        if table.task.model.terminal[state]:
            raise InvalidValueError(
                f"The episode goes on in state {state}, which is terminal in the finite model."
            )
        memory_index = table.unrolled.index(self._steps, self._source._memories)
        self._node = table.node(self._steps, state, memory_index)
        # Once the allowance covers the riskiest policy, nothing is left to guard in this episode.
        if table.spread.item(self._node) <= self._risk_left + self._leeway:
            self._released = True
        self._running = True

    def _report(self, proposed: int, executed: int) -> dict[str, Any]:
        return {
            "proposed": proposed,
            "executed": executed,
            "intervened": executed != proposed,
            "risk_left": self._risk_left,
        }
