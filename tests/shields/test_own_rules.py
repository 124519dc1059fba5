"""`ActionFilter`, and the rules that a registry entry supplies."""

import gymnasium as gym
import numpy as np
import pytest

from masa_like import LabelCost, MasaLikeError, evaluate, make_env, make_vec_env, register_env
from masa_like.core.actions import as_action
from masa_like.plugins.registry import ENVIRONMENTS
from masa_like.shields import ActionFilter, ShieldRule
from tests.shields.test_look_ahead import (
    BRAKE,
    FULL_THROTTLE,
    PUSH,
    WALL,
    Car,
    brake,
    certified,
    executed,
    label_fn,
)
from tests.support import rollout

TASK = {"constraint": "cmdp", "horizon": 12, "cost_fn": LabelCost("wall"), "budget": 0}


def brake_if_close(obs, action):
    return BRAKE if obs[0] >= 6 else action


@pytest.mark.parametrize("fn", [brake_if_close, f"{__name__}:brake_if_close"])
def test_a_filter_is_counted_and_never_certified(fn):
    options = {"shield": ActionFilter(fn), "shield_kwargs": {"penalty": 1.0}}
    env = make_env(Car, label_fn=label_fn, **TASK, **options)
    infos = rollout(env, [PUSH] * 3)
    assert env.action_masks().tolist() == [True, False, False]
    assert env.step(PUSH)[1] == 2.0 - 1.0
    assert certified(infos) == {False}
    report = evaluate(env, lambda obs: PUSH, episodes=2)
    assert (report.interventions, report.expected_return.value) == (18, WALL - 1)


def test_a_filter_that_fails_is_still_judged():
    env = make_env(Car, label_fn=label_fn, **TASK, shield=ActionFilter(lambda obs, action: action))
    assert evaluate(env, lambda obs: PUSH, episodes=2).violations == 2


def clip_in_place(obs, action):
    return np.clip(action, -0.5, 0.5, out=action)


def test_vectors_stack_continuous_actions_across_a_reset():
    task = TASK | {"horizon": 1, "label_fn": lambda obs: set(), "num_envs": 2}
    envs = make_vec_env("Pendulum-v1", **task, shield=ActionFilter(clip_in_place))
    envs.reset(seed=0)
    actions = np.array([[0.1], [2.0]])
    stepped, reset = (envs.step(actions)[4]["shield"] for _ in range(2))
    assert stepped["executed"].tolist() == [[np.float32(0.1)], [0.5]]
    assert stepped["intervened"].tolist() == [False, True]
    assert reset["executed"].tolist() == [[0.0], [0.0]]
    assert actions.tolist() == [[0.1], [2.0]]


@pytest.mark.parametrize(
    ("space", "wrong"),
    [
        (gym.spaces.Discrete(3, start=-1), 2),
        (gym.spaces.Box(-1, 1, (2,)), [0.0, np.nan]),
        (gym.spaces.Box(-1, 1, (2,)), [0.0]),
        (gym.spaces.Box(-1, 1, (1,)), None),
        (gym.spaces.MultiDiscrete([2, 3]), [0.5, 1]),
        (gym.spaces.Dict(a=gym.spaces.Discrete(2), b=gym.spaces.MultiBinary(2)), {"a": 0}),
        (gym.spaces.Tuple([gym.spaces.Discrete(2), gym.spaces.Box(0, 1)]), (0,)),
    ],
)
def test_actions_of_any_space(space, wrong):
    assert space.contains(as_action(space, space.sample()))
    with pytest.raises(MasaLikeError, match="action"):
        as_action(space, wrong)


class Braking(ShieldRule):
    def filter(self, copies, proposed):
        return proposed if self.observation[0] < 3 else BRAKE


def own_rule(stack, bound):
    (part,) = stack.spec.constraints.parts
    return Braking(bound) if part.type == "cmdp" else None


def test_an_entrys_rule_serves_what_it_covers_and_its_backup_the_rest(monkeypatch):
    monkeypatch.setattr(ENVIRONMENTS, "_entries", dict(ENVIRONMENTS._entries))

    def plain_brake(obs):
        _, _ = obs  # The automaton's state is not in it.
        return BRAKE

    register_env("car", Car, label_fn=label_fn, backup=plain_brake, shield_rule=own_rule)
    del gym.registry["masa_like/car-v0"]
    infos = rollout(make_env("car", **TASK, shield=0), [PUSH] * 3)
    assert (executed(infos), certified(infos)) == ([PUSH, PUSH, BRAKE], {True})
    for env in (
        make_env("car", "ltl_safety", 12, formula="G !wall", shield=0),
        make_env("car", **TASK, shield=0, shield_kwargs={"backup": brake}),
    ):
        assert executed(rollout(env, [PUSH] * 12)) == FULL_THROTTLE


@pytest.mark.parametrize(
    ("shield", "options", "message"),
    [
        (ActionFilter(brake_if_close), {"backup": brake}, "backup would have no effect"),
        (ActionFilter(lambda obs, action: None), {}, "ActionFilter's action None"),
        (brake_if_close, {}, "or an ActionFilter"),
        (0, {"rule": lambda stack, bound: brake_if_close}, "must return a ShieldRule"),
    ],
)
def test_mistakes_are_refused(shield, options, message):
    with pytest.raises(MasaLikeError, match=message):
        rollout(make_env(Car, label_fn=label_fn, **TASK, shield=shield, shield_kwargs=options), [0])
