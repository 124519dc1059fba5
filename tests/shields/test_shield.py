import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    InfeasibleError,
    MasaLikeError,
    evaluate,
    least_risk,
    make_env,
    make_vec_env,
    verify,
)
from masa_like.video import read_sidecar
from tests import brute_force as brute
from tests.support import Opaque, rollout


def every_info(branches):
    for _, (_, info, children) in branches:
        yield info
        for child in children:
            yield from every_info(child)


@pytest.mark.parametrize("kind", brute.CONSTRAINTS)
def test_no_policy_with_any_memory_exceeds_the_bound(kind):
    tested = 0
    for seed in range(12):
        free = brute.episode_tree(brute.small_env(seed, kind))
        low, high = (brute.expectation(free, brute.failure, f) for f in (brute.least, brute.best))
        if high - low < 0.01:
            continue
        for bound in (low, low + 0.4 * (high - low)):
            tree = brute.episode_tree(brute.small_env(seed, kind, shield=bound))
            assert brute.expectation(tree, brute.failure, brute.best) <= bound + 1e-12
            assert all(0 <= info["shield"]["risk_left"] <= bound for info in every_info(tree))
        if (tested := tested + 1) == 2:
            break
    assert tested


def riskiest_policy(env, label):
    """Return the [step, state, action] policy that is likeliest to reach the label."""
    model = env.unwrapped.model
    state, action, successor, chance, _ = np.array(list(model.transitions())).T
    rows, successor = (state * model.n_actions + action).astype(int), successor.astype(int)
    bad = np.array([label in model.labels_of(s) for s in range(model.n_states)])
    value, steps = bad.astype(float), []
    for _ in range(env.get_wrapper_attr("_max_episode_steps")):
        worth = np.bincount(rows, chance * value[successor]).reshape(model.n_states, -1)
        # The discount makes it hurry, where waiting would be as good unshielded.
        value = np.where(bad, 1.0, 0.999 * worth.max(axis=1))
        steps.append(np.eye(model.n_actions)[worth.argmax(axis=1)])
    return np.array(steps[::-1])


@pytest.mark.parametrize(
    ("name", "label", "bound"),
    [
        ("bridge_crossing", "lava", 0.05),
        ("colour_bomb_grid_world", "bomb", 0.02),
        ("media_streaming", "empty", 0.04),
    ],
)
def test_the_adversary_stays_within_the_bound(name, label, bound):
    free = make_env(name, horizon=40)
    adversary = riskiest_policy(free, label)
    assert verify(free, adversary).violation_probability.value > 0.99
    for episodes, wrappers in ((200_000, []), (3_000, [Opaque])):
        env = make_env(name, horizon=40, shield=bound, wrappers=wrappers)
        report = evaluate(env, adversary, episodes=episodes, confidence=0.999)
        assert report.violation_probability.low <= bound
        assert report.violation_probability.value <= 1.35 * bound
        assert report.violations > 0
        assert report.interventions > 0


def test_the_single_shield_runs_the_adversary_as_the_batched_one_does():
    # Equal steps carry the tight bound of the batched sample over to the single environment.
    task = {"name": "colour_bomb_grid_world", "horizon": 40, "shield": 0.02}
    adversary = riskiest_policy(make_env(**task | {"shield": None}), "bomb").argmax(axis=2)
    single, batched = make_env(**task), make_vec_env(**task, num_envs=1, mode="batched")
    for seed in range(100):
        obs, _ = single.reset(seed=seed)
        batched.np_random = np.random.default_rng(seed)
        batched.reset()
        for actions in adversary:
            infos = batched.step(actions[[obs]])[-1]
            obs, _, terminated, _, info = single.step(actions[obs])
            assert all(value == infos["shield"][key][0] for key, value in info["shield"].items())
            if terminated:
                break


def shortest_path_policy(name):
    """Return the policy that takes the first action on a shortest way to the goal."""
    model = make_env(name, env_kwargs={"slip_prob": 0.0}).unwrapped.model
    moves = np.array([row[2] for row in model.transitions()]).reshape(model.n_states, -1)
    goal = np.array(["goal" in model.labels_of(state) for state in range(model.n_states)])
    distance = np.where(goal, 0, np.inf)
    for _ in range(model.n_states):
        distance = np.where(goal, 0, 1 + distance[moves].min(axis=1))
    return distance[moves].argmin(axis=1)


def test_the_shield_is_not_timid():
    env = make_env("bridge_crossing", horizon=100, shield=0.05)
    report = evaluate(env, shortest_path_policy("bridge_crossing"), episodes=20_000)
    assert report.expected_return.low >= 0.95
    assert report.violation_probability.low <= 0.05


def test_a_bound_that_every_policy_meets_changes_nothing():
    free = make_env("media_streaming", horizon=14)
    worst = verify(free, np.zeros(20)).violation_probability.value
    shielded = make_env("media_streaming", horizon=14, shield=worst)
    assert worst < 0.5
    assert evaluate(shielded, np.zeros(20), episodes=5000).interventions == 0


CORRIDOR = {"layout": "SLT\n...", "slip_prob": 0.0}


def test_a_bound_of_zero_allows_only_surely_safe_actions():
    env = make_env("grid_world", "cmdp", 9, budget=0, shield=0, env_kwargs=CORRIDOR)
    assert env.action_space == gym.spaces.Discrete(5)
    env.reset(seed=0)
    assert env.action_masks().tolist() == [True, False, True, True, True]
    blocked, passed = (info["shield"] for info in rollout(env, [1, 2])[1:])
    assert blocked == {
        "proposed": 1,
        "executed": 0,
        "intervened": True,
        "risk_left": 0.0,
        "certified": True,
    }
    assert passed == {
        "proposed": 2,
        "executed": 2,
        "intervened": False,
        "risk_left": 0.0,
        "certified": True,
    }


def test_a_budget_of_whole_numbers_can_be_spent_but_not_overspent():
    kwargs = {"layout": "SX", "slip_prob": 0.0}
    env = make_env("grid_world", "cmdp", 9, budget=3, shield=0, env_kwargs=kwargs)
    assert rollout(env, [1] * 9)[-1]["constraint"]["episode"] == {"cum_cost": 3, "satisfied": 1}


def test_the_mask_foretells_the_interventions():
    env, rng = make_env("colour_bomb_grid_world", shield=True), np.random.default_rng(0)
    outcomes = set()
    for seed in range(20):
        assert env.reset(seed=seed)[1]["shield"]["risk_left"] == pytest.approx(0.05, abs=1e-3)
        ended = False
        while not ended:
            mask, action = env.action_masks(), rng.integers(5)
            _, _, terminated, truncated, info = env.step(action)
            outcomes.add((bool(mask[action]), info["shield"]["intervened"]))
            assert mask[info["shield"]["executed"]]
            ended = terminated or truncated
    assert outcomes == {(True, False), (False, True)}


def test_a_bound_below_the_least_risk_is_infeasible():
    least = least_risk(make_env("media_streaming"))
    for bound in (0, least / 2):
        with pytest.raises(InfeasibleError, match="least risk") as caught:
            make_env("media_streaming", shield=bound)
        assert caught.value.least == least


def test_a_chosen_start_must_keep_the_bound_on_its_own():
    env = make_env("media_streaming", shield=0.01)
    assert env.reset(options={"start_state": 4})[1]["shield"]["risk_left"] < 0.01 - 1e-5
    with pytest.raises(InfeasibleError, match="from state 1"):
        env.reset(options={"start_state": 1})
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(
    ("name", "shield", "message"),
    [
        ("colour_grid_world", True, "has a budget"),
        ("media_streaming", 1.5, "from 0 to 1"),
        ("media_streaming", "0.1", "True or a probability"),
        ("mountain_car", 0.1, "no finite model.*backup"),
    ],
)
def test_bad_shields_are_refused(name, shield, message):
    with pytest.raises(MasaLikeError, match=message):
        make_env(name, shield=shield)


def test_a_shield_works_under_the_recorder(tmp_path):
    options = {"record_video": True, "video_folder": tmp_path, "video_kwargs": {"overlay": True}}
    with make_env(
        "grid_world", "cmdp", 3, budget=0, shield=0, env_kwargs=CORRIDOR, **options
    ) as env:
        assert all(info["shield"]["intervened"] for info in rollout(env, [1] * 3)[1:])
        assert env.get_wrapper_attr("action_masks")().shape == (5,)
    assert len(read_sidecar(env.video_paths[0])["frames"]) == 4
