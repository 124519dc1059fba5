"""A cost that is written as a formula."""

from collections.abc import Iterable

from masa_like.errors import FormulaError, InvalidTypeError

_MOST_REMEMBERED = 4096


class CostWhen:
    """A cost function that charges 1 where a formula without temporal operators holds."""

    def __init__(self, formula: str, dt: float | None = None) -> None:
        if not isinstance(formula, str):
            raise InvalidTypeError(
                f"cost_when must be a formula, such as 'speed > 28', not {formula!r}. "
                "Pass a function as cost_fn=."
            )
        from masa_like.logic.compiler import is_possible
        from masa_like.logic.parser import in_steps, parse_ltl
        from masa_like.logic.syntax import holds, is_temporal, labels_of, signs

        self.formula, self._tree, self._holds = formula, parse_ltl(in_steps(formula, dt)), holds
        if is_temporal(self._tree):
            raise FormulaError(
                f"cost_when speaks of one step, so {formula!r} cannot have temporal operators. "
                "Say what is bad, as in 'speed > 28', or use the ltl_safety constraint."
            )
        self.labels = frozenset(labels_of(self._tree))
        self.signs, self._known = signs(self._tree, False), dict[frozenset[str], float]()
        if not is_possible(self._tree):
            raise FormulaError(
                f"cost_when={formula!r} can never hold, so nothing would have a cost. Look for "
                "an & that should be an |."
            )

    def __call__(self, labels: Iterable[str]) -> float:
        if (cost := self._known.get(labels := frozenset(labels))) is None:
            cost = float(self._holds(self._tree, labels))
            if len(self._known) < _MOST_REMEMBERED:
                self._known[labels] = cost
        return cost

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CostWhen) and self._tree == other._tree

    def __hash__(self) -> int:
        return hash(self._tree)

    def __repr__(self) -> str:
        return f"cost_when={self.formula!r}"
