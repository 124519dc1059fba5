"""How far each seed is, read from its curve, wherever it runs."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from rich import progress
from rich.console import Console

from masa_like.reports import runs


class Progress:
    """A bar for each seed on a terminal. Elsewhere, a line for each tenth of a seed."""

    def __init__(self, folders: Mapping[int, Path], steps: int, shown: bool) -> None:
        self._folders, self._steps = dict(folders) if shown else {}, steps
        self._tenths = dict.fromkeys(folders, 0)
        console = Console(file=sys.stderr, force_jupyter=False)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(20),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[latest]}"),
            console=console,
            speed_estimate_period=600.0,
        )
        self._has_bars = shown and console.is_terminal
        self._bar_of = {
            seed: self._bars.add_task(f"seed {seed}", total=steps, latest="") for seed in folders
        }

    def __enter__(self) -> Self:
        if self._has_bars:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_bars:
            self._bars.stop()

    def update(self) -> None:
        for seed, folder in list(self._folders.items()):
            curve = runs.load_curve(folder) if (folder / runs.CURVE).exists() else None
            if curve is None or not len(curve["steps"]):
                continue
            steps, latest = int(curve["steps"][-1]), ""
            for at in np.flatnonzero(curve["episodes"])[-1:]:
                latest = f"return {curve['return'][at]:.4g}, cost {curve['cost'][at]:.4g}"
            if self._has_bars:
                self._bars.update(self._bar_of[seed], completed=steps, latest=latest)
            elif (tenths := 10 * steps // self._steps) > self._tenths[seed]:
                self._tenths[seed] = tenths
                line = f"seed {seed}: {steps:,} of {self._steps:,} steps, {latest}"
                print(line.removesuffix(", "), file=sys.stderr, flush=True)
            if steps >= self._steps:
                del self._folders[seed]
