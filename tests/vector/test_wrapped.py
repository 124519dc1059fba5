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
from masa_like.vector.wrapped import WrappedBatch
from masa_like.wrappers import (
    FlatInfoWrapper,
    FlattenDictObsWrapper,
    LabelledEnv,
    LagrangianWrapper,
    NormWrapper,
    OneHotObsWrapper,
    RewardShapingWrapper,
    SauteWrapper,
    get_wrapped,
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
            PENALISED,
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
    assert isinstance(batched.unwrapped, WrappedBatch)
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
        masks = envs.action_masks(), envs.call("action_masks")
        return results, masks, [envs.step(batch) for batch in ACTIONS]

    assert_same(*map(script, both("cmdp", [PUNISHED, NormWrapper, FlatInfoWrapper], shield=0.0)))


@pytest.mark.parametrize("autoreset", AUTORESETS)
def test_programs_reach_each_copys_own_wrappers(autoreset, tmp_path):
    def script(envs):
        seen = [play(envs, ACTIONS[:7])]
        statistics = envs.get_attr("obs_rms")
        seen += [[(own.mean.copy(), own.count) for own in statistics], envs.get_attr("multipliers")]
        envs.set_attr("training", [True, False, True, True])
        envs.set_attr("unsafe_reward", [None, -1.0, -2.0, -3.0])
        if autoreset != "same_step":  # There, sync resets one copy before it steps the next.
            envs.envs[3].obs_rms = statistics[2]
        seen.append(play(envs, ACTIONS))
        seen.append([own.var.copy() for own in statistics])
        envs.envs[0].save(tmp_path / "statistics.json")
        envs.call("load", tmp_path / "statistics.json")
        return [*seen, play(envs, ACTIONS), envs.get_attr("clip_obs"), envs.get_attr("multipliers")]

    stack = [PUNISHED, PENALISED, NormWrapper]
    found, expected = map(script, both("cmdp", stack, autoreset_mode=autoreset))
    assert not np.array_equal(expected[1][0][0], expected[1][1][0])
    assert_same(found, expected)


def test_what_exists_only_as_arrays_is_refused_and_not_stale():
    envs, sync = both("cmdp", NORMALISED)
    assert envs.get_attr("model")[3].n_states == 4
    assert envs.call("cost_fn", {"bad"}) == sync.call("cost_fn", {"bad"})
    with pytest.raises(AttributeError, match="nothing"):
        envs.get_attr("nothing")
    envs.set_attr("note", [1, 2, 3, 4])
    assert envs.get_attr("note") == (1, 2, 3, 4)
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
    assert isinstance(envs, WrappedBatch) is is_batched


def test_a_label_fn_that_is_set_inside_a_copy_is_not_ignored():
    envs, _ = both("cmdp", NORMALISED)
    envs.reset(seed=0)
    get_wrapped(envs.envs[0], LabelledEnv).label_fn = lambda obs: {"bad"}
    with pytest.raises(InvalidValueError, match="mode='sync'"):
        envs.step(ACTIONS[0])


@pytest.mark.filterwarnings("ignore:.*Nothing is rendered")
@pytest.mark.parametrize("seed", [3, [4, 9, 2, 7]])
def test_it_has_the_attributes_of_a_sync_vector(seed):
    def script(envs):
        play(envs, ACTIONS[:7], seed)
        return [
            *(envs.np_random_seed, envs.get_attr("np_random_seed")),
            [type(each) for each in envs.np_random],
            *(envs.render(), envs.call("render"), envs.metadata, envs.copy, envs.observation_mode),
            [make().reset(seed=0)[0] for make in envs.env_fns],
        ]

    assert_same(*map(script, both("cmdp", [OneHotObsWrapper], autoreset_mode="same_step")))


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
    assert isinstance(wrapped, WrappedBatch)
    actions = np.random.default_rng(0).uniform(-1, 1, (5, 2, 2))
    for found, expected in zip(play(wrapped, actions), play(plain, actions), strict=True):
        assert found[0] in wrapped.observation_space
        np.testing.assert_array_equal(found[0][:, :-1], expected[0])
