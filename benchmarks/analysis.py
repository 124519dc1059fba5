"""The time of `solve` on the largest benchmark, and of `evaluate` on a million episodes."""

import time

import numpy as np
from peers import peak_mib

from masa_like import evaluate, make_env, solve, verify

EPISODES = 1_000_000


def main() -> None:
    env, policy = make_env("media_streaming"), np.full((20, 2), 0.5)
    evaluate(env, lambda _: 0, episodes=1)  # Pays for the imports.
    began = time.perf_counter()
    evaluate(env, lambda level: level % 2, episodes=2000)
    stepped = (time.perf_counter() - began) / 2000

    before, began = peak_mib(), time.perf_counter()
    evaluate(env, policy, episodes=EPISODES)
    seconds = time.perf_counter() - began
    print(
        f"evaluate, {EPISODES:,} episodes of media_streaming: {seconds:.1f} s (target: about 10), "
        f"{stepped * EPISODES / seconds:.0f} times as fast as stepping the stack; "
        f"the peak memory grew by {peak_mib() - before:.0f} MiB"
    )

    for kind, options in (("pctl", {"alpha": 0.01}), ("cmdp", {"budget": 0.01})):
        env, began = make_env("mini_pacman", kind, 100, **options), time.perf_counter()
        solution = solve(env)
        seconds = time.perf_counter() - began
        print(
            f"solve, mini_pacman under {kind}: {seconds:.1f} s (target: 60), return "
            f"{solution.value:.6f}, and the bound {verify(env, solution.policy).verdict}"
        )


if __name__ == "__main__":
    main()
