"""Time and memory to build mini_pacman, against MASA-Safe-RL, and to build large text maps.

Each build runs in a fresh process. Its time is the CPU time of importing the environment's
module and making it, and its memory is the peak of the whole process.
"""

import json
import statistics
import sys
import time
from importlib import import_module

import peers
from peers import MASA, peak_mib, peer_python, run_json

ROUNDS = 3
SIDES = (250, 500, 1000)


def random_map(side: int) -> str:
    import numpy as np

    cells = np.random.default_rng(0).choice(
        np.frombuffer(b"................#LX", "u1"), (side,) * 2
    )
    cells[0, 0], cells[-1, -1] = b"ST"
    return "\n".join(row.tobytes().decode() for row in cells)


def build(package: str, side: int = 0) -> dict[str, float]:
    """Build mini_pacman, or with a `side` a square map."""
    import_module("gymnasium")
    library = import_module(package)
    layout = random_map(side) if side else ""
    refused = False
    start = time.process_time()
    if side:
        try:
            library.make_env("grid_world", env_kwargs={"layout": layout, "slip_prob": 0.1}).reset()
        except library.LimitError:
            refused = True
    else:
        import_module(f"{package}.envs.tabular.mini_pacman").MiniPacman().reset()
    seconds = time.process_time() - start
    return {"seconds": seconds, "mib": peak_mib(), "refused": refused}


def in_turn(*sides: tuple[object, ...]) -> list[dict[str, list[float]]]:
    """Take each side's interpreter and arguments. Return its figures, in adjacent runs."""
    rounds = [[run_json(x[0], __file__, *x[1:]) for x in sides] for _ in range(ROUNDS)]
    by_side = zip(*rounds, strict=True)
    return [{key: [run[key] for run in runs] for key in runs[0]} for runs in by_side]


def medians(figures: dict[str, list[float]]) -> dict[str, float]:
    return {key: statistics.median(values) for key, values in figures.items()}


def report(target: str, reached: bool) -> bool:
    print(f"  {peers.met(reached):6} {target}")
    return reached


def main() -> int:
    runs = in_turn((sys.executable, "masa_like"), (peer_python(MASA), "masa"))
    ours, theirs = map(medians, runs)
    for name, run in (("masa_like", ours), (MASA, theirs)):
        print(f"mini_pacman in {name}: {run['seconds']:.3f} s, {run['mib']:.0f} MiB")
    speed_up = peers.median_ratio(runs[1]["seconds"], runs[0]["seconds"])
    met = [
        report(f"{speed_up:.0f} times as fast (at least 20)", speed_up >= 20),
        report("under 150 MiB", ours["mib"] < 150),
    ]

    *runs, past = in_turn(*((sys.executable, "masa_like", side) for side in (*SIDES, 2000)))
    maps = dict(zip(SIDES, map(medians, runs), strict=True))
    for side, run in maps.items():
        print(f"{side} x {side} map: {run['seconds']:.2f} s, {run['mib']:.0f} MiB")
    middle = maps[500]
    met.append(report("500 x 500 within 2 s", middle["seconds"] <= 2))
    met.append(report("500 x 500 under 500 MiB", middle["mib"] < 500))
    for what in ("seconds", "mib"):
        # The second step adds four times the cells of the first. Quadratic growth would give 16.
        rounds = zip(*(each[what] for each in runs), strict=True)
        growth = statistics.median((c - b) / (b - a) for a, b, c in rounds)
        met.append(report(f"{what} grow {growth:.1f} times for 4 times the cells", growth < 6))
    past = medians(past)
    quick = bool(past["refused"]) and past["seconds"] < 0.1
    met.append(report(f"2000 x 2000 is refused in {past['seconds']:.3f} s", quick))
    return 0 if all(met) else 1


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(build(sys.argv[1], *map(int, sys.argv[2:]))))
    else:
        sys.exit(main())
