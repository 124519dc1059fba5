"""An engine's figures, laid out as Gymnasium's `SyncVectorEnv` lays out the stack's infos."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from masa_like._arrays import EVERY, Copies, Flags, object_array
from masa_like.constraints.named import JointConstraint, automata_of
from masa_like.vector._batched_monitors import BatchedMonitor
from masa_like.vector._engine import Engine

Infos = dict[str, Any]


class Rows:
    """The copies that have a group of keys. Every array that it gives out is new."""

    def __init__(self, mask: Flags) -> None:
        self.mask = mask
        self.count = np.count_nonzero(mask)
        self.copies: Copies = EVERY if self.count == len(mask) else mask.nonzero()[0]

    def spread(self, values: Any) -> NDArray[Any]:
        """Put values that align with `copies` among the filler, which is 0 or None."""
        if self.copies is EVERY:
            # Only a view can be of the engine's own arrays, which later steps overwrite.
            return values if values.base is None else values.copy()  # type: ignore[no-any-return]
        blank = np.empty if values.dtype == object else np.zeros
        array = blank(len(self.mask), values.dtype)
        array[self.copies] = values
        return array

    def masked(self, /, **entries: Any) -> Infos:
        """Return the entries, which are dicts or full arrays, each with its mask."""
        infos = {}
        for key, value in entries.items():
            infos[key], infos[f"_{key}"] = value, self.mask.copy()
        return infos

    def group(self, figures: dict[str, Any]) -> Infos:
        return self.masked(**{key: self.spread(values) for key, values in figures.items()})


class InfoWriter:
    """Reads an engine. A copy of length 0 shows a reset's info, and an idle one a last step's."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        constraint = engine.task.constraint
        self._labels = object_array(engine.task.model._labelling.letters)
        named = dict(constraint) if isinstance(constraint, JointConstraint) else {}
        kinds = {constraint.type, *(part.type for part in named.values())}
        self._types = {kind: object_array([kind] * engine.num_envs) for kind in kinds}
        automata = list(automata_of(constraint))
        self._automaton = engine.parts[automata[0]] if len(automata) == 1 else None

    def infos(self, mask: Flags) -> Infos:
        """Return the infos of the copies in `mask`."""
        engine, rows, ended = self._engine, Rows(mask), Rows(mask & ~self._engine.running)
        copies, constraint = rows.copies, engine.task.constraint
        figures = {
            "labels": self._labels.take(engine.letters[copies]),
            "cost": engine.costs[copies],
        }
        if self._automaton is not None:
            figures["automaton_state"] = self._automaton.memory(copies)
        infos = rows.group(figures)
        if isinstance(constraint, JointConstraint):
            reports = {
                name: self._report(constraint[name].type, part, rows, ended)
                for name, part in zip(constraint, engine.parts, strict=True)
            }
            joint = self._report(constraint.type, engine, rows, ended)
            infos |= rows.masked(constraint=joint, constraints=rows.masked(**reports))
        else:
            infos |= rows.masked(
                constraint=self._report(constraint.type, engine.parts[0], rows, ended)
            )
        infos |= self._metrics(rows, ended)
        if engine.shield is not None:
            proposed, executed = engine.proposed[copies], engine.executed[copies]
            shield = {
                "proposed": proposed,
                "executed": executed,
                "intervened": executed != proposed,
                "risk_left": engine.shield.risk_left[copies],
            }
            infos |= rows.masked(shield=rows.group(shield))
        return infos

    def _report(self, kind: str, source: Engine | BatchedMonitor, rows: Rows, ended: Rows) -> Infos:
        costs = source.costs[rows.copies]
        step = {
            "cost": costs,
            "violation": (costs > 0.0).astype(np.float64),
            "cum_cost": source.totals[rows.copies],
        }
        kinds = rows.spread(self._types[kind][rows.copies])
        report = rows.masked(type=kinds, step=rows.group(step))
        if ended.count:
            own = {} if isinstance(source, Engine) else source.metrics(ended.copies)
            verdict = {
                "cum_cost": source.totals[ended.copies],
                "satisfied": source.satisfied(ended.copies).astype(np.float64),
            }
            report |= ended.masked(episode=ended.group(own | verdict))
        return report

    def _metrics(self, rows: Rows, ended: Rows) -> Infos:
        engine = self._engine
        stepped = rows.mask & (engine.lengths > 0)
        if not np.count_nonzero(stepped):
            return {}
        # A reset leaves a reward of 0, which is the filler already.
        step = {"reward": rows.spread(engine.rewards[rows.copies]), "_reward": stepped.copy()}
        metrics = {"step": step, "_step": stepped.copy()}
        if ended.count:
            episode = {
                "ep_reward": engine.returns[ended.copies],
                "ep_length": engine.lengths[ended.copies],
            }
            metrics |= ended.masked(episode=ended.group(episode))
        return {"metrics": metrics, "_metrics": stepped}
