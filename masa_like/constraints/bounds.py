"""What a constraint asks of a policy."""

from dataclasses import dataclass

from masa_like._checks import probability, real_number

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
