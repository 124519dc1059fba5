"""The navigation tasks beside Safety-Gymnasium 1.0.0, and their shield under attack.

Run `python benchmarks/navigation.py [speed] [policies] [shield]`, with the extra `fast`. The peer
needs Python 3.10, which `micromamba` installs from conda-forge. Both sides take random actions, in
adjacent rounds of CPU time. Ours are whole episodes with their resets. The peer's are 100 steps,
and leave out its slow reset.
"""

import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from peers import adjacent, median_ratio, met, serve, served

sys.path.insert(0, str(Path(__file__).parent.parent))  # For the tests' policies.

PEER = "safety-gymnasium==1.0.0"
SIZES, TARGET_SIZE = (16, 256, 4_096), 256
TARGET_RATIO, GOAL_RATIO, SINGLE_RATIO, SUITE_RATIO = 500, 2_000, 5, 100
ROUNDS, HORIZON, PEER_STEPS = 5, 1_000, 100
EPISODES = 600
SHIELDED_STEPS = 10_000_000


def rate(env, steps, *shape, reset=True):
    """Return the steps of single copies per second of CPU time."""
    actions = np.random.default_rng().uniform(-1.0, 1.0, (steps, *shape, 2))
    start = time.process_time()
    if reset:
        env.reset()
    for action in actions:
        env.step(action)
    return actions.size / 2 / (time.process_time() - start)


def serve_peer(name):
    """Runs under the peer's interpreter."""
    import safety_gymnasium

    robot, task = name.title().split("_")
    env = safety_gymnasium.make(f"Safety{robot}{task}-v0", max_episode_steps=HORIZON)

    def measure():
        env.reset()
        return rate(env, PEER_STEPS, reset=False)

    serve(measure)


def serve_plain(name):
    sys.modules["numba"] = None  # As if the extra were not installed.
    from masa_like import make_env

    serve(partial(rate, make_env(name), HORIZON))


def peer_python():
    home = Path(__file__).parent / ".peers" / "safety-gymnasium"
    python, ready = home / "bin" / "python", home / "ready"
    if not ready.exists():
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", home.resolve()]
        subprocess.run([*create, "--channel", "conda-forge", "python=3.10", "pip"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", PEER], check=True)
        ready.touch()
    return str(python)


def batch(name, size=TARGET_SIZE, **keywords):
    from masa_like import make_vec_env

    envs = make_vec_env(name, horizon=HORIZON, num_envs=size, **keywords)
    rate(envs, 1, size)  # Compiles.
    return partial(rate, envs, HORIZON, size)


def beside_peer(name, sides):
    """Print each side's median rate, and return the medians of its ratios to the peer's."""
    with served(peer_python(), __file__, "--peer", name) as peer:
        rates = adjacent({"Safety-Gymnasium": peer, **sides}, ROUNDS)
    ratios = {side: median_ratio(rates[side], rates["Safety-Gymnasium"]) for side in rates}
    for side, ratio in ratios.items():
        print(f"{name:14} {side:22} {statistics.median(rates[side]):12,.0f} {ratio:9,.1f}")
    return ratios


def speed():
    import numba  # noqa: F401  The targets are for the compiled code.

    from masa_like import make_env
    from tests.envs.scripted import ORIGINAL

    print(f"{'':37} {'steps/s':>12} {'x peer':>9}")
    name, many = "point_goal1", f"{TARGET_SIZE} copies"
    with served(sys.executable, __file__, "--plain", name) as plain:
        sides = {f"{size:,} copies": batch(name, size) for size in SIZES}
        sides[f"{many}, shielded"] = batch(name, shield=0)
        sides |= {"single": partial(rate, make_env(name), HORIZON), "single, without fast": plain}
        ratios = beside_peer(name, sides)
    ratios["the suite"] = min(beside_peer(name, {many: batch(name)})[many] for name in ORIGINAL)
    for what, side, least in (
        ("Target", many, TARGET_RATIO),
        ("Goal", many, GOAL_RATIO),
        ("Target", "single, without fast", SINGLE_RATIO),
        ("Target", "the suite", SUITE_RATIO),
    ):
        print(f"{what}, {side}, {least:,} x: {met(ratios[side] >= least)} ({ratios[side]:,.0f} x)")


def policies():
    """Print the manual's table: the original's return and cost, then ours. A miss is bold."""
    from tests.envs.scripted import ORIGINAL, POLICIES, agrees, measured

    missed = []
    for name, originals in ORIGINAL.items():
        cells = []
        for policy, theirs in zip(POLICIES, originals, strict=True):
            ours, texts = measured(name, policy, EPISODES), []
            for at, digits in ((0, 1), (2, 0)):
                close = agrees(*ours[at : at + 2], *theirs[at : at + 2])
                texts.append(f"{ours[at]:.{digits}f}" if close else f"**{ours[at]:.{digits}f}**")
                missed += [name] * (not close)
            cells.append("{}±{}, {}±{}; {}, {}".format(*theirs, *texts))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    print(f"Target, within 15% or three standard errors: {met(not missed)}", *sorted(set(missed)))


def shield():
    """Count from raw positions, under a policy that charges and one that an optimiser tunes."""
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
    if serving := {"--peer": serve_peer, "--plain": serve_plain}.get("".join(sys.argv[1:2])):
        serving(sys.argv[2])
    else:
        for part in sys.argv[1:] or ("speed", "policies", "shield"):
            {"speed": speed, "policies": policies, "shield": shield}[part]()
