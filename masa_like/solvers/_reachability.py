"""Proved bounds on the chance of `left U right`, with no step bound.

Values that every choice lowers in expectation lie above the optimum. Values that some choice
raises in each state lie below it. Solving with a tiny bonus for each step gives the first kind,
and with a tiny penalty the second. Both are then checked, allowing for rounding, so a fault
of the numerical solver can widen the bounds but cannot make them wrong.

The first bonus is the same in every state, which gives bounds some 1e-13 apart. For the digits of
smaller chances, it is then made proportional to each state's last upper bound, again and again.
"""

from collections.abc import Iterator

import numpy as np

from masa_like.solvers._graph import Floats, Indices, Mask, Matrix, components, decide
from masa_like.solvers._policy_iteration import PolicyIteration
from masa_like.solvers._quotient import ROUNDING, Quotient, distinct_choices
from masa_like.solvers._rational import exact_values

# The bounds lie about 2 * bonus * (expected steps) apart. A large bonus is the quickest to solve.
_BONUSES = (2e-15, 1e-20, 1e-25)
_LEVEL = 50  # Neighbours whose values differ by less than this many bonuses are merged.
LEAST = float(np.finfo(np.float64).tiny)
ACCURACY = 1e-9
_LEAST_SCALE = 1e-280  # The least bonus, times this, is still well above LEAST.
_WORTH_RESCALING = 16
_USELESS = 1e-6  # The search for a bound stops once it lies this far above the values.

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
    rows = distinct_choices(matrix, undecided.nonzero()[0])
    system = Quotient(matrix, rows, rows // (matrix.shape[0] // len(left)), numbers, size)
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
    scale, bonuses, rescaled = np.ones(system.size), list(_BONUSES), True
    while bonuses:
        if rescaled:
            iteration.improve(values, -_BONUSES[0] * scale[system.owners], _BONUSES[0] / 2 * scale)
        values[:-2] = np.nan_to_num(values[:-2]).clip(sinks[1], sinks[0])
        bonus, rescaled = bonuses[0] * scale, False
        if (correction := _correction(iteration, values, -bonus)) is not None:
            groups = _plateaus(system, values, correction, _LEVEL * bonus)
            values = values + correction
            above = _upper_bound(iteration, values, groups, bonus, scale)
            if above is None and groups is not None:
                # Merging can also shut the only way out of a slope, and so trap a policy there.
                above = _upper_bound(iteration, values, None, bonus, scale)
            if above is not None:
                low, high = np.nextafter(values[:-2], -np.inf), np.nextafter(above[:-2], np.inf)
                yield low, high
                largest = np.maximum(-low, high).clip(_LEAST_SCALE, scale)
                is_tight = (high - low <= ACCURACY * scale).all()
                if rescaled := bool(is_tight and (largest * _WORTH_RESCALING < scale).any()):
                    scale = largest
        if not rescaled:
            del bonuses[0]
    if (exact := exact_values(system, sinks)) is not None:
        # Building the system rounded each row. By the Markov chain tree theorem, a relative
        # change of e in every entry moves a value by at most about 2 * size * e, relatively.
        values = np.array(exact)
        error = np.abs(values) * (4 * system.size + 4) * ROUNDING + LEAST
        yield values - error, values + error


def _plateaus(
    system: Quotient, values: Floats, correction: Floats, level: Floats
) -> Indices | None:
    """Group the neighbours that have all but the same value, or return None if there are none."""
    if system.is_chain:
        return None
    sources, targets = system.sources, system.matrix.indices
    flat = np.abs(system.rises(values) + system.rises(correction)) <= level[sources]
    flat &= targets < system.size
    if not flat.any():
        return None
    return components(sources[flat], targets[flat], system.size, strong=False)


def _upper_bound(
    iteration: PolicyIteration, values: Floats, groups: Indices | None, bonus: Floats, scale: Floats
) -> Floats | None:
    """Prove a bound from above, on the system with each of `groups` merged.

    On a plateau a policy could collect the bonus almost for ever. Merging stops that, and since
    it lets a policy jump between the merged states, it can only raise the optimum.
    """
    if groups is None:
        correction = _correction(iteration, values, bonus, _USELESS * scale)
        return None if correction is None else values + correction
    merged, sinks = iteration.system.merged(groups), values[-2:]
    # Jumps can close a loop, in which the bonus would never end.
    if (loops := merged.end_components()).max() + 1 < merged.size:
        merged, groups = merged.merged(loops), loops[groups]
    values, bonus, scale = (_greatest(each, groups) for each in (values[:-2], bonus, scale))
    above = _upper_bound(PolicyIteration(merged), np.append(values, sinks), None, bonus, scale)
    return None if above is None else np.append(above[groups], sinks)


def _greatest(values: Floats, groups: Indices) -> Floats:
    greatest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(greatest, groups, values)
    return greatest


def _correction(
    iteration: PolicyIteration, values: Floats, bonus: Floats, most: Floats | float = 2.0
) -> Floats | None:
    """Return what to add to `values` for a proved bound: upper if `bonus` > 0, and else lower.

    The two are kept apart because their sum needs more digits than one float has.
    """
    system, side = iteration.system, np.sign(bonus[0])
    drift, error = system.drift(values)
    correction = np.zeros_like(values)
    iteration.improve(
        correction, drift + bonus[system.owners] + side * error, np.abs(bonus) * 0.75, most
    )
    more_drift, more_error = system.drift(correction)
    worst_case = system.best(drift + more_drift + side * (error + more_error + LEAST))
    return correction if (side * worst_case < 0).all() else None
