"""What the overlay says about a frame."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from masa_like.constraints.bounds import CostBound
from masa_like.constraints.constraint import Constraint
from masa_like.constraints.named import UNNAMED
from masa_like.video._sidecar import Note


class Tone(Enum):
    PLAIN = auto()
    QUIET = auto()
    GOOD = auto()
    BAD = auto()
    SHIELD = auto()


class Line(NamedTuple):
    """One row of the strip. Where room is short, `left` is cut and `right` stays whole."""

    left: str
    right: str = ""
    tone: Tone = Tone.PLAIN
    filled: float | None = None  # The share of a budget that is spent, drawn as a bar.


def captions(note: Note, constraints: Mapping[str, Constraint], shielded: bool) -> list[Line]:
    """Return the strip's lines. Their number is the same for every frame of a video."""
    total = "not finite" if note["return"] is None else f"{note['return']:.5g}"
    lines = [
        _status(note),
        Line(f"episode {note['episode']}, step {note['step']}", f"return {total}"),
        *(_cost(name, part, note["constraints"][name]) for name, part in constraints.items()),
        *_automata(note["constraints"]),
        _labels(note["labels"]),
    ]
    return [*lines, _shield(note.get("shield"))] if shielded else lines


def _status(note: Note) -> Line:
    if not note["constraints"]:
        return Line("", "no constraint", Tone.QUIET)
    event = f"VIOLATION: cost {note['cost']:.4g}" if note["cost"] else ""
    if note["satisfied"] is None:
        return Line(event, "no verdict yet", Tone.BAD if event else Tone.QUIET)
    if note["satisfied"]:
        return Line(event, "SATISFIED", Tone.GOOD)
    return Line(event, "UNSATISFIED", Tone.BAD)


def _cost(name: str, constraint: Constraint, part: Mapping[str, Any]) -> Line:
    title = constraint.type if name == UNNAMED else name
    bound, spent = constraint.bound, part["cum_cost"]
    failed, filled = part["satisfied"] is False, None
    if isinstance(bound, CostBound):
        over = not bound.admits(spent)
        figures = f"cost {spent:.5g} {'OVER' if over else 'of'} budget {bound.budget:.5g}"
        filled = min(spent / bound.budget, 1.0) if bound.budget else float(over)
        if over:
            return Line(title, figures, Tone.BAD, filled)
    elif "p_unsafe" in part:
        figures = f"unsafe share {part['p_unsafe']:.3g}, limit {bound.alpha:g}"
    else:
        figures = f"cost {spent:.5g}, risk bound {bound.alpha:g}"
    if failed:
        return Line(title, f"FAILED: {figures}", Tone.BAD, filled)
    # An automaton's cost comes once, and its line keeps that in view.
    alarmed = "automaton_state" in part and spent > 0.0 and part["satisfied"] is None
    return Line(title, figures, Tone.BAD if alarmed else Tone.PLAIN, filled)


def _automata(parts: Mapping[str, Mapping[str, Any]]) -> list[Line]:
    return [
        Line("automaton" if name == UNNAMED else f"automaton of {name}", f"state {state}")
        for name, part in parts.items()
        if (state := part.get("automaton_state")) is not None
    ]


def _labels(labels: list[str] | None) -> Line:
    if labels is None:
        return Line("labels: not reported")
    return Line(f"labels: {{{', '.join(labels)}}}")


def _shield(shield: Mapping[str, Any] | None) -> Line:
    if shield is None:
        return Line("shield: not reported")
    figures = f"{shield['interventions']} so far, risk left {shield['risk_left']:.2g}"
    if shield["intervened"]:
        return Line(f"SHIELD: {shield['proposed']} -> {shield['executed']}", figures, Tone.SHIELD)
    return Line("shield interventions", figures)
