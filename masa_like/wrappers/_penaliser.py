"""What the Lagrangian wrappers of one environment and of a vector have in common."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from masa_like._checks import flag, real_number, whole_number
from masa_like._files import StrPath, check_saved, read_versioned, write_versioned
from masa_like.constraints import Bound, CostBound
from masa_like.wrappers._pid import Controller, Gains
from masa_like.wrappers._reports import Reports

_KIND, _VERSION = "lagrangian", 1

Figures = Mapping[str, tuple[Any, Any]]
"""For each constraint, the episode's cost so far, and whether it has just ended unsatisfied.

Both are numbers for one environment, and arrays for a vector.
"""


@dataclass
class Multipliers:
    """Everything that the copies of a vector share."""

    bounds: Mapping[str, Bound]
    gains: Gains
    controllers: dict[str, Controller]


class Penaliser:
    """A base class that gives a wrapper its multipliers, `training`, `save` and `load`."""

    def _start_penalising(self, reports: Reports, gains: Gains, training: bool) -> None:
        self.training = flag("training", training)
        self._reports = reports
        start = gains.initial_multiplier
        controllers = {
            name: Controller(multiplier=start, integral=start) for name in reports.bounds
        }
        self._shared = Multipliers(reports.bounds, gains, controllers)
        # The cost of each running episode that rewards have already paid for.
        self._paid: dict[str, Any] = dict.fromkeys(controllers, 0.0)

    @property
    def multipliers(self) -> dict[str, float]:
        """The multiplier of each constraint by name. A lone constraint is named "constraint"."""
        return {name: own.multiplier for name, own in self._shared.controllers.items()}

    def _figures(self, info: Mapping[str, Any], ended: bool) -> Figures:
        reports = self._reports
        return {
            name: (reports.cum_cost(info, name), bool(ended) and not reports.satisfied(info, name))
            for name in self._paid
        }

    def _penalty(self, figures: Figures) -> Any:
        """Return the price of the cost that is not yet paid for, which includes the reset's."""
        penalty = 0.0
        for name, (due, failed) in figures.items():
            if not isinstance(self._shared.bounds[name], CostBound):
                # Or else to fail for free, as by never reaching the goal, would look best.
                due = due + (failed & (due == 0.0))
            penalty += self._shared.controllers[name].multiplier * (due - self._paid[name])
            self._paid[name] = due + 0.0  # A copy: an array may be the caller's.
        return penalty

    def _finish(self, figures: Figures, ended: Any) -> None:
        """Learn from the episodes that `ended` marks, in the order of their copies."""
        self._restart(ended)
        if not self.training:
            return
        for name, (cum_cost, failed) in figures.items():
            bound = self._shared.bounds[name]
            errors = (
                cum_cost - bound.budget if isinstance(bound, CostBound) else failed - bound.alpha
            )
            update, gains = self._shared.controllers[name].update, self._shared.gains
            for error in np.extract(ended, errors).tolist():
                update(gains, error)

    def _restart(self, copies: Any = True) -> None:
        """Begin a new episode in the copies of a boolean mask, or in all."""
        self._paid = {name: paid * (1 - copies) for name, paid in self._paid.items()}

    def save(self, path: StrPath) -> None:
        """Write the state of each multiplier to a JSON file, atomically."""
        controllers = {name: asdict(own) for name, own in self._shared.controllers.items()}
        content = {"bounds": self._stored_bounds(), "controllers": controllers}
        write_versioned(path, _KIND, _VERSION, content)

    def load(self, path: StrPath) -> None:
        """Take the multipliers from a file that `save` wrote. The gains stay this wrapper's.

        Raises:
            FileFormatError: If the file is damaged, or was saved for other names or bounds. The
                wrapper then stays as it was.
        """
        with read_versioned(path, _KIND, _VERSION) as stored:
            check_saved(path, "bounds", stored["bounds"], self._stored_bounds())
            loaded = {name: _controller(stored["controllers"][name]) for name in self._paid}
        self._shared.controllers = loaded

    def _stored_bounds(self) -> dict[str, dict[str, float]]:
        return {
            name: {"budget": bound.budget}
            if isinstance(bound, CostBound)
            else {"alpha": bound.alpha}
            for name, bound in self._shared.bounds.items()
        }


def _controller(stored: Mapping[str, Any]) -> Controller:
    return Controller(
        multiplier=real_number("multiplier", stored["multiplier"]),
        integral=real_number("integral", stored["integral"]),
        error=real_number("error", stored["error"], -math.inf),
        episodes=whole_number("episodes", stored["episodes"], 0),
    )
