"""An engine's arrays, laid out as Gymnasium's `SyncVectorEnv` lays out the stack's infos."""

from collections.abc import Mapping

import numpy as np

from masa_like._arrays import EVERY, Array, Batch, Copies, Flags, object_array
from masa_like.batch._monitors import BatchedMonitor
from masa_like.batch.engine import Engine
from masa_like.core import infos
from masa_like.core.infos import InfoDict
from masa_like.core.records import Outcome
from masa_like.labels import visible


class Rows:
    """The copies that have a group of keys. Every array that it gives out is new."""

    def __init__(self, mask: Flags) -> None:
        self.mask = mask
        self.count = int(np.count_nonzero(mask))
        self.copies: Copies = EVERY if self.count == len(mask) else mask.nonzero()[0]

    def spread(self, values: Array) -> Array:
        """Put values that align with `copies` among the filler, which is 0 or None."""
        if self.copies is EVERY:
            # Only a view can be of the engine's own arrays, which later steps overwrite.
            return values if values.base is None else values.copy()
        blank = np.empty if values.dtype == object else np.zeros
        array = blank((len(self.mask), *values.shape[1:]), values.dtype)
        array[self.copies] = values
        return array

    def masked(self, /, **entries: object) -> InfoDict:
        """Return the entries, which are dicts or full arrays, each with its mask."""
        infos = {}
        for key, value in entries.items():
            infos[key], infos[f"_{key}"] = value, self.mask.copy()
        return infos

    def group(self, columns: Mapping[str, Batch]) -> InfoDict:
        infos = {}
        for key, values in columns.items():
            full = self.group(values) if type(values) is dict else self.spread(values)
            infos[key], infos[f"_{key}"] = full, self.mask.copy()
        return infos


class InfoWriter:
    """Reads an engine. A copy of length 0 shows a reset's info, and an idle one a last step's."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._labels = object_array(list(map(visible, engine.dynamics.letters)))
        kinds = {engine.constraints.type, *(part.type for part in engine.constraints.parts)}
        self._types = {kind: object_array([kind] * engine.num_envs) for kind in kinds}
        self._nobody = Rows(np.zeros(engine.num_envs, np.bool_))
        self._masks = np.ones((11, engine.num_envs), np.bool_)  # One for each key of `_usual`.
        self._automaton = engine.constraints.only_automaton
        names = list(engine.constraints)
        self._automata = {names[at]: engine.parts[at] for at in engine.constraints.automata}

    def infos(self, rows: Rows, stepped: bool = False) -> InfoDict:
        """Return the infos of these copies. `stepped` says that all have just taken a step."""
        engine = self._engine
        copies, constraints = rows.copies, engine.constraints
        columns = engine.dynamics.infos(copies)
        if self._automaton is not None:
            columns["automaton_state"] = engine.parts[self._automaton].memory(copies)
        elif self._automata:
            states = {name: part.memory(copies) for name, part in self._automata.items()}
            columns["automaton_states"] = states
        if (shield := engine.shield) is not None:
            moves = engine.proposed[copies], engine.executed[copies], engine.intervened[copies]
            promise = shield.risk_left[copies], engine.certified(shield, copies)
            columns["shield"] = infos.shield_info(*moves, *promise)
        batch, goes_on = rows.group(columns), engine.all_running()
        if goes_on and stepped and not constraints.named:
            return self._usual(batch)
        ended = self._nobody if goes_on else Rows(rows.mask & ~engine.running)
        whole, parts = engine.outcomes(ended.copies) if ended.count else (None, [])

        def report(kind: str, source: Engine | BatchedMonitor, outcome: Outcome | None) -> InfoDict:
            step = infos.step_cost(source.costs[copies], source.totals[copies])
            group = rows.masked(type=rows.spread(self._types[kind][copies]), step=rows.group(step))
            if outcome is not None:
                group |= ended.masked(episode=ended.group(infos.episode_verdict(outcome)))
            return group

        labels = self._labels.take(engine.letters[copies])
        batch |= rows.group({"labels": labels, "cost": engine.costs[copies]})
        batch |= rows.masked(constraint=report(constraints.type, engine, whole))
        if constraints.named:
            named = {
                name: report(part.type, engine.parts[at], parts[at] if parts else None)
                for at, (name, part) in enumerate(constraints.items())
            }
            batch |= rows.masked(constraints=rows.masked(**named))
        return batch | self._metrics(rows, ended)

    def _usual(self, batch: InfoDict) -> InfoDict:
        """Add what `infos` would after a step that ends nothing, in half its time."""
        engine, masks = self._engine, iter(self._masks.copy())
        step: InfoDict = {}
        for key, values in infos.step_cost(engine.costs.copy(), engine.totals.copy()).items():
            step[key], step["_" + key] = values, next(masks)
        kind = self._types[engine.constraints.type].copy()
        report = {"type": kind, "_type": next(masks), "step": step, "_step": next(masks)}
        reward = {"reward": engine.rewards.copy(), "_reward": next(masks)}
        for key, values in (
            ("labels", self._labels.take(engine.letters)),
            ("cost", engine.costs.copy()),
            ("constraint", report),
            ("metrics", {"step": reward, "_step": next(masks)}),
        ):
            batch[key], batch["_" + key] = values, next(masks)
        return batch

    def _metrics(self, rows: Rows, ended: Rows) -> InfoDict:
        engine = self._engine
        stepped = np.logical_and(rows.mask, engine.lengths)
        if not np.count_nonzero(stepped):
            return {}
        # A reset leaves a reward of 0, which is the filler already.
        step = {"reward": rows.spread(engine.rewards[rows.copies]), "_reward": stepped.copy()}
        metrics = {"step": step, "_step": stepped.copy()}
        if ended.count:
            totals = infos.episode_totals(
                engine.returns[ended.copies], engine.lengths[ended.copies]
            )
            metrics |= ended.masked(episode=ended.group(totals))
        return {"metrics": metrics, "_metrics": stepped}
