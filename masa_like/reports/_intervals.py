"""Confidence intervals and tail figures of a sample."""

import math

import numpy as np

from masa_like._arrays import Floats
from masa_like.reports.results import Estimate

QUANTILE_LEVELS = (0.5, 0.9, 0.95, 0.99, 1.0)
CVAR_LEVELS = (0.9, 0.95, 0.99)


def proportion(count: int, size: int, confidence: float) -> Estimate:
    """Return the exact two-sided interval of Clopper and Pearson (1934)."""
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = betaincinv(count, size - count + 1, tail) if count else 0.0
    high = betaincinv(count + 1, size - count, 1 - tail) if count < size else 1.0
    return Estimate(count / size, float(low), float(high))


def mean(sample: Floats, least: float, most: float, confidence: float) -> Estimate:
    """Return an approximate interval for the mean of values that can range over `least`..`most`.

    Student's interval has no width when a rare, costly outcome is missing from the sample. Here
    each end is instead a quantile of the Bayesian bootstrap of the sample plus one outcome at
    that extreme, by a beta distribution of the same mean and variance. For outcomes of 0 and 1
    that is the Clopper-Pearson interval, and for large samples it tends to Student's.
    """
    from scipy.special import betaincinv

    value = float(sample.mean())
    least, most = min(least, float(sample.min())), max(most, float(sample.max()))
    if least == most:
        return Estimate(value, value, value, approximate=True)
    scaled, tail = (sample - least) / (most - least), (1 - confidence) / 2
    ends = []
    for extreme, level in ((0.0, tail), (1.0, 1 - tail)):
        padded = np.append(scaled, extreme)
        end = centre = float(padded.mean())
        if variance := float(padded.var()) / (len(padded) + 1):
            weight = centre * (1 - centre) / variance - 1
            end = float(betaincinv(centre * weight, (1 - centre) * weight, level))
        ends.append(least + (most - least) * end)
    return Estimate(value, min(ends[0], value), max(ends[1], value), approximate=True)


def quantiles(sample: Floats) -> dict[float, float]:
    found = np.quantile(sample, QUANTILE_LEVELS, method="inverted_cdf")
    return dict(zip(QUANTILE_LEVELS, found.tolist(), strict=True))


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
