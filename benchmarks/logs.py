"""One run of a million rows, judged by `monitor`, by `evaluate-log` and by RTAMT.

Each side reads the same CSV file in a process of its own. Imports are not timed.
"""

import csv
import io
import json
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
import peers
from peers import met

ROWS, ROUNDS = 1_000_000, 3
RULE = "G(speed <= 28) & G(gap < 10 -> F[1:3] gap >= 10)"
# RTAMT's online monitor has no unbounded future, so it gets what must hold at each step.
EACH_STEP = "(speed <= 28) and ((gap < 10) implies eventually[1:3](gap >= 10))"


def write(path: Path, rows: int) -> float:
    """Write a drive at 10 Hz, with jitter. Return its margin, which speeding alone decides."""
    rng = np.random.default_rng(0)
    times = np.arange(rows) / 10 + rng.uniform(-0.01, 0.01, rows)
    speeds = rng.normal(22, 1.8, rows).round(4)
    columns = np.column_stack([times, speeds, rng.gamma(9, 3, rows)])
    np.savetxt(path, columns, "%.4f", ",", header="time,speed,gap", comments="")
    return float(28 - speeds.max())


def ours(command: str, path: str) -> tuple[float, float]:
    import scipy.stats  # noqa: F401

    import masa_like.evaluation.incidents
    import masa_like.evaluation.traces  # noqa: F401
    from masa_like.cli import main

    out, began = io.StringIO(), time.process_time()
    with redirect_stdout(out), redirect_stderr(io.StringIO()), suppress(SystemExit):
        main([command, path, "--formula", RULE, "--dt", "0.1", "--json"])
    seconds = time.process_time() - began
    if command == "monitor":
        speeds = [json.loads(line)["values"]["speed"] for line in out.getvalue().splitlines()]
        return seconds, 28 - max(speeds)
    return seconds, json.loads(out.getvalue())["margin_quantiles"]["0.0"]


def theirs(mode: str, path: str) -> tuple[float, float]:
    import rtamt

    began, spec = time.process_time(), rtamt.StlDiscreteTimeSpecification()
    spec.declare_var("speed", "float")
    spec.declare_var("gap", "float")
    spec.spec = EACH_STEP if mode == "online" else f"always({EACH_STEP})"
    spec.parse()
    with open(path, newline="") as file:
        next(rows := csv.reader(file))
        if mode == "online":
            spec.pastify()
            values = ([("speed", float(speed)), ("gap", float(gap))] for _, speed, gap in rows)
            margins = (spec.update(step, each) for step, each in enumerate(values))
            margin = min(islice(margins, 3, None))  # Its verdicts come three steps late.
        else:
            speeds, gaps = [], []
            for _, speed, gap in rows:
                speeds.append(float(speed))
                gaps.append(float(gap))
            data = {"time": list(range(len(gaps))), "speed": speeds, "gap": gaps}
            margin = spec.evaluate(data)[0][1]
    return time.process_time() - began, margin


def main() -> None:
    memory = {}

    def run(name: str, side: str, path: Path, margin: float) -> float:
        seconds, found, memory[name] = peers.run_json(sys.executable, __file__, side, path)
        if abs(found - margin) > 1e-6:
            raise SystemExit(f"{name} found the margin {found}, and not {margin}.")
        return seconds

    with tempfile.TemporaryDirectory() as folder:
        long, short = Path(folder, "long.csv"), Path(folder, "short.csv")
        whole, tenth = (long, write(long, ROWS)), (short, write(short, ROWS // 10))
        sides = {
            "monitor, a tenth of the rows": ("monitor", *tenth),
            "monitor": ("monitor", *whole),
            "RTAMT offline": ("offline", *whole),
            "evaluate-log": ("evaluate-log", *whole),
            "RTAMT online": ("online", *whole),
        }
        times = peers.adjacent({x: partial(run, x, *how) for x, how in sides.items()}, ROUNDS)
    for name in sides:
        print(f"{name:<30}{median(times[name]):6.2f} s{memory[name]:6.0f} MiB")
    for own in ("monitor", "evaluate-log"):
        for peer in ("RTAMT online", "RTAMT offline"):
            ratio = peers.median_ratio(times[peer], times[own])
            print(f"{own} is {ratio:.1f} times as fast as {peer}: {met(ratio > 1)}")
    small = "monitor, a tenth of the rows"
    ratio, growth = (
        peers.median_ratio(times["monitor"], times[small]),
        memory["monitor"] - memory[small],
    )
    print(f"Ten times the rows take {ratio:.1f} times as long: {met(ratio <= 12)}")
    print(f"They take {growth:.1f} MiB more: {met(growth <= 5)}")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure = theirs if sys.argv[1] in ("online", "offline") else ours
        print(json.dumps([*measure(*sys.argv[1:]), peers.peak_mib()]))
    else:
        main()
