"""Running episodes on the real stack."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from copy import copy, deepcopy
from dataclasses import replace

import gymnasium as gym

from masa_like._arrays import has_nan
from masa_like._checks import as_reward
from masa_like._files import StrPath
from masa_like._gym import Action, Env, Observation, ResetResult, StepResult, layers, watching
from masa_like.core.doubts import REFUSALS, Doubt
from masa_like.core.episode import Act, play
from masa_like.core.instability import instability_of
from masa_like.core.judge import Judge
from masa_like.core.records import Step
from masa_like.core.snapshots import snapshot
from masa_like.errors import InvalidValueError, NoModelError
from masa_like.evaluation._beneath import counting
from masa_like.evaluation._memory import FirstEpisodes
from masa_like.evaluation._provenance import provenance, stack_doubts
from masa_like.evaluation._runner import Place, Runner, SeededRunner, Witnessed
from masa_like.evaluation.probes import learn_labels, letters_in
from masa_like.labels import Labels, no_labels
from masa_like.policies.base import Policy
from masa_like.policies.forms import PolicyLike
from masa_like.policies.functions import DIVERGED
from masa_like.policies.networks import Network
from masa_like.reports.cautions import model_doubts
from masa_like.reports.sample import Sample
from masa_like.reports.why import Witness
from masa_like.stack.scan import Stack

_HIDDEN = (
    "A wrapper outside the stack ended an episode before it got a verdict, or hid its end. "
    "Pass a time limit as horizon=, and put other endings inside the environment."
)


class StackRunner(Runner):
    """What the two ways to run a stack's episodes say of them."""

    def _describe(self, stack: Stack, given: PolicyLike, policy: Policy) -> None:
        self._stack, self._policy, self._has_asked = stack, policy, False
        # A labeller of its own, which learns what labels there are.
        self.spec = replace(stack.spec, labeller=copy(stack.spec.labeller))
        self._about = provenance(stack, given, policy)
        with suppress(NoModelError):
            self.finite = stack.view.task

    def __getstate__(self) -> dict[str, object]:
        """Leave out what only the report needs."""
        return {k: v for k, v in vars(self).items() if k not in ("_stack", "spec", "finite")}

    def about(self) -> dict[str, object]:
        return self._about

    def doubts(self, sample: Sample) -> Iterable[Doubt]:
        yield from stack_doubts(self._stack, self._policy)
        try:
            finite = self._stack.finite
        except NoModelError:
            if not self._has_asked:
                labelled, self._has_asked = self._stack.labelled, True
                learn_labels(self.spec, sample, letters_in(labelled.env, labelled.label_fn))
        else:
            self.spec.labeller.known |= finite.model.label_names
            yield from model_doubts(finite, sample.labels)

    def witnessed(self, place: Place) -> Witnessed:
        """Judge the replayed steps once more, as copies that run side by side have no judge."""
        steps, row = self.replay(place)
        signals = copy(self.spec.labeller)
        signals.label_fn, signals._obs_decides = no_labels, False
        judge, values = Judge.of(replace(self.spec, labeller=signals)), dict[str, float]()
        judge.measured, judge.observer = (), (witness := Witness(lambda: values)).see
        for at, state in enumerate(state for step in steps for state in step.judged):
            values = {}
            # The observation may be a wrapper's, and a signal may need the environment.
            with suppress(*REFUSALS):
                read = signals.labels(state.obs, state.action, state.info, None)
                if read == state.labels.intersection(getattr(signals.conditions, "labels", ())):
                    values = signals.values(state.obs, state.action, state.info, None)
            signals.frame = signals.frame if values else []  # Only the real values may run on.
            enter = judge.enter if at else judge.begin
            enter(state.obs, state.labels, state.info, state.terminated)
        return row, [("", witness)]

    def notes(self) -> Iterable[str]:
        shield = self._stack.shield
        return () if shield is None or shield.caveat is None else (shield.caveat,)


class SteppedEpisodes(SeededRunner, StackRunner):
    """Steps the real stack. Episodes come from its judge, so no outer wrapper can hide one."""

    def __init__(self, stack: Stack, given: PolicyLike, policy: Policy) -> None:
        super().__init__([policy])
        stack.info_reader()
        if stack.meter is None:
            raise InvalidValueError("The stack needs RewardMonitor, which counts the return.")
        self._env, self._judge, self._meter = stack.env, stack.judge, stack.meter
        self._labeller, self._horizon = stack.spec.labeller, stack.spec.horizon
        self._labelled = stack.labelled
        self._nan_in = 0  # The number of the last episode that held NaN.
        self._describe(stack, given, policy)
        self._is_finite = self.finite is not None
        self._hidden = Counter[str]()
        filter_ = None if stack.shield is None else stack.shield.source
        self._first = FirstEpisodes([policy], filter_)
        self._sources.append(filter_)

    def doubts(self, sample: Sample) -> Iterable[Doubt]:
        yield from super().doubts(sample)
        yield from self._first.doubts(self.again)

    def witnessed(self, place: Place) -> Witnessed:
        def read() -> Mapping[str, float]:
            state = notebook.entered
            return self._labeller.values(state.obs, state.action, state.info, self._labelled.env)

        notebook, witness = _Notebook(self._policy.act, []), Witness(read)
        with observed(self._judge, witness.see), notebook.reading(self._labelled):
            return self.again(place.seed or 0), [("", witness)]

    def functions(self) -> Mapping[str, object]:
        found: dict[str, object] = {"label_fn": self._labeller.label_fn}
        for name, signal in self._labeller.signals.items():
            found[f"The signal {name!r}"] = signal
        for name, part in self._judge.constraints.items():
            found[f"The cost_fn of {name!r}"] = part.cost_fn
        if not isinstance(self._policy, Network):
            found["The policy"] = self._policy.source
        return {name: each for name, each in found.items() if each is not None}

    @contextmanager
    def prepared(self) -> Iterator[None]:
        def look_for_trouble(judge: Judge, labels: Labels) -> None:
            if type(obs := judge.observation) is not int and has_nan(obs):
                self._nan_in = judge.started
            if not judge.steps:  # A reset may have made a new simulator.
                unstable[0] = instability_of(self._labelled)
            if unstable[0] is not None and unstable[0]():
                self._hidden["diverged"] = 1

        unstable: list[Callable[[], bool] | None] = [None]
        with frozen(self._env), ExitStack() as watches:
            watches.enter_context(
                counting(self._labelled.env, {None: self._labeller}, self._hidden)
            )
            if not self._is_finite:
                watches.enter_context(observed(self._judge, look_for_trouble))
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
            return self._play(seed, self._policy.act, None)
        notebook = _Notebook(self._policy.act, steps)
        with observed(self._judge, notebook.see), notebook.reading(self._labelled):
            return self._play(seed, notebook.act, notebook.write)

    def _play(self, seed: int, act: Act, write: Callable[[Step], None] | None) -> Sample:
        judge, number = self._judge, None
        started, eventful = judge.started, judge.eventful
        self._hidden.clear()
        act = self._first.watch(act, seed, lambda: step.info.get("shield"))
        for step in play(self._env, act, seed):
            if write is not None:
                write(step)
            if number is None:
                number = judge.started
                # A reset may try several starts, if nothing happened in those that it dropped.
                if number == started or judge.eventful_before != eventful:
                    raise InvalidValueError(_HIDDEN)
            is_over = judge.started != number or judge.finished == number
            if is_over and not (step.terminated or step.truncated):
                raise InvalidValueError(_HIDDEN)
        self._first.playing = False
        if judge.record is None or judge.finished != number:
            raise InvalidValueError(_HIDDEN)
        # A wrapper may begin the next episode at once, but what it plays of that would be lost.
        if judge.started != number and (judge.steps or judge.eventful_before > eventful + 1):
            raise InvalidValueError(_HIDDEN)
        total_reward, length = self._meter._last_episode
        if not math.isfinite(total_reward):
            raise InvalidValueError(f"An episode's return is {total_reward}. {DIVERGED}")
        return Sample.of(
            judge.record._replace(total_reward=total_reward, length=length),
            judge.constraints,
            seed,
            nan=self._nan_in >= judge.finished,
            cut_short=not step.terminated and judge.record.length < (self._horizon or 0),
            hidden=+self._hidden,
        )


class _Notebook:
    """Writes down an episode's steps.

    Observations and actions are the policy's. Rewards, labels and costs are those that are
    judged, added up where a wrapper takes several steps for one of the policy's.
    """

    entered: Step

    def __init__(self, act: Act, steps: list[Step]) -> None:
        self._act, self._steps = act, steps
        self._states: list[Step] = []
        self._proposed: Action = None

    def act(self, obs: Observation, step: int) -> Action:
        action = self._act(obs, step)
        self._proposed = deepcopy(action)  # An environment may change it in place.
        return action

    @contextmanager
    def reading(self, labelled: Env) -> Iterator[None]:
        """Keep what the rules last read, before an automaton or a cost joins it."""

        # Not methods, as a shield that looks ahead would copy the notebook with them.
        def on_reset(reset: Callable[..., ResetResult], **options: object) -> ResetResult:
            obs, info = result = reset(**options)
            self.entered = Step(obs, info=dict(info))
            return result

        def on_step(step: Callable[[Action], StepResult], action: Action) -> StepResult:
            action, result = snapshot(action), step(action)
            obs, reward, terminated, truncated, info = result
            ends = bool(terminated), bool(truncated)
            self.entered = Step(obs, action, action, reward, None, None, *ends, dict(info))
            return result

        with watching(labelled, "reset", on_reset), watching(labelled, "step", on_step):
            yield

    def see(self, judge: Judge, labels: Labels) -> None:
        if judge.steps == 0:
            if self._steps:  # The next episode's start.
                return
            self._states = []
        state = self.entered
        info = {key: snapshot(value) for key, value in (state.info).items() if key != "labels"}
        copies = {"obs": deepcopy(state.obs), "info": info, "reward": as_reward(state.reward)}
        self._states.append(state._replace(**copies, labels=labels, cost=judge.cost))

    def write(self, step: Step) -> None:
        states, self._states = self._states, []
        self._steps.append(
            Step(
                deepcopy(step.obs),
                self._proposed,
                states[-1].executed if states else None,
                sum((state.reward for state in states), 0.0),
                frozenset[str]().union(*(state.labels for state in states)),
                sum((state.cost for state in states), 0.0),
                any(state.terminated for state in states),
                any(state.truncated for state in states),
                judged=states,
            )
        )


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
def observed(judge: Judge, observer: Callable[[Judge, Labels], None]) -> Iterator[None]:
    before = judge.observer

    def both(which: Judge, labels: Labels) -> None:
        if before is not None:
            before(which, labels)
        if which is judge:  # Not a copy that looks ahead.
            observer(which, labels)

    judge.observer = both
    try:
        yield
    finally:
        judge.observer = before


@contextmanager
def frozen(*envs: object) -> Iterator[None]:
    """Stop normalisers and multipliers from learning, so that episodes are independent."""
    with ExitStack() as restore:
        for layer in (each for env in envs for each in layers(env)):
            for flag in ("training", "update_running_mean"):
                is_wrapper = getattr(layer, "unwrapped", layer) is not layer
                if is_wrapper and getattr(layer, flag, None) is True:
                    setattr(layer, flag, False)
                    restore.callback(setattr, layer, flag, True)
        yield
