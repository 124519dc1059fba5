"""A user's own simulator, as arrays."""

import numpy as np
from gymnasium import spaces

from masa_like import ArrayEnv, Task, evaluate, vectorized
from masa_like.stack.scan import Stack


class Walk(ArrayEnv):
    """x' = x + action + noise."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1.0, 1.0, (1,), np.float64)

    def __init__(self, noise=0.0):
        self.noise = noise

    def initial(self, n, rng):
        return np.zeros((n, 1))

    def transition(self, states, actions, rng):
        states = states + actions + self.noise * rng.standard_normal(states.shape)
        return states, actions[:, 0], states[:, 0] < -2

    def labels(self, states):
        return {"far": states[:, 0] > 1}


@vectorized
def still(obs):
    return np.zeros((len(obs), 1))


def test_the_risk_of_one_noisy_step_is_the_normal_tail():
    task = Task(Walk, "ltl_safety", 1, formula="G !far", env_kwargs={"noise": 1.0})
    risk = evaluate(task, still, episodes=20_000, confidence=0.999).violation_probability
    assert risk.low < 0.158655 < risk.high


def test_forks_go_on_from_a_single_environment_and_leave_it_alone():
    env = Task(Walk, "cmdp", 4, cost_fn=["far"], budget=2).make()
    env.reset(seed=0)
    env.step([1.0]), env.step([1.0])
    stack, rng = Stack(env), np.random.default_rng(0)
    engine = stack.engine(1, rng)
    engine.load(env.unwrapped.states, stack.judge)
    forks = engine.fork(np.zeros(2, int), rng)
    while forks.running.any():
        forks.step([[0.0], [-1.0]])
    assert forks.totals.tolist() == [3, 1]
    assert forks.outcomes()[0].satisfied.tolist() == [False, True]
    assert (engine.totals.tolist(), env.unwrapped.states.tolist()) == ([1], [[2]])
