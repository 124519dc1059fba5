"""Shields of finite models whose backup is not the safest policy."""

import numpy as np
import pytest

from masa_like import (
    InfeasibleError,
    MasaLikeError,
    evaluate,
    make_env,
    make_vec_env,
    solve,
)
from tests import brute_force as brute
from tests.shields.test_shield import CORRIDOR, riskiest_policy
from tests.support import rollout


def worst_risk(seed, kind, bound, backup):
    env = brute.small_env(seed, kind, shield=bound, shield_kwargs={"backup": backup})
    return brute.expectation(brute.episode_tree(env), brute.failure, brute.best)


@pytest.mark.parametrize("kind", ["cmdp", "ltl", "joint"])
def test_no_policy_exceeds_the_bound_whatever_the_backup(kind):
    for seed in range(12):
        free = brute.small_env(seed, kind)
        tree = brute.episode_tree(free)
        low, high = (brute.expectation(tree, brute.failure, f) for f in (brute.least, brute.best))
        if high - low > 0.05:
            break
    assert high - low > 0.05
    bound = low + 0.3 * (high - low)
    assert worst_risk(seed, kind, bound, "optimal") <= bound + 1e-12
    rng, shape = np.random.default_rng(seed), (3, free.observation_space.n, free.action_space.n)

    def risk_of(backup):
        return brute.expectation(tree, brute.failure, lambda t, obs, risks: backup[t, obs] @ risks)

    # One that draws its actions, and one that does not. Neither is the safest or the riskiest.
    drawing = rng.dirichlet(np.ones(shape[2]), shape[:2])
    fixed = np.eye(shape[2])[rng.integers(shape[2], size=(50, *shape[:2]))]
    for backup in (drawing, next(each for each in fixed if low < risk_of(each) < high)):
        risk = risk_of(backup)
        assert worst_risk(seed, kind, risk, backup) <= risk + 1e-12
        with pytest.raises(InfeasibleError, match=f"its own risk is {risk:.9g}"):
            brute.small_env(seed, kind, shield=0.99 * risk, shield_kwargs={"backup": backup})


@pytest.mark.parametrize(
    ("name", "horizon"), [("colour_bomb_grid_world_v2", 100), ("media_streaming", 40)]
)
def test_the_optimal_backup_leaves_the_best_policy_its_return(name, horizon):
    best = solve(make_env(name, horizon=horizon))
    env = make_env(name, horizon=horizon, shield=True, shield_kwargs={"backup": "optimal"})
    report = evaluate(env, best.policy, episodes=10_000)
    assert report.expected_return.value >= best.value - 0.01 * abs(best.value)


def test_the_optimal_backup_takes_a_blind_policy_to_the_goal_and_stops_an_adversary():
    name = "colour_bomb_grid_world"
    model = make_env(name, env_kwargs={"slip_prob": 0.0}).unwrapped.model
    moves = np.array([row[2] for row in model.transitions()]).reshape(model.n_states, -1)
    distance = np.where(model.terminal, 0, np.inf)
    for _ in range(model.n_states):
        distance = np.where(model.terminal, 0, 1 + distance[moves].min(axis=1))
    env = make_env(name, shield=0.05, shield_kwargs={"backup": "optimal"})
    assert evaluate(env, distance[moves].argmin(axis=1), episodes=2000).expected_return.low > 0.95
    report = evaluate(env, riskiest_policy(make_env(name), "bomb"), episodes=5000)
    assert 0 < report.violation_probability.low <= 0.05


def downwards(obs):
    return 2


@pytest.mark.parametrize("backup", [downwards, f"{__name__}:downwards", [2] * 6])
def test_a_given_backup_is_what_acts(backup):
    task = {"budget": 0, "shield": 0, "env_kwargs": CORRIDOR, "shield_kwargs": {"backup": backup}}
    env = make_env("grid_world", "cmdp", 9, **task)
    assert rollout(env, [1])[1]["shield"]["executed"] == 2


def test_the_batched_engine_has_the_same_backup_and_penalty():
    task = {"name": "colour_bomb_grid_world", "horizon": 30, "shield": 0.01}
    task["shield_kwargs"] = {"backup": "optimal", "penalty": 0.5}
    single, batched = make_env(**task), make_vec_env(**task, num_envs=1, mode="batched")
    rng, count = np.random.default_rng(0), 0
    for seed in range(10):
        batched.np_random = np.random.default_rng(seed)
        single.reset(seed=seed), batched.reset()
        for action in rng.integers(5, size=30):
            _, rewards, *_, infos = batched.step(np.array([action]))
            _, reward, terminated, _, info = single.step(action)
            assert all(value == infos["shield"][key][0] for key, value in info["shield"].items())
            paid = info["metrics"]["step"]["reward"]
            assert rewards[0] == reward == paid - 0.5 * info["shield"]["intervened"]
            count += info["shield"]["intervened"]
            if terminated:
                break
    assert count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backup": "optimum"}, "Did you mean 'optimal'"),
        ({"backup": 3}, "A policy is"),
        ({"backup": lambda obs: np.random.randint(2)}, "random"),
        ({"lookahead": 5}, "lookahead would have no effect"),
        ({"penalty": -1}, "penalty must be"),
        ({"penalti": 1}, "Did you mean 'penalty'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(MasaLikeError, match=message):
        make_env("media_streaming", shield=0.5, shield_kwargs=options)
