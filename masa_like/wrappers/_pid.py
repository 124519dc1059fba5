"""A Lagrange multiplier under PID control."""

from dataclasses import dataclass, fields

from masa_like._checks import probability, real_number
from masa_like.errors import InvalidValueError


@dataclass(frozen=True, kw_only=True)
class Gains:
    """The settings of a controller. `LagrangianWrapper` describes them."""

    kp: float
    ki: float
    kd: float
    smoothing: float
    initial_multiplier: float
    max_multiplier: float | None

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            if name != "max_multiplier" or self.max_multiplier is not None:
                object.__setattr__(self, name, real_number(name, getattr(self, name)))
        if probability("smoothing", self.smoothing) == 1.0:
            raise InvalidValueError("smoothing must be below 1, or no episode would count.")
        if self.limited(self.initial_multiplier) != self.initial_multiplier:
            raise InvalidValueError("initial_multiplier must not exceed max_multiplier.")

    def limited(self, value: float) -> float:
        if self.max_multiplier is not None and value > self.max_multiplier:
            return self.max_multiplier
        return value if value > 0.0 else 0.0


@dataclass(kw_only=True)
class Controller:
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
