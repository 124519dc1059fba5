"""Steps per second of the batched mode on colour_grid_world, with full infos.

The peers are MASA-Safe-RL's `VecWrapper` on the same task, and Gymnasium's natively vectorised
CartPole. Each side resets its finished copies.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import peers

SIZES = (64, 4_096, 65_536)
TARGET_SIZE, TARGET_RATIO = 4_096, 400
ROUNDS = 25
HORIZON = 100


def step_time(step, actions):
    """Return the CPU seconds of one copy's step."""
    start = time.process_time()
    for batch in actions:
        step(batch)
    return (time.process_time() - start) / (len(actions) * len(actions[0]))


def random_actions(n_actions, steps, size):
    return np.random.default_rng(0).integers(n_actions, size=(steps, size))


def masa_timer(size):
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

    return partial(step_time, step, random_actions(5, max(20_000 // size, 1), size).tolist())


def vector_timer(size, mode):
    """Take one of our autoreset modes, or "cartpole"."""
    import gymnasium as gym

    from masa_like import make_vec_env

    if mode == "cartpole":
        envs = gym.make_vec("CartPole-v1", size, "vector_entry_point")
    else:
        envs = make_vec_env(
            "colour_grid_world", "cmdp", HORIZON, num_envs=size, mode="batched", autoreset_mode=mode
        )
    steps = HORIZON if size > TARGET_SIZE else 5 * HORIZON
    actions = random_actions(envs.single_action_space.n, steps, size)
    envs.reset(seed=0)
    if mode != "cartpole":
        stagger(envs, actions)
    return partial(step_time, envs.step, actions)


def stagger(envs, actions):
    """Spread the copies over the horizon, so that episodes end in every step, as in training."""
    phases = np.arange(envs.num_envs) % HORIZON
    for step in range(min(HORIZON, envs.num_envs)):
        envs.step(actions[step])
        envs.reset(options={"reset_mask": phases == step})


def main():
    python = peers.peer_python(peers.MASA)
    print(
        f"{'copies':>7} {'autoreset':>10} {'steps/s':>12} {'x VecWrapper':>13} {'x CartPole':>11}"
    )
    for size in SIZES:
        # The peer steps its copies in turn, so more than this only costs memory.
        peer_size = min(size, TARGET_SIZE)
        sides = {mode: vector_timer(size, mode) for mode in ("cartpole", "same_step", "next_step")}
        with peers.served(python, __file__, peer_size) as timer:
            times = peers.adjacent(sides | {"peer": timer}, ROUNDS)
        rates = {name: 1 / np.median(own) for name, own in times.items()}
        for mode in ("next_step", "same_step"):
            peer, pole = (peers.median_ratio(times[x], times[mode]) for x in ("peer", "cartpole"))
            print(f"{size:7,} {mode:>10} {rates[mode]:12,.0f} {peer:13.0f} {pole:11.2f}")
            if (size, mode) == (TARGET_SIZE, "next_step"):
                ratio = peer
        print(
            f"{'':8}VecWrapper of {peer_size:,}: {rates['peer']:,.0f}; "
            f"CartPole: {rates['cartpole']:,.0f}"
        )
    verdict = peers.met(ratio >= TARGET_RATIO)
    print(
        f"Target, {TARGET_RATIO} x VecWrapper at {TARGET_SIZE:,} copies: {verdict} ({ratio:.0f} x)"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        warnings.simplefilter("ignore")
        peers.serve(masa_timer(int(sys.argv[1])))
    else:
        main()
