"""The shield of a single environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from masa_like._arrays import Flags
from masa_like._checks import checked_index, known_keywords
from masa_like._gym import Env, ResetOptions, ResetResult, StepResult
from masa_like.core import infos
from masa_like.core.infos import NO_ACTION
from masa_like.errors import ResetNeededError
from masa_like.shields.allowance import Allowance, shield_bound
from masa_like.shields.rule import ShieldRule
from masa_like.wrappers.base import Effect, RecordedWrapper
from masa_like.wrappers.stack import StackView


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

    _effect = Effect.SHIELDS

    def __init__(self, env: Env, bound: float | bool) -> None:
        super().__init__(env, bound=bound)
        stack = StackView(env)
        task, self._tracker = stack.task, stack.tracker
        stack.require_plain()
        self._rule: ShieldRule = Allowance(
            task, shield_bound(bound, task.constraints), tracker=self._tracker
        )
        self._n_actions = task.model.n_actions
        self._running = False

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        self._running = False
        obs, info = self.env.reset(seed=seed, options=options)
        self._tracker.interventions = 0
        self._rule.start(0, int(self._tracker.observation), chosen=bool(options))
        self._running = True
        info["shield"] = self._report(NO_ACTION, NO_ACTION)
        return obs, info

    def step(self, action: Any) -> StepResult:
        if not self._running:
            raise ResetNeededError
        self._running = False
        tracker, proposed = self._tracker, checked_index("action", action, self._n_actions)
        executed = int(self._rule.filter(0, proposed))
        tracker.interventions = (tracker.interventions or 0) + (executed != proposed)
        result = self.env.step(executed)
        if not (result[2] or result[3]):
            self._rule.arrive(0, int(tracker.observation))
            self._running = True
        result[4]["shield"] = self._report(proposed, executed)
        return result

    def action_masks(self) -> Flags:
        """Return which actions would pass untouched now. Between episodes, all are True."""
        return self._rule.mask(0) if self._running else np.ones(self._n_actions, np.bool_)

    def _report(self, proposed: int, executed: int) -> infos.ShieldInfo:
        left = float(self._rule.risk_left[0])
        return infos.shield_info(
            proposed, executed, executed != proposed, left, bool(self._rule.certified[0])
        )


def shielded(env: Env, shield: Any, options: Mapping[str, Any], backup: Any, rule: Any) -> Shield:
    """Add `make_env`'s shield. `backup` and `rule` are the registry entry's, and may be lazy."""
    known_keywords("shield_kwargs", Shield, options)
    return Shield(env, shield, **options)
