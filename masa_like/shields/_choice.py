"""Choosing the kind of shield for a stack."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from masa_like._arrays import Floats
from masa_like._checks import function, one_of, whole_number
from masa_like._imports import load_reference
from masa_like.constraints import RiskBound
from masa_like.core.shield_rule import ShieldRule
from masa_like.errors import InvalidTypeError, InvalidValueError, NoModelError
from masa_like.policies.base import Policy
from masa_like.policies.forms import read_policy
from masa_like.policies.view import Choices, FiniteView
from masa_like.shields.action_filter import ActionFilter, Filtering
from masa_like.shields.allowance import Allowance, shield_bound
from masa_like.shields.look_ahead import Backup, LookAhead
from masa_like.shields.risk_table import RiskTable, computed_table
from masa_like.shields.sandbox import Sandbox
from masa_like.solvers.unrolled import Layer
from masa_like.stack.constraint import BaseConstraintEnv
from masa_like.stack.labelled import LabelledEnv
from masa_like.stack.scan import Stack
from masa_like.stack.time_limit import TimeLimit, horizon_of

RuleMaker = Callable[[Stack, RiskBound], ShieldRule | None]
_COMPUTED = ("safest", "optimal")
_LOOKING = ("until", "lookahead", "simulator")


@dataclass(frozen=True)
class Options:
    """The keywords of `Shield` that decide its rule."""

    backup: Any
    until: Any
    lookahead: Any
    simulator: Any
    rule: RuleMaker | str | None
    default_backup: object

    def given(self, *names: str) -> str:
        return ", ".join(name for name in names if getattr(self, name) is not None)


def choose_rule(stack: Stack, shield: object, options: Options) -> ShieldRule:
    """Take the task's own rule, or else that of a finite model, or else look ahead."""
    asked = options.given("backup", *_LOOKING)
    if isinstance(shield, ActionFilter):
        if asked:
            raise InvalidTypeError(f"With an ActionFilter, {asked} would have no effect.")
        return Filtering(shield, stack.env.action_space)
    bound = shield_bound(shield, stack.spec.constraints)
    stack.require_plain()
    if options.rule is not None and not asked:
        made = function("shield_rule", options.rule)(stack, bound)
        if isinstance(made, ShieldRule):
            return made
        if made is not None:
            raise InvalidTypeError(f"shield_rule must return a ShieldRule or None, not {made!r}.")
    try:
        _ = stack.finite
    except NoModelError as error:
        backup = options.default_backup if options.backup is None else options.backup
        if backup is None or (isinstance(backup, str) and backup in _COMPUTED):
            raise NoModelError(
                f"{error} Without a finite model, a shield needs a policy to fall back on: pass "
                "shield_kwargs={'backup': policy}. Or pass shield=ActionFilter(fn)."
            ) from error
        return _look_ahead(stack, bound, backup, options)
    if looking := options.given(*_LOOKING):
        raise InvalidTypeError(
            f"This task has a finite model, so the shield does not look ahead, and {looking} "
            "would have no effect."
        )
    return _allowance(stack, bound, "safest" if options.backup is None else options.backup)


def _allowance(stack: Stack, bound: RiskBound, backup: object) -> Allowance:
    if isinstance(backup, str) and backup in _COMPUTED:
        table = computed_table(stack.finite, bound if backup == "optimal" else None)
    else:
        table = _policy_table(stack.view, _policy(stack, backup))
    return Allowance(table, bound, judge=stack.judge)


def _policy_table(view: FiniteView, policy: Policy) -> RiskTable:
    """Return the table of a user's policy, which is asked about all but terminal states."""
    model = view.task.model
    live = np.flatnonzero(~model.terminal)

    def chances(step: int, layer: Layer) -> Floats:
        table = np.full((model.n_states, len(layer), model.n_actions), 1 / model.n_actions)
        states, memories = live.repeat(len(layer)), np.tile(np.arange(len(layer)), len(live))
        choices = Choices(view, step, states, layer.memories, memories)
        table[states, memories] = policy.probabilities(choices)
        return table

    table = RiskTable(view.task, "a given policy", chances)
    policy.confirm()
    return table


def _look_ahead(stack: Stack, bound: RiskBound, backup: object, options: Options) -> LookAhead:
    env = stack.constrained
    horizon = horizon_of(env)
    if horizon is None or horizon != stack.spec.horizon:
        raise InvalidValueError("Looking ahead needs a horizon. Put a TimeLimit innermost.")
    ours = [
        layer
        for layer in stack.layers[stack.layers.index(env) :]
        # A subclass of the user's may keep anything.
        if isinstance(layer, BaseConstraintEnv | LabelledEnv | TimeLimit)
        and type(layer).__module__.startswith("masa_like.")
    ]
    flat = [*ours, stack.judge, stack.spec.labeller]
    until = None if options.until is None else function("until", options.until)
    cap = None if options.lookahead is None else whole_number("lookahead", options.lookahead)
    falling_back = Backup(_policy(stack, backup), options.backup is not None, until, cap)
    sandbox = Sandbox(env, flat, _loaded(options.simulator))
    return LookAhead(bound, env, stack.judge, sandbox, falling_back, horizon)


def _policy(stack: Stack, backup: Any) -> Policy:
    if isinstance(backup := _loaded(backup), str):
        one_of("backup", backup, (*_COMPUTED, "uniform"))
    return read_policy(backup, stack, stack.spec.horizon)


def _loaded(value: object) -> Any:
    return load_reference(value) if isinstance(value, str) and ":" in value else value
