"""Running episodes side by side in the array engine."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import compress, islice
from typing import Any

import numpy as np

from masa_like._arrays import Array, Floats, row
from masa_like._gym import Env
from masa_like.batch.arrays import SHARED_DRAW, shares_a_draw
from masa_like.batch.draws import draws_once
from masa_like.batch.engine import Engine, play_batch
from masa_like.core import infos
from masa_like.core.doubts import Doubt
from masa_like.core.randomness import SEEDS
from masa_like.core.records import EpisodeRecord, Step
from masa_like.errors import InvalidValueError, NoModelError
from masa_like.evaluation._episodes import StackRunner, recorded, rendering
from masa_like.evaluation._runner import (
    Chunk,
    Place,
    Replayed,
    Video,
    row_of,
    seeded_generators,
)
from masa_like.evaluation._workers import is_close, outline
from masa_like.labels import Labels, visible
from masa_like.policies.base import Policy
from masa_like.policies.forms import PolicyLike
from masa_like.policies.in_batches import InBatches
from masa_like.reports.sample import Sample
from masa_like.stack.constraint import constrain
from masa_like.stack.labelled import LabelledEnv
from masa_like.stack.monitors import ConstraintMonitor, RewardMonitor
from masa_like.stack.scan import Match, Stack
from masa_like.vector.foreign import Playback

# Reports do not store these, so changing one would keep earlier episodes from replaying.
_TABLE_COPIES, _OTHER_COPIES = 16_384, 256
_STEPS_OF_A_CHUNK = 2**21
_OPENING_STEPS = 16


class BatchedEpisodes(StackRunner):
    """Runs one episode in each copy.

    Raises:
        NoModelError: If the engine would leave out anything of the stack or the policy.
    """

    least_chunk = 32

    def __init__(self, stack: Stack, given: PolicyLike, policy: Policy) -> None:
        if not policy.acts_in_batches:
            raise NoModelError("The policy is not known to take batches. See vectorized().")
        self._make_engine = stack.batched(Match.EPISODES)
        if policy.source is not None and stack.observers:
            raise NoModelError("The engine does not apply the wrappers that change observations.")
        self._describe(stack, given, policy)
        # The first chunk that ran here, and a few of the actions with which it began.
        self._first: tuple[Chunk, list[Floats]] | None = None
        only_tables = policy.source is None and self.finite is not None
        self._copies = _TABLE_COPIES if only_tables else _OTHER_COPIES
        # A shield that looks ahead makes hundreds of copies of each copy.
        if isinstance(policy, InBatches) and stack.shield is None:
            fitting = _STEPS_OF_A_CHUNK // (stack.spec.horizon or 1)
            self._copies = min(max(fitting, _OTHER_COPIES), 2 * _TABLE_COPIES)

    def chunk_size(self, episodes: int) -> int:
        return self._copies

    def run(self, chunk: Chunk) -> Generator[Sample, None, None]:
        most_costly, opening = np.zeros(1), list[Floats]()
        for engine, actions in self._states(chunk):
            if len(opening) < _OPENING_STEPS:
                opening.append(outline(actions))
            most_costly = np.maximum(most_costly, [part.costs.max() for part in engine.parts])
        self._first = self._first or (chunk, opening)
        yield _sample(engine, most_costly.tolist())

    def doubts(self, sample: Sample) -> Iterable[Doubt]:
        yield from super().doubts(sample)
        if isinstance(self._policy, InBatches):
            yield from self._policy_doubts()

    def _policy_doubts(self) -> list[Doubt]:
        """Begin the first episodes again, and look for what ties episodes together."""
        policy = self._policy

        def opening(chunk: Chunk) -> list[Floats]:
            with closing(self._states(chunk)) as states:
                return [outline(actions) for _, actions in islice(states, _OPENING_STEPS)]

        def first_actions(count: int, rng: np.random.Generator) -> Array:
            alike = engine.fork(np.zeros(count, np.intp), np.random.default_rng(0))
            with seeded_generators(policy.source, np.random.SeedSequence(rng.integers(SEEDS))):
                policy.seed(rng)
                policy.begin()
                return np.asarray(policy.act_in_batch(alike, 0))

        chunk, first = self._first or (chunk := Chunk(0, 0, self.least_chunk), opening(chunk))
        if not all(map(is_close, first, opening(chunk))):
            message = "The policy acted otherwise when the first episodes were run again."
            fix = "If it has a memory, give it a reset(). Take its draws from a parameter rng."
            return [Doubt("policy_memory", message, fix)]
        engine = self._make_engine(1, np.random.default_rng(0))
        engine.reset()
        size = max(chunk.size, self.least_chunk)
        runs = [first_actions(size, np.random.default_rng(seed)) for seed in range(4)]
        if shares_a_draw(runs) or (
            getattr(policy, "_takes_rng", False) and draws_once(first_actions)
        ):
            raise InvalidValueError(f"The vectorized policy {SHARED_DRAW}")
        return []

    def replay(self, place: Place, video: Video | None = None) -> Replayed:
        """Run the whole chunk again, as the copies share one random generator."""
        at, steps = place.position, []
        with ExitStack() as stack:
            film = None if video is None else stack.enter_context(_filmed(self._stack, at, video))
            for engine, actions in stack.enter_context(closing(self._states(place.chunk))):
                steps.append(_step(engine, at, actions))
                if film is not None:
                    film(engine, steps[-1])
                if not engine.running[at]:
                    break
        return Replayed(steps, row_of(_sample(engine, [0.0] * len(engine.parts)), at))

    def as_seen(self, steps: list[Step]) -> list[Step]:
        for observe in self._stack.observers:
            steps = [step._replace(obs=observe(step.obs)) for step in steps]
        return steps

    def _states(self, chunk: Chunk) -> Generator[tuple[Engine, Array | None], None, None]:
        """Yield the engine after its reset and each step, with the actions that led there."""
        seeds, policy = chunk.seeds(), self._policy
        engine = self._make_engine(chunk.size, np.random.default_rng(seeds))
        with seeded_generators(policy.source, seeds.spawn(1)[0]):
            policy.seed(engine.rng)
            policy.begin()
            for actions in play_batch(engine, policy.act_in_batch):
                yield engine, actions


def _sample(engine: Engine, most_costly: list[float]) -> Sample:
    labels = frozenset[str]().union(*compress(engine.dynamics.letters, engine.letters_seen))
    labels = visible(labels)
    replaced = None if engine.shield is None else engine.interventions
    record = EpisodeRecord(
        engine.returns, engine.lengths, *engine.outcomes(), most_costly, labels, replaced
    )
    return Sample.of(record, engine.constraints)


def _step(engine: Engine, at: int, actions: Array | None) -> Step:
    copy, executed = np.array([at]), actions if engine.shield is None else engine.executed
    action = None if actions is None else row(executed, at)
    state = Step(
        row(engine.dynamics.observe(copy), 0),
        action,
        action,
        float(engine.rewards[at]),
        visible(engine.dynamics.letters[engine.letters[at]]),
        float(engine.costs[at]),
        bool(engine.terminated[at]),
        bool(engine.lengths[at] >= engine.horizon),
        row(engine.dynamics.infos(copy), 0),
    )
    proposed = None if actions is None else row(actions, at)
    return state._replace(obs=row(engine.observations(copy), 0), action=proposed, judged=[state])


@contextmanager
def _filmed(stack: Stack, at: int, video: Video) -> Iterator[Callable[[Engine, Step], None]]:
    """Yield a function that adds a copy's current state to a video."""
    labeller = stack.spec.labeller
    computed = () if labeller.conditions is None else labeller.conditions.labels
    with rendering(stack.env):
        playback = _Drawn(stack.env.unwrapped)
        # A stack of its own judges the steps again, for the video's overlay and sidecar.
        labelled = LabelledEnv(playback, lambda obs: playback.labels, signals=labeller.signals)
        judged = RewardMonitor(ConstraintMonitor(constrain(labelled, stack.spec.constraints)))

        def film(engine: Engine, step: Step) -> None:
            stack.show(engine, at)
            (state,) = step.judged
            ends = state.terminated, state.truncated
            playback.labels = state.labels.difference(computed)
            playback.start = state.obs, (info := {**state.info, **_shield_info(engine, at)})
            playback.result = state.obs, state.reward, *ends, info
            if engine.lengths[at]:
                env.step(state.executed)
            else:
                env.reset()

        with recorded(judged, *video) as env:
            yield film


def _shield_info(engine: Engine, at: int) -> infos.InfoDict:
    info = {}
    if (shield := engine.shield) is not None:
        info["shield"] = infos.shield_info(
            row(engine.proposed, at),
            row(engine.executed, at),
            bool(engine.intervened[at]),
            float(shield.risk_left[at]),
            engine.certified(shield, np.array([at])).item(),
        )
    return info


class _Drawn(Playback):
    """A playback with the frames of another environment."""

    labels: Labels

    def __init__(self, base: Env) -> None:
        super().__init__(base.observation_space, base.action_space)
        self._base, self.metadata, self.render_mode = base, base.metadata, base.render_mode

    def render(self) -> Any:
        return self._base.render()
