"""The layout of `info`: what the stack writes there, and how to read it back.

A vector's infos have the same keys, with an array in place of each number and a mask `_KEY` beside
each key. The functions that build one group of keys take either.
"""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

import numpy as np

from masa_like._gym import Action
from masa_like._gym import InfoDict as InfoDict
from masa_like.constraints.monitor import Info
from masa_like.constraints.named import ConstraintSet
from masa_like.core.judge import Judge
from masa_like.core.records import EpisodeRecord, Outcome
from masa_like.errors import InvalidValueError
from masa_like.labels import Labels

UNJUDGED = "unjudged"
"""The key that marks, in a vector's infos, an episode that ended without a verdict."""
NO_ACTION = -1


class StepCost(TypedDict):
    cost: float
    violation: float
    cum_cost: float
    raw_cost: NotRequired[float]


class ConstraintInfo(TypedDict):
    type: str
    step: StepCost
    episode: NotRequired[dict[str, float]]
    diverged: NotRequired[bool]


class EpisodeTotals(TypedDict):
    ep_reward: float
    ep_length: int


class Metrics(TypedDict):
    step: dict[str, float]
    episode: NotRequired[EpisodeTotals]


class ShieldInfo(TypedDict):
    proposed: Action
    executed: object
    intervened: bool
    risk_left: float
    certified: bool


class FinishedEpisode(EpisodeTotals):
    env: int
    cum_cost: float
    satisfied: bool


def step_cost(cost: Any, cum_cost: Any) -> StepCost:
    return {"cost": cost, "violation": (cost > 0.0) * 1.0, "cum_cost": cum_cost}


def episode_verdict(outcome: Outcome) -> dict[str, float]:
    # The monitor's own metrics come first, so that none can take the place of the verdict.
    return {**outcome.metrics, "cum_cost": outcome.cum_cost, "satisfied": outcome.satisfied * 1.0}


def episode_totals(total_reward: Any, length: Any) -> EpisodeTotals:
    return {"ep_reward": total_reward, "ep_length": length}


def shield_info(
    proposed: Action, executed: Action, intervened: Any, risk_left: Any, certified: Any
) -> ShieldInfo:
    return ShieldInfo(
        proposed=proposed,
        executed=executed,
        intervened=intervened,
        risk_left=risk_left,
        certified=certified,
    )


def write_constraints(info: InfoDict, judge: Judge, record: EpisodeRecord | None) -> None:
    """Report the last state's costs, and the verdicts if `record` says that the episode ended."""
    constraints = judge.constraints
    info["constraint"] = {"type": constraints.type, "step": step_cost(judge.cost, judge.total)}
    if record is not None:
        info["constraint"]["episode"] = episode_verdict(record.whole)
    if constraints.named:
        info["constraints"] = named = {}
        for at, (name, part) in enumerate(constraints.items()):
            own = step_cost(judge.costs[at], judge.totals[at])
            named[name] = ConstraintInfo(type=part.type, step=own)
            if record is not None:
                named[name]["episode"] = episode_verdict(record.parts[at])


def shift_cost(info: InfoDict, shift: object) -> None:
    """Add to the step's cost, and keep the true one beside it as `raw_cost`."""
    for group in (info, info["constraint"]["step"]):
        group["raw_cost"] = group["cost"]
        group["cost"] += shift


def labels_in(info: Info) -> Labels:
    if "labels" not in info:
        raise InvalidValueError(
            "info has no 'labels': a wrapper between LabelledEnv and the constraint dropped them."
        )
    return info["labels"]  # type: ignore[no-any-return]


def of_ended_episode(info: Info) -> Info:
    """Look past same-step autoreset, under which the top level is already of the next episode."""
    return info.get("final_info", info)  # type: ignore[no-any-return]


def verdict_in(report: Info, ended: object = True) -> Mapping[str, Any]:
    """Return the `episode` of a constraint's report. In a vector, `ended` marks the copies."""
    if np.any(ended & ~_has_episode(report)):
        raise InvalidValueError(
            "An episode ended without a verdict: a wrapper outside the constraint ended it, or "
            "dropped its info. Pass a time limit as horizon=. Put any other such wrapper inside, "
            "by passing a function that makes the wrapped environment as the name."
        )
    return report["episode"]  # type: ignore[no-any-return]


def judged(info: Info) -> Any:
    """Return whether `info` has a verdict. For a vector, return a flag for each copy."""
    return _has_episode(of_ended_episode(info).get("constraint", {}))


def totals_in(info: Info) -> EpisodeTotals | None:
    """Return the return and length of the episode that just ended, if one did."""
    return of_ended_episode(info).get("metrics", {}).get("episode")  # type: ignore[no-any-return]


def finished(info: Info, copy: int = 0) -> list[FinishedEpisode]:
    """Return the episodes that ended in a vector's step, or in that of the single `copy`."""
    if UNJUDGED in info:
        verdict_in({})
    last, ended, totals = of_ended_episode(info), judged(info), totals_in(info)
    if "constraint" not in last:
        raise InvalidValueError(
            "infos has no 'constraint', so it cannot say how episodes ended. Make the "
            "environments with make_vec_env or make_env, and let no wrapper drop their info."
        )
    if np.any(ended != _has_episode(last.get("metrics", {}))):
        raise InvalidValueError(
            "An episode ended with only one of a verdict and a return. Put the TimeLimit "
            "innermost, and both ConstraintMonitor and RewardMonitor outside the constraint."
        )
    if totals is None:
        return []
    verdict, at = last["constraint"]["episode"], np.flatnonzero(ended)
    columns = totals["ep_reward"], totals["ep_length"], verdict["cum_cost"], verdict["satisfied"]
    rows = zip((copy + at).tolist(), *(np.take(each, at).tolist() for each in columns), strict=True)
    return [
        {"env": n, "ep_reward": float(r), "ep_length": int(t), "cum_cost": c, "satisfied": bool(s)}
        for n, r, t, c, s in rows
    ]


def _has_episode(group: Info) -> Any:
    return group.get("_episode", np.bool_("episode" in group))


class InfoReader:
    """Finds each constraint's report in `info`. It is plain data, so a worker can send it.

    Attributes:
        bounds: The bound of each constraint, by name.
    """

    def __init__(self, constraints: ConstraintSet) -> None:
        self._named = constraints.named
        self.bounds = {name: part.bound for name, part in constraints.items()}

    def cum_cost(self, info: Info, name: str) -> Any:
        return self._report(info, name)["step"]["cum_cost"]

    def satisfied(self, info: Info, name: str, ended: object = True) -> Any:
        return verdict_in(self._report(info, name), ended)["satisfied"]

    def _report(self, info: Info, name: str) -> Info:
        try:
            return info["constraints"][name] if self._named else info["constraint"]  # type: ignore[no-any-return]
        except (KeyError, TypeError) as error:
            raise InvalidValueError(
                "info lacks the constraint's report, so the cost would go unseen. Put this "
                "wrapper inside the one that drops or rearranges info."
            ) from error
