"""The batched mode, held against single environments in Gymnasium's own `SyncVectorEnv`."""

import copy
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import chisquare, ks_2samp

from masa_like import (
    InfeasibleError,
    InvalidValueError,
    TabularEnv,
    TabularMDP,
    evaluate,
    finished_episodes,
    make_constraint,
    make_env,
    make_vec_env,
)
from masa_like.labels import visible
from masa_like.stack.scan import Match, Stack
from tests.support import random_model
from tests.vector.support import AUTORESETS, assert_same, constraints, corridors, play

TAXI = max(gym_id for gym_id in gym.registry if gym_id.startswith("Taxi-"))

CONSTRAINTS = constraints()


def batched_and_sync(*arguments, num_envs, autoreset_mode="next_step", **keywords):
    batched = make_vec_env(
        *arguments, num_envs=num_envs, mode="batched", autoreset_mode=autoreset_mode, **keywords
    )
    sync = gym.vector.SyncVectorEnv(
        [partial(make_env, *arguments, **keywords)] * num_envs,
        autoreset_mode=batched.metadata["autoreset_mode"],
    )
    return batched, sync


def maze(start):
    """Deterministic, with episodes of many lengths, and a last state that is bad."""
    rng = np.random.default_rng(3)
    rows = [(s, a, rng.integers(7), 1.0, rng.normal()) for s in range(6) for a in range(3)]
    labels = {"bad": [1, 2, 6], "good": [2, 3]}
    return TabularEnv(TabularMDP.from_transitions(rows, initial=start, terminal=[6], labels=labels))


def random_actions(envs, steps):
    return np.random.default_rng(0).integers(
        envs.single_action_space.n, size=(steps, envs.num_envs)
    )


def play_on_equal_generators(batched, sync, actions, seed=0, options=None):
    batched.np_random = np.random.default_rng(seed)
    return play(batched, actions, None, options), play(sync, actions, seed, options)


@pytest.mark.parametrize("autoreset", AUTORESETS)
@pytest.mark.parametrize("name", CONSTRAINTS)
@pytest.mark.parametrize("start", [0, 1], ids=["safe_start", "bad_start"])
def test_equals_sync_on_deterministic_dynamics(name, autoreset, start):
    batched, sync = batched_and_sync(
        partial(maze, start), CONSTRAINTS[name], 6, num_envs=5, autoreset_mode=autoreset
    )
    assert batched.observation_space == sync.observation_space
    assert batched.action_space == sync.action_space
    actions = random_actions(sync, 25)
    # Compared only at the end, so an array that a later step overwrote would differ.
    results = play(batched, actions)
    assert_same(results, play(sync, actions))
    assert len({e["ep_length"] for r in results for e in finished_episodes(r[-1])}) > 1


@pytest.mark.parametrize("autoreset", AUTORESETS)
@pytest.mark.parametrize("seed", range(4))
def test_one_copy_draws_as_the_single_environment(seed, autoreset):
    env = partial(TabularEnv, random_model(seed, n_states=5))
    batched, sync = batched_and_sync(
        env, CONSTRAINTS["all"], 7, num_envs=1, autoreset_mode=autoreset
    )
    actions = random_actions(sync, 40)
    assert_same(*play_on_equal_generators(batched, sync, actions, seed))


@pytest.mark.parametrize(
    "name",
    ["colour_grid_world", "bridge_crossing_v2", "colour_bomb_grid_world_v3", "mini_pacman"],
)
def test_built_in_environments_draw_as_the_single_environment(name):
    batched, sync = batched_and_sync(name, horizon=40, num_envs=1)
    actions = random_actions(sync, 150)
    assert_same(*play_on_equal_generators(batched, sync, actions))


@pytest.mark.parametrize("width", [2, 5, 8, 33])
def test_successors_and_starts_follow_the_model(width):
    chances = np.random.default_rng(width).dirichlet(np.full(width, 3.0))
    rows = [(s, 0, t, p, t) for s in range(width) for t, p in enumerate(chances)]
    rows += [(s, 1, s, 1.0, s) for s in range(width)]
    model = TabularMDP.from_transitions(rows, initial=enumerate(chances[::-1]), labels={"bad": []})
    envs = make_vec_env(TabularEnv(model), CONSTRAINTS["cmdp"], 9, num_envs=20_000, mode="batched")
    starts, _ = envs.reset(seed=0)
    assert chisquare(np.bincount(starts), 20_000 * chances[::-1]).pvalue > 1e-3
    obs, rewards, *_ = envs.step(np.arange(20_000) % 2)
    assert chisquare(np.bincount(obs[::2]), 10_000 * chances).pvalue > 1e-3
    assert (obs[1::2] == starts[1::2]).all()
    assert (rewards == obs).all()


def test_episodes_are_distributed_as_in_sync():
    keywords = {"constraint": "cmdp", "horizon": 20, "budget": 1, "autoreset_mode": "same_step"}
    samples = []
    for mode, num_envs, steps in (("batched", 5_000, 40), ("sync", 10, 800)):
        envs = make_vec_env("media_streaming", num_envs=num_envs, mode=mode, **keywords)
        actions = (np.random.default_rng(1).random((steps, num_envs)) < 0.3).astype(int)
        samples.append([e for r in play(envs, actions) for e in finished_episodes(r[-1])])
    for key in ("ep_reward", "cum_cost", "satisfied"):
        ours, theirs = ([float(episode[key]) for episode in sample] for sample in samples)
        assert np.std(theirs) > 0
        assert ks_2samp(ours, theirs, method="asymp").pvalue > 0.01


@pytest.mark.parametrize("gym_id", ["FrozenLake-v1", TAXI, "CliffWalking-v1"])
def test_toy_text_follows_its_own_table(gym_id):
    kwargs = {"is_slippery": False} if "Lake" in gym_id else {}
    keywords = {"label_fn": lambda obs: {"bad"} if obs % 5 == 0 else set(), "env_kwargs": kwargs}
    batched = make_vec_env(gym_id, CONSTRAINTS["cmdp"], 30, num_envs=40, mode="batched", **keywords)
    results = play(batched, actions := random_actions(batched, 30))
    assert all(result[0] in batched.observation_space for result in results)
    table = gym.make(gym_id, **kwargs).unwrapped.P
    for before, batch, (obs, rewards, terminated, _, infos) in zip(
        results, actions, results[1:], strict=False
    ):
        for at in np.flatnonzero(infos["_metrics"]):
            outcomes = [row[1:] for row in table[before[0][at]][batch[at]]]
            assert (obs[at], rewards[at], terminated[at]) in outcomes
            assert infos["cost"][at] == (0.7 if obs[at] % 5 == 0 else 0.0)


def test_a_terminal_copy_shows_the_observation_that_it_copies():
    def lake():
        env = gym.make("FrozenLake-v1", is_slippery=False).unwrapped
        env.P[0][2] = [(1.0, 4, 5.0, True)]  # Going down also enters 4, and goes on.
        return env

    keywords = {"label_fn": lambda obs: {"bad"} if obs == 4 else set()}
    envs = make_vec_env(lake, CONSTRAINTS["cmdp"], 9, num_envs=2, mode="batched", **keywords)
    obs, _, terminated, _, infos = play(envs, [[1, 2]])[-1]
    assert (obs.tolist(), terminated.tolist()) == ([4, 4], [False, True])
    assert infos["cost"].tolist() == [0.7, 0.7]


def test_three_costs_add_as_in_the_single_environment():
    parts = {
        str(cost): make_constraint("cmdp", budget=1, cost_fn=lambda _, cost=cost: cost)
        for cost in (0.1, 0.2, 0.3)
    }
    batched, sync = batched_and_sync("colour_grid_world", parts, num_envs=2)
    assert_same(batched.reset(seed=0), sync.reset(seed=0))


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(inner)


@pytest.mark.parametrize("autoreset", ["next_step", "same_step"])
def test_a_caller_may_overwrite_what_it_gets(autoreset):
    make = partial(make_vec_env, partial(maze, 0), CONSTRAINTS["one_automaton"], 2, shield=1.0)
    ours, untouched = (make(num_envs=4, autoreset_mode=autoreset) for _ in range(2))
    ours.reset(seed=0), untouched.reset(seed=0)
    for batch in random_actions(ours, 8):
        result = ours.step(batch)
        assert_same(result, untouched.step(batch))
        arrays = list(arrays_in(result))
        assert all(array.flags.owndata for array in arrays)
        assert len(set(map(id, arrays))) == len(arrays)
        for array in arrays:
            array[...] = 1


def test_seeds():
    envs = make_vec_env("media_streaming", num_envs=50)
    actions = random_actions(envs, 5)
    for seed, other in ((3, 4), (list(range(50)), list(range(1, 51)))):
        first = play(envs, actions, seed)
        assert_same(play(envs, actions, seed), first)
        assert (play(envs, actions, other)[-1][0] != first[-1][0]).any()
        assert (play(envs, actions, None)[-1][0] != first[-1][0]).any()
    with pytest.raises(InvalidValueError, match="one seed, or 50"):
        envs.reset(seed=[1, 2])


def guess_the_coin():
    """Either action is wrong half the time, but never if it is drawn as the coin is."""
    rows = [(0, action, 1 + 2 * action + side, 0.5, 0) for action in (0, 1) for side in (0, 1)]
    labels = {"bad": [2, 3]}
    model = TabularMDP.from_transitions(rows, initial=0, terminal=[1, 2, 3, 4], labels=labels)
    return TabularEnv(model)


@pytest.mark.parametrize("seed", [0, 7, [7] + [None] * 3_999])
def test_the_copies_do_not_draw_what_the_action_space_draws_from_the_same_seed(seed):
    envs = make_vec_env(guess_the_coin, "ltl_safety", 1, formula="G !bad", num_envs=4_000)
    envs.reset(seed=seed)
    envs.action_space.seed(7 if seed else 0)
    infos = envs.step(envs.action_space.sample())[-1]
    assert infos["cost"].mean() == pytest.approx(0.5, abs=0.04)
    assert envs.np_random_seed == (-1 if isinstance(seed, list) else seed)


@pytest.mark.parametrize("policy", ["uniform", np.full((5, 2), 0.5)])
def test_nor_do_they_draw_what_an_evaluated_policy_draws(policy):
    env = make_env(guess_the_coin, "ltl_safety", 1, formula="G !bad", obs_type="none")
    report = evaluate(env, policy, episodes=4_000)
    assert "seed" not in report.per_episode
    assert report.violation_probability.value == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_clone_carries_on_alike(clone):
    envs = make_vec_env("media_streaming", horizon=9, num_envs=8, shield=0.2)
    actions = random_actions(envs, 12)
    play(envs, actions[:3])
    twin = clone(envs)
    assert_same([twin.step(a) for a in actions], [envs.step(a) for a in actions])


def test_reset_options_and_masks_in_mid_episode():
    batched, sync = batched_and_sync(partial(maze, 0), CONSTRAINTS["all"], 9, num_envs=3)
    results = []
    for envs in (batched, sync):
        results.append(play(envs, [[0, 1, 2]], options={"start_state": 2}))
        mask = np.array([False, True, False])
        results[-1].append(envs.reset(options={"reset_mask": mask, "start_state": 1}))
        results[-1].append(envs.step([1, 1, 1]))
    assert_same(*results)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start_stat": 1}, "Did you mean 'start_state'"),
        ({"start_state": 3}, "terminal"),
        ({"reset_mask": [True, False, True]}, "NumPy array of 3 booleans"),
        ({"reset_mask": np.array([0, 2, 1])}, "NumPy array of 3 booleans"),
        ({"reset_mask": np.zeros(3, bool)}, "at least one"),
    ],
)
def test_bad_reset_options(options, message):
    with pytest.raises(InvalidValueError, match=message):
        corridors(mode="batched").reset(options=options)


@pytest.mark.parametrize(
    "actions", [[0, 1], [[0, 1, 1]], 1, [0, 1, 2], [0, -1, 0], [0.0, 1.0, 0.5], [True] * 3]
)
def test_a_bad_action_is_refused_before_any_copy_moves(actions):
    envs = corridors(mode="batched")
    envs.reset(seed=0)
    with pytest.raises(InvalidValueError, match="action"):
        envs.step(actions)
    assert envs.step(np.ones((3, 2), np.uint8)[:, 0])[0].tolist() == [1, 1, 1]


def test_the_action_of_a_copy_that_resets_is_unread():
    results = play(corridors(mode="batched"), [[1, 0, 0]] * 3 + [[-7, 1, 0]])
    assert results[-1][0].tolist() == [0, 1, 0]


def test_the_first_call_must_reset_every_copy():
    with pytest.raises(gym.error.ResetNeeded):
        corridors(mode="batched").step([0, 0, 0])
    with pytest.raises(gym.error.ResetNeeded):
        corridors(mode="batched").reset(options={"reset_mask": np.array([True, False, False])})


def test_the_engine_leaves_finished_copies_as_they_ended():
    env = make_env(partial(maze, 0), CONSTRAINTS["all"], 6)
    engine = Stack(env).batched(Match.INFOS)(30, np.random.default_rng(0))
    plans = np.random.default_rng(1).integers(3, size=(8, 30))
    engine.reset()
    for batch in plans:
        engine.step(batch)
    seen = set()
    for at, plan in enumerate(plans.T):
        seen.add(env.reset()[1]["labels"])
        for action in plan:
            *_, info = env.step(action)
            seen.add(info["labels"])
            if episodes := finished_episodes(info):
                break
        figures = engine.returns, engine.lengths, engine.totals, engine.outcomes()[0].satisfied
        assert [column[at] for column in figures] == list(episodes[0].values())[1:]
    letters = np.array(engine.dynamics.letters)
    assert set(map(visible, letters[engine.letters_seen])) == seen


@pytest.mark.parametrize("autoreset", AUTORESETS)
@pytest.mark.parametrize("options", [None, {"start_state": 6}])
def test_a_shield_acts_as_on_the_single_environment(autoreset, options):
    batched, sync = batched_and_sync(
        "media_streaming", horizon=25, shield=0.04, num_envs=1, autoreset_mode=autoreset
    )
    actions = (np.random.default_rng(0).random((90, 1)) < 0.1).astype(int)
    results, expected = play_on_equal_generators(batched, sync, actions, options=options)
    assert_same(results, expected)
    assert any(result[-1]["shield"]["intervened"].any() for result in results)


@pytest.mark.parametrize("autoreset", ["next_step", "same_step"])
def test_shields_of_copies_at_different_steps_and_their_masks(autoreset):
    make = partial(make_vec_env, partial(maze, 0), CONSTRAINTS["prob"], 6, shield=0.0, num_envs=6)
    batched, sync = (make(mode=mode, autoreset_mode=autoreset) for mode in ("batched", "sync"))
    assert_same(batched.reset(seed=0), sync.reset(seed=0))
    blocked = 0
    for batch in random_actions(sync, 40):
        assert_same(batched.action_masks(), sync.action_masks())
        blocked += (~batched.action_masks()).sum()
        assert_same(batched.step(batch), sync.step(batch))
    assert blocked


def test_a_shield_keeps_its_bound_against_the_worst_policy():
    risks = []
    for shield in (None, 0.04):
        engine = Stack(make_env("media_streaming", shield=shield)).batched(Match.INFOS)(
            10_000, np.random.default_rng(0)
        )
        engine.reset()
        replaced = np.zeros(10_000, int)
        while engine.running.any():
            engine.step(np.zeros(10_000, int))
            replaced += engine.executed
        assert (engine.interventions == replaced).all()
        risks.append(1 - engine.outcomes()[0].satisfied.mean())
    assert risks[0] > 0.9
    assert 0.02 < risks[1] < 0.04 + 3 * np.sqrt(0.04 * 0.96 / 10_000)


def test_a_shield_refuses_a_chosen_start_from_which_it_cannot_keep_the_bound():
    envs = make_vec_env("media_streaming", shield=0.04, num_envs=2)
    with pytest.raises(InfeasibleError):
        envs.reset(options={"start_state": 0})


def test_margins_on_a_finite_model_equal_those_of_single_copies():
    rule = {"type": "ltl_safety", "formula": "G(obs < 5 | X obs > 1)"}
    batched, sync = batched_and_sync(partial(maze, 0), rule, 6, num_envs=4)
    actions = np.random.default_rng(0).integers(3, size=(20, 4))
    results = play(batched, actions)
    assert_same(results, play(sync, actions))
    assert any("margin" in each[-1]["constraint"].get("episode", {}) for each in results)
