"""Proved bounds on the chance of `left U right`, with no step bound.

Values that every choice lowers in expectation lie above the optimum. Values that some choice
raises in each state lie below it. Solving with a tiny bonus for each step gives the first kind,
and with a tiny penalty the second. Both are then checked, allowing for rounding, so a fault
of the numerical solver can widen the bounds but cannot make them wrong.
"""

from collections.abc import Iterator

import numpy as np

from masa_like.solvers._graph import Floats, Indices, Mask, Matrix, components, decide
from masa_like.solvers._policy_iteration import PolicyIteration
from masa_like.solvers._quotient import ROUNDING, Quotient
from masa_like.solvers._rational import exact_values

# The bounds lie about 2 * bonus * (expected steps) apart. A large bonus is the quickest to solve.
_BONUSES = (2e-15, 1e-20, 1e-25)
_LEVEL = 50  # Neighbours whose values differ by less than this many bonuses are merged.
LEAST = float(np.finfo(np.float64).tiny)

Bounds = tuple[Floats, Floats]


def until_bounds(
    matrix: Matrix, left: Mask, right: Mask, *, maximise: bool, negated: bool
) -> Iterator[Bounds]:
    """Yield ever tighter bounds, for each state, on the chance of the path or of its negation.

    `maximise` speaks of that chance. The first bounds use the graph alone, and already have a
    lower bound of 0 only where the chance is exactly 0.
    """
    never, surely, groups = decide(matrix, left, right, maximise != negated)
    if negated:
        never, surely = surely, never
    undecided = ~(never | surely)
    low, high = np.where(undecided, LEAST, surely), np.where(never, 0.0, 1.0)
    yield low, high
    if not groups.size:
        return
    size = int(groups.max()) + 1
    numbers = size + (never if maximise else surely).astype(np.intp)
    numbers[undecided] = groups
    owners = np.arange(len(left)).repeat(matrix.shape[0] // len(left))
    system = Quotient(matrix, owners, numbers, size)
    # To minimise a chance is to maximise its negative.
    for below, above in _bounds(system, (1.0, 0.0) if maximise else (0.0, -1.0)):
        below, above = (below, above) if maximise else (-above, -below)
        low, high = low.copy(), high.copy()
        low[undecided] = np.maximum(low[undecided], below[groups])
        high[undecided] = np.minimum(high[undecided], above[groups])
        yield low, high


def _bounds(system: Quotient, sinks: tuple[float, float]) -> Iterator[Bounds]:
    """Yield bounds on the greatest expected value of the sink that each state ends in."""
    iteration = PolicyIteration(system)
    values = iteration.first_guess(sinks)
    iteration.improve(values, np.full(len(system.owners), -_BONUSES[0]), _BONUSES[0] / 2)
    for bonus in _BONUSES:
        values[:-2] = np.nan_to_num(values[:-2]).clip(sinks[1], sinks[0])
        correction = _correction(iteration, values, -bonus)
        if correction is None:
            continue
        groups = _plateaus(system, values, correction, _LEVEL * bonus)
        values = values + correction
        if (above := _upper_bound(iteration, values, groups, bonus)) is not None:
            yield np.nextafter(values[:-2], -np.inf), np.nextafter(above[:-2], np.inf)
    if (exact := exact_values(system, sinks)) is not None:
        # Building the system rounded each row. By the Markov chain tree theorem, a relative
        # change of e in every entry moves a value by at most about 2 * size * e, relatively.
        values = np.array(exact)
        error = np.abs(values) * (4 * system.size + 4) * ROUNDING + LEAST
        yield values - error, values + error


def _plateaus(system: Quotient, values: Floats, correction: Floats, level: float) -> Indices | None:
    """Group the neighbours that have all but the same value, or return None if there are none."""
    if system.is_chain:
        return None
    targets = system.matrix.indices
    flat = np.abs(system.rises(values) + system.rises(correction)) <= level
    flat &= targets < system.size
    if not flat.any():
        return None
    return components(system.sources[flat], targets[flat], system.size, strong=False)


def _upper_bound(
    iteration: PolicyIteration, values: Floats, groups: Indices | None, bonus: float
) -> Floats | None:
    """Prove a bound from above, on the system with each of `groups` merged.

    On a plateau a policy could collect the bonus almost for ever. Merging stops that, and since
    it lets a policy jump between the merged states, it can only raise the optimum.
    """
    if groups is None:
        correction = _correction(iteration, values, bonus)
        return None if correction is None else values + correction
    merged = iteration.system.merged(groups)
    groups = np.append(groups, [merged.size, merged.size + 1])
    highest = np.full(merged.size + 2, -np.inf)
    np.maximum.at(highest, groups, values)
    above = _upper_bound(PolicyIteration(merged), highest, None, bonus)
    return None if above is None else above[groups]


def _correction(iteration: PolicyIteration, values: Floats, bonus: float) -> Floats | None:
    """Return what to add to `values` for a proved bound: upper if `bonus` > 0, and else lower.

    The two are kept apart because their sum needs more digits than one float has.
    """
    system, side = iteration.system, np.sign(bonus)
    drift, error = system.drift(values)
    correction = np.zeros_like(values)
    iteration.improve(correction, drift + bonus + side * error, abs(bonus) * 0.75)
    more_drift, more_error = system.drift(correction)
    worst_case = system.best(drift + more_drift + side * (error + more_error + LEAST))
    return correction if (side * worst_case < 0).all() else None
