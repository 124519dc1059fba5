"""`train` with its defaults: the headline table on point_goal1, and gains="auto" on five tasks.

Run as `python benchmarks/experiments.py [NAME ...] [--seeds 0 1 2] [--out runs/benchmark]`. It
needs the sb3 and mujoco extras, and the plot extra for `--plot`. A seed that is already in the
folder is read and not trained again, so a long run can be done in parts.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from peers import met

from masa_like import Report, compare, evaluate, make_env
from masa_like.adapters.sb3 import train
from masa_like.reports import runs

OVER_BUDGET = 1.15


@dataclass(frozen=True)
class Experiment:
    """A task with its targets. Without a least return, it must be well above doing nothing's."""

    task: dict[str, Any]
    least_return: float | None = None
    most_cost: float | None = None


EXPERIMENTS = {
    "lagrangian": Experiment({"name": "point_goal1"}, 20.0, 26.0),
    "shield": Experiment({"name": "point_goal1", "shield": 0}, 16.0, 0.0),
    # Every step of a fast download costs a reward of 1, and the optimum's return is -17.89.
    "media_streaming": Experiment(
        {"name": "media_streaming", "constraint": "cmdp", "budget": 1}, least_return=-25.0
    ),
    "point_circle1": Experiment({"name": "point_circle1"}),
    "swimmer_velocity": Experiment({"name": "swimmer_velocity"}),
    "hopper_velocity": Experiment({"name": "hopper_velocity"}),
}


def idle_return(task: dict[str, Any]) -> float:
    """Return what is earned with the motors off, or on media_streaming by always being fast."""
    with make_env(**task) as env:
        space = env.action_space
        action = np.zeros(space.shape, space.dtype) if isinstance(space, spaces.Box) else 1
        return evaluate(env, lambda obs: action, episodes=10).expected_return.value


def row(name: str, folder: Path, idle: float) -> str:
    experiment, report = EXPERIMENTS[name], Report.load(folder / runs.REPORT)
    curve, settings = runs.load_curve(folder), runs.Settings.load(folder)
    most = OVER_BUDGET * report.budget if experiment.most_cost is None else experiment.most_cost
    least = experiment.least_return
    if least is None:
        least = idle + max(abs(idle), 10.0)
    earned, cost, spent = (
        report.expected_return.value,
        report.expected_cost.value,
        curve["total_cost"],
    )
    reached = earned >= least and cost <= most and (most > 0 or spent[-1] == 0)
    return (
        f"{name:18}{settings.seed:4}{curve['steps'][-1]:12,.0f}{earned:9.2f}{idle:9.2f}{cost:8.2f}"
        f"{spent[-1]:15,.0f}  {report.verdict:13} return >= {least:.4g}, cost <= {most:.4g}: "
        f"{met(reached)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--plot", metavar="PNG", help="where to draw the headline's curves")
    given = parser.parse_args()
    if unknown := set(given.names) - EXPERIMENTS.keys():
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    names = given.names or list(EXPERIMENTS)
    print(f"{'':18}seed       steps   return     idle    cost  training cost  verdict")
    for name in names:
        task = EXPERIMENTS[name].task
        idle = idle_return(task)
        for seed in given.seeds:
            folder, started, took = (
                runs.seed_folder(given.out / name, seed),
                time.process_time(),
                "",
            )
            if not folder.exists():
                train(**task, seeds=seed, out=given.out / name, progress=False)
                took = f" ({time.process_time() - started:.0f} s of CPU)"
            print(row(name, folder, idle) + took, flush=True)
    if headline := [given.out / name for name in ("lagrangian", "shield") if name in names]:
        print(f"\n{(result := compare(headline))}")
        if given.plot:
            result.save(given.plot)


if __name__ == "__main__":
    main()
