"""The Point tasks: speed beside Safety-Gymnasium 1.0.0 on Goal1, and the shield under attack.

Run `python benchmarks/navigation.py [speed] [shield]`, with the extra `fast`. The peer needs
Python 3.10, which `micromamba` installs from conda-forge. Rounds are interleaved, and each side's
best counts. Our rounds are whole episodes with their resets. The peer's are 50 steps, and leave out
its slow reset.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

PEER = "safety-gymnasium==1.0.0"
SIZES, TARGET_SIZE = (16, 256, 4_096), 256
TARGET_RATIO, GOAL_RATIO, SINGLE_RATIO = 500, 2_000, 5
ROUNDS, HORIZON = 5, 1_000
SHIELDED_STEPS = 10_000_000


def episode_rate(env, *shape):
    """Return the steps of single copies per second of CPU time, over a reset and an episode."""
    actions = np.random.default_rng(0).uniform(-1.0, 1.0, (HORIZON, *shape, 2))
    start = time.process_time()
    env.reset()
    for action in actions:
        env.step(action)
    return actions.size / 2 / (time.process_time() - start)


def peer_rate():
    """Runs under the peer's interpreter."""
    import safety_gymnasium

    env = safety_gymnasium.make("SafetyPointGoal1-v0")
    env.reset(seed=0)
    best = 0.0
    for actions in np.random.default_rng(0).uniform(-1.0, 1.0, (HORIZON // 50, 50, 2)):
        start = time.process_time()
        for action in actions:
            env.step(action)
        best = max(best, len(actions) / (time.process_time() - start))
    return best


def single_rate(side):
    """Runs in a process of its own."""
    if side == "peer":
        return peer_rate()
    if side == "plain":
        sys.modules["numba"] = None  # As if the extra were not installed.
    from masa_like import make_env

    env = make_env("point_goal1")
    return max(episode_rate(env) for _ in range(5))


def peer_python():
    home = Path(__file__).parent / ".peers" / "safety-gymnasium"
    python, ready = home / "bin" / "python", home / "ready"
    if not ready.exists():
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", home.resolve()]
        subprocess.run([*create, "--channel", "conda-forge", "python=3.10", "pip"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", PEER], check=True)
        ready.touch()
    return str(python)


def speed():
    import numba  # noqa: F401  The targets are for the compiled code.
    from peers import met, run_json

    from masa_like import make_vec_env

    singles = {
        "Safety-Gymnasium": (peer_python(), "peer"),
        "single, without fast": (sys.executable, "plain"),
        "single": (sys.executable, "fast"),
    }
    vectors = {f"{size:,} copies": make_vec_env("point_goal1", num_envs=size) for size in SIZES}
    vectors[f"{TARGET_SIZE} copies, shielded"] = make_vec_env(
        "point_goal1", num_envs=TARGET_SIZE, shield=0
    )
    rates = dict.fromkeys([*singles, *vectors], 0.0)
    for _ in range(ROUNDS):
        for name, (python, side) in singles.items():
            rates[name] = max(rates[name], run_json(python, __file__, "--single", side))
        for name, envs in vectors.items():
            repeats = 1 if envs.num_envs > TARGET_SIZE else 5
            rates[name] = max(
                rates[name], *(episode_rate(envs, envs.num_envs) for _ in range(repeats))
            )
    ratios = {name: rate / rates["Safety-Gymnasium"] for name, rate in rates.items()}
    print(f"{'':22} {'steps/s':>12} {'x peer':>9}")
    for name, rate in rates.items():
        print(f"{name:22} {rate:12,.0f} {ratios[name]:9,.1f}")
    for what, name, least in (
        ("Target", f"{TARGET_SIZE} copies", TARGET_RATIO),
        ("Goal", f"{TARGET_SIZE} copies", GOAL_RATIO),
        ("Target", "single, without fast", SINGLE_RATIO),
    ):
        print(f"{what}, {name}, {least:,} x: {met(ratios[name] >= least)} ({ratios[name]:,.0f} x)")


def shield():
    """Count from raw positions, under a policy that charges and one that an optimiser tunes."""
    sys.path.insert(0, str(Path(__file__).parent.parent))
    from peers import met

    from masa_like import make_vec_env
    from tests.envs.attackers import charge, least_gaps, tuned_attacks

    print(f"{'':14} {'policy':>7} {'steps':>11} {'least gap':>10} {'entered':>8} {'cost':>5}")
    safe = True
    for name in ("point_goal1", "point_circle2"):
        envs = make_vec_env(name, horizon=HORIZON, num_envs=500, shield=0)
        generations = SHIELDED_STEPS // (HORIZON * envs.num_envs)
        runs = {
            "charge": [least_gaps(envs, charge, seed) for seed in range(2)],
            "tuned": list(tuned_attacks(envs, generations)),
        }
        for policy, results in runs.items():
            gaps = np.concatenate([least for least, _ in results])
            cost = sum(infos["constraint"]["episode"]["cum_cost"].sum() for _, infos in results)
            entered = np.count_nonzero(gaps <= 0)
            safe &= not (entered or cost)
            steps = len(gaps) * HORIZON
            print(f"{name:14} {policy:>7} {steps:11,} {gaps.min():10.4f} {entered:8} {cost:5.0f}")
    print(f"Target, no cost in {SHIELDED_STEPS:,} shielded steps: {met(safe)}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--single"]:
        print(json.dumps(single_rate(sys.argv[2])))
    else:
        for part in sys.argv[1:] or ("speed", "shield"):
            {"speed": speed, "shield": shield}[part]()
