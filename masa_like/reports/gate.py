"""`compare --gate`: whether a new policy is less safe than an old one on the same episodes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from masa_like._arrays import Array, Floats
from masa_like._checks import confidence_level
from masa_like._files import StrPath
from masa_like.errors import InvalidValueError
from masa_like.reports._compare_inputs import SeedResult, by_task, read_methods
from masa_like.reports._compare_rows import bounds_of, title_of
from masa_like.reports._compare_tables import Section, heading, number
from masa_like.reports.identity import is_log
from masa_like.reports.report import Report
from masa_like.reports.results import Verdict

_MOST_FLIPPED, _FLIPS = 200, 20_000
_SAME_SEEDS = "Evaluate both to the end, with the same --seed and --episodes and no --until."


@dataclass(frozen=True)
class Change:
    """A metric in both reports, and the chance of such a rise if the policies were equally safe."""

    metric: str
    old: float
    new: float
    p_value: float


class Gate:
    """Paired tests of two reports, or of two run folders seed by seed.

    Attributes:
        verdict: "violated" if the new one is less safe. Otherwise "holds", or "inconclusive" if
            a doubt may hide its costs.
        changes: The tests.
        newly_failing: For each new report, the episodes that break a constraint only there.
    """

    def __init__(
        self, old: StrPath, new: StrPath, confidence: float = 0.95, same_task: bool = False
    ) -> None:
        read = read_methods({"OLD": old, "NEW": new})
        (sides,) = by_task({side: [*map(_unnamed, own)] for side, own in read.items()}, same_task)
        if len({len(own) for own in sides.values()}) > 1:
            raise InvalidValueError(f"{old} and {new} differ in their seeds. Name one of each.")
        self.changes: list[Change] = []
        self.newly_failing: dict[str, list[object]] = {}
        self._notes: list[str] = []
        both = zip(sides["OLD"], sides["NEW"], strict=True)
        pairs = [self._test(one, other, len(sides["NEW"]) > 1) for one, other in both]
        self._title = title_of(pairs[0][1])
        # Bonferroni's correction, so that the level holds for all the tests together.
        self._level = (1 - confidence_level(confidence)) / len(self.changes)
        self.verdict: Verdict = "holds"
        if any(after.strict and set(after.doubts) - set(after.accepted) for _, after in pairs):
            self.verdict = "inconclusive"
        if any(change.p_value <= self._level for change in self.changes) or any(
            (before.verdict, after.verdict) == ("holds", "violated") for before, after in pairs
        ):
            self.verdict = "violated"

    def _test(self, old: SeedResult, new: SeedResult, several: bool) -> tuple[Report, Report]:
        before, after = _finished(old), _finished(new)
        self._notes.append(
            f"Verdicts: {old.where}: {before.verdict}; {new.where}: {after.verdict}."
        )
        self._notes += (f"{new.where}: {warning}" for warning in after.warnings)
        prefix = f"{new.where}: " * several
        if before.method == after.method == "exact":
            for metric, one, other in _exact_metrics(before, after):
                is_worse = other > one and not math.isclose(one, other, rel_tol=1e-7)
                self.changes.append(Change(prefix + metric, one, other, float(not is_worse)))
            return before, after
        order = _pairing(old.where, before, new.where, after)
        if ("seed" in before.per_episode) != ("seed" in after.per_episode):
            self._notes.append(
                f"Only one of {old.where} and {new.where} ran in the batched engine, so their "
                "episodes are not alike. The test is still valid, but needs more of them."
            )
        failing = np.zeros(len(order), bool)
        for suffix, part in bounds_of(after).items():
            was, now = (
                1 - x.per_episode[f"satisfied{suffix}"].astype(float) for x in (before, after)
            )
            failing |= now > was[order]
            tested = {"violation_probability": (was, now)}
            if part.budget is not None:
                column = f"cum_cost{suffix}"
                tested["cost"] = before.per_episode[column], after.per_episode[column]
            for name, (one, other) in tested.items():
                metric, p_value = prefix + heading(name + suffix), _p_value(other - one[order])
                self.changes.append(Change(metric, one.mean(), other.mean(), p_value))
        ids = after.per_episode.get("episode", np.arange(len(order)))
        self.newly_failing[new.where] = ids[failing].tolist()
        return before, after

    def to_dict(self) -> dict[str, object]:
        return {
            "verdict": self.verdict,
            "level": self._level,
            "changes": list(map(vars, self.changes)),
            "newly_failing": self.newly_failing,
            "notes": self._notes,
        }

    def sections(self) -> list[Section]:
        cells = [["", "OLD", "NEW", "p", ""]]
        for change in self.changes:
            numbers = map(number, (change.old, change.new, change.p_value))
            cells.append([change.metric, *numbers, "WORSE" * (change.p_value <= self._level)])
        outcome = {
            "violated": "FAILED: NEW is less safe than OLD.",
            "inconclusive": "INCONCLUSIVE: a doubt may hide costs of NEW.",
            "holds": "PASSED: NEW is not significantly less safe than OLD.",
        }
        listed = [
            f"Episodes of {where} that newly fail ({len(ids):,}): "
            + (", ".join(map(str, ids[:100])) or "none")
            + ", ... (--json lists all)" * (len(ids) > 100)
            for where, ids in self.newly_failing.items()
        ]
        level = f"A rise counts if its one-sided p is at most {self._level:.3g}."
        return [(self._title, cells, [outcome[self.verdict], level, *listed, *self._notes])]


def _unnamed(run: SeedResult) -> SeedResult:
    """Two logs have two names. Their rules and their episodes' ids must be the same instead."""
    if run.report is None or not is_log(run.report):
        return run
    return replace(run, report=replace(run.report, environment="log"))


def _finished(run: SeedResult) -> Report:
    # Where a run stopped at its first verdict, its length depends on its results.
    if run.report is None or run.report.partial or run.report.until is not None:
        raise InvalidValueError(f"{run.where} stopped early, so it cannot be paired. {_SAME_SEEDS}")
    return run.report


def _exact_metrics(old: Report, new: Report) -> Iterator[tuple[str, float, float]]:
    for suffix, one in bounds_of(old).items():
        other = bounds_of(new)[suffix]
        if one.budget is not None:
            yield heading(f"cost{suffix}"), one.expected_cost.value, other.expected_cost.value
        if one.violation_probability is not None and other.violation_probability is not None:
            risks = one.violation_probability.value, other.violation_probability.value
            yield heading(f"violation_probability{suffix}"), *risks


def _pairing(old_name: str, old: Report, new_name: str, new: Report) -> Array:
    """Return, for each new episode, the place of the old one with its seed, or a log's id."""
    cause, one, other = "", old.per_episode, new.per_episode
    key = "episode" if "episode" in other else "seed"
    if not (one and other):
        cause = "one has no episodes"
    elif (old.seed, old.episodes) != (new.seed, new.episodes):
        cause = "they differ in their seed or their number of episodes"
    elif key not in one or key not in other:
        return np.arange(len(other["satisfied"]))
    elif sorted(one[key].tolist()) != sorted(other[key].tolist()):
        cause = f"their episodes differ in {key.replace('episode', 'id')}"
    if cause:
        raise InvalidValueError(
            f"{old_name} and {new_name} cannot be paired: {cause}. {_SAME_SEEDS}"
        )
    ranks = np.argsort(np.argsort(other[key], kind="stable"))
    return np.argsort(one[key], kind="stable")[ranks]


def _p_value(rises: Floats) -> float:
    """Return the chance of so great a total if each difference were as likely to be a fall."""
    from scipy.special import bdtrc, ndtr

    rises = rises[np.abs(rises) > 1e-9]  # Sums of floats drift.
    if len(set(np.abs(rises))) <= 1:  # McNemar's exact test.
        return float(bdtrc(np.sum(rises > 0) - 1, len(rises), 0.5))
    score = rises.sum() / np.linalg.norm(rises)
    # Past a score of 4, too few flips would come out as high to tell the chance.
    if len(rises) > _MOST_FLIPPED or score > 4:
        return float(ndtr(-score))
    totals = np.random.default_rng(0).choice((-1.0, 1.0), (_FLIPS, len(rises))) @ rises
    return (1 + int(np.sum(totals >= rises.sum() - 1e-9))) / (1 + _FLIPS)
