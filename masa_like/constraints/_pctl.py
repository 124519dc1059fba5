"""The `pctl` constraint."""

from masa_like.constraints._bounds import RiskBound
from masa_like.constraints._constraint import Constraint
from masa_like.constraints._monitor import Automaton, Info
from masa_like.constraints._options import alternatives, required_cost_fn
from masa_like.labels import CostFn, Labels, _as_cost


class AnyCost(Automaton):
    """Moves from 0 to 1, and charges 1, at the first state with a positive cost."""

    n_states = 2

    def __init__(self, cost_fn: CostFn) -> None:
        self.cost_fn = cost_fn

    def initial(self) -> int:
        return 0

    def step(self, memory: int, labels: Labels, info: Info) -> tuple[int, float]:
        if _as_cost(self.cost_fn(labels)) > 0.0 and not memory:
            return 1, 1.0
        return memory, 0.0

    def satisfied(self, memory: int) -> bool:
        return memory == 0

    def metrics(self, memory: int) -> dict[str, float]:
        return {"violated": float(memory)}


@alternatives({"formula"}, {"cost_fn", "alpha"})
def pctl(*, alpha: float, cost_fn: CostFn | None = None) -> Constraint:
    """The chance of any cost stays within a bound."""
    return Constraint(AnyCost(required_cost_fn(cost_fn)), RiskBound(alpha))
