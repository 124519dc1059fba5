import numpy as np
import pytest

from masa_like import InvalidValueError, MasaLikeError, make_env
from masa_like.stack.scan import Stack
from tests.reference import cases, model_file

# The cost label, the horizon, the kind of constraint and its bound.
PUBLISHED = {
    "colour_grid_world": ("blue", 100, "cmdp", 0.0),
    "bridge_crossing": ("lava", 400, "pctl", 0.05),
    "bridge_crossing_v2": ("lava", 400, "pctl", 0.01),
    "colour_bomb_grid_world": ("bomb", 100, "pctl", 0.05),
    "colour_bomb_grid_world_v2": ("bomb", 250, "pctl", 0.025),
    "colour_bomb_grid_world_v3": ("bomb", 250, "pctl", 0.025),
    "media_streaming": ("empty", 40, "pctl", 0.04),
    "mini_pacman": ("ghost", 100, "pctl", 0.01),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_model_equals_the_reference(name):
    env, expected = make_env(name), model_file(name)
    model = env.unwrapped.model
    assert (model.n_states, model.n_actions) == (expected["n_states"], expected["n_actions"])
    assert np.flatnonzero(model.terminal).tolist() == expected["terminal"]
    starts, chances = zip(*expected["initial"], strict=True)
    assert tuple(np.flatnonzero(model.initial)) == starts
    np.testing.assert_allclose(model.initial[list(starts)], chances, rtol=0, atol=1e-12)
    for labels_of in (model.labels_of, env.label_fn):
        found = {}
        for state in range(model.n_states):
            for label in labels_of(state):
                found.setdefault(label, []).append(state)
        assert found == expected["labels"]
    assert model.label_names == set(expected["labels"])
    ours, theirs = np.array(list(model.transitions())), np.array(expected["transitions"])
    np.testing.assert_array_equal(ours[:, [0, 1, 2, 4]], theirs[:, [0, 1, 2, 4]])
    np.testing.assert_allclose(ours[:, 3], theirs[:, 3], rtol=0, atol=1e-7)


@pytest.mark.parametrize("case", cases("trajectories"), ids=lambda c: f"{c['env']}-{c['seed']}")
def test_trajectories_match_seed_for_seed(case):
    env = make_env(case["env"], "cmdp", case["horizon"], budget=case["budget"])
    states = [env.reset(seed=case["seed"])[0]]
    for action in case["actions"]:
        state, _, terminated, _, info = env.step(action)
        states.append(state)
    assert (states, terminated) == (case["states"], case["terminated"])
    assert info["metrics"]["episode"]["ep_reward"] == case["ep_reward"]
    episode = info["constraint"]["episode"]
    assert (episode["cum_cost"], episode["satisfied"]) == (case["cum_cost"], case["satisfied"])


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_name_alone_gives_the_usual_task(name):
    label, horizon, kind, bound = PUBLISHED[name]
    env = make_env(name)
    task = Stack(env).finite
    assert (task.horizon, env._constraint.type) == (horizon, kind)
    assert getattr(env._constraint.bound, "alpha" if kind == "pctl" else "budget") == bound
    assert {other for other in task.model.label_names if env.cost_fn({other})} == {label}
    assert task.model is make_env(name).unwrapped.model


@pytest.mark.parametrize(
    ("slip", "expected"),
    [(0, {1: 1.0}), (0.2, {0: 0.15, 1: 0.8, 9: 0.05}), (1, {0: 0.75, 9: 0.25})],
)
def test_slip_spreads_over_the_other_actions(slip, expected):
    model = make_env("colour_grid_world", env_kwargs={"slip_prob": slip}).unwrapped.model
    right_from_corner = {row[2]: row[3] for row in model.transitions() if row[:2] == (0, 1)}
    assert right_from_corner == pytest.approx(expected)


@pytest.mark.parametrize("slip", [-0.1, 1.5, float("nan"), "0.1", True])
def test_a_bad_slip_is_refused(slip):
    with pytest.raises(MasaLikeError, match="slip_prob"):
        make_env("bridge_crossing", env_kwargs={"slip_prob": slip})


@pytest.mark.parametrize("action", [-1, 5, 1.0, None, [1]])
def test_an_action_outside_the_space_is_refused(action):
    env = make_env("mini_pacman")
    env.reset(seed=0)
    with pytest.raises(InvalidValueError, match="action"):
        env.step(action)
