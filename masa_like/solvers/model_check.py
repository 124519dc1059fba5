"""Answering PCTL queries on a finite model."""

import warnings
from decimal import Decimal
from functools import reduce
from typing import NoReturn

import numpy as np
from scipy.sparse import csr_array

from masa_like._checks import did_you_mean
from masa_like.errors import (
    FormulaError,
    InvalidValueError,
    LimitError,
    MasaLikeWarning,
    UnknownNameError,
)
from masa_like.logic.parser import parse_pctl
from masa_like.logic.syntax import (
    And,
    Atom,
    Formula,
    Iff,
    Implies,
    Neg,
    Or,
    Probability,
    Truth,
    labels_of,
    walk,
)
from masa_like.models import TabularMDP
from masa_like.solvers._graph import Floats, Mask, Matrix
from masa_like.solvers._path_chances import PathChance
from masa_like.solvers._quotient import ROUNDING
from masa_like.solvers._reachability import ACCURACY, LEAST, Bounds
from masa_like.solvers.matrix import transition_matrix

MOST_STATES = 2_000_000
MOST_TRANSITIONS = 50_000_000
MOST_STEPS = 100_000
MOST_STEPS_TIMES_TRANSITIONS = 50_000_000_000

_RELATIVE_ACCURACY = 1e-7
# A chance this close to a threshold, relatively, equals it: 0.1 + 0.2 is meant to be 0.3.
_TIE = 1e-12


def check_query(model: TabularMDP, query: str, policy: Floats | None = None) -> float:
    """Return the value of a query from the start distribution, to 1e-9 and six digits.

    Args:
        model: The model.
        query: In PRISM's syntax. One without `=?`, such as `P<=0.01 [ F "lava" ]`, is true or
            false in each state. It gives 1.0 if it is true in every start state, and else 0.0.
        policy: The probability of each action in each state, indexed [state, action].

    Examples:
        >>> rows = [(0, 0, 1, 0.25, 0), (0, 0, 2, 0.75, 0), (0, 1, 1, 1.0, 0)]
        >>> model = TabularMDP.from_transitions(
        ...     rows, initial=0, terminal=[1, 2], labels={"lava": [1]}
        ... )
        >>> round(check_query(model, 'Pmin=? [ F "lava" ]'), 9)
        0.25
        >>> check_query(model, 'P<=0.5 [ F "lava" ]')  # For every policy.
        0.0
    """
    formula = parse_pctl(query)
    operators = [node for node in walk(formula) if isinstance(node, Probability)]
    if not operators:
        raise FormulaError(f"The query {query!r} has no P. Write, say, 'Pmax=? [ F {query} ]'.")
    for label in labels_of(formula):
        if label not in model.label_names:
            raise UnknownNameError(
                f"The model has no label {label!r}.{did_you_mean(label, model.label_names)}"
            )
    for operator in operators:
        _check_operator(operator, model, policy is not None)
    _check_size(model, sum(each.path.last or each.path.first for each in operators))
    checker = _Checker(model, policy)
    if isinstance(formula, Probability) and formula.comparison is None:
        return checker.chance(formula)
    return float(checker.holds(formula)[model.initial > 0].all())


def _check_operator(operator: Probability, model: TabularMDP, has_policy: bool) -> None:
    if has_policy and operator.optimum:
        raise InvalidValueError(
            f"P{operator.optimum} ranges over all policies, but a policy was given. "
            "Write P for the chance under that policy, or leave the policy out."
        )
    if not (has_policy or operator.optimum or operator.comparison or model.n_actions == 1):
        raise InvalidValueError(
            "P=? needs a policy, because the chance depends on the actions. Pass one, such as "
            'policy="uniform", or ask Pmin=? or Pmax=? for the extremes over all policies.'
        )


def _check_size(model: TabularMDP, steps: int) -> None:
    transitions = len(model._successors)
    if model.n_states > MOST_STATES or transitions > MOST_TRANSITIONS:
        raise LimitError(
            f"The model has {model.n_states:,} states and {transitions:,} transitions, past the "
            f"limit of {MOST_STATES:,} and {MOST_TRANSITIONS:,}. Estimate the chance with "
            "evaluate, or pass the model to Storm with export_model."
        )
    if steps > (most := min(MOST_STEPS, MOST_STEPS_TIMES_TRANSITIONS // transitions)):
        raise LimitError(
            f"The query's step bounds add up to {steps:,}, past the limit of {most:,} for a model "
            f"of {transitions:,} transitions. Shorten them, or leave them out."
        )


class _Checker:
    """Evaluates formulas in all states at once, from the inside out."""

    def __init__(self, model: TabularMDP, policy: Floats | None) -> None:
        self._model, self._matrix = model, transition_matrix(model)
        if policy is not None:
            self._matrix = _under_policy(self._matrix, policy)
        # The parser shares one node between both sides of W, which nesting would multiply.
        self._known: dict[int, Mask] = {}

    def holds(self, formula: Formula) -> Mask:
        if id(formula) not in self._known:
            self._known[id(formula)] = self._evaluate(formula)
        return self._known[id(formula)]

    def _evaluate(self, formula: Formula) -> Mask:
        match formula:
            case Atom(label):
                return self._model._labelling.holds(label)
            case Neg(operand):
                return ~self.holds(operand)
            case And(operands):
                return reduce(np.logical_and, map(self.holds, operands))
            case Or(operands):
                return reduce(np.logical_or, map(self.holds, operands))
            case Implies(left, right):
                return ~self.holds(left) | self.holds(right)
            case Iff(left, right):
                return ~(self.holds(left) ^ self.holds(right))
            case Probability(comparison=str(comparison), threshold=float(threshold)):
                return self._compare(formula, comparison, threshold)
            case Truth():
                return np.ones(self._model.n_states, np.bool_)
        raise FormulaError(f"{formula!r} is not true or false of a state.")

    def chance(self, operator: Probability) -> float:
        """Return the chance from the start distribution."""
        maximise, low, high = operator.optimum == "max", 0.0, 1.0
        if operator.negated:
            # A risk of 1e-20 shows in the chance of F, and would be lost in that of G.
            for bounds in self._path(operator, maximise, complement=True).bounds():
                least, most = self._at_start(bounds)
                if most - least <= ACCURACY:
                    break
            if most == 0 or least == 1:
                return 1 - most
            low, high = max(1 - most - ROUNDING, 0.0), 1 - least + ROUNDING
        if not _is_accurate(low, high):
            for bounds in self._path(operator, maximise, complement=False).bounds():
                least, most = self._at_start(bounds)
                low, high = max(low, least), min(high, most)
                if _is_accurate(low, high):
                    break
            else:
                _admit(low, high)
        # Only a sure thing reads as 1.
        return min((low + high) / 2, 1.0 if low == 1 else 1 - ROUNDING)

    def _at_start(self, bounds: Bounds) -> tuple[float, float]:
        starts = self._model.initial > 0
        low, high = (_mean(each[starts], self._model.initial[starts]) for each in bounds)
        return low, high

    def _compare(self, operator: Probability, comparison: str, threshold: float) -> Mask:
        at_most, strict = comparison[0] == "<", "=" not in comparison
        # As in PRISM, a plain P must hold for every policy, so the worst one decides.
        maximise = at_most if operator.optimum is None else operator.optimum == "max"
        # Floats are dense near 0 and sparse near 1, so compare whichever chance is the smaller.
        chance = self._path(operator, maximise, complement=threshold > 0.5)
        if threshold > 0.5:
            threshold, at_most = float(1 - Decimal(repr(threshold))), not at_most
        above, below = _sides(chance, threshold)
        meets, breaks = (below, above) if at_most else (above, below)
        return meets if strict else ~breaks

    def _path(self, operator: Probability, maximise: bool, *, complement: bool) -> PathChance:
        path = operator.path
        return PathChance(
            self._matrix,
            self.holds(path.left),
            self.holds(path.right),
            path.first,
            path.last,
            maximise=maximise != complement,
            negated=operator.negated != complement,
        )


def _is_accurate(low: float, high: float) -> bool:
    # A lower bound of LEAST says only that the chance is not 0.
    return high - low <= min(ACCURACY, _RELATIVE_ACCURACY * low) and not 0 < high <= 2 * LEAST


def _admit(low: float, high: float) -> None:
    """Refuse bounds that are far apart, and warn of those that are close but give few digits."""
    if high - low > ACCURACY:
        _refuse(f"to within {ACCURACY:g}", np.array([low]), np.array([high]))
    warnings.warn(
        f"The chance is only known to lie from {low * (low > LEAST):.7g} to {high:.7g}: floating "
        "point cannot prove six digits of it. For those, pass the model to Storm's exact engine "
        "with export_model.",
        MasaLikeWarning,
        stacklevel=5,
    )


def _mean(values: Floats, weights: Floats) -> float:
    if (values == values[0]).all():
        return float(values[0])
    # Rounding in the mean must not turn "nearly sure" into "sure", or the reverse.
    return min(max(float(values @ weights), LEAST), 1 - ROUNDING)


def _sides(chance: PathChance, threshold: float) -> tuple[Mask, Mask]:
    """Return where the chance is above the threshold, and where below. Elsewhere it is equal."""
    if threshold == 0:
        return chance.positive(), np.zeros(len(chance.left), np.bool_)
    for low, high in chance.bounds():
        above, below = low > threshold * (1 + _TIE), high < threshold * (1 - _TIE)
        close = ~(above | below)
        if (high - low)[close].max(initial=0) <= ACCURACY * threshold:
            return above, below
    _refuse("closely enough to compare it with its bound", low[close], high[close])


def _refuse(aim: str, low: Floats, high: Floats) -> NoReturn:
    widest = (high - low).argmax()
    raise LimitError(
        f"A chance in the query cannot be proved {aim}: it is only known to lie "
        f"from {low[widest]:.12g} to {high[widest]:.12g}. Runs of the model last too long for "
        "floating point, and it is too large for exact fractions. Use a short step bound, as in "
        "F<=1000, or pass the model to Storm's exact engine with export_model."
    )


def _under_policy(matrix: Matrix, policy: Floats) -> Matrix:
    """Return the Markov chain that results from following `policy`."""
    n_choices, n_states = matrix.shape
    weights = (policy / policy.sum(axis=1, keepdims=True, dtype=np.float64)).ravel()
    choices = np.arange(n_choices + 1, dtype=matrix.indices.dtype)
    offsets = choices[:: n_choices // n_states].copy()
    choosing: Matrix = csr_array((weights, choices[:-1], offsets), shape=(n_states, n_choices))
    return choosing @ matrix
