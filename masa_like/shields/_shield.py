"""The shield of a single environment."""

from collections.abc import Callable, Sequence

import numpy as np

from masa_like._arrays import Flags
from masa_like._checks import as_reward, real_number
from masa_like._gym import Action, Env, Observation, ResetOptions, ResetResult, StepResult
from masa_like.core import infos
from masa_like.core.actions import as_action, copied, every_action, no_action, same
from masa_like.errors import InvalidValueError, ResetNeededError
from masa_like.policies.forms import PolicyLike
from masa_like.shields._choice import Options, RuleMaker, choose_rule
from masa_like.shields.action_filter import ActionFilter
from masa_like.shields.rollouts import is_lost
from masa_like.stack.base import Effect, RecordedWrapper
from masa_like.stack.scan import Stack


class Shield(RecordedWrapper):
    """Passes an action if, after it, a backup policy still keeps the bound. Else the backup acts.

    So, whatever the policy, an episode ends unsatisfied with probability at most the bound.

    Args:
        env: A stack with a constraint.
        bound: The probability, True for the constraint's own `alpha`, or an `ActionFilter`.
        constraints: The names of the constraints to keep. By default, all.
        backup: With a finite model: "safest" (the default), "optimal", or a policy. Without one:
            a policy, which the shield runs ahead in a copy of the environment.
        until: From an observation to whether the backup is safe for ever from there. It ends a
            look-ahead early, on your word.
        lookahead: A cap on the steps looked ahead. It gives no guarantee.
        noisy: Whether steps draw random numbers. By default, a few simulated episodes tell.
        simulator: For an environment that cannot be copied, an object with `save(env)` and
            `restore(env, state)`. Both get the unwrapped environment.
        penalty: Taken from the reward at each intervention. `info["metrics"]` does not show it.
        rule: `rule(stack, bound)` returns the task's own `ShieldRule`, or None where it does not
            cover the constraints. `make_env` passes the registry's.
        default_backup: The task's own backup, for where there is no finite model and no `backup`.
            It sees observations without an automaton's state. `make_env` passes the registry's.

    Raises:
        InfeasibleError: If the backup itself does not keep the bound.
    """

    _effect = Effect.SHIELDS

    def __init__(
        self,
        env: Env,
        bound: float | bool | ActionFilter,
        *,
        constraints: Sequence[str] | None = None,
        backup: PolicyLike | None = None,
        until: Callable[[Observation], object] | str | None = None,
        lookahead: int | None = None,
        noisy: bool | None = None,
        simulator: object = None,
        penalty: float = 0.0,
        rule: RuleMaker | str | None = None,
        default_backup: PolicyLike | None = None,
    ) -> None:
        stack = Stack(env)
        options = Options(
            constraints, backup, until, lookahead, noisy, simulator, rule, default_backup
        )
        given = {name: value for name, value in vars(options).items() if value is not None}
        super().__init__(env, bound=bound, penalty=penalty, **given)
        penalty = real_number("penalty", penalty)
        if penalty and stack.meter is None:
            raise InvalidValueError(
                "Put RewardMonitor inside a shield with a penalty, so that returns leave it out."
            )
        self._rule = choose_rule(stack, bound, options)
        self._rule.penalty = penalty
        self._judge, self._actions = stack.judge, env.action_space
        self._marks = hasattr(env.unwrapped, "mark_intervention")
        self._running = self._refuted = False

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        self._running = False
        obs, info = self.env.reset(seed=seed, options=options)
        self._judge.interventions = 0
        self._rule.observation = obs
        self._rule.start(0, self._judge.observation, chosen=bool(options))
        self._running, self._refuted = True, False
        self._check_claim(ended=False)
        info["shield"] = self._report(no_action(self._actions), no_action(self._actions), False)
        return obs, info

    def step(self, action: Action) -> StepResult:
        if not self._running:
            raise ResetNeededError
        self._running = False
        rule, judge, proposed = self._rule, self._judge, as_action(self._actions, action)
        executed = as_action(self._actions, rule.filter(0, proposed), "shield's action")
        intervened = not same(proposed, executed)
        judge.interventions = (judge.interventions or 0) + intervened
        # A copy, as some environments clip an action in place.
        result = self.env.step(copied(executed))
        rule.confirm(result)
        if intervened and self._marks:
            self.unwrapped.mark_intervention()  # type: ignore[attr-defined]
        obs, reward, terminated, truncated, info = result
        if not (terminated or truncated):
            rule.observation = obs
            rule.arrive(0, judge.observation)
            self._running = True
        if judge.cost or not self._running:
            self._check_claim(ended=not self._running)
        info["shield"] = self._report(proposed, executed, intervened)
        if rule.penalty:
            return obs, as_reward(reward) - rule.penalty * intervened, terminated, truncated, info
        return result

    def action_masks(self) -> Flags:
        """Return which actions would pass untouched now. Between episodes, all are True."""
        count = len(every_action(self._actions))
        return self._rule.mask(0) if self._running else np.ones(count, np.bool_)

    def _check_claim(self, ended: bool) -> None:
        """One unsatisfied episode proves a rule wrong that claims a risk of 0."""
        if (bound := self._rule.bound) is not None and not bound.alpha:
            self._refuted |= is_lost(self._judge, self._rule.guarded, ended)

    def _report(self, proposed: Action, executed: Action, intervened: bool) -> infos.ShieldInfo:
        left = float(self._rule.risk_left[0])
        certified = bool(self._rule.certified[0]) and not self._refuted
        return infos.shield_info(proposed, executed, intervened, left, certified)
