"""The time of one step through the full stack, and of starting up, beside the peers'."""

import compileall
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
from peers import met

STEPS, ROUNDS, STARTS = 5_000, 101, 25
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


def time_steps(env: Any, steps: int = STEPS) -> float:
    """Return the mean time of a step under random actions, resets included, in microseconds."""
    rng, space = np.random.default_rng(0), env.action_space
    if hasattr(space, "n"):
        actions = rng.integers(space.n, size=steps).tolist()
    else:
        actions = list(
            rng.uniform(space.low, space.high, (steps, *space.shape)).astype(space.dtype)
        )
    env.reset(seed=0)
    began = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return 1e6 * (time.process_time() - began) / steps


def startup_time(code: str) -> float:
    timed = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", timed]))


def main() -> None:
    ours, theirs = sys.executable, peers.peer_python(peers.MASA)
    pythons = {"frozen_lake": ours, "masa_like": ours, "masa": theirs}
    pythons |= {"masa_like_own": ours, "masa_own": theirs}
    with ExitStack() as running:
        sides = {x: running.enter_context(peers.served(p, __file__, x)) for x, p in pythons.items()}
        times = peers.adjacent(sides, ROUNDS)
    for side, microseconds in times.items():
        print(f"{side:<14} {np.median(microseconds):6.2f} us a step")
    for suffix, functions in (("", "the environment's"), ("_own", "your own")):
        speedup = peers.median_ratio(times[f"masa{suffix}"], times[f"masa_like{suffix}"])
        print(
            f"With {functions} label_fn and cost_fn: {speedup:.1f} times as fast as MASA-Safe-RL "
            f"(target 6: {met(speedup >= 6)}; goal 10)"
        )
    share = peers.median_ratio(times["masa_like"], times["frozen_lake"])
    print(f"{share:.2f} of the time of a FrozenLake-v1 step")

    # An install compiles the package, as it did Gymnasium. A checkout may not have been.
    compileall.compile_dir(Path(__file__).parents[1] / "masa_like", quiet=1)
    starts = peers.adjacent({x: partial(startup_time, code) for x, code in STARTUP.items()}, STARTS)
    ratio = peers.median_ratio(starts["masa_like"], starts["gymnasium"])
    print(
        f"import and make_env: {1e3 * np.median(starts['masa_like']):.0f} ms, {ratio:.2f} times "
        f"import gymnasium (target 1.5: {met(ratio <= 1.5)})"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        peers.serve(partial(time_steps, make(sys.argv[1])))
    else:
        main()
