import copy
import pickle
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from masa_like import InvalidValueError, MasaLikeWarning, make_constraint, make_env
from masa_like._gym import layers
from masa_like.envs.tabular.colour_grid_world import ColourGridWorld, cost_fn, label_fn
from masa_like.wrappers import (
    BaseConstraintEnv,
    ConstraintMonitor,
    ConstraintPersistentObsWrapper,
    ConstraintPersistentWrapper,
    CumulativeCostEnv,
    LabelledEnv,
    RewardMonitor,
    TimeLimit,
    get_wrapped,
    is_wrapped,
)
from tests.support import Scripted, rollout


def labelled():
    return LabelledEnv(TimeLimit(ColourGridWorld(), 5), label_fn)


def by_hand():
    constrained = CumulativeCostEnv(labelled(), cost_fn=cost_fn, budget=0.0)
    return RewardMonitor(ConstraintMonitor(constrained))


def test_the_factory_builds_the_stack_that_one_builds_by_hand():
    made = make_env("colour_grid_world", "cmdp", 5, label_fn=label_fn, cost_fn=cost_fn, budget=0.0)
    assert [type(layer) for layer in layers(made)] == [type(layer) for layer in layers(by_hand())]
    infos = rollout(made, [2] * 5, seed=1)
    assert infos == rollout(by_hand(), [2] * 5, seed=1)
    assert infos[4] == {
        "labels": {"blue"},
        "cost": 1.0,
        "constraint": {"type": "cmdp", "step": {"cost": 1.0, "violation": 1.0, "cum_cost": 1.0}},
        "metrics": {"step": {"reward": 0.0}},
    }
    assert infos[5]["constraint"]["episode"] == {"cum_cost": 1.0, "satisfied": 0.0}
    assert infos[5]["metrics"]["episode"] == {"ep_reward": 0.0, "ep_length": 5}


def test_metrics_are_python_floats_whatever_the_environment_gives():
    base = Scripted(reward=np.float32(1))
    env = make_env(base, "cmdp", 1, label_fn=lambda o: ["x"], cost_fn=len, budget=5)
    info = rollout(env, [0])[-1]
    assert type(info["labels"]) is frozenset
    assert type(info["metrics"]["episode"].pop("ep_length")) is int
    groups = [info[key][part] for key in ("constraint", "metrics") for part in ("step", "episode")]
    assert {type(value) for group in groups for value in group.values()} == {float}


def test_infos_stay_apart_when_the_environment_reuses_one_dict():
    shared = {}
    base = Scripted(infos=[shared] * 4)
    env = make_env(base, "cmdp", 3, label_fn=lambda t: {str(t)}, cost_fn=len, budget=9)
    infos = rollout(env, [0] * 3)
    assert shared == {}
    assert [info["labels"] for info in infos] == [{"0"}, {"1"}, {"2"}, {"3"}]
    assert [info["constraint"]["step"]["cum_cost"] for info in infos] == [1, 2, 3, 4]


def test_attributes_persist_across_other_libraries_wrappers():
    foreign = gym.wrappers.RecordEpisodeStatistics
    constrained = CumulativeCostEnv(gym.Wrapper(labelled()), cost_fn=cost_fn, budget=0.0)
    env = RewardMonitor(foreign(ConstraintMonitor(gym.Wrapper(constrained))))
    ours = [layer for layer in layers(env) if isinstance(layer, ConstraintPersistentWrapper)]
    constraint = constrained._constraint
    assert constraint.type == "cmdp"
    assert [(layer._constraint, layer.cost_fn, layer.label_fn) for layer in ours] == [
        *[(constraint, cost_fn, label_fn)] * 3,
        (None, None, label_fn),
        (None, None, None),
    ]
    assert rollout(env, [2] * 5, seed=1)[-1]["constraint"]["episode"]["satisfied"] == 0.0


def test_an_observation_wrapper_applies_get_obs_on_reset_and_step():
    class Shifted(ConstraintPersistentObsWrapper):
        def _get_obs(self, obs):
            return obs + 100

    env = Shifted(by_hand())
    assert (env.reset(seed=1)[0], env.step(2)[0], env.cost_fn) == (100, 109, cost_fn)
    with pytest.raises(NotImplementedError, match="_get_obs"):
        ConstraintPersistentObsWrapper(by_hand()).reset()


def test_searches_follow_env_and_venv_and_stop_on_a_cycle():
    class Holder:
        pass

    outer, stack = Holder(), by_hand()
    outer.venv = stack
    assert get_wrapped(outer, BaseConstraintEnv) is stack.env.env
    assert is_wrapped(outer, gym.wrappers.TimeLimit)
    first, second = Holder(), Holder()
    first.env, second.venv = second, first
    assert not is_wrapped(first, LabelledEnv)
    assert get_wrapped(first, LabelledEnv) is None


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize(
    "make",
    [
        by_hand,
        lambda: make_env("colour_grid_world"),
        lambda: make_env("bridge_crossing", horizon=30, shield=True),
        lambda: gym.make("masa_like/media_streaming-v0", constraint="prob", alpha=0.1),
        lambda: make_env("FrozenLake-v1", "cmdp", label_fn=label_fn, cost_fn=cost_fn, budget=1),
    ],
)
def test_the_stack_passes_check_env_and_its_copies_go_on_alike(make):
    env = make()
    check_env(env)
    env.reset(seed=3)
    env.step(0)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = env.step(0)
    assert [each.step(0) for each in copies] == [expected] * 2


def test_layers_in_the_wrong_order_are_refused():
    with pytest.raises(InvalidValueError, match="LabelledEnv first"):
        CumulativeCostEnv(ColourGridWorld(), cost_fn, 0.0)
    with pytest.raises(InvalidValueError, match="no constraint to report"):
        ConstraintMonitor(labelled())
    with pytest.raises(InvalidValueError, match="already has a constraint"):
        BaseConstraintEnv(by_hand(), make_constraint("cmdp", cost_fn=cost_fn, budget=9))
    with pytest.warns(MasaLikeWarning, match="no verdict"):
        TimeLimit(by_hand(), 2)


class Rewrites(gym.Wrapper):
    def __init__(self, env, rewrite):
        super().__init__(env)
        self.rewrite = rewrite

    def step(self, action):
        *result, info = self.env.step(action)
        return *result, self.rewrite(info)


def test_a_wrapper_in_between_cannot_hide_a_cost():
    blinded = CumulativeCostEnv(Rewrites(labelled(), lambda info: {}), cost_fn, 0.0)
    with pytest.raises(InvalidValueError, match="dropped them"):
        rollout(blinded, [2])
    constrained = CumulativeCostEnv(labelled(), cost_fn, 0.0)
    env = ConstraintMonitor(Rewrites(constrained, lambda info: info | {"cost": 0.0}))
    episode = rollout(env, [2] * 5, seed=1)[-1]["constraint"]["episode"]
    assert episode == {"cum_cost": 1.0, "satisfied": 0.0}


def test_the_persistent_attributes_come_from_any_inner_layer():
    plain = gym.make("CartPole-v1").unwrapped
    wrapper = ConstraintPersistentWrapper(gym.Wrapper(plain))
    assert (wrapper.label_fn, wrapper._constraint, wrapper.cost_fn) == (None, None, None)
    plain.label_fn, plain._constraint = len, SimpleNamespace(cost_fn=abs)
    assert (wrapper.label_fn, wrapper._constraint, wrapper.cost_fn) == (len, plain._constraint, abs)


def test_the_class_to_look_for_is_also_called_wrapper_class():
    env = make_env("colour_grid_world")
    assert env._constraint.cost_fn is env.cost_fn is not None
    assert get_wrapped(env, wrapper_class=TimeLimit) is env.env.env.env.env
    assert not is_wrapped(env, wrapper_class=gym.wrappers.Autoreset)
    with pytest.raises(TypeError, match="once"):
        is_wrapped(env)
