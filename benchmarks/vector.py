"""Steps per second of the batched mode on colour_grid_world, with full infos.

The peers are MASA-Safe-RL's `VecWrapper` on the same task, and Gymnasium's natively vectorised
CartPole. Each side resets its finished copies. Rounds are interleaved, and the best one counts.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

SIZES = (64, 4_096, 65_536)
TARGET_SIZE, TARGET_RATIO = 4_096, 400
ROUNDS = 25
HORIZON = 100


def best_rate(step, actions, rounds):
    """Return the most steps of single copies per second of CPU time."""
    best = 0.0
    for _ in range(rounds):
        start = time.process_time()
        for batch in actions:
            step(batch)
        best = max(best, len(actions) * len(actions[0]) / (time.process_time() - start))
    return best


def random_actions(n_actions, steps, size):
    return np.random.default_rng(0).integers(n_actions, size=(steps, size))


def masa_rate(size):
    """Runs under the peer's interpreter."""
    from masa.common.utils import make_env
    from masa.common.wrappers import VecWrapper
    from masa.envs.tabular.colour_grid_world import cost_fn, label_fn

    options = {"label_fn": label_fn, "constraint_kwargs": {"cost_fn": cost_fn, "budget": 0.0}}
    envs = VecWrapper(
        [make_env("ColourGridWorld", "CMDP", HORIZON, **options) for _ in range(size)]
    )
    envs.reset(seed=0)

    def step(actions):
        _, _, terminals, truncations, _ = envs.step(actions)
        dones = [ended or cut for ended, cut in zip(terminals, truncations, strict=True)]
        if any(dones):
            envs.reset_done(dones)

    return best_rate(step, random_actions(5, max(20_000 // size, 1), size).tolist(), ROUNDS // 2)


def vector_rates(size):
    """Return the rate of each of our autoreset modes, and of CartPole."""
    import gymnasium as gym

    from masa_like import make_vec_env

    sides = {
        mode: make_vec_env(
            "colour_grid_world", "cmdp", HORIZON, num_envs=size, mode="batched", autoreset_mode=mode
        )
        for mode in ("next_step", "same_step")
    }
    sides["cartpole"] = gym.make_vec("CartPole-v1", size, "vector_entry_point")
    steps = HORIZON if size > TARGET_SIZE else 5 * HORIZON
    actions = {
        name: random_actions(envs.single_action_space.n, steps, size)
        for name, envs in sides.items()
    }
    for name, envs in sides.items():
        envs.reset(seed=0)
        if name != "cartpole":
            stagger(envs, actions[name])
    rates = dict.fromkeys(sides, 0.0)
    for _ in range(ROUNDS):
        for name, envs in sides.items():
            rates[name] = max(rates[name], best_rate(envs.step, actions[name], 1))
    return rates


def stagger(envs, actions):
    """Spread the copies over the horizon, so that episodes end in every step, as in training."""
    phases = np.arange(envs.num_envs) % HORIZON
    for step in range(min(HORIZON, envs.num_envs)):
        envs.step(actions[step])
        envs.reset(options={"reset_mask": phases == step})


def main():
    import peers

    python = peers.peer_python(peers.MASA)
    print(
        f"{'copies':>7} {'autoreset':>10} {'steps/s':>12} {'x VecWrapper':>13} {'x CartPole':>11}"
    )
    for size in SIZES:
        # The peer steps its copies in turn, so more than this only costs memory.
        peer_size = min(size, TARGET_SIZE)
        before = peers.run_json(python, Path(__file__), "--peer", peer_size)
        rates = vector_rates(size)
        peer = max(before, peers.run_json(python, Path(__file__), "--peer", peer_size))
        cartpole = rates.pop("cartpole")
        for mode, rate in rates.items():
            print(f"{size:7,} {mode:>10} {rate:12,.0f} {rate / peer:13.0f} {rate / cartpole:11.2f}")
        print(f"{'':8}VecWrapper of {peer_size:,}: {peer:,.0f}; CartPole: {cartpole:,.0f}")
        if size == TARGET_SIZE:
            ratio = rates["next_step"] / peer
    verdict = peers.met(ratio >= TARGET_RATIO)
    print(
        f"Target, {TARGET_RATIO} x VecWrapper at {TARGET_SIZE:,} copies: {verdict} ({ratio:.0f} x)"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        warnings.simplefilter("ignore")
        print(json.dumps(masa_rate(int(sys.argv[2]))))
    else:
        main()
