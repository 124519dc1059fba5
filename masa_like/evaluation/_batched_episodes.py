"""Episodes that run side by side in the batched engine."""

from collections.abc import Generator
from itertools import compress
from typing import Any

import numpy as np

from masa_like._arrays import EVERY, Floats, Indices
from masa_like.envs import TabularEnv
from masa_like.errors import LimitError, NoModelError
from masa_like.evaluation._cautions import left_open
from masa_like.evaluation._finite_view import FiniteView
from masa_like.evaluation._planned import PlannedPolicy
from masa_like.evaluation._policies import Function, Policy, Table
from masa_like.evaluation._sample import Sample, episode_table, suffixes
from masa_like.vector._engine import Engine
from masa_like.video import RecordVideo
from masa_like.wrappers.base import Env, is_wrapped


class BatchedEpisodes:
    """Runs chunks of episodes, one per copy. A chunk's result depends on its seeds alone."""

    def __init__(self, view: FiniteView, policy: Policy) -> None:
        self._task, self._policy = view.task, policy
        self._shield = view.shield
        self._engine(1, np.random.default_rng(0))  # Refuses a monitor that it cannot run.

    @classmethod
    def where_possible(
        cls, env: Env, view: FiniteView | None, policy: Policy
    ) -> "BatchedEpisodes | None":
        """Return None unless the engine does all that stepping `env` would."""
        watched = is_wrapped(env, RecordVideo) or env.render_mode == "human"
        # Such an environment may step otherwise than its model says, and episodes are the test.
        only_declared = hasattr(env.unwrapped, "model") and not isinstance(
            env.unwrapped, TabularEnv
        )
        if view is None or watched or only_declared or isinstance(policy, Function):
            return None
        try:
            return cls(view, policy)
        except (NoModelError, LimitError):
            return None

    @staticmethod
    def chunk_size(episodes: int) -> int:
        return 16_384

    def run(self, seeds: np.random.SeedSequence, count: int) -> Generator[Sample, None, None]:
        engine = self._engine(count, np.random.default_rng(seeds))
        engine.reset()
        # Where each copy is in a planned policy's own table of memories.
        memories = np.zeros(count, np.intp)
        most_costly = np.zeros(len(engine.parts))
        for step in range(self._task.horizon + 1):
            most_costly = np.maximum(most_costly, [part.costs.max() for part in engine.parts])
            if not engine.running.any():
                break
            if isinstance(self._policy, PlannedPolicy):
                memories = self._policy._follow(step, memories, engine.states)
            engine.step(self._actions(engine, step, memories))
        columns: dict[str, Any] = {"ep_reward": engine.returns, "ep_length": engine.lengths}
        columns |= {"cum_cost": engine.totals, "satisfied": engine.satisfied()}
        for suffix, part in zip(suffixes(self._task.constraint), engine.parts, strict=True):
            columns |= {
                f"cum_cost{suffix}": part.totals,
                f"satisfied{suffix}": part.satisfied(EVERY),
            }
        if self._shield is not None:
            columns["interventions"] = engine.interventions
        letters = compress(self._task.model._labelling.letters, engine.letters_seen)
        unmet = np.array([left_open(p.satisfied(), p.metrics()).sum() for p in engine.parts])
        yield Sample(
            episode_table(columns.items()), frozenset().union(*letters), most_costly, unmet
        )

    def _engine(self, count: int, rng: np.random.Generator) -> Engine:
        shield = None if self._shield is None else self._shield._saved_kwargs["bound"]
        return Engine(self._task, count, rng, shield)

    def _actions(self, engine: Engine, step: int, memories: Indices) -> Indices:
        policy, rng = self._policy, engine.rng
        if isinstance(policy, Table):
            return _draw(policy.at(step), engine.observations(), rng)
        if isinstance(policy, PlannedPolicy):
            table = policy._optimum.probabilities[step]
            rows = engine.states * table.shape[1] + memories
            return _draw(table.reshape(-1, table.shape[2]), rows, rng)
        return rng.integers(self._task.model.n_actions, size=engine.num_envs, dtype=np.intp)


def _draw(table: Floats, rows: Indices, rng: np.random.Generator) -> Indices:
    """Draw a column from each of these rows of probabilities."""
    if len(table) > len(rows):
        table, rows = table[rows], np.arange(len(rows))
    cumulative = table.cumsum(axis=1)
    # Scaled so that the last column with any probability ends at exactly 1.
    thresholds = (cumulative / cumulative[:, -1:]).T[:-1]
    draws, chosen = rng.random(len(rows)), np.zeros(len(rows), np.intp)
    for threshold in thresholds:
        chosen += draws >= threshold.take(rows)
    return chosen
