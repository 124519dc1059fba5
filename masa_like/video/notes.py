"""The parts of what a sidecar says of one frame."""

from typing import Any

import numpy as np

from masa_like._gym import Action
from masa_like.constraints.accumulators import UnsafeFraction
from masa_like.constraints.monitor import AnyMonitor, Automaton, verdict_of

Note = dict[str, Any]
"""What is known of one frame: an item of the sidecar's `frames`."""


def part_of(monitor: AnyMonitor, memory: Any, cost: float, total: float, judged: bool) -> Note:
    """Describe one constraint. `judged` says that the episode has ended with a verdict."""
    part: Note = {
        "cost": cost,
        "cum_cost": total,
        "satisfied": verdict_of(monitor, memory) if judged else None,
    }
    if isinstance(monitor, Automaton):
        part["automaton_state"] = int(memory)
    elif isinstance(monitor, UnsafeFraction):
        part.update(monitor.metrics(memory))
    return part


def shield_of(shield: Note, interventions: int) -> Note:
    """Describe a step's `info["shield"]`, with the episode's count of interventions."""
    return {
        "proposed": _plain(shield["proposed"]),
        "executed": _plain(shield["executed"]),
        "intervened": bool(shield["intervened"]),
        "risk_left": float(shield["risk_left"]),
        "certified": bool(shield.get("certified", False)),
        "interventions": interventions,
    }


def held(note: Note) -> Note:
    """Describe a frame between two states: as the earlier one, without counting its cost again."""
    later = note | {"between_steps": True, "cost": None if note["cost"] is None else 0.0}
    for group in note.keys() & {"constraints", "agents"}:
        later[group] = {name: part | {"cost": 0.0} for name, part in note[group].items()}
    if "shield" in note:
        later["shield"] = note["shield"] | {"intervened": False}
    return later


def _plain(action: Action) -> object:
    """Return an action of any space as JSON can hold it."""
    if isinstance(action, np.ndarray | np.generic):
        return action.tolist()
    if isinstance(action, dict):
        return {str(key): _plain(part) for key, part in action.items()}
    if isinstance(action, tuple | list):
        return list(map(_plain, action))
    return action if isinstance(action, int | float | str | None) else repr(action)
