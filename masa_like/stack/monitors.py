"""The wrappers that report costs, verdicts and returns in `info`."""

from masa_like._checks import as_reward
from masa_like._gym import Action, Env, ResetOptions, ResetResult, StepResult, get_wrapped
from masa_like.core import infos
from masa_like.core.infos import write_constraints
from masa_like.core.instability import instability_of
from masa_like.errors import InvalidValueError
from masa_like.stack.base import Effect, RecordedWrapper
from masa_like.stack.constraint import BaseConstraintEnv


class ConstraintMonitor(RecordedWrapper):
    """Writes `info["constraint"]`, and `info["constraints"]` if there are several.

    Totals and verdicts come from the constraint's judge, so no wrapper in between can
    alter them.
    """

    _effect = Effect.REPORTS

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        source = get_wrapped(env, BaseConstraintEnv)
        if source is None:
            raise InvalidValueError(
                "ConstraintMonitor has no constraint to report. Put a constraint wrapper, such "
                "as CumulativeCostEnv, inside it."
            )
        self._judge = source._judge
        constraints = self._judge.constraints
        self._lone_type = None if constraints.named else constraints.type

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        write_constraints(info, self._judge, None)
        return obs, info

    def step(self, action: Action) -> StepResult:
        result, judge = self.env.step(action), self._judge
        if result[2] or result[3]:
            write_constraints(result[4], judge, judge.conclude())
            judge.warn_of_nan()
            if (is_unstable := instability_of(self, search=False)) and is_unstable():
                result[4]["constraint"]["diverged"] = True
        elif judge.cost or self._lone_type is None:
            write_constraints(result[4], judge, None)
        else:  # The usual step, without a call that would take a twentieth of its time.
            step = {"cost": 0.0, "violation": 0.0, "cum_cost": judge.total}
            result[4]["constraint"] = {"type": self._lone_type, "step": step}
        return result


class RewardMonitor(RecordedWrapper):
    """Writes `info["metrics"]`: each step's reward, then the episode's return and length."""

    _effect = Effect.REPORTS

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._return = 0.0
        self._length = 0
        self._last_episode = 0.0, 0

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        self._return, self._length = 0.0, 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Action) -> StepResult:
        result = self.env.step(action)
        _, reward, terminated, truncated, info = result
        if type(reward) is not float:
            reward = as_reward(reward)
        self._return += reward
        self._length += 1
        metrics: infos.Metrics = {"step": {"reward": reward}}
        info["metrics"] = metrics
        if terminated or truncated:
            self._last_episode = self._return, self._length
            metrics["episode"] = infos.episode_totals(*self._last_episode)
        return result
