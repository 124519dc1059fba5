"""The time of `solve` on the largest benchmark, and of `evaluate` in the batched engine."""

import time

import numpy as np
from peers import adjacent, cpu_seconds, median_ratio, peak_mib

from masa_like import evaluate, make_env, solve, verify

EPISODES, ROUNDS = 1_000_000, 7


def episode_times(env, in_batches, one_by_one, episodes: tuple[int, int]) -> tuple[float, float]:
    """Return the seconds of an episode in batches, and how many times as fast that is."""

    def timer(policy, count):
        return lambda: cpu_seconds(evaluate, env, policy, episodes=count) / count

    sides = {"batched": timer(in_batches, episodes[0]), "stepped": timer(one_by_one, episodes[1])}
    times = adjacent(sides, ROUNDS)
    return np.median(times["batched"]), median_ratio(times["stepped"], times["batched"])


def network_in_batches() -> None:
    from stable_baselines3 import PPO

    env = make_env("point_goal1")
    model = PPO("MlpPolicy", env, seed=0, device="cpu")
    evaluate(make_env("point_goal1", horizon=2), model, episodes=1)  # Pays for the compiling.
    seconds, ratio = episode_times(
        env, model, lambda obs: model.predict(obs, deterministic=True)[0], (256, 4)
    )
    print(
        f"evaluate, a PPO network on point_goal1: {1 / seconds:.0f} episodes a second, "
        f"{ratio:.0f} times as fast as calling it for each step"
    )


def main() -> None:
    env, policy = make_env("media_streaming"), np.full((20, 2), 0.5)
    evaluate(env, lambda _: 0, episodes=1)  # Pays for the imports.
    before, began = peak_mib(), time.perf_counter()
    evaluate(env, policy, episodes=EPISODES)
    seconds, grown = time.perf_counter() - began, peak_mib() - before
    _, ratio = episode_times(env, policy, lambda level: level % 2, (EPISODES // 10, 2000))
    print(
        f"evaluate, {EPISODES:,} episodes of media_streaming: {seconds:.1f} s (target: about 10), "
        f"{ratio:.0f} times as fast as stepping the stack; "
        f"the peak memory grew by {grown:.0f} MiB"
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
