"""The wrappers that report costs, verdicts and returns in `info`."""

import warnings
from typing import Any

import numpy as np

from masa_like.constraints import Monitor
from masa_like.constraints.monitor import verdict_of
from masa_like.errors import InvalidValueError, MasaLikeWarning
from masa_like.wrappers._constraint_env import BaseConstraintEnv, JointConstraintEnv
from masa_like.wrappers.base import Env, RecordedWrapper, ResetResult, StepResult, get_wrapped


class ConstraintMonitor(RecordedWrapper):
    """Writes `info["constraint"]`, and `info["constraints"]` if there are several.

    Totals and verdicts come from the constraint wrapper itself, so no wrapper in between can
    alter them.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        source = get_wrapped(env, BaseConstraintEnv)
        if source is None:
            raise InvalidValueError(
                "ConstraintMonitor has no constraint to report. Put a constraint wrapper, such "
                "as CumulativeCostEnv, inside it."
            )
        self._source = source
        self._joint = source if isinstance(source, JointConstraintEnv) else None
        self._type = source.constraint_type

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        self._report(info, False)
        return obs, info

    def step(self, action: Any) -> StepResult:
        result = self.env.step(action)
        _, _, terminated, truncated, info = result
        if terminated or truncated or self._joint is not None:
            self._report(info, terminated or truncated)
            return result
        # What `_report` writes, without two calls that would take a tenth of the whole step.
        source = self._source
        cost = source._cost
        step = {"cost": cost, "violation": 1.0 if cost else 0.0, "cum_cost": source._cum_cost}
        info["constraint"] = {"type": self._type, "step": step}
        return result

    def _report(self, info: dict[str, Any], ended: bool) -> None:
        source = self._source
        info["constraint"] = report = _step_report(self._type, source._cost, source._cum_cost)
        if ended:
            report["episode"] = episode_report(source._monitor, source._memory, source._cum_cost)
            if report["episode"]["satisfied"] and _has_nan(source._inner_obs):
                warnings.warn(
                    "An episode counts as satisfied, but its last observation holds NaN, on which "
                    "no threshold gives a label. If the run diverged, the verdict means nothing.",
                    MasaLikeWarning,
                    stacklevel=2,
                )
        if self._joint is not None:
            info["constraints"] = _named_reports(self._joint, ended)


def _has_nan(obs: Any) -> bool:
    return isinstance(obs, np.ndarray) and obs.dtype.kind == "f" and bool(np.isnan(obs).any())


def _step_report(kind: str, cost: float, cum_cost: float) -> dict[str, Any]:
    violation = 1.0 if cost > 0.0 else 0.0
    return {"type": kind, "step": {"cost": cost, "violation": violation, "cum_cost": cum_cost}}


def episode_report(monitor: Monitor[Any], memory: Any, cum_cost: float) -> dict[str, float]:
    # The monitor's own figures come first, so that none can take the place of the verdict.
    own = {name: float(value) for name, value in monitor.metrics(memory).items()}
    return own | {"cum_cost": cum_cost, "satisfied": float(verdict_of(monitor, memory))}


def _named_reports(source: JointConstraintEnv, ended: bool) -> dict[str, Any]:
    reports = {}
    ledger = source._ledger
    for at, (name, part) in enumerate(source._constraint.items()):
        reports[name] = report = _step_report(part.type, ledger.costs[at], ledger.totals[at])
        if ended:
            report["episode"] = episode_report(part.monitor, source._memory[at], ledger.totals[at])
    return reports


class RewardMonitor(RecordedWrapper):
    """Writes `info["metrics"]`: each step's reward, then the episode's return and length."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._return = 0.0
        self._length = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        self._return, self._length = 0.0, 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> StepResult:
        result = self.env.step(action)
        _, reward, terminated, truncated, info = result
        if type(reward) is not float:
            reward = float(reward)
        self._return += reward
        self._length += 1
        info["metrics"] = metrics = {"step": {"reward": reward}}
        if terminated or truncated:
            metrics["episode"] = {"ep_reward": self._return, "ep_length": self._length}
        return result
