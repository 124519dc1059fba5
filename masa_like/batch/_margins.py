"""The margins of many copies' episodes."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from masa_like._arrays import EVERY, Copies, Flags, Floats, Indices
from masa_like.constraints.formula import FormulaMonitor
from masa_like.errors import NoModelError

_MOST_GAPS = 2**29  # 4 GB, of which only the steps taken are touched.


class Margins:
    """Keeps the gap of each comparison in each state of the copies' current episodes."""

    def __init__(self, measured: Sequence[str], horizon: int, num_envs: int) -> None:
        if len(measured) * (horizon + 1) * num_envs > _MOST_GAPS:
            raise NoModelError("The margins of so many copies and steps would not fit in memory.")
        self._measured, self._all = measured, np.arange(num_envs)
        self._gaps = np.empty((len(measured), horizon + 1, num_envs))

    def fork(self, copies: Indices) -> Self:
        forked = copy(self)
        forked._gaps, forked._all = self._gaps[:, :, copies], np.arange(len(copies))
        return forked

    def note(self, copies: Copies, steps: Indices, gaps: Floats) -> None:
        """Take the [copy, comparison] gaps of the states that these copies have just entered."""
        if (steps == steps[0]).all():  # As in `evaluate`, and several times as quick.
            self._gaps[:, steps[0], copies] = gaps.T
        else:
            self._gaps[:, steps, self._all[copies]] = gaps.T

    def of(
        self,
        monitor: FormulaMonitor[object],
        copies: Copies,
        lengths: Indices,
        satisfied: Flags,
        terminated: Flags,
    ) -> Floats:
        """Return the margins of episodes that end where they are."""
        margins = np.empty(len(lengths))
        distinct = np.bincount(lengths).nonzero()[0]
        for length in distinct:
            group = EVERY if len(distinct) == 1 else (lengths == length).nonzero()[0]
            gaps = self._gaps[
                :, : length + 1, copies if group is EVERY else self._all[copies][group]
            ]
            columns = dict(zip(self._measured, gaps, strict=True))
            margins[group] = monitor.margin(columns, satisfied[group], terminated[group])
        return margins
