"""The time of one step through the full stack, and of starting up, beside the peers'."""

import compileall
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import peers
from peers import met

STEPS, SECONDS, ROUNDS, STARTS = 10_000, 2.0, 7, 25
STARTUP = {
    "gymnasium": "import gymnasium",
    "masa_like": "import masa_like; masa_like.make_env('colour_grid_world')",
}


def own_labels(obs: int) -> set[str]:
    return {"blue"} if obs == 36 else set()


def own_cost(labels: set[str]) -> float:
    return 1.0 if "blue" in labels else 0.0


def make(side: str) -> Any:
    if side == "frozen_lake":
        import gymnasium as gym

        return gym.make("FrozenLake-v1")
    if side in ("masa", "masa_own"):
        from masa.common.utils import make_env
        from masa.envs.tabular.colour_grid_world import cost_fn, label_fn
    else:
        from masa_like.common.utils import make_env
        from masa_like.envs.tabular.colour_grid_world import cost_fn, label_fn
    if side.endswith("own"):
        label_fn, cost_fn = own_labels, own_cost
    options = {"cost_fn": cost_fn, "budget": 0.0}
    return make_env("ColourGridWorld", "CMDP", 100, label_fn=label_fn, constraint_kwargs=options)


def time_steps(env: Any) -> float:
    """Return the mean time of a step under random actions, resets included, in microseconds."""
    actions = np.random.default_rng(0).integers(env.action_space.n, size=STEPS).tolist()
    env.reset(seed=0)
    began = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return 1e6 * (time.process_time() - began) / STEPS


def best_time(env: Any) -> float:
    """Every side is watched for as long, so each has the same chance of a quiet moment."""
    times, end = [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        times.append(time_steps(env))
    return min(times)


def startup_time(code: str) -> float:
    timed = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", timed]))


def main() -> None:
    pythons = dict.fromkeys(["masa_like", "masa_like_own", "frozen_lake"], sys.executable)
    pythons["masa"] = pythons["masa_own"] = peers.peer_python(peers.MASA)
    rounds = [
        {side: peers.run_json(python, __file__, side) for side, python in pythons.items()}
        for _ in range(ROUNDS)
    ]
    best = {side: min(each[side] for each in rounds) for side in pythons}
    for side, microseconds in best.items():
        print(f"{side:<14} {microseconds:6.2f} us a step")
    for suffix, functions in (("", "the environment's"), ("_own", "your own")):
        speedup = best[f"masa{suffix}"] / best[f"masa_like{suffix}"]
        print(
            f"With {functions} label_fn and cost_fn: {speedup:.1f} times as fast as MASA-Safe-RL "
            f"(target 6: {met(speedup >= 6)}; goal 10)"
        )
    print(f"{best['masa_like'] / best['frozen_lake']:.2f} of the time of a FrozenLake-v1 step")

    # An install compiles the package, as it did Gymnasium. A checkout may not have been.
    compileall.compile_dir(Path(__file__).parents[1] / "masa_like", quiet=1)
    starts = [[startup_time(code) for code in STARTUP.values()] for _ in range(STARTS)]
    theirs, ours = np.median(starts, axis=0)
    print(
        f"import and make_env: {1e3 * ours:.0f} ms, {ours / theirs:.2f} times the "
        f"{1e3 * theirs:.0f} ms of import gymnasium (target 1.5: {met(ours <= 1.5 * theirs)})"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(best_time(make(sys.argv[1]))))
    else:
        main()
