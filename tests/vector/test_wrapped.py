"""Our wrappers stay batched, and do what they do on each copy of a sync vector."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    InvalidValueError,
    LabelCost,
    MasaLikeError,
    NoModelError,
    make_constraint,
    make_vec_env,
)
from masa_like.vector.batched import BatchedVectorEnv
from masa_like.wrappers import (
    FlatInfoWrapper,
    FlattenDictObsWrapper,
    LagrangianWrapper,
    NormWrapper,
    OneHotObsWrapper,
    RewardShapingWrapper,
    SauteWrapper,
)
from masa_like.wrappers.observations import one_hot
from tests.vector.support import AUTORESETS, assert_same, constraints, corridor, play, seven_tenths

RULES = constraints()
RULES["budgets"] = {
    "loose": RULES["cmdp"],
    "tight": make_constraint("cmdp", cost_fn=seven_tenths, budget=0.0),
    "rule": RULES["ltl_dict"],
}
PENALISED = partial(LagrangianWrapper, ki=0.5, initial_multiplier=1.0)
PUNISHED = partial(SauteWrapper, unsafe_reward=-2.0)
NORMALISED = [OneHotObsWrapper, NormWrapper]
STACKS = {
    "one-hot": ("cmdp", [OneHotObsWrapper]),
    "one-hot dict": ("ltl_dict", [OneHotObsWrapper]),
    "flattened": ("ltl_dict", [FlattenDictObsWrapper]),
    "normalised": ("cmdp", NORMALISED),
    "frozen": ("ltl_box", [partial(NormWrapper, training=False, clip_rew=0.5)]),
    "only rewards": ("ltl_dict", [partial(NormWrapper, norm_obs=False, gamma=0.5)]),
    "saute": ("cmdp", [SauteWrapper]),
    "saute dict": ("budgets", [PUNISHED]),
    "shaped": ("ltl", [RewardShapingWrapper]),
    "flat": ("all", [FlatInfoWrapper]),
    "penalised last": ("cmdp", [*NORMALISED, PENALISED]),
    "everything": (
        "budgets",
        [
            partial(RewardShapingWrapper, impl="distance"),
            PUNISHED,
            FlattenDictObsWrapper,
            NormWrapper,
            FlatInfoWrapper,
        ],
    ),
}
ACTIONS = np.random.default_rng(0).integers(2, size=(25, 4))


def both(rule, wrappers, **keywords):
    make = partial(make_vec_env, corridor, RULES[rule], 5, num_envs=4, wrappers=wrappers)
    batched, sync = make(mode="batched", **keywords), make(mode="sync", **keywords)
    assert isinstance(batched.unwrapped, BatchedVectorEnv)
    return batched, sync


@pytest.mark.parametrize("start", [0, 2])
@pytest.mark.parametrize("autoreset", AUTORESETS)
@pytest.mark.parametrize("name", STACKS)
def test_batched_wrappers_equal_those_of_sync_copies(name, autoreset, start):
    rule, wrappers = STACKS[name]
    batched, sync = both(rule, wrappers, autoreset_mode=autoreset)
    assert batched.observation_space == sync.observation_space
    assert batched.unwrapped.bounds == sync.unwrapped.bounds
    options = {"start_state": start}
    assert_same(play(batched, ACTIONS, options=options), play(sync, ACTIONS, options=options))


def test_a_masked_reset_within_episodes_and_a_shield():
    def script(envs):
        results = play(envs, ACTIONS[:3])
        results[-1][0][:] = 7  # The caller's own to change.
        results.append(envs.reset(options={"reset_mask": np.array([True, False, True, False])}))
        masks = envs.action_masks(), envs.get_attr("action_masks")
        return results, masks, [envs.step(batch) for batch in ACTIONS]

    assert_same(*map(script, both("cmdp", [PUNISHED, NormWrapper, FlatInfoWrapper], shield=0.0)))


@pytest.mark.parametrize("autoreset", AUTORESETS)
def test_get_attr_and_set_attr_give_what_they_do_on_sync_copies(autoreset):
    def script(envs):
        seen = [play(envs, ACTIONS[:7])]
        statistics = envs.get_attr("obs_rms")
        seen.append([(own.mean.copy(), own.count) for own in statistics])
        envs.set_attr("training", False)
        envs.set_attr("unsafe_reward", -2.0)
        envs.set_attr("obs_rms", statistics[::-1])
        return [*seen, play(envs, ACTIONS), envs.get_attr("clip_obs"), envs.get_attr("training")]

    found, expected = map(script, both("cmdp", [PUNISHED, NormWrapper], autoreset_mode=autoreset))
    assert not np.array_equal(expected[1][0][0], expected[1][1][0])
    assert_same(found, expected)


def test_a_lagrangian_among_the_wrappers_is_the_vectors_own():
    make = partial(make_vec_env, corridor, RULES["cmdp"], 5, num_envs=4, mode="batched")
    inside = make(wrappers=[PENALISED, FlatInfoWrapper])
    around = FlatInfoWrapper(PENALISED(make()))
    assert_same(play(inside, ACTIONS), play(around, ACTIONS))
    assert inside.get_attr("multipliers") == (around.env.multipliers,) * 4


def test_what_exists_only_as_arrays_is_refused_and_not_stale():
    envs, sync = both("cmdp", NORMALISED)
    assert envs.get_attr("model")[3].n_states == 4
    assert envs.get_attr("cost_fn")[0] == sync.envs[0].cost_fn
    with pytest.raises(AttributeError, match="nothing"):
        envs.get_attr("nothing")
    with pytest.raises(InvalidValueError, match="mode='sync'"):
        envs.set_attr("training", [True, False, True, True])
    for name in ("_state", "np_random", "step"):
        with pytest.raises(InvalidValueError, match="mode='sync'"):
            envs.get_attr(name)
    for vector in (envs, sync):
        for name in ("budget", "cost_fn"):
            with pytest.raises(MasaLikeError, match=name):
                vector.set_attr(name, 3)


@pytest.mark.parametrize("wrapper", [OneHotObsWrapper, NormWrapper, SauteWrapper])
@pytest.mark.parametrize("own", ["label_fn", "cost_fn", "signals"])
def test_auto_follows_changes_in_the_users_own_functions(own, wrapper):
    alarm = []
    task = {
        "label_fn": {"label_fn": lambda obs: {"bad"} if alarm or obs else set()},
        "cost_fn": {"cost_fn": lambda labels: len(alarm)},
        "signals": {"signals": {"on": lambda obs: bool(alarm)}, "cost_fn": LabelCost("on")},
    }[own]
    stack = [OneHotObsWrapper, wrapper] if wrapper is NormWrapper else [wrapper]
    task = {"cost_fn": LabelCost("bad"), "budget": 1} | task
    envs = make_vec_env(corridor, "cmdp", 5, num_envs=2, wrappers=stack, **task)
    envs.reset(seed=0)
    assert envs.step([0, 0])[-1]["cost"].tolist() == [0, 0]
    alarm.append(True)
    assert envs.step([0, 0])[-1]["cost"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("task", "is_batched"),
    [
        ({"constraint": "cmdp", "cost_fn": LabelCost("bad"), "budget": 1}, True),
        ({"constraint": "cmdp", "cost_when": "obs > 1", "budget": 1}, True),
        *(({"constraint": RULES[name]}, True) for name in ("ltl", "reach_avoid", "pctl_until")),
        ({"constraint": "ltlf", "formula": "F good", "alpha": 0.1}, True),
        ({"constraint": RULES["plugin"]}, False),
    ],
)
def test_auto_batches_a_task_that_is_only_data(task, is_batched):
    envs = make_vec_env(corridor, horizon=5, num_envs=2, wrappers=[OneHotObsWrapper], **task)
    assert isinstance(envs.unwrapped, BatchedVectorEnv) is is_batched


class Doubled(OneHotObsWrapper):
    def _get_obs(self, obs):
        return 2 * super()._get_obs(obs)


@pytest.mark.parametrize("wrapper", [Doubled, lambda env: Doubled(env)])
def test_a_subclass_or_a_function_stays_on_each_copy(wrapper):
    make = partial(make_vec_env, corridor, RULES["ltl"], 5, num_envs=2, wrappers=[wrapper])
    assert make().reset()[0].max() == 2
    with pytest.raises(NoModelError, match="wrappers="):
        make(mode="batched")


def test_a_batch_is_one_hot_as_gymnasium_flattens_it():
    space = gym.spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[-1, 0], [5, 2]], seed=0)
    batch = np.stack([space.sample() for _ in range(9)])
    expected = [gym.spaces.flatten(space, obs) for obs in batch]
    np.testing.assert_array_equal(one_hot(space, batch, batched=True), expected)
    with pytest.raises(InvalidValueError, match="outside"):
        one_hot(space, batch - 1, batched=True)


def test_a_navigation_task_stays_batched():
    make = partial(make_vec_env, "point_goal1", horizon=3, num_envs=2, autoreset_mode="same_step")
    wrapped, plain = make(wrappers=[SauteWrapper, FlatInfoWrapper]), make()
    assert isinstance(wrapped.unwrapped, BatchedVectorEnv)
    actions = np.random.default_rng(0).uniform(-1, 1, (5, 2, 2))
    for found, expected in zip(play(wrapped, actions), play(plain, actions), strict=True):
        assert found[0] in wrapped.observation_space
        np.testing.assert_array_equal(found[0][:, :-1], expected[0])
