"""What each constraint means: a monitor over a trace, and a bound on a policy."""

from masa_like.constraints._bounds import Bound, CostBound, RiskBound
from masa_like.constraints._constraint import Constraint
from masa_like.constraints._monitor import Monitor

__all__ = ["Bound", "Constraint", "CostBound", "Monitor", "RiskBound"]
