"""A monitor together with a bound."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from masa_like.constraints.bounds import Bound
from masa_like.constraints.monitor import Monitor
from masa_like.errors import InvalidTypeError
from masa_like.labels import Labels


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

    monitor: Monitor[Any]
    bound: Bound
    type: str = "custom"
    _known_labels: Labels | None = field(default=None, repr=False, kw_only=True)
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
