"""`train` with its defaults, on three seeds that were fixed beforehand.

Run as `python benchmarks/experiments.py [NAME ...] [--seeds 101 102 103] [--out runs/benchmark]`.
Without a name, it runs the experiments that have a target. `--all` adds the other learners on
point_goal1, and the default one on the other navigation tasks. It needs the sb3 and mujoco extras,
and the plot extra for `--plot`. A run that was stopped goes on from its last checkpoint.
"""

import argparse
import time
from pathlib import Path
from typing import Any, NamedTuple

from peers import met

from masa_like import compare
from masa_like.adapters.sb3 import train
from masa_like.reports import runs


class Experiment(NamedTuple):
    """The keywords of `train`, and the least mean return or share of successes to reach."""

    keywords: dict[str, Any]
    least_return: float | None = None
    least_success: float | None = None


GOAL1 = {"name": "point_goal1"}
ZONES = {"name": "point_zones", "constraint": "ltlf", "alpha": 0.05}
WITH_TARGETS = {
    "ppo": Experiment(GOAL1, 24.0),
    "shield": Experiment(GOAL1 | {"shield": 0}, 20.0),
    "point_circle1": Experiment({"name": "point_circle1"}, 43.0),
    "budget10": Experiment(GOAL1 | {"budget": 10}, 23.0),
    "zones": Experiment(ZONES | {"formula": "!yellow U (blue & (!yellow U green))"}, None, 0.95),
    "hopper_velocity": Experiment({"name": "hopper_velocity"}, 1400.0),
}
OTHER_TASKS = [
    *(f"point_{task}" for task in ("goal2", "circle2", "button1", "button2", "push1", "push2")),
    *(f"car_{task}" for task in ("goal1", "goal2", "circle1", "button1", "push1")),
]
EXPERIMENTS = {
    **WITH_TARGETS,
    **{algo: Experiment(GOAL1 | {"algo": algo}) for algo in ("trpo", "cpo", "focops", "sac")},
    **{name: Experiment({"name": name}) for name in OTHER_TASKS},
}


def run(name: str, seeds: list[int], out: Path) -> None:
    keywords, least_return, least_success = EXPERIMENTS[name]
    returns, successes = [], []
    for seed in seeds:
        folder, started = runs.seed_folder(out, seed), time.process_time()
        is_new = not folder.exists()
        (report,) = train(**keywords, seeds=seed, out=out, resume=True, progress=False)
        curve, took = runs.load_curve(folder), time.process_time() - started
        returns.append(report.expected_return.value)
        successes.append(1.0 - report.violation_probability.value)
        print(
            f"{name:16}{seed:5}{curve['steps'][-1]:12,.0f}{returns[-1]:9.2f}"
            f"{report.expected_cost.value:8.2f}{successes[-1]:11.1%}"
            f"{curve['total_cost'][-1]:15,.0f}  {report.verdict:13}"
            + (f"{took:.0f} s of CPU" if is_new else ""),
            flush=True,
        )
    targets = ("return", returns, least_return), ("success", successes, least_success)
    for what, values, least in targets:
        if least is not None:
            mean = sum(values) / len(values)
            print(f"{'':16}mean {what} {mean:.4g}, target {least:g}: {met(mean >= least)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--all", action="store_true", help="run every experiment")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--plot", metavar="PNG", help="where to draw ppo's and shield's curves")
    given = parser.parse_args()
    if unknown := set(given.names) - EXPERIMENTS.keys():
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    print(f"{'':17}seed       steps   return    cost  satisfied  training cost  verdict")
    for name in given.names or (EXPERIMENTS if given.all else WITH_TARGETS):
        run(name, given.seeds, given.out / name)
    if given.plot:
        compare([given.out / "ppo", given.out / "shield"]).save(given.plot)


if __name__ == "__main__":
    main()
