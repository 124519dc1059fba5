"""What each constraint means: a monitor over a trace, and a bound on a policy."""

from masa_like.constraints.constraint import Bound, Constraint, CostBound, RiskBound
from masa_like.constraints.monitor import Monitor

__all__ = ["Bound", "Constraint", "CostBound", "Monitor", "RiskBound"]
