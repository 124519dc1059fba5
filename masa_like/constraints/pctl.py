"""The `pctl` constraint."""

from typing import TYPE_CHECKING

from masa_like.constraints.constraint import Constraint, RiskBound
from masa_like.constraints.monitor import Automaton, Info
from masa_like.constraints.options import alternatives, required_cost_fn
from masa_like.errors import FormulaError, InvalidTypeError
from masa_like.labels import TERMINATED, CostFn, Labels, as_cost

if TYPE_CHECKING:
    from masa_like.logic.syntax import Until

_EXAMPLE = 'P<=0.01 [ F "lava" ]'


class AnyCost(Automaton):
    """Moves from 0 to 1, and charges 1, at the first state with a positive cost."""

    n_states = 2

    def __init__(self, cost_fn: CostFn) -> None:
        self.cost_fn = cost_fn

    def initial(self) -> int:
        return 0

    def step(self, memory: int, labels: Labels, info: Info) -> tuple[int, float]:
        if as_cost(self.cost_fn(labels)) > 0.0 and not memory:
            return 1, 1.0
        return memory, 0.0

    def satisfied(self, memory: int) -> bool:
        return memory == 0

    def metrics(self, memory: int) -> dict[str, float]:
        return {"violated": float(memory)}


class PathFormula(Automaton):
    """Follows one until. Its memories count the steps, and the last two are the decided ones.

    An episode that ends undecided has not made the until true. So an open F, U or X has failed,
    and an open G, W or R, which are negated untils, has held. But a terminal state lasts for ever,
    so dying does not escape a window that is yet to begin.

    Args:
        path: The until, with no `P` operator inside.
        wanted: Whether the until has to hold or to fail.
        forgives: Whether dying does escape it, as in the first release.
    """

    def __init__(self, path: "Until", wanted: bool, forgives: bool = False) -> None:
        from masa_like.logic.limits import check_states
        from masa_like.logic.syntax import holds, labels_of, signs

        self._path, self._wanted, self._holds = path, wanted, holds
        self.labels, self._signs = frozenset(labels_of(path)), signs(path, wanted)
        self.on_termination = None if wanted or forgives else "repeat"
        self._reads_end = path.first > 0 and self.on_termination is not None
        self._latest = path.first if path.last is None else path.last
        self._kept, self._violated = self._latest + 1, self._latest + 2
        self.n_states = self._latest + 3
        check_states(self.n_states)

    def initial(self) -> int:
        return 0

    def step(self, memory: int, labels: Labels, info: Info) -> tuple[int, float]:
        if memory > self._latest:
            return memory, 0.0
        path = self._path
        if memory >= path.first and self._holds(path.right, labels):
            held = True
        elif memory == path.last or not self._holds(path.left, labels):
            held = False
        elif TERMINATED in labels and self._holds(path.right, labels):
            held = True
        else:
            return min(memory + 1, self._latest), 0.0
        return (self._kept, 0.0) if held == self._wanted else (self._violated, 1.0)

    def satisfied(self, memory: int) -> bool:
        return memory == self._kept if self._wanted else memory != self._violated

    def metrics(self, memory: int) -> dict[str, float]:
        pending = self._wanted and memory <= self._latest
        return {"violated": float(memory == self._violated), "pending": float(pending)}


@alternatives({"formula"}, {"cost_fn", "alpha"})
def pctl(
    *,
    formula: str | None = None,
    alpha: float | None = None,
    cost_fn: CostFn | None = None,
    rules_version: int | None = None,
) -> Constraint:
    """The chance of a path formula, or of any cost, stays within a bound."""
    if formula is not None:
        if alpha is not None or cost_fn is not None:
            raise InvalidTypeError(
                "The formula gives both the event and its bound. Leave out cost_fn and alpha."
            )
        return _from_formula(formula, rules_version == 1)
    if alpha is None:
        raise InvalidTypeError(
            f"The 'pctl' constraint needs formula=, such as '{_EXAMPLE}', or alpha=."
        )
    return Constraint(AnyCost(required_cost_fn(cost_fn)), RiskBound(alpha))


def _from_formula(text: str, is_old: bool) -> Constraint:
    from fractions import Fraction

    from masa_like.logic.parser import parse_pctl
    from masa_like.logic.syntax import Probability, walk

    query = parse_pctl(text)
    if not isinstance(query, Probability):
        raise FormulaError(
            f"A pctl constraint is one P operator, such as {_EXAMPLE}. For several, give "
            "make_env a dict of make_constraint(...) results."
        )
    if query.comparison is None or query.optimum is not None:
        raise FormulaError(
            f"A constraint bounds the chance under the agent's own policy, as in {_EXAMPLE}. "
            "Queries with =?, Pmin or Pmax are for model_check."
        )
    if any(isinstance(node, Probability) for node in walk(query.path)):
        raise FormulaError(
            "A nested P speaks of a model's other paths, which one episode does not show. "
            "Use model_check for it, or write the inner part with labels alone."
        )
    at_least, strict = query.comparison[0] == ">", len(query.comparison) == 1
    # Through the decimal digits: in floats, 1 - 0.9 is 0.09999999999999998.
    threshold = Fraction(repr(query.threshold))
    alpha = float(1 - threshold if at_least else threshold)
    if strict and alpha == 0.0:
        raise FormulaError(
            f"No probability is {query.comparison} {threshold}. Write P{query.comparison}="
            f"{threshold} for certainty."
        )
    monitor = PathFormula(query.path, at_least != query.negated, is_old)
    return Constraint(monitor, RiskBound(alpha, strict))
