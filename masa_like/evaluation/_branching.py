"""Episodes that share a beginning, and then get fresh noise.

A state is copied by playing the way to it again. That takes the policy's memory, the wrappers and a
shield along, needs nothing of the simulator but a seed, and leaves only real episodes.
"""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from masa_like._gym import Action, Env, Observation
from masa_like.core.actions import copied
from masa_like.core.episode import Act
from masa_like.core.randomness import SEEDS, Generators
from masa_like.core.records import EpisodeRecord, Outcome, Step
from masa_like.evaluation._episodes import SteppedEpisodes
from masa_like.evaluation._runner import Chunk, Place, Video
from masa_like.policies.forms import PolicyLike, read_policy
from masa_like.reports.sample import Sample
from masa_like.stack.scan import Stack

Cut = Callable[[int, Callable[[], EpisodeRecord]], bool]
"""From a step, and a function that judges the episode so far, to whether to branch there."""


class Path(NamedTuple):
    """All that decides an episode: its seed, and by step the seeds of its fresh noise."""

    seed: int
    branches: dict[int, int]


class Trial(NamedTuple):
    """An episode that was played, with its last observation."""

    path: Path
    record: EpisodeRecord
    last: Observation


def safety(outcome: Outcome) -> float:
    """Return the guide of a search, which falls on the way to a failure."""
    return float(outcome.metrics.get("margin", -outcome.cum_cost))


class BranchingEpisodes(SteppedEpisodes):
    """Plays paths, within `with episodes._running() as episodes.generators`."""

    generators: Generators

    def __init__(self, env: Env, policy: PolicyLike, deterministic: bool | None) -> None:
        stack = Stack(env)
        super().__init__(
            stack, policy, read_policy(policy, stack, stack.spec.horizon, deterministic)
        )
        self._path, self._fresh, self._keeps = Path(0, {}), 0, False
        self._cut: Cut | None = None
        self._of_env, self._is_remade = Generators(self._labelled.env), True

    def trial(
        self, path: Path, cut: Cut | None = None, fresh: int = 0, keeps: bool = False
    ) -> Trial:
        """Play the path, but with the seed `fresh` from the first step that `cut` chooses.

        With `keeps`, that lasts only up to the path's next branch.
        """
        self._path, self._cut, self._fresh, self._keeps = path, cut, fresh, keeps
        self._seeded_episode(path.seed, self.generators, None)
        record: EpisodeRecord = self._judge.record  # type: ignore[assignment]
        return Trial(self._path, record, copied(self._judge.observation))

    def shown(self, path: Path, video: Video | None = None) -> tuple[list[Step], bool]:
        """Return the steps of a path, and whether it ended satisfied."""
        self._path, self._cut = path, None
        steps, row = self.replay(Place(Chunk(0, 0, 1), 0, path.seed), video)
        return steps, bool(row["satisfied"])

    def _play(self, seed: int, act: Act, write: Callable[[Step], None] | None) -> Sample:
        def branching(obs: Observation, step: int) -> Action:
            if not step and self._is_remade:
                self._find_generators()
            if self._cut is not None and self._cut(step, lambda: copy(self._judge).conclude()):
                kept = {at: x for at, x in self._path.branches.items() if at < step or self._keeps}
                self._path, self._cut = Path(seed, kept | {step: self._fresh}), None
            if step in self._path.branches:
                rng = np.random.default_rng([self._path.branches[step], 1])
                self.generators.scramble(rng)
                self._of_env.scramble(rng)
                bits = self._env.unwrapped.np_random.bit_generator
                bits.state = type(bits)(rng.integers(SEEDS)).state
                self._policy.seed(rng)
            return act(obs, step)

        # The reset may not seed all of the environment's generators.
        self._of_env.scramble(np.random.default_rng([seed, 2]))
        return super()._play(seed, branching, write)

    def _find_generators(self) -> None:
        """Search after a reset. That is slow, so it stops once a reset makes only `np_random`."""
        before = {*map(id, self._of_env.found), id(self._env.unwrapped.np_random.bit_generator)}
        found = Generators(self._labelled.env)
        self._of_env, self._is_remade = found, not before.issuperset(map(id, found.found))
