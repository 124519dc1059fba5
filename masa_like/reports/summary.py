"""From a sample of episodes to a report."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from masa_like.constraints.constraint import CostBound
from masa_like.constraints.named import FiniteTask
from masa_like.core.doubts import Doubt, Scrutiny
from masa_like.core.spec import SafetySpec
from masa_like.reports._run_doubts import run_doubts, sample_doubts
from masa_like.reports.cautions import (
    open_obligations,
    unseen_labels,
)
from masa_like.reports.report import Report
from masa_like.reports.results import (
    Estimate,
    Verdict,
    joint_report,
    judged,
    never_holding,
)
from masa_like.reports.rules import rule_texts
from masa_like.reports.sample import Sample, suffixes
from masa_like.reports.statistician import Statistician
from masa_like.solvers.extremes import greatest_total


def summarise(
    sample: Sample,
    spec: SafetySpec,
    about: Mapping[str, Any],
    *,
    confidence: float,
    seed: int | None = None,
    asked: int = 0,
    task: FiniteTask | None = None,
    scrutiny: Scrutiny,
    until: str | None = None,
    doubts: Iterable[Doubt] = (),
    notes: Iterable[str] = (),
    one_run: bool = False,
) -> Report:
    """Return the report of a sample. It needs no environment.

    Args:
        sample: The episodes.
        spec: What they were judged by.
        about: The report's `environment` and `policy`, and any `setup` and `versions`.
        confidence: The confidence of each interval.
        seed: The seed of the sample.
        asked: With fewer episodes than this, the report is partial, unless `until` ended the run.
        task: The finite task, if there is one, which bounds the cost of unseen episodes.
        scrutiny: Which doubts rule out "holds".
        until: "decided" if the run was to stop at its first verdict.
        doubts: More warnings that put the verdict in doubt.
        notes: More warnings that do not.
        one_run: Whether the sample is a single run, which gets no rate and no interval.
    """
    about = {**about, "horizon": spec.horizon, "rules": rule_texts(spec.constraints)}
    if one_run:
        return _of_one_run(sample, spec, about, scrutiny, [*doubts], notes)
    statistician, table = (
        Statistician(spec, task, confidence, anytime=until is not None),
        sample.table,
    )
    doubts = list(doubts)
    partial = len(sample) < asked and not (
        until and is_decided(statistician, sample, scrutiny, doubts)
    )
    reports = [statistician.part_report(sample, at) for at in range(len(spec.constraints))]
    doubts = [*sample_doubts(sample, statistician), *doubts]
    # Whoever stops a run can pick the moment, and the usual intervals do not allow for that.
    if partial or scrutiny.rules_out(doubts):
        reports = list(map(never_holding, reports))
    overall, named = spec.constraints.whole_and_parts(
        reports, lambda: statistician.whole_report(sample, reports)
    )
    returns = statistician.mean(table["ep_reward"], *_return_range(task), known=task is not None)
    warnings = [*map(str, doubts), *_notes(sample, statistician), *notes]
    if task is None and returns.low == returns.high:
        warnings.append(
            "Every episode had the same return, so its interval says nothing of rarer ones."
        )
    if until and overall.verdict != "violated" and not statistician.knows_ranges(sample):
        warnings.append(
            "until='decided' does not stop early at 'holds' while an episode's greatest cost is "
            "unknown."
        )
    if partial:
        warnings.insert(0, f"The run was interrupted after {len(sample):,} of {asked:,} episodes.")
    return Report(
        **vars(overall),
        **about,
        method="sampled",
        expected_return=returns,
        constraints=named,
        episodes=len(sample),
        interventions=int(table["interventions"].sum()) if "interventions" in table else None,
        seed=seed,
        confidence=confidence,
        partial=partial,
        warnings=tuple(dict.fromkeys(warnings)),
        **scrutiny.fields(doubts),
        until=until,
        episodes_asked=asked or len(sample),
        agent_returns={
            name.removeprefix("ep_reward[")[:-1]: statistician.mean(column, math.inf, -math.inf)
            for name, column in table.items()
            if name.startswith("ep_reward[")
        },
        per_episode=table,
    )


def _of_one_run(
    sample: Sample,
    spec: SafetySpec,
    about: Mapping[str, Any],
    scrutiny: Scrutiny,
    doubts: list[Doubt],
    notes: Iterable[str],
) -> Report:
    table, constraints = sample.table, spec.constraints
    doubts += run_doubts(sample, spec, has_model=False)

    def only(column: str) -> Estimate:
        return Estimate(value := float(table[column][0]), value, value)

    def margin(suffix: str) -> dict[str, object]:
        name = f"margin{suffix}"
        return {"margin_quantiles": {0.0: only(name).value} if name in table else {}}

    safe: Verdict = "inconclusive" if scrutiny.rules_out(doubts) else "no violation in this run"
    reports = [
        replace(
            judged(part, only(f"cum_cost{suffix}"), None, **margin(suffix)),
            verdict=safe if table[f"satisfied{suffix}"][0] else "violated",
        )
        for part, suffix in zip(constraints.parts, suffixes(constraints), strict=True)
    ]
    overall, named = constraints.whole_and_parts(
        reports, lambda: joint_report(reports, only("cum_cost"), None, **margin(""))
    )
    return Report(
        **vars(overall),
        **about,
        method="run",
        expected_return=only("ep_reward"),
        constraints=named,
        episodes=1,
        warnings=tuple(dict.fromkeys([*map(str, doubts), *notes])),
        **scrutiny.fields(doubts),
        per_episode=table,
    )


def is_decided(
    statistician: Statistician, sample: Sample, scrutiny: Scrutiny, doubts: Iterable[Doubt]
) -> bool:
    """Return whether a run may stop here. `doubts` are those that the sample does not show."""
    count = len(statistician.spec.constraints)
    verdicts = {statistician.verdict(sample, at) for at in range(count)}
    # The low end of a mean cost rests only on costs being at least 0, so it is never a guess.
    if "violated" in verdicts:
        return True
    if verdicts != {"holds"} or not statistician.knows_ranges(sample):
        return False
    # Those of the runner come first, as it finds out which labels there are.
    return not scrutiny.rules_out([*doubts, *sample_doubts(sample, statistician)])


def _notes(sample: Sample, statistician: Statistician) -> Iterator[str]:
    """Yield the warnings that leave the verdict standing."""
    spec, constraints = statistician.spec, statistician.spec.constraints
    for label in sorted(unseen_labels(spec, sample.labels) & spec.labeller.known):
        yield f"The constraint names the label {label!r}, but no episode produced it."
    for at, (name, part) in enumerate(constraints.items()):
        risk = 1 - float(sample.table[f"satisfied{suffixes(constraints)[at]}"].mean())
        yield from open_obligations(name, part, risk, sample.left_open[at] / len(sample))
        if spec.horizon is None and isinstance(part.bound, CostBound):
            yield "With no horizon, a mean's interval assumes no episode longer than those seen."


def _return_range(task: FiniteTask | None) -> tuple[float, float]:
    """Return the least and the greatest return. Without a model the range is empty."""
    if task is None:
        return math.inf, -math.inf
    model, starts = task.model, task.model.initial > 0
    loss, gain = (greatest_total(model, task.horizon, sign * model._rewards) for sign in (-1, 1))
    return -float(loss[starts].max()), float(gain[starts].max())
