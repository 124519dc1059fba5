"""Running episodes side by side in the array engine."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import compress
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like._gym import ResetOptions, ResetResult, StepResult
from masa_like.batch.engine import Engine
from masa_like.core import infos
from masa_like.core.tracker import EpisodeRecord
from masa_like.errors import NoModelError
from masa_like.evaluation._episodes import StackRunner, recorded, rendering, step_of
from masa_like.evaluation._runner import (
    Chunk,
    Place,
    Replayed,
    Step,
    Video,
    row_of,
    seeded_generators,
)
from masa_like.policies.base import Policy
from masa_like.policies.forms import PolicyLike
from masa_like.reports.sample import Sample
from masa_like.wrappers.constraint import constrain
from masa_like.wrappers.labelled import LabelledEnv
from masa_like.wrappers.monitors import ConstraintMonitor, RewardMonitor
from masa_like.wrappers.stack import Match, StackView

# Reports do not store these, so changing one would keep earlier episodes from replaying.
_TABLE_COPIES, _OTHER_COPIES = 16_384, 256


class BatchedEpisodes(StackRunner):
    """Runs one episode in each copy.

    Raises:
        NoModelError: If the engine would leave out anything of the stack or the policy.
    """

    least_chunk = 32

    def __init__(self, stack: StackView, given: PolicyLike, policy: Policy) -> None:
        if not policy.acts_in_batches:
            raise NoModelError("This kind of policy is not known to take batches.")
        self._make_engine = stack.batched(Match.EPISODES)
        if policy.source is not None and stack.observers:
            raise NoModelError("The engine does not apply the wrappers that change observations.")
        self._describe(stack, given, policy)
        only_tables = policy.source is None and self.task is not None
        self._copies = _TABLE_COPIES if only_tables else _OTHER_COPIES

    def chunk_size(self, episodes: int) -> int:
        return self._copies

    def run(self, chunk: Chunk) -> Generator[Sample, None, None]:
        most_costly: Any = 0.0
        for engine, _ in self._states(chunk):
            most_costly = np.maximum(most_costly, [part.costs.max() for part in engine.parts])
        yield _sample(engine, most_costly.tolist())

    def replay(self, place: Place, video: Video | None = None) -> Replayed:
        """Run the whole chunk again, as the copies share one random generator."""
        with ExitStack() as stack:
            states = stack.enter_context(closing(self._states(place.chunk)))
            # A worker's copy has no stack. It checks steps, and records nothing.
            playback = _Playback(states, place.position, getattr(self, "_stack", None), bool(video))
            env: Any = playback
            if video is not None:
                stack.enter_context(rendering(self._stack.env))
                labelled = LabelledEnv(playback, lambda obs: playback.steps[-1]["labels"])
                judged = RewardMonitor(
                    ConstraintMonitor(constrain(labelled, self.spec.constraints))
                )
                env = stack.enter_context(recorded(judged, *video))
            env.reset()
            while not any(env.step(None)[2:4]):
                pass
        sample = _sample(playback.engine, [0.0] * len(playback.engine.parts))
        return Replayed(playback.steps, row_of(sample, place.position))

    def _states(self, chunk: Chunk) -> Generator[tuple[Engine, Any], None, None]:
        """Yield the engine after its reset and each step, with the actions that led there."""
        seeds, policy = chunk.seeds(), self._policy
        engine = self._make_engine(chunk.size, np.random.default_rng(seeds))
        with seeded_generators(policy, seeds.spawn(1)[0]):
            engine.reset()
            policy.seed(engine.rng)
            policy.begin()
            yield engine, None
            for step in range(engine.horizon):
                if not engine.running.any():
                    return
                engine.step(actions := policy.act_in_batch(engine, step))
                yield engine, actions


def _sample(engine: Engine, most_costly: list[float]) -> Sample:
    labels = frozenset[str]().union(*compress(engine.dynamics.letters, engine.letters_seen))
    replaced = None if engine.shield is None else engine.interventions
    record = EpisodeRecord(
        engine.returns, engine.lengths, *engine.outcomes(), most_costly, labels, replaced
    )
    return Sample.of(record, engine.constraints)


class _Playback(gym.Env[Any, Any]):
    """One copy of an engine, as an environment that a recorder can watch. It ignores actions.

    Attributes:
        steps: The copy's steps so far.
    """

    def __init__(
        self, states: Iterator[tuple[Engine, Any]], copy: int, stack: StackView | None, shown: bool
    ) -> None:
        self._states, self._copy, self._stack, self._shown = states, copy, stack, shown
        self.steps: list[Step] = []
        if stack is not None:
            self._base = base = stack.env.unwrapped
            self.observation_space, self.action_space = base.observation_space, base.action_space
            self.metadata = base.metadata

    @property
    def render_mode(self) -> str | None:  # type: ignore[override]
        return self._base.render_mode

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, _, _, _, info = self.step(None)
        return obs, info

    def step(self, action: Any) -> StepResult:
        self.engine, actions = next(self._states)
        engine, at, info = self.engine, self._copy, {}
        only = np.array([at])
        obs = _entry(engine.observations(only), 0)
        for observe in self._stack.observers if self._stack else ():
            obs = observe(obs)
        reward, labels = float(engine.rewards[at]), engine.dynamics.letters[engine.letters[at]]
        proposed = None if actions is None else _entry(actions, at)
        self.steps.append(step_of(obs, proposed, reward, labels, float(engine.costs[at])))
        if (shield := engine.shield) is not None:
            executed = _entry(engine.executed, at)
            self.steps[-1]["executed"] = None if actions is None else executed
            info["shield"] = infos.shield_info(
                _entry(engine.proposed, at),
                executed,
                bool(engine.intervened[at]),
                float(shield.risk_left[at]),
                bool(shield.certified[at]),
            )
        if self._stack is not None and self._shown:
            self._stack.show(engine, at)
        terminated, truncated = bool(engine.terminated[at]), engine.lengths[at] >= engine.horizon
        return _entry(engine.dynamics.observe(only), 0), reward, terminated, bool(truncated), info

    def render(self) -> Any:
        return self._base.render()


def _entry(batch: Any, at: int) -> Any:
    if isinstance(batch, dict):
        return {key: _entry(part, at) for key, part in batch.items()}
    return batch[at].item() if batch.ndim == 1 else batch[at].copy()
