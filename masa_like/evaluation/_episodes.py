"""Running episodes on the real stack."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from typing import Any

import gymnasium as gym

from masa_like._arrays import has_nan
from masa_like._checks import as_reward
from masa_like._files import StrPath
from masa_like._gym import Env, layers, watching
from masa_like.core.tracker import Tracker
from masa_like.errors import InvalidValueError, NoModelError
from masa_like.evaluation._log_tables import JUDGED
from masa_like.evaluation._provenance import provenance, stack_doubts
from masa_like.evaluation._runner import Runner, SeededRunner, Step
from masa_like.labels import Labels
from masa_like.policies.base import Policy
from masa_like.policies.forms import PolicyLike
from masa_like.policies.functions import DIVERGED
from masa_like.policies.networks import Network
from masa_like.reports.cautions import unreachable_labels
from masa_like.reports.sample import Sample
from masa_like.wrappers.snapshots import snapshot
from masa_like.wrappers.stack import StackView

_HIDDEN = (
    "A wrapper outside the stack ended an episode before it got a verdict, or hid its end. "
    "Pass a time limit as horizon=, and put other endings inside the environment."
)


class StackRunner(Runner):
    """What the two ways to run a stack's episodes say of them."""

    def _describe(self, stack: StackView, given: PolicyLike, policy: Policy) -> None:
        self._stack, self._policy, self.spec = stack, policy, stack.spec
        self._about = provenance(stack, given, policy)
        with suppress(NoModelError):
            self.task = stack.finite.task

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what only the report needs."""
        return {k: v for k, v in vars(self).items() if k not in ("_stack", "spec", "task")}

    def about(self) -> dict[str, Any]:
        return self._about

    def doubts(self, sample: Sample) -> Iterable[str]:
        yield from stack_doubts(self._stack, self._policy)
        with suppress(NoModelError):
            yield from unreachable_labels(self._stack.task, sample.labels)

    def notes(self) -> Iterable[str]:
        shield = self._stack.shield
        return () if shield is None or shield.caveat is None else (shield.caveat,)


class SteppedEpisodes(SeededRunner, StackRunner):
    """Steps the real stack. Episodes come from its tracker, so no outer wrapper can hide one."""

    def __init__(self, stack: StackView, given: PolicyLike, policy: Policy) -> None:
        super().__init__([policy])
        stack.info_reader()
        if stack.meter is None:
            raise InvalidValueError("The stack needs RewardMonitor, which counts the return.")
        self._env, self._tracker, self._meter = stack.env, stack.tracker, stack.meter
        self._labeller, self._horizon = stack.spec.labeller, stack.spec.horizon
        self._labelled, self._is_shielded = stack._labelled, stack.shield is not None
        self._nan_in = 0  # The number of the last episode that held NaN.
        self._describe(stack, given, policy)
        self._is_finite = self.task is not None

    def functions(self) -> Mapping[str, object]:
        found = {"label_fn": self._labeller.label_fn}
        for name, signal in self._labeller.signals.items():
            found[f"The signal {name!r}"] = signal
        for name, part in self._tracker.constraints.items():
            found[f"The cost_fn of {name!r}"] = part.cost_fn
        if not isinstance(self._policy, Network):
            found["The policy"] = self._policy.source  # type: ignore[assignment]
        return {name: each for name, each in found.items() if each is not None}

    @contextmanager
    def prepared(self) -> Iterator[None]:
        def look_for_nan(tracker: Tracker, labels: Labels) -> None:
            if type(obs := tracker.observation) is not int and has_nan(obs):
                self._nan_in = tracker.started

        with _frozen(self._env), ExitStack() as watches:
            if not self._is_finite:
                watches.enter_context(_observed(self._tracker, look_for_nan))
            yield

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        with ExitStack() as restore:
            for layer in layers(self._env):
                if isinstance(layer, gym.wrappers.RecordVideo):
                    for name in ("episode_id", "step_id", "episode_trigger", "step_trigger"):
                        restore.callback(setattr, layer, name, getattr(layer, name))
                    layer.episode_trigger = layer.step_trigger = None
            yield

    @contextmanager
    def recording(self, folder: StrPath, name: str) -> Iterator[None]:
        env = self._env
        with rendering(env), recorded(env, folder, name) as self._env:
            try:
                yield
            finally:
                self._env = env

    def episode(self, seed: int, steps: list[Step] | None) -> Sample:
        if steps is None:
            return self._play(self._env, seed)
        notebook = _Notebook(self._env, steps, self._is_shielded)
        with (
            _observed(self._tracker, notebook.see),
            watching(self._meter, "step", notebook.meter),
            notebook.reading(self._labelled),
        ):
            return self._play(notebook, seed)

    def as_seen(self, steps: list[Step]) -> list[Step]:
        return [step | {JUDGED: list(step[JUDGED])} for step in steps]

    def _play(self, env: "Env | _Notebook", seed: int) -> Sample:
        tracker, act = self._tracker, self._policy.act
        started, eventful = tracker.started, tracker.eventful
        observation, _ = env.reset(seed=seed)
        # A reset may try several starts, as long as nothing happened in those that it dropped.
        if tracker.started == started or tracker.eventful_before != eventful:
            raise InvalidValueError(_HIDDEN)
        number, steps, terminated, truncated = tracker.started, 0, False, False
        while not (terminated or truncated):
            if tracker.started != number or tracker.finished == number:
                raise InvalidValueError(_HIDDEN)
            observation, _, terminated, truncated, _ = env.step(act(observation, steps))
            steps += 1
        if tracker.record is None or tracker.finished != number:
            raise InvalidValueError(_HIDDEN)
        # A wrapper may begin the next episode at once, but what it plays of that would be lost.
        if tracker.started != number and (tracker.steps or tracker.eventful_before > eventful + 1):
            raise InvalidValueError(_HIDDEN)
        total_reward, length = self._meter._last_episode
        if not math.isfinite(total_reward):
            raise InvalidValueError(f"An episode's return is {total_reward}. {DIVERGED}")
        return Sample.of(
            tracker.record._replace(total_reward=total_reward, length=length),
            tracker.constraints,
            seed,
            nan=self._nan_in >= number,
            cut_short=not terminated and tracker.record.length < (self._horizon or 0),
        )


class _Notebook:
    """Stands in for an environment, and writes down its steps.

    Observations and actions are the policy's. Rewards, labels and costs are those that are
    judged, added up where a wrapper takes several steps for one of the policy's. Each step also
    lists those states as the rules saw them.
    """

    _states: list[Step]
    _executed: Any
    _entered: tuple[Any, Any, Mapping[str, Any]]

    def __init__(self, env: Env, steps: list[Step], is_shielded: bool) -> None:
        self._env, self._steps, self._is_shielded = env, steps, is_shielded
        self._states, self._executed = [], None

    @contextmanager
    def reading(self, labelled: Env) -> Iterator[None]:
        """Keep what the rules last read, before an automaton or a cost joins it."""

        # Not methods, as a shield that looks ahead would copy the notebook with them.
        def on_reset(reset: Callable[..., Any], **options: Any) -> Any:
            obs, info = result = reset(**options)
            self._entered = obs, None, dict(info)
            return result

        def on_step(step: Callable[[Any], Any], action: Any) -> Any:
            result = step(action)
            self._entered = result[0], action, dict(result[4])
            return result

        with watching(labelled, "reset", on_reset), watching(labelled, "step", on_step):
            yield

    def see(self, tracker: Tracker, labels: Labels) -> None:
        if tracker.steps == 0:
            if self._steps:  # The next episode's start.
                return
            self._states, self._executed = [], None
        obs, action, info = self._entered
        state = step_of(deepcopy(obs), deepcopy(action), 0.0, labels, tracker.cost)
        info = {key: snapshot(value) for key, value in info.items() if key != "labels"}
        self._states.append(state | {"info": info, "terminated": False, "truncated": False})

    def meter(self, step: Callable[[Any], Any], action: Any) -> Any:
        self._executed = deepcopy(action)
        _, reward, terminated, truncated, _ = result = step(action)
        ends = {"terminated": bool(terminated), "truncated": bool(truncated)}
        self._states[-1] |= {"reward": as_reward(reward), **ends}
        return result

    def reset(self, seed: int) -> Any:
        result = self._env.reset(seed=seed)
        self._write(result[0], None)
        return result

    def step(self, action: Any) -> Any:
        proposed = deepcopy(action)
        result = self._env.step(action)
        self._write(result[0], proposed)
        return result

    def _write(self, obs: Any, action: Any) -> None:
        states = self._states
        reward, cost = (sum((state[key] for state in states), 0.0) for key in ("reward", "cost"))
        labels = frozenset[str]().union(*(state["labels"] for state in states))
        step = step_of(deepcopy(obs), action, reward, labels, cost)
        step |= {key: any(state[key] for state in states) for key in ("terminated", "truncated")}
        # Not a list until `as_seen`: workers compare lists, and an info may hold the time of day.
        step[JUDGED] = iter(states)
        self._steps.append(step | ({"executed": self._executed} if self._is_shielded else {}))
        self._states, self._executed = [], None


def step_of(obs: Any, action: Any, reward: float, labels: Labels, cost: float) -> Step:
    return {"obs": obs, "action": action, "reward": reward, "labels": labels, "cost": cost}


@contextmanager
def rendering(env: Env) -> Iterator[None]:
    """Have an environment that was made without a render mode give images within the block."""
    base = env.unwrapped
    with ExitStack() as restore:
        if base.render_mode is None and "rgb_array" in base.metadata.get("render_modes", ()):
            base.render_mode = "rgb_array"
            restore.callback(setattr, base, "render_mode", None)
        yield


@contextmanager
def recorded(env: Env, folder: StrPath, name: str) -> Iterator[Env]:
    """Yield `env` under a recorder of its next episode, whose number ends `name`."""
    from masa_like.video import RecordVideo

    recorder = RecordVideo(env, folder, episode_trigger=lambda _: False, overlay=True)
    recorder.episode_id = int(name.rpartition("-")[2]) - 1  # For the overlay.
    recorder.start_recording(name)
    try:
        yield recorder
    finally:
        recorder.stop_recording()


@contextmanager
def _observed(tracker: Tracker, observer: Callable[[Tracker, Labels], None]) -> Iterator[None]:
    before = tracker.observer

    def both(which: Tracker, labels: Labels) -> None:
        if before is not None:
            before(which, labels)
        if which is tracker:  # Not a copy that looks ahead.
            observer(which, labels)

    tracker.observer = both
    try:
        yield
    finally:
        tracker.observer = before


@contextmanager
def _frozen(env: Env) -> Iterator[None]:
    """Stop normalisers and multipliers from learning, so that episodes are independent."""
    with ExitStack() as restore:
        for layer in layers(env):
            for flag in ("training", "update_running_mean"):
                if isinstance(layer, gym.Wrapper) and getattr(layer, flag, None) is True:
                    setattr(layer, flag, False)
                    restore.callback(setattr, layer, flag, True)
        yield
