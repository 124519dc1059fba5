"""Following the episodes of a stack from outside it."""

import math
from typing import SupportsFloat

import gymnasium as gym

from masa_like._gym import Env, get_wrapped, is_wrapped
from masa_like.constraints.constraint import Constraint
from masa_like.constraints.monitor import Info
from masa_like.core import infos
from masa_like.stack.constraint import BaseConstraintEnv
from masa_like.stack.monitors import ConstraintMonitor, RewardMonitor
from masa_like.video.notes import Note, part_of, shield_of


class Watcher:
    """Knows the state of the current episode.

    Costs, returns and verdicts come from the layers that keep them, so wrappers in between that
    change rewards, repeat actions or edit `info` cannot alter them.

    Attributes:
        constraints: The stack's constraints by name. A single one is called "constraint".
        sees_verdicts: Whether the stack has the monitors that show how each episode ends.
        running: Whether an episode has begun and not ended.
        failed: Whether an error left part of the episode unseen.
    """

    def __init__(self, env: Env) -> None:
        source = get_wrapped(env, BaseConstraintEnv)
        self._judge = judge = None if source is None else source._judge
        self._meter = get_wrapped(env, RewardMonitor)
        self.sees_verdicts = self._meter is not None and is_wrapped(env, ConstraintMonitor)
        self._autoresets = is_wrapped(env, gym.wrappers.Autoreset)
        self.constraints: dict[str, Constraint] = {} if judge is None else dict(judge.constraints)
        self.running = self.failed = self._judged = self._was_running = False
        self._steps = self._interventions = 0
        self._return = 0.0
        self._totals = self._totals_before = [0.0] * len(self.constraints)

    def begin(self, info: Info) -> None:
        self.failed = False
        self._steps = -1
        self._interventions = 0
        self._return = 0.0
        self._totals = [0.0] * len(self.constraints)
        self.advance(0.0, False, info)

    def advance(self, reward: SupportsFloat, ended: bool, info: Info) -> None:
        if self._meter is None:
            self._steps += 1
            self._return += float(reward)
        else:
            self._steps, self._return = self._meter._length, self._meter._return
        if "shield" in info:
            self._interventions += bool(info["shield"]["intervened"])
        if (judge := self._judge) is not None:
            self._totals_before = self._totals
            self._totals = list(judge.totals)
            self._was_running = judge.running
            # The constraint also stops on an error, which a wrapper may have caught.
            self._judged = not judge.running and bool(infos.judged(info))
            ended = ended or not judge.running
        self.running = not ended

    def was_reset_by_step(self, ended: bool) -> bool:
        """Return whether a wrapper reset the environment during the step just taken."""
        if self._meter is not None:
            steps = self._meter._length
            if steps < self._steps or (steps == 0 and (ended or not self.running)):
                return True
        if self.running:
            return False
        restarted = self._judge is not None and self._judge.running and not self._was_running
        return restarted or self._autoresets

    def is_harmless(self) -> bool:
        """Return whether the episode is satisfied or, lacking a verdict, has nothing against it."""
        judge = self._judge
        if judge is None or self.failed:
            return False
        spotless = judge.running and judge.total == 0.0
        return (self._judged or spotless) and judge.constraints.monitor.satisfied(
            tuple(judge.memories)
        )

    def note(self, episode: int, info: Info) -> Note:
        """Describe the state that was just entered."""
        parts = self._parts()
        verdicts = [part["satisfied"] for part in parts.values()]
        labels = info.get("labels")
        note: Note = {
            "episode": episode,
            "step": self._steps,
            "return": self._return if math.isfinite(self._return) else None,
            "labels": None if labels is None else sorted(labels),
            "cost": math.fsum(part["cost"] for part in parts.values()) if parts else None,
            "cum_cost": math.fsum(self._totals) if parts else None,
            "satisfied": all(verdicts) if self._judged else None,
            "constraints": parts,
        }
        if (shield := info.get("shield")) is not None:
            note["shield"] = shield_of(shield, self._interventions)
        return note

    def _parts(self) -> dict[str, Note]:
        if (judge := self._judge) is None:
            return {}
        costs = judge.costs
        parts = {}
        for at, (name, constraint) in enumerate(self.constraints.items()):
            before, total = self._totals_before[at], self._totals[at]
            # They differ where a wrapper takes several steps for one of ours.
            cost = costs[at] if before + costs[at] == total else total - before
            memory = judge.memories[at]
            parts[name] = part_of(constraint.monitor, memory, cost, total, self._judged)
        return parts
