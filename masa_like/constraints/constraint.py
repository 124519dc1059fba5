"""A constraint: a monitor that judges an episode, and a bound that judges a policy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from masa_like._checks import probability, real_number
from masa_like.constraints.monitor import AnyMonitor, Monitor
from masa_like.errors import InvalidTypeError
from masa_like.labels import Labels

# Sums of floats drift: three costs of 0.1 must fit a budget of 0.3.
_RELATIVE_TOLERANCE = 1e-9


def with_tolerance(limit: float) -> float:
    """Return the greatest float that still counts as at most `limit`."""
    return limit * (1.0 + _RELATIVE_TOLERANCE)


@dataclass(frozen=True)
class CostBound:
    """The expected total cost of an episode is at most `budget`."""

    budget: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "budget", real_number("budget", self.budget))

    @property
    def limit(self) -> float:
        """The greatest expected cost to aim for."""
        return self.budget

    def admits(self, expected_cost: float) -> bool:
        """Return whether a policy with this expected cost meets the bound."""
        return expected_cost <= with_tolerance(self.budget)

    def __str__(self) -> str:
        return f"expected cost <= {self.budget:g}"


@dataclass(frozen=True)
class RiskBound:
    """An episode ends unsatisfied with probability at most `alpha`, or below it if `strict`."""

    alpha: float
    strict: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", probability("alpha", self.alpha))

    @property
    def limit(self) -> float:
        """The greatest risk to aim for: `alpha`, or just below it if `strict`."""
        return self.alpha * (1.0 - 10 * _RELATIVE_TOLERANCE) if self.strict else self.alpha

    def admits(self, risk: float) -> bool:
        """Return whether a policy with this violation probability meets the bound."""
        if self.strict:
            return with_tolerance(risk) < self.alpha
        return risk <= with_tolerance(self.alpha)

    def __str__(self) -> str:
        return f"violation probability {'<' if self.strict else '<='} {self.alpha:g}"


Bound = CostBound | RiskBound


@dataclass(frozen=True)
class Origin:
    """The call that made a constraint, kept so that it can be repeated with more options."""

    factory: Callable[..., "Constraint"]
    options: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Constraint:
    """A monitor, which judges an episode, and a bound, which judges a policy.

    Attributes:
        monitor: Gives each step's cost and each episode's verdict.
        bound: What `evaluate`, `verify` and `solve` hold a policy to.
        type: The name that `info["constraint"]["type"]` shows. `make_constraint` sets it.
    """

    monitor: AnyMonitor
    bound: Bound
    type: str = "custom"
    _known_labels: Labels | None = field(default=None, repr=False, kw_only=True)
    _agents: tuple[str, ...] | None = field(default=None, repr=False, kw_only=True)
    _origin: Origin | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.monitor, Monitor):
            raise InvalidTypeError(f"monitor must be an instance of Monitor, not {self.monitor!r}.")
        if not isinstance(self.bound, Bound):
            raise InvalidTypeError(f"bound must be a CostBound or a RiskBound, not {self.bound!r}.")

    @property
    def cost_fn(self) -> Any:
        """The monitor's cost function, or None."""
        return self.monitor.cost_fn

    @property
    def dt(self) -> float | None:
        """The seconds that a step takes, if they were given."""
        return None if self._origin is None else self._origin.options.get("dt")

    @property
    def _is_old(self) -> bool:
        """Whether the first release stored it, which read a missing value as 0 and refused less."""
        return self._origin is not None and self._origin.options.get("rules_version") == 1

    def __eq__(self, other: object) -> bool:
        # Gymnasium compares the arguments of wrappers when it remakes a stack from its spec.
        if not isinstance(other, Constraint):
            return NotImplemented
        same_monitor = self.monitor == other.monitor or (
            self._origin is not None and self._origin == other._origin
        )
        return same_monitor and (self.type, self.bound) == (other.type, other.bound)

    def __hash__(self) -> int:
        return hash((self.type, self.bound))
