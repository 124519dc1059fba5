"""What `evaluate` and `replay` need of whatever runs the episodes."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from masa_like._files import StrPath
from masa_like.constraints.named import FiniteTask
from masa_like.core.doubts import Doubt
from masa_like.core.randomness import SEEDS, Generators
from masa_like.core.records import Step
from masa_like.core.spec import SafetySpec
from masa_like.errors import VideoError
from masa_like.policies.base import Policy
from masa_like.reports.sample import Sample
from masa_like.reports.why import Witness

# Global generators are reseeded for each episode, so two threads must not run episodes at once.
_GLOBAL_GENERATORS = RLock()
# A run that may stop early grows by about this share between two looks at its sample.
LOOK_EVERY = 1 / 16
Witnessed = tuple[dict[str, float], list[tuple[str, Witness]]]


class Chunk(NamedTuple):
    """Some episodes of a run. What happens in them depends on these numbers alone."""

    run_seed: int
    number: int
    size: int

    def seeds(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.run_seed, spawn_key=(self.number,))


class Place(NamedTuple):
    """One episode of a chunk, with the seed of its reset if a report gives that."""

    chunk: Chunk
    position: int
    seed: int | None = None


class Video(NamedTuple):
    folder: StrPath
    name: str


class Replayed(NamedTuple):
    """An episode's steps, and its row of a report's `per_episode`."""

    steps: list[Step]
    row: dict[str, float]


class Runner(ABC):
    """Runs a policy in an environment. It travels to workers by cloudpickle.

    Attributes:
        spec: What the episodes are judged by.
        finite: The finite task, if there is one.
        least_chunk: The size of the first chunks of a run that may stop early.
    """

    spec: SafetySpec
    finite: FiniteTask | None = None
    least_chunk = 1

    @abstractmethod
    def about(self) -> dict[str, Any]:
        """Return a report's `environment`, `policy`, `deterministic`, `setup` and `versions`."""

    def doubts(self, sample: Sample) -> Iterable[Doubt]:
        """Return the warnings of the environment and the policy that put a verdict in doubt."""
        return ()

    def notes(self) -> Iterable[str]:
        """Return their other warnings."""
        return ()

    def functions(self) -> Mapping[str, object]:
        """Return the user's functions that episodes call, by what to call them in an error."""
        return {}

    def unrecorded(self) -> AbstractContextManager[object]:
        """Keep the environment's own recorders from recording within the block."""
        return nullcontext()

    @abstractmethod
    def chunk_size(self, episodes: int) -> int:
        """Return the most episodes in a chunk of a run of this size."""

    @abstractmethod
    def run(self, chunk: Chunk) -> Generator[Sample, None, None]:
        """Yield the episodes as they finish."""

    @abstractmethod
    def replay(self, place: Place, video: Video | None = None) -> Replayed:
        """Run one episode again."""

    @abstractmethod
    def witnessed(self, place: Place) -> Witnessed:
        """Run one episode again. Return its row, and the witnesses of its judges by agent."""

    def as_seen(self, steps: list[Step]) -> list[Step]:
        """Return replayed steps with the policy's observations. Workers never call this."""
        return steps

    def chunks(self, seed: int, episodes: int, may_stop: bool) -> Iterator[Chunk]:
        most, done, number = self.chunk_size(episodes), 0, 0
        while done < episodes:
            size = min(most, max(self.least_chunk, int(done * LOOK_EVERY))) if may_stop else most
            yield Chunk(seed, number, min(size, episodes - done))
            done, number = done + size, number + 1


class SeededRunner(Runner):
    """Runs episodes one at a time. The seed of a reset decides the policies' draws too."""

    def __init__(self, policies: Sequence[Policy]) -> None:
        self._policies = list(policies)
        self._sources = [policy.source for policy in policies]

    @abstractmethod
    def episode(self, seed: int, steps: list[Step] | None) -> Sample:
        """Reset with this seed and play to the end. Add each step to `steps`, if that is a list."""

    def prepared(self) -> AbstractContextManager[object]:
        """Return the context in which episodes run."""
        return nullcontext()

    def recording(self, folder: StrPath, name: str) -> AbstractContextManager[object]:
        """Return a context in which an episode is recorded."""
        raise VideoError("This kind of environment cannot be recorded.")

    def chunk_size(self, episodes: int) -> int:
        return min(max(episodes // 64, 1), 256)

    def run(self, chunk: Chunk) -> Generator[Sample, None, None]:
        with self._running() as generators:
            for seed in _reset_seeds(chunk):
                yield self._seeded_episode(seed, generators, None)

    def replay(self, place: Place, video: Video | None = None) -> Replayed:
        seed = _reset_seeds(place.chunk)[place.position] if place.seed is None else place.seed
        steps: list[Step] = []
        with ExitStack() as stack:
            generators = stack.enter_context(self._running())
            if video is not None:
                stack.enter_context(self.recording(*video))
            return Replayed(steps, row_of(self._seeded_episode(seed, generators, steps), 0))

    def again(self, seed: int) -> dict[str, float]:
        """Run the episode of this seed again, unrecorded, and return only its row."""
        with self.unrecorded(), self._running() as generators:
            return row_of(self._seeded_episode(seed, generators, None), 0)

    @contextmanager
    def _running(self) -> Iterator[Generators]:
        generators = Generators(self._sources)
        with _GLOBAL_GENERATORS, generators.restored(), self.prepared():
            yield generators

    def _seeded_episode(
        self, seed: int, generators: Generators, steps: list[Step] | None
    ) -> Sample:
        # The keys keep these streams apart from the one that the reset makes of the same seed.
        generators.seed(np.random.SeedSequence(seed, spawn_key=(0,)))
        for key, policy in enumerate(self._policies, 1):
            policy.seed(np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(key,))))
            policy.begin()
        return self.episode(seed, steps)


@contextmanager
def seeded_generators(source: object, seeds: np.random.SeedSequence) -> Iterator[None]:
    """Seed the generators that a user's model may draw from, for the block."""
    if source is None:
        yield
        return
    with _GLOBAL_GENERATORS, Generators(source).seeded(seeds):
        yield


def row_of(sample: Sample, position: int) -> dict[str, float]:
    return {name: column[position].item() for name, column in sample.table.items()}


def _reset_seeds(chunk: Chunk) -> list[int]:
    seeds: list[int] = (
        np.random.default_rng(chunk.seeds()).integers(SEEDS, size=chunk.size).tolist()
    )
    return seeds
