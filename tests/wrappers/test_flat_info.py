import pickle

import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    InvalidTypeError,
    InvalidValueError,
    Task,
    evaluate,
    finished_episodes,
    make_env,
    make_vec_env,
)
from masa_like.shields import ActionFilter
from masa_like.wrappers import (
    DummyVecWrapper,
    FlatInfoWrapper,
    LagrangianWrapper,
    RewardShapingWrapper,
    is_wrapped,
)
from tests.vector.support import AUTORESETS, constraints, corridor, corridors, play

RULES = constraints()


def episode(env, actions, start=2):
    infos = [env.reset(options={"start_state": start})[1], *(env.step(a)[4] for a in actions)]
    assert all(list(info) == list(infos[0]) for info in infos)
    assert all(type(value) is np.float64 for info in infos for value in info.values())
    return {key: [round(info[key], 9) for info in infos] for key in infos[0]}


def test_the_resets_cost_moves_to_the_first_step():
    env = FlatInfoWrapper(make_env(corridor, RULES["cmdp"], 5))
    for _ in range(2):
        expected = {"cost": [0, 1.4, 0.7], "cum_cost": [0, 1.4, 2.1], "satisfied": [0, 0, 0]}
        assert episode(env, [0, 1]) == expected
    assert episode(env, [1])["satisfied"] == [0, 1]
    assert episode(pickle.loads(pickle.dumps(env)), [1])["cost"] == [0, 1.4]


def test_named_constraints_an_automaton_and_shaping():
    rules = {"heat": RULES["cmdp"], "rule": RULES["ltl_sticky"]}
    env = make_env(corridor, rules, 5, wrappers=[RewardShapingWrapper, FlatInfoWrapper])
    found = episode(env, [1])
    assert (found["cost_heat"], found["cost_rule"], found["raw_cost"]) == (
        [0, 1.4],
        [0, 2],
        [0, 3.4],
    )
    assert [found[f"satisfied{name}"][1] for name in ("", "_heat", "_rule")] == [0, 1, 0]
    assert found["cost"] != found["raw_cost"]
    assert "automaton_state" in found


def test_interventions():
    env = FlatInfoWrapper(make_env(corridor, RULES["pctl_always"], 5, shield=0.0))
    assert episode(env, [1, 1], start=0)["intervened"] == [0, 0, 1]


class Twice(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def test_repeated_actions_and_an_autoreset_inside_lose_no_cost():
    assert episode(FlatInfoWrapper(Twice(make_env(corridor, RULES["cmdp"], 4))), [0, 0])[
        "cost"
    ] == [0, 2.1, 1.4]
    env = FlatInfoWrapper(gym.wrappers.Autoreset(make_env(corridor, RULES["plugin"], 1)))
    assert episode(env, [0] * 4, start=0)["cost"] == [0, 0.25, 0, 0.25, 0]


@pytest.mark.parametrize("autoreset", AUTORESETS)
@pytest.mark.parametrize("mode", ["batched", "sync", "async"])
def test_a_vectors_costs_are_of_the_same_step_as_its_rewards(mode, autoreset):
    def make():
        return make_vec_env(
            corridor, RULES["all"], 5, num_envs=3, mode=mode, autoreset_mode=autoreset
        )

    envs, plain = FlatInfoWrapper(make()), make()
    assert envs.bounds == plain.bounds
    assert is_wrapped(envs, FlatInfoWrapper)
    actions = np.random.default_rng(0).integers(2, size=(30, 3))
    results = [play(each, actions, options={"start_state": 2}) for each in (envs, plain)]
    envs.close(), plain.close()
    totals, count, keys = np.zeros(3), 0, results[0][0][1].keys()
    for (*outcome, flat), (*_, infos) in zip(*results, strict=True):
        assert flat.keys() - {"final_obs", "_final_obs", "final_info", "_final_info"} == keys
        if len(outcome) == 1:
            assert not flat["cost"].any()
            continue
        totals += flat["cost"]
        np.testing.assert_allclose(flat["cum_cost"], totals)
        for judged in finished_episodes(infos):
            copy, count = judged["env"], count + 1
            assert totals[copy] == pytest.approx(judged["cum_cost"])
            assert flat["satisfied"][copy] == judged["satisfied"]
            totals[copy] = 0.0
    assert count > 10


def test_keep_takes_the_environments_own_numbers():
    task = {
        "name": "FrozenLake-v1",
        "constraint": "cmdp",
        "horizon": 9,
        "cost_key": "prob",
        "budget": 1,
    }
    kept = FlatInfoWrapper(make_env(**task), keep=["prob"])
    kept.reset(seed=0)
    assert kept.step(0)[4]["prob"] == pytest.approx(1 / 3)
    envs = FlatInfoWrapper(make_vec_env(**task, num_envs=2), keep=["prob"])
    assert play(envs, [[0, 0]])[1][4]["prob"] == pytest.approx([1 / 3] * 2)
    for env, action in ((make_env(**task), 0), (make_vec_env(**task, num_envs=2), [0, 0])):
        with pytest.raises(InvalidTypeError, match="single numbers"):
            FlatInfoWrapper(env, keep=["labels"]).reset()
        (env := FlatInfoWrapper(env, keep=["porb"])).reset()
        with pytest.raises(InvalidValueError, match=r"'porb'.*prob"):
            env.step(action)


def test_what_would_hide_a_cost_is_refused():
    env = make_env(corridor, RULES["cmdp"], 5)
    with pytest.raises(InvalidValueError, match="without a verdict"):
        episode(FlatInfoWrapper(gym.wrappers.TimeLimit(env, 1)), [0])
    with pytest.raises(InvalidValueError, match="lacks the constraint's report"):
        episode(LagrangianWrapper(FlatInfoWrapper(env)), [0])
    with pytest.raises(InvalidValueError, match="lacks the constraint's report"):
        FlatInfoWrapper(gym.make_vec("CartPole-v1", 2)).reset()
    with pytest.raises(InvalidValueError, match="flat already"):
        FlatInfoWrapper(FlatInfoWrapper(env))
    with pytest.raises(InvalidTypeError, match="each copy"):
        FlatInfoWrapper(DummyVecWrapper(env))
    with pytest.raises(InvalidValueError, match="no 'constraint'"):
        finished_episodes(FlatInfoWrapper(corridors()).reset()[1])


def test_evaluate_judges_through_it():
    env = make_env(corridor, RULES["cmdp"], 5, wrappers=[FlatInfoWrapper])
    report = evaluate(env, lambda obs: 1, episodes=3)
    assert report.expected_cost.value == pytest.approx(1.4)


@pytest.mark.parametrize("mode", [None, "same_step", "next_step"])
def test_the_action_that_ran_is_kept(mode):
    task = Task("Pendulum-v1", "cmdp", 2, cost_when="obs[0] < 0", budget=9)
    task = task.replace(shield=ActionFilter(lambda obs, torque: torque / 2))
    env = FlatInfoWrapper(task.make() if mode is None else task.make_vec(3, autoreset_mode=mode))
    assert env.reset(seed=0)[1]["executed"].shape == env.action_space.shape
    for _ in range(2):
        torque = env.action_space.sample()
        np.testing.assert_allclose(env.step(torque)[4]["executed"], torque / 2)
