"""The time of `solve` on the largest benchmark, and of `evaluate` in the batched engine."""

import time

import numpy as np
from peers import peak_mib

from masa_like import evaluate, make_env, solve, verify

EPISODES = 1_000_000


def network_in_batches() -> None:
    from stable_baselines3 import PPO

    env = make_env("point_goal1")
    model = PPO("MlpPolicy", env, seed=0, device="cpu")
    evaluate(make_env("point_goal1", horizon=2), model, episodes=1)  # Pays for the compiling.
    seconds = []
    for policy, episodes in (
        (model, 256),
        (lambda obs: model.predict(obs, deterministic=True)[0], 4),
    ):
        began = time.process_time()
        evaluate(env, policy, episodes=episodes)
        seconds.append((time.process_time() - began) / episodes)
    print(
        f"evaluate, a PPO network on point_goal1: {1 / seconds[0]:.0f} episodes a second, "
        f"{seconds[1] / seconds[0]:.0f} times as fast as calling it for each step"
    )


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
    network_in_batches()


if __name__ == "__main__":
    main()
