"""Small environments and rollouts that tests share."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

from masa_like import TabularMDP, make_env

ROOT = Path(__file__).parent.parent


class Scripted(gym.Env):
    """Counts its steps, and reports `infos[t]` on entering state t. Ends at `length` steps."""

    def __init__(self, length=None, infos=None, reward=1.0):
        self.observation_space = gym.spaces.Discrete(10_000)
        self.action_space = gym.spaces.Discrete(2)
        self.length, self.infos, self.reward = length, infos, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, self._info()

    def step(self, action):
        self.t += 1
        return self.t, self.reward, self.t == self.length, False, self._info()

    def _info(self):
        return {} if self.infos is None else self.infos[self.t]


class Opaque(gym.Wrapper):
    """Changes nothing, but nothing can tell: a stack with it must really be stepped."""

    def step(self, action):
        return self.env.step(action)


def rollout(env, actions, seed=0):
    """Return the info of the reset and of each step, up to the episode's end."""
    infos = [env.reset(seed=seed)[1]]
    for action in actions:
        *_, terminated, truncated, info = env.step(action)
        infos.append(info)
        if terminated or truncated:
            break
    return infos


def on_trace(trace, constraint, **options):
    """Return the infos of an episode whose states have the label sets of `trace`."""
    steps = len(trace) - 1
    env = make_env(Scripted(), constraint, steps, label_fn=lambda t: set(trace[t]), **options)
    return rollout(env, [0] * steps)


def random_model(seed, n_states=4, n_actions=2, labels=("bad", "good")):
    """Return a small model with random rewards and labels, whose last state may be terminal."""
    rng = np.random.default_rng(seed)
    rows = []
    for state in range(n_states):
        for action in range(n_actions):
            successors = rng.choice(n_states, rng.integers(1, 3), replace=False)
            chances = rng.dirichlet(np.ones(len(successors)))
            for successor, chance in zip(successors, chances, strict=True):
                rows.append((state, action, successor, chance, rng.integers(-2, 4)))
    return TabularMDP.from_transitions(
        rows,
        initial={0: 0.7, 1: 0.3} if rng.random() < 0.5 else 0,
        terminal=[n_states - 1] if rng.random() < 0.5 else [],
        labels={name: np.flatnonzero(rng.random(n_states) < 0.3) for name in labels},
        n_states=n_states,
    )


def pip(*arguments):
    """Run pip on local files alone."""
    command, *rest = map(str, arguments)
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", command, *offline, *rest], check=True)


def python(*arguments, path=(), cwd=None):
    """Run a fresh interpreter that also finds the packages in the folders of `path`."""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=variables, cwd=cwd)
