"""Lagrange multipliers under PID control, and the penalties that follow from them."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from masa_like._checks import flag, one_of, probability, real_number, whole_number
from masa_like._files import StrPath, check_saved, read_versioned, write_versioned
from masa_like._gym import is_wrapped
from masa_like.constraints.constraint import Bound, CostBound
from masa_like.constraints.monitor import Info
from masa_like.core import infos
from masa_like.errors import InvalidTypeError, InvalidValueError, MasaLikeWarning
from masa_like.wrappers._auto_gains import Gauge, Round
from masa_like.wrappers.vector_base import copies_have, copies_of

_FIXED = {"kp": 0.3, "ki": 0.001, "kd": 0.0, "smoothing": 0.95}


class Gains:
    """The settings of a controller. `LagrangianWrapper` describes them."""

    def __init__(
        self,
        *,
        gains: str | None = None,
        kp: float | None = None,
        ki: float | None = None,
        kd: float | None = None,
        smoothing: float | None = None,
        initial_multiplier: float = 0.0,
        max_multiplier: float | None = None,
    ) -> None:
        named = zip(_FIXED, (kp, ki, kd, smoothing), strict=True)
        given = {name: real_number(name, value) for name, value in named if value is not None}
        usual = "fixed" if given else "auto"
        self.gains = one_of("gains", usual if gains is None else gains, ["auto", "fixed"])
        self.kp, self.ki, self.kd, self.smoothing = (_FIXED | given).values()
        self.initial_multiplier = real_number("initial_multiplier", initial_multiplier)
        self.max_multiplier = (
            None if max_multiplier is None else real_number("max_multiplier", max_multiplier)
        )
        if given and self.gains == "auto":
            raise InvalidTypeError(f"{next(iter(given))} would have no effect with gains='auto'.")
        if probability("smoothing", self.smoothing) == 1.0:
            raise InvalidValueError("smoothing must be below 1, or no episode would count.")
        if self.limited(self.initial_multiplier) != self.initial_multiplier:
            raise InvalidValueError("initial_multiplier must not exceed max_multiplier.")
        if self.max_multiplier == 0.0:
            raise InvalidValueError("With max_multiplier=0 no cost is ever paid. Raise it.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gains) and vars(self) == vars(other)

    def keywords(self) -> dict[str, object]:
        """Return the keywords that make these settings again."""
        unused = _FIXED if self.gains == "auto" else ()
        return {name: None if name in unused else value for name, value in vars(self).items()}

    def limited(self, value: float) -> float:
        if self.max_multiplier is not None and value > self.max_multiplier:
            return self.max_multiplier
        return value if value > 0.0 else 0.0


@dataclass(kw_only=True)
class Multiplier:
    """The state of one multiplier.

    `update` is Algorithm 2 of Stooke, Achiam and Abbeel (2020), with one episode as an iteration.
    One episode is a noisy measure, so the P and D terms read a moving average of the error.

    Attributes:
        multiplier: The price of one unit of cost.
        integral: The I term, with its gain applied.
        error: The moving average of the error.
        episodes: How many episodes it has learnt from.
    """

    multiplier: float
    integral: float
    error: float = 0.0
    episodes: int = 0

    def update(self, gains: Gains, error: float) -> None:
        """Learn from an episode that was `error` above its bound."""
        before = self.error
        self.error = gains.smoothing * before + (1.0 - gains.smoothing) * error
        rise = max(self.error - before, 0.0) if self.episodes else 0.0
        self.integral = gains.limited(self.integral + gains.ki * error)
        self.multiplier = gains.limited(gains.kp * self.error + self.integral + gains.kd * rise)
        self.episodes += 1


_KIND, _VERSION = "lagrangian", 1

DIFFERENT = (
    "The copies of a vector share their multipliers, but these differ in their bounds or in the "
    "settings of LagrangianWrapper. Make them alike, or use two vectors."
)

Spending = Mapping[str, tuple[Any, Any]]
"""For each constraint, the episode's cost so far, and whether it has just ended unsatisfied.

Both are numbers for one environment, and arrays for a vector.
"""


# A multiplier has run away once it has risen in this many rounds in a row, beyond this many scales.
_RUNAWAY_ROUNDS, _RUNAWAY_SCALES = 3, 30.0
# Automatic gains rise slowly by then, and give the learner this many rounds to answer.
_PATIENT_ROUNDS = 50


class Controller:
    """The multipliers of a task's constraints. Wrappers that are handed one share it.

    Attributes:
        copies: How many environments it learns from.
        states: The state of each multiplier, by its constraint's name.
        moves: Whether the multipliers move. CPO only reads the gauges.
    """

    moves = True

    def __init__(self, bounds: Mapping[str, Bound], gains: Gains, copies: int) -> None:
        self.bounds, self.gains, self.copies = bounds, gains, copies
        start = gains.initial_multiplier
        self.states = {name: Multiplier(multiplier=start, integral=start) for name in bounds}
        self.gauges = {
            name: Gauge(bound.budget, False)
            if isinstance(bound, CostBound)
            else Gauge(bound.alpha, True)
            for name, bound in bounds.items()
        }
        # The multiplier at the end of each of the latest rounds that were far over the bound.
        self._climbs: dict[str, list[float]] = {name: [] for name in bounds}
        self._warned: set[str] = set()

    def join(self, bounds: Mapping[str, Bound], copies: int) -> None:
        """Learn from so many more environments, which have these bounds."""
        if bounds != self.bounds:
            raise InvalidValueError(DIFFERENT)
        self.copies += copies

    def learn(self, name: str, outcomes: list[float]) -> None:
        """Learn from episodes: their costs, or 1 for each that is unsatisfied and else 0."""
        own, gauge, gains = self.states[name], self.gauges[name], self.gains
        gauge.round.episodes += len(outcomes)
        gauge.round.total += sum(outcomes)
        gauge.round.squares += sum(each * each for each in outcomes)
        ended = gauge.finished_round(self.copies)
        if not self.moves:
            return
        if gains.gains == "fixed":
            for outcome in outcomes:
                own.update(gains, outcome - gauge.bound)
        else:
            own.episodes += len(outcomes)
            if ended is not None:
                average = own.error if own.episodes > ended.episodes else None
                *terms, own.error = gauge.controlled(
                    ended, self.copies, own.multiplier, own.integral, average
                )
                own.multiplier, own.integral = map(gains.limited, terms)
        if ended and name not in self._warned and (why := self._runaway(name, ended)):
            self._warned.add(name)
            warnings.warn(
                f"The multiplier of {name!r} has run away, to {own.multiplier:.3g}: the penalty "
                f"drowns the rewards, and episodes still average {ended.mean:.3g} against a "
                f"bound of {gauge.bound:g}. {why}",
                MasaLikeWarning,
                stacklevel=4,
            )

    def _runaway(self, name: str, ended: Round) -> str | None:
        """Return what to do, if the round that just ended shows that the multiplier ran away."""
        own, gauge, climb = self.states[name], self.gauges[name], self._climbs[name]
        if self.gains.gains == "fixed":
            is_high = 0.0 < _RUNAWAY_SCALES * gauge.scale < own.multiplier
            rounds, fix = _RUNAWAY_ROUNDS, "Lower kp and ki, or leave them to gains='auto'."
        else:
            # A bound of 0 asks for as high a price as there is.
            is_high = gauge.bound > 0.0 and gauge.weight_of_penalty(ended, own.multiplier) > 1.0
            rounds, fix = _PATIENT_ROUNDS, "The bound may be out of this learner's reach."
        if ended.mean <= gauge.bound or not is_high:
            climb.clear()
            return None
        climb[:] = [*climb, own.multiplier][-rounds:]
        return fix if len(climb) == rounds and climb[-1] > climb[0] else None


class Penaliser:
    """A base class that gives a wrapper its multipliers, `training`, `save` and `load`.

    Attributes:
        charges: Whether rewards pay for costs. A learner with a cost critic prices them itself.
        costs: By constraint, what the last step was due to pay for.
    """

    charges = True

    def _start_penalising(
        self,
        reader: infos.InfoReader,
        settings: "Gains | Controller",
        training: bool,
        copies: int = 1,
    ) -> None:
        self.training = flag("training", training)
        self._reader = reader
        if isinstance(settings, Gains):
            settings = Controller(reader.bounds, settings, 0)
        settings.join(reader.bounds, copies)
        self.serve(settings)

    def serve(self, controller: Controller) -> None:
        """Measure the costs of this controller's constraints, for it to learn from."""
        self.controller = controller
        self.costs: dict[str, Any] = {}
        # The cost of each running episode that rewards have already paid for.
        self._paid: dict[str, object] = dict.fromkeys(controller.bounds, 0.0)

    @property
    def multipliers(self) -> dict[str, float]:
        """The multiplier of each constraint by name. A lone constraint is named "constraint"."""
        return {name: own.multiplier for name, own in self.controller.states.items()}

    def _spending(self, info: Info, ended: bool) -> Spending:
        reader = self._reader
        return {
            name: (reader.cum_cost(info, name), bool(ended) and not reader.satisfied(info, name))
            for name in self._paid
        }

    def _penalty(self, spending: Spending, rewards: object) -> Any:
        """Return the price of the cost that is not yet paid for, which includes the reset's.

        `rewards` are the step's own: a float, or an array for a vector.
        """
        penalty, shared = 0.0, self.controller
        for name, (due, failed) in spending.items():
            if not isinstance(shared.bounds[name], CostBound):
                # Or else to fail for free, as by never reaching the goal, would look best.
                due = due + (failed & (due == 0.0))
            costs = self.costs[name] = due - self._paid[name]
            penalty += shared.states[name].multiplier * costs
            if self.training:
                shared.gauges[name].round.add_step(rewards, costs)
            self._paid[name] = due + 0.0  # A copy: an array may be the caller's.
        return penalty if self.charges else 0.0

    def _finish(self, spending: Spending, ended: Any) -> None:
        """Learn from the episodes that `ended` marks, in the order of their copies."""
        self._restart(ended)
        if not self.training:
            return
        for name, (cum_cost, failed) in spending.items():
            outcomes = cum_cost if isinstance(self.controller.bounds[name], CostBound) else failed
            self.controller.learn(name, np.extract(ended, outcomes).astype(float).tolist())

    def _restart(self, copies: Any = True) -> None:
        """Begin a new episode in the copies of a boolean mask, or in all."""
        self._paid = {name: paid * (1 - copies) for name, paid in self._paid.items()}

    def save(self, path: StrPath) -> None:
        """Write the state of each multiplier to a JSON file, atomically."""
        states = {name: asdict(own) for name, own in self.controller.states.items()}
        write_versioned(
            path, _KIND, _VERSION, {"bounds": self._stored_bounds(), "controllers": states}
        )

    def load(self, path: StrPath) -> None:
        """Take the multipliers from a file that `save` wrote. The gains stay this wrapper's.

        Raises:
            FileFormatError: If the file is damaged, or was saved for other names or bounds. The
                wrapper then stays as it was.
        """
        with read_versioned(path, _KIND, _VERSION) as stored:
            check_saved(path, "bounds", stored["bounds"], self._stored_bounds())
            loaded = {name: _multiplier(stored["controllers"][name]) for name in self._paid}
        self.controller.states = loaded

    def _stored_bounds(self) -> dict[str, dict[str, float]]:
        return {
            name: {"budget": bound.budget}
            if isinstance(bound, CostBound)
            else {"alpha": bound.alpha}
            for name, bound in self.controller.bounds.items()
        }


def _multiplier(stored: Mapping[str, object]) -> Multiplier:
    return Multiplier(
        multiplier=real_number("multiplier", stored["multiplier"]),
        integral=real_number("integral", stored["integral"]),
        error=real_number("error", stored["error"], -math.inf),
        episodes=whole_number("episodes", stored["episodes"], 0),
    )


def refuse_second(has_one: bool) -> None:
    if has_one:
        raise InvalidValueError(
            "The environment already has a LagrangianWrapper, so each cost would be paid twice. "
            "Keep one: it serves every named constraint."
        )


def reader_of_copies(vector: object) -> infos.InfoReader:
    """Return the reader for the constraints that all copies of a vector have."""
    refuse_second(is_wrapped(vector, Penaliser) or copies_have(vector, "multipliers"))
    if not copies_have(vector, "_info_reader"):
        raise InvalidValueError(
            f"The copies of {vector!r} have no constraint. Make them with make_env or make_vec_env."
        )
    readers: Sequence[infos.InfoReader] = copies_of(vector).get_attr("_info_reader")
    if any(other.bounds != readers[0].bounds for other in readers):
        raise InvalidValueError(DIFFERENT)
    return readers[0]
