"""Gymnasium's own wrappers, passed as `wrappers=`, change nothing that the stack reports."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from masa_like import make_env
from masa_like.wrappers import ConstraintPersistentWrapper

OWN_KEYS = ("labels", "cost", "constraint", "metrics")
HORIZON = 12


def fast(obs):
    return {"fast"} if abs(obs[2]) > 1.0 else set()


def cost(labels):
    return 0.7 if labels else 0


def pendulum(*outer):
    return make_env(
        "Pendulum-v1", "cmdp", HORIZON, label_fn=fast, cost_fn=cost, budget=1, wrappers=outer
    )


def torque(value):
    return np.array([value], np.float32)


def own(info):
    return {key: info[key] for key in OWN_KEYS if key in info}


# Each wrapper, an action for it, and the torque that this comes to.
CASES = [
    (partial(wrappers.TransformObservation, func=np.zeros_like, observation_space=None), None, 1),
    (partial(wrappers.TransformAction, func=np.negative, action_space=None), torque(1), -1),
    (partial(wrappers.TransformReward, func=np.square), None, 1),
    (wrappers.ClipAction, torque(50), 2),
    (partial(wrappers.DiscretizeAction, bins=4), 3, 1.5),
    (wrappers.NormalizeObservation, None, 1),
    (wrappers.NormalizeReward, None, 1),
    (partial(wrappers.FrameStackObservation, stack_size=3), None, 1),
    (wrappers.RecordEpisodeStatistics, None, 1),
    (wrappers.Autoreset, None, 1),
]


@pytest.mark.parametrize(
    ("wrapper", "action", "applied"), CASES, ids=[getattr(w, "func", w).__name__ for w, *_ in CASES]
)
def test_reports_equal_those_without_the_wrapper(wrapper, action, applied):
    env, plain = pendulum(wrapper, ConstraintPersistentWrapper), pendulum()
    action = torque(applied) if action is None else action
    for seed in (0, 1):
        assert own(env.reset(seed=seed)[1]) == plain.reset(seed=seed)[1]
        for _ in range(HORIZON):
            obs, _, _, truncated, info = env.step(action)
            assert obs in env.observation_space
            assert own(info) == plain.step(torque(applied))[4]
        assert truncated
        assert info["constraint"]["episode"]["satisfied"] == 0.0
    assert (env.label_fn, env.cost_fn) == (fast, cost)


def test_all_at_once_over_several_episodes():
    plain = pendulum()
    env = pendulum(*(CASES[at][0] for at in (4, 8, 0, 2, 5, 6, 7, 9)))
    env.reset(seed=0)
    plain.reset(seed=0)
    for _ in range(3):
        for _ in range(HORIZON):
            info = env.step(3)[4]
            assert own(info) == plain.step(torque(1.5))[4]
        assert info["episode"]["r"] == pytest.approx(info["metrics"]["episode"]["ep_reward"])
        assert info["episode"]["l"] == info["metrics"]["episode"]["ep_length"]
        assert env.step(3)[4] == plain.reset()[1]  # Autoreset's step.
    assert env.observation_space.shape == (3, 3)
    assert env.action_space == gym.spaces.Discrete(4)
