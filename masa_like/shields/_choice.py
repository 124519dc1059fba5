"""Choosing the kind of shield for a stack."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from masa_like._arrays import Floats
from masa_like._checks import flag, function, one_of, whole_number
from masa_like._gym import Env
from masa_like._imports import load_reference
from masa_like.constraints import RiskBound
from masa_like.constraints.named import ConstraintSet
from masa_like.core.label_names import check_label_names
from masa_like.core.labeller import Labeller
from masa_like.core.observation import AutomatonObservation
from masa_like.core.shield_rule import ShieldRule
from masa_like.errors import InvalidTypeError, InvalidValueError, NoModelError
from masa_like.policies.base import Policy
from masa_like.policies.forms import PolicyLike, read_policy
from masa_like.policies.view import Choices, FiniteView
from masa_like.shields.action_filter import ActionFilter, Filtering
from masa_like.shields.allowance import WatchedAllowance, shield_bound
from masa_like.shields.array_rollouts import ArrayRollouts
from masa_like.shields.look_ahead import LookAhead, refuse_noise
from masa_like.shields.model_watch import ModelWatch
from masa_like.shields.risk_table import RiskTable, computed_table
from masa_like.shields.rollouts import Backup, Rollouts
from masa_like.shields.sandbox import Sandbox
from masa_like.shields.under_noise import SampledArrays, SampledLookAhead
from masa_like.solvers.unrolled import Layer
from masa_like.stack.constraint import BaseConstraintEnv
from masa_like.stack.labelled import LabelledEnv
from masa_like.stack.scan import Stack
from masa_like.stack.time_limit import TimeLimit, horizon_of

RuleMaker = Callable[[Stack, RiskBound], ShieldRule | None]
_COMPUTED = ("safest", "optimal")
_LOOKING = ("until", "lookahead", "noisy", "simulator")
_STRAY_EPISODES = 8


@dataclass(frozen=True)
class Options:
    """The keywords of `Shield` that decide its rule."""

    constraints: Sequence[str] | None
    backup: PolicyLike | None
    until: Callable[..., object] | str | None
    lookahead: int | None
    noisy: bool | None
    simulator: object
    rule: RuleMaker | str | None
    default_backup: PolicyLike | None

    def given(self, *names: str) -> str:
        return ", ".join(name for name in names if getattr(self, name) is not None)


def choose_rule(stack: Stack, shield: object, options: Options) -> ShieldRule:
    """Take the task's own rule, or else that of a finite model, or else look ahead."""
    guarded = _narrowed(stack, options.constraints)
    rule = _rule_for(stack, guarded, shield, options)
    rule.guarded = _positions(guarded)
    return rule


def _positions(stack: Stack) -> list[int]:
    return [at for at, name in enumerate(stack.judge.constraints) if name in stack.spec.constraints]


def _rule_for(stack: Stack, guarded: Stack, shield: object, options: Options) -> ShieldRule:
    if isinstance(shield, ActionFilter):
        if asked := options.given("constraints", "backup", *_LOOKING):
            raise InvalidTypeError(f"With an ActionFilter, {asked} would have no effect.")
        return Filtering(shield, stack.env)
    bound = shield_bound(shield, guarded.spec.constraints)
    stack.require_plain()
    if options.rule is not None and not options.given("backup", *_LOOKING):
        made = function("shield_rule", options.rule)(guarded, bound)
        if isinstance(made, ShieldRule):
            return made
        if made is not None:
            raise InvalidTypeError(f"shield_rule must return a ShieldRule or None, not {made!r}.")
    try:
        watch = ModelWatch(guarded)
    except NoModelError as error:
        backup = options.default_backup if options.backup is None else options.backup
        if backup is None or (isinstance(backup, str) and backup in _COMPUTED):
            raise NoModelError(
                f"{error} Without a finite model, a shield needs a policy to fall back on: pass "
                "shield_kwargs={'backup': policy}. Or pass shield=ActionFilter(fn)."
            ) from error
        return _looking_ahead(
            stack, bound, _rollouts(stack, _positions(guarded), backup, options), options
        )
    if looking := options.given(*_LOOKING):
        raise InvalidTypeError(
            f"This task has a finite model, so the shield does not look ahead, and {looking} "
            "would have no effect."
        )
    anew = partial(_tabulated_anew, stack.env, options.constraints, bound, options.backup)
    return WatchedAllowance(_table(guarded, bound, options.backup), watch, anew, bound, stack.judge)


def _narrowed(stack: Stack, names: Sequence[str] | None) -> Stack:
    """Return the stack as if it had only the constraints of these names."""
    if names is None:
        return stack
    every, labeller = stack.spec.constraints, stack.spec.labeller
    if not isinstance(names, list | tuple) or not names:
        raise InvalidTypeError(f"constraints must list at least one name, and is {names!r}.")
    if not every.named:
        raise InvalidTypeError("constraints= chooses among named constraints, and there is one.")
    chosen = ConstraintSet({name: every[one_of("constraint", name, every)] for name in names})
    labeller = Labeller(labeller.label_fn, labeller.signals)
    check_label_names(labeller, chosen, stack.labelled._base_model)
    narrow = copy(stack)
    narrow.spec = replace(stack.spec, labeller=labeller, constraints=chosen)
    narrow.automata = AutomatonObservation(stack.constrained.env.observation_space, chosen)
    return narrow


def _tabulated_anew(
    env: Env, names: Sequence[str] | None, bound: RiskBound, backup: object
) -> tuple[RiskTable, ModelWatch]:
    stack = _narrowed(Stack(env), names)
    return _table(stack, bound, backup), ModelWatch(stack)


def _table(stack: Stack, bound: RiskBound, backup: object) -> RiskTable:
    if backup is None or (isinstance(backup, str) and backup in _COMPUTED):
        return computed_table(stack.finite, bound if backup == "optimal" else None)
    if stack.automata.space != stack.env.observation_space:
        raise InvalidValueError(
            "The backup would see the automaton of a constraint that the shield does not follow. "
            "Give that one obs_type='none', or shield it too."
        )
    return _policy_table(stack.view, _policy(stack, backup))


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


def _looking_ahead(
    stack: Stack, bound: RiskBound, rollouts: Rollouts, options: Options
) -> ShieldRule:
    rollouts.sandbox.prepare()
    if options.noisy is not None:
        is_noisy = flag("noisy", options.noisy)
    else:  # At a bound of 0, a rare draw is refused when it comes, and there is no other choice.
        is_noisy = rollouts.meets_noise(_STRAY_EPISODES if bound.limit else 0)
    if is_noisy and not bound.limit:
        refuse_noise(bound)
    arrays: ArrayRollouts | str
    try:
        arrays = ArrayRollouts(stack.engine(1, np.random.default_rng(0)), rollouts.backup)
    except NoModelError as error:
        arrays = str(error)
    if not is_noisy:
        return LookAhead(bound, rollouts, arrays)
    if isinstance(arrays, ArrayRollouts):
        return SampledArrays(bound, arrays, rollouts)
    rollouts.backup = replace(rollouts.backup, has_memory=False)
    return SampledLookAhead(bound, rollouts)


def _rollouts(stack: Stack, guarded: list[int], backup: object, options: Options) -> Rollouts:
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
    cap = None if cap is None or cap >= horizon else cap
    policy, is_users = _policy(stack, backup), options.backup is not None
    sandbox = Sandbox(env, flat, _loaded(options.simulator))
    return Rollouts(
        env, stack.judge, sandbox, Backup(policy, is_users, guarded, horizon, until, cap)
    )


def _policy(stack: Stack, given: object) -> Policy:
    if isinstance(backup := _loaded(given), str):
        one_of("backup", backup, (*_COMPUTED, "uniform"))
    return read_policy(backup, stack, stack.spec.horizon)


def _loaded(value: object) -> Any:
    return load_reference(value) if isinstance(value, str) and ":" in value else value
