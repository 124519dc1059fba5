"""Confidence intervals and tail figures of a sample."""

import math

import numpy as np

from masa_like._arrays import Floats
from masa_like.reports.results import Estimate

QUANTILE_LEVELS = (0.5, 0.9, 0.95, 0.99, 1.0)
MARGIN_LEVELS = (0.0, 0.01, 0.05, 0.1, 0.5)
CVAR_LEVELS = (0.9, 0.95, 0.99)

# The shares of its wealth that each gambler stakes, and how the first wealth is split among them.
# The boldest get the most, as they are the quickest to show that a cost is rare.
_STAKES = 0.99 * 0.5 ** (np.arange(24) / 2)
_FIRST_WEALTH = 1 / (np.arange(1, 25) * np.arange(2, 26))
_BITS = 14


def proportion(count: float, size: float, confidence: float) -> Estimate:
    """Return the exact two-sided interval of Clopper and Pearson (1934)."""
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = betaincinv(count, size - count + 1, tail) if count else 0.0
    high = betaincinv(count + 1, size - count, 1 - tail) if count < size else 1.0
    return Estimate(count / size, float(low), float(high))


def mean(
    sample: Floats, least: float, most: float, confidence: float, repeats: float = 1.0
) -> Estimate:
    """Return an approximate interval for the mean of values that can range over `least`..`most`.

    Student's interval has no width when a rare, costly outcome is missing from the sample. Here
    each end is instead a quantile of the Bayesian bootstrap of the sample plus one outcome at
    that extreme, by a beta distribution of the same mean and variance. For outcomes of 0 and 1
    that is the Clopper-Pearson interval, and for large samples it tends to Student's.

    Each value counts `repeats` times, to foresee the interval of a larger sample.
    """
    from scipy.special import betaincinv

    value = float(sample.mean())
    least, most = min(least, float(sample.min())), max(most, float(sample.max()))
    if least == most:
        return Estimate(value, value, value, approximate=True)
    scaled, tail = (sample - least) / (most - least), (1 - confidence) / 2
    size, average, spread = repeats * len(sample), float(scaled.mean()), float(scaled.var())
    ends = []
    for extreme, level in ((0.0, tail), (1.0, 1 - tail)):
        end = centre = (size * average + extreme) / (size + 1)
        squares = size * (spread + (average - centre) ** 2) + (extreme - centre) ** 2
        if variance := squares / ((size + 1) * (size + 2)):
            weight = centre * (1 - centre) / variance - 1
            end = float(betaincinv(centre * weight, (1 - centre) * weight, level))
        ends.append(least + (most - least) * end)
    return Estimate(value, min(ends[0], value), max(ends[1], value), approximate=True)


def betting(
    sample: Floats, least: float, most: float, confidence: float, repeats: float = 1.0
) -> Estimate:
    """Return an interval for the mean of bounded values that is valid at any stopping time.

    This is a confidence sequence by diversified betting (Waudby-Smith and Ramdas, 2023).
    Gamblers bet against each candidate for the mean, at fair odds if it is the true one. By
    Ville's inequality their wealth then seldom grows much, so a candidate is out once it has.
    """
    value = float(sample.mean())
    least, most = min(least, float(sample.min())), max(most, float(sample.max()))
    if least == most:
        return Estimate(value, value, value)
    tail, span = (1 - confidence) / 2, most - least
    scaled = (sample - least) / span
    high = _greatest_mean(_rounded(scaled, np.ceil), tail, repeats)
    low = 1 - _greatest_mean(1 - _rounded(scaled, np.floor), tail, repeats)
    return Estimate(value, min(least + span * low, value), max(least + span * high, value))


def _rounded(values: Floats, towards: np.ufunc) -> Floats:
    """Keep few significant bits, so that a large sample has few distinct values."""
    mantissas, exponents = np.frexp(values)
    rounded: Floats = np.ldexp(towards(np.ldexp(mantissas, _BITS)), exponents - _BITS)
    return rounded


def _greatest_mean(sample: Floats, tail: float, repeats: float) -> float:
    """Return the greatest mean of values in [0, 1] that bets on lower values do not rule out."""
    from scipy.optimize import brentq

    values, counts = np.unique(sample, return_counts=True)

    def surplus(candidate: float) -> float:
        gains = (candidate - values) / (1 - candidate)
        growth = repeats * (np.log1p(np.outer(_STAKES, gains)) @ counts)
        return float(np.logaddexp.reduce(growth + np.log(_FIRST_WEALTH))) + math.log(tail)

    average, top = float(sample.mean()), 1 - 1e-12
    if average >= top or surplus(top) <= 0:
        return 1.0
    if surplus(average) >= 0:  # Only by rounding, in a sample too large to be real.
        return average
    return float(brentq(surplus, average, top, xtol=1e-300, rtol=1e-10, maxiter=2000))


def quantiles(sample: Floats, levels: tuple[float, ...] = QUANTILE_LEVELS) -> dict[float, float]:
    """Return values of the sample itself, which may be infinite."""
    ranks = [max(math.ceil(round(level * len(sample), 9)), 1) - 1 for level in levels]
    return dict(zip(levels, np.sort(sample)[ranks].tolist(), strict=True))


def conditional_values_at_risk(sample: Floats) -> dict[float, float]:
    """Return the mean of the worst 1 - level of the sample (Rockafellar and Uryasev, 2002)."""
    worst_first = np.sort(sample)[::-1]
    figures = {}
    for level in CVAR_LEVELS:
        count = round((1 - level) * len(sample), 9)
        whole = math.floor(count)
        total = worst_first[:whole].sum() + (count - whole) * worst_first[whole]
        figures[level] = float(total / count)
    return figures
