"""A user's own simulator: `evaluate` against the bare NumPy loop that its author would write.

Run `python benchmarks/arrays.py [EPISODES]`.
"""

import resource
import sys
import time

import numpy as np
from gymnasium import spaces
from peers import adjacent, median_ratio, met

from masa_like import ArrayEnv, Task, evaluate, vectorized

EPISODES, HORIZON, ROUNDS = 4_000_000, 60, 3
MOST_RATIO, MOST_GIGABYTES = 3.0, 1.0
# The bare loop is quickest with arrays that fit the processor's cache, so it gets those.
BARE_COPIES = 32_768


class Cart(ArrayEnv):
    """A cart that is paid for its position, with a wall at 1 and gusts of wind."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1.0, 1.0, (1,), np.float64)

    def initial(self, n, rng):
        return np.zeros((n, 2))

    def transition(self, states, actions, rng):
        speed = states[:, 1] + 0.1 * actions[:, 0] + 0.02 * rng.standard_normal(len(states))
        position = states[:, 0] + 0.1 * speed
        return np.stack([position, speed], axis=1), position, np.zeros(len(states), bool)


@vectorized
def controller(obs):
    return np.clip(2.0 * (0.7 - obs[:, :1]) - 2.5 * obs[:, 1:], -1.0, 1.0)


def bare(episodes):
    """Return how many episodes hit the wall. It keeps no return and no margin."""
    cart, rng, failures = Cart(), np.random.default_rng(0), 0
    for done in range(0, episodes, BARE_COPIES):
        states = cart.initial(min(BARE_COPIES, episodes - done), rng)
        failed = states[:, 0] >= 1
        for _ in range(HORIZON):
            states = cart.transition(states, controller(states), rng)[0]
            failed |= states[:, 0] >= 1
        failures += int(failed.sum())
    return failures


def judged(episodes):
    task = Task(Cart, "ltl_safety", HORIZON, formula="G(obs[0] < 1)", alpha=1e-6)
    report = evaluate(task, controller, episodes=episodes)
    return f"{report.verdict}, least margin {report.per_episode['margin'].min():.3f}"


def timed(run, episodes):
    start = time.process_time()
    result = run(episodes)
    seconds = time.process_time() - start
    print(f"{run.__name__}: {seconds:.2f} s; {result}")
    return seconds


def main(episodes):
    judged(100)  # Imports are not timed.
    sides = {run.__name__: lambda run=run: timed(run, episodes) for run in (bare, judged)}
    times = adjacent(sides, ROUNDS)
    ratio = median_ratio(times["judged"], times["bare"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(f"{episodes:,} episodes: {ratio:.2f} times the bare loop, {gigabytes:.2f} GB at most")
    print(f"Target, at most {MOST_RATIO:g} times: {met(ratio <= MOST_RATIO)}")
    print(f"Target, under {MOST_GIGABYTES:g} GB: {met(gigabytes < MOST_GIGABYTES)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else EPISODES)
