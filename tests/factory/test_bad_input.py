import gymnasium as gym
import numpy as np
import pytest

from masa_like import MasaLikeError, make_constraint, make_env
from masa_like._imports import require
from tests.support import Scripted

GRID = "colour_grid_world"
BUDGET = make_constraint("cmdp", budget=1, cost_fn=len)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        (["color_grid_wrld"], {}, "Unknown environment.*'colour_grid_world'"),
        (["CartPol-v1"], {}, "Unknown environment.*'CartPole-v1'"),
        ([42], {}, "name must be"),
        ([lambda: None, BUDGET, 5], {}, "must make a single gymnasium.Env"),
        ([GRID, "cmpd"], {}, "Unknown constraint.*'cmdp'"),
        ([GRID, 100], {}, "constraint must be a name"),
        ([GRID, {"a": "cmdp"}], {}, "constraint must be a name"),
        ([GRID, {}], {}, "empty"),
        ([GRID], {"budjet": 1}, "'budjet'. Did you mean 'budget'"),
        ([GRID], {"record_vidoe": True}, "Did you mean 'record_video'"),
        ([GRID, BUDGET], {"record_vidoe": True}, "Did you mean 'record_video'"),
        ([GRID], {"env_kwargs": {"slip": 0}}, "Did you mean 'slip_prob'"),
        ([GRID], {"render_mode": "ansi"}, "env_kwargs"),
        ([GRID], {"record_video": True, "video_kwargs": {"overly": 1}}, "Did you mean 'overlay'"),
        ([GRID], {"budget": 1, "constraint_kwargs": {"budget": 1}}, "budget is given twice"),
        ([GRID], {"cost_fn": len, "constraint_kwargs": {"cost_fn": len}}, "cost_fn is given twice"),
        ([GRID, BUDGET], {"budget": 2}, "budget= would have no effect"),
        ([GRID, BUDGET], {"cost_fn": len}, "cost_fn= would have no effect"),
        ([GRID], {"cost_fn": len, "cost_key": "cost"}, "not both"),
        ([GRID], {"cost_fn": 1.0}, "cost_fn must be a function"),
        ([GRID], {"cost_fn": lambda labels: "bleu" in labels}, "'bleu'.*Did you mean 'blue'"),
        ([GRID], {"label_fn": lambda obs, state: ()}, "the parameter 'state'"),
        ([GRID], {"label_fn": lambda info: ()}, "no parameter for the observation"),
        ([GRID], {"wrappers": gym.wrappers.Autoreset}, "must be a list"),
        ([GRID], {"wrappers": [lambda env: None]}, "must return a single"),
        (["CartPole-v1"], {}, "no usual constraint"),
        (["CartPole-v1", BUDGET], {}, "Pass label_fn"),
        (["CartPole-v1", "cmdp"], {"label_fn": set, "budget": 1}, "Pass cost_fn"),
        (["CartPole-v1", "cmdp"], {"label_fn": set, "cost_fn": len}, "needs budget"),
        (["CartPole-v1", BUDGET], {"env_kwargs": {"max_episode_steps": 5}}, "as horizon="),
        ([Scripted, BUDGET], {"label_fn": set}, "Pass horizon"),
        ([Scripted(), BUDGET, 5], {"env_kwargs": {"length": 1}}, "already made"),
        *(([GRID, "cmdp", h], {}, "horizon must be a whole number") for h in (0, -1, 2.5, True)),
        *(([GRID], {"budget": b}, "budget must be") for b in (-1, float("nan"), "1", None, True)),
    ],
)
def test_bad_arguments_name_their_cause(args, kwargs, message):
    with pytest.raises(MasaLikeError, match=message) as caught:
        make_env(*args, **kwargs)
    assert isinstance(caught.value, ValueError | TypeError)


@pytest.mark.parametrize("labels", ["blue", b"blue", {"blue": False}, {}, None, 3, [1], [["blue"]]])
def test_labels_must_be_a_collection_of_strings(labels):
    env = make_env(GRID, label_fn=lambda obs: labels if obs else (), cost_fn=len)
    env.reset(seed=1)
    with pytest.raises(MasaLikeError, match="result of label_fn"):
        env.step(2)


@pytest.mark.parametrize("action", [5, -1, 1.0, "1", None, np.array([1, 2])])
def test_an_action_outside_the_space_is_refused_and_ends_the_episode(action):
    env = make_env(GRID)
    env.reset()
    with pytest.raises(MasaLikeError, match=r"outside Discrete\(5\)"):
        env.step(action)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize("name", [GRID, "CartPole-v1"])
def test_a_step_needs_a_running_episode(name):
    failing = []

    def label_fn(obs):
        if failing:
            raise failing.pop()
        return ()

    def assert_reset_needed():
        with pytest.raises(gym.error.ResetNeeded):
            env.step(0)

    env = make_env(name, BUDGET, 1, label_fn=label_fn)
    assert_reset_needed()
    env.reset()
    assert env.step(0)[3]
    assert_reset_needed()
    for call in (lambda: env.step(0), env.reset):
        env.reset()
        failing.append(KeyboardInterrupt())
        with pytest.raises(KeyboardInterrupt):
            call()
        assert_reset_needed()


def test_a_missing_extra_gives_the_command_that_installs_it():
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        require("a_module_that_nobody_has", "plot")
