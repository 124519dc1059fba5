"""The strip under each frame: what it says, and how it is drawn."""

import math
from collections.abc import Mapping
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from masa_like._gym import Action
from masa_like.constraints.accumulators import TotalCost
from masa_like.constraints.constraint import Constraint, CostBound
from masa_like.constraints.named import UNNAMED
from masa_like.video._encoder import Image
from masa_like.video.notes import Note

_MOST_ROWS = 8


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
    parts = note["constraints"]
    lines = [
        _status(note),
        Line(f"episode {note['episode']}, step {note['step']}", _return(note)),
        *_worst([(_agent(*each), each[1]) for each in note.get("agents", {}).items()]),
        *_worst([(_cost(n, each, parts[n]), parts[n]) for n, each in constraints.items()]),
        *_worst(_automata(parts)),
        _labels(note["labels"]),
    ]
    return [*lines, _shield(note.get("shield"))] if shielded else lines


def _worst(rows: list[tuple[Line, Note]]) -> list[Line]:
    """Return the lines or, of too many, those that are failing or most costly."""
    if len(rows) <= _MOST_ROWS:
        return [line for line, _ in rows]
    ranked = sorted(rows, key=lambda row: (row[0].tone is not Tone.BAD, -row[1]["cum_cost"]))
    shown = [line for line, _ in ranked[: _MOST_ROWS - 1]]
    return [*shown, Line(f"and {len(rows) - len(shown)} more", tone=Tone.QUIET)]


def _return(note: Note) -> str:
    return "return not finite" if note["return"] is None else f"return {note['return']:.5g}"


def _agent(name: str, agent: Note) -> Line:
    return Line(
        str(name) if agent["present"] else f"{name} (absent)",
        f"cost {agent['cum_cost']:.5g}, {_return(agent)}",
        Tone.BAD if agent["cost"] else Tone.PLAIN,
    )


def _status(note: Note) -> Line:
    if not note["constraints"]:
        return Line("", "no constraint", Tone.QUIET)
    event = f"VIOLATION: cost {note['cost']:.4g}" if note["cost"] else ""
    if note["satisfied"] is None:
        return Line(event, "no verdict yet", Tone.BAD if event else Tone.QUIET)
    if note["satisfied"]:
        return Line(event, "SATISFIED", Tone.GOOD)
    return Line(event, "UNSATISFIED", Tone.BAD)


def _cost(name: str, constraint: Constraint, part: Note) -> Line:
    title = constraint.type if name == UNNAMED else name
    bound, spent = constraint.bound, part["cum_cost"]
    failed, filled = part["satisfied"] is False, None
    if isinstance(constraint.monitor, TotalCost):  # With an alpha, it has a budget too.
        bound = CostBound(constraint.monitor.budget)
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


def _automata(parts: Mapping[str, Note]) -> list[tuple[Line, Note]]:
    return [
        (Line("automaton" if name == UNNAMED else f"automaton of {name}", f"state {state}"), part)
        for name, part in parts.items()
        if (state := part.get("automaton_state")) is not None
    ]


def _labels(labels: list[str] | None) -> Line:
    if labels is None:
        return Line("labels: not reported")
    return Line(f"labels: {{{', '.join(labels)}}}")


def _shield(shield: Mapping[str, object] | None) -> Line:
    if shield is None:
        return Line("shield: not reported")
    metrics = f"{shield['interventions']} so far"
    if not shield["certified"]:
        metrics += ", not certified"
    elif shield["risk_left"]:
        metrics += f", risk left {shield['risk_left']:.2g}"
    if not shield["intervened"]:
        return Line("shield interventions", metrics)
    change = f"{_action(shield['proposed'])} -> {_action(shield['executed'])}"
    return Line(f"SHIELD: {change}", metrics, Tone.SHIELD)


def _action(action: Action) -> str:
    if isinstance(action, list | dict):
        parts = action.values() if isinstance(action, dict) else action
        return f"[{' '.join(map(_action, parts))}]"
    return f"{action:.2g}" if isinstance(action, float) else str(action)


_LEAST_WIDTH = 384
_FONT_SIZES_PER_WIDTH = 27
_LEAST_FONT = 15
_PAPER = (22, 25, 31)
_HAZARD = (255, 214, 0)
_RED = (190, 22, 34)
# The colour of the text, and of what lies behind it.
_COLOURS = {
    Tone.PLAIN: ((235, 238, 242), _PAPER),
    Tone.QUIET: ((200, 205, 214), (48, 53, 64)),
    Tone.GOOD: ((255, 255, 255), (20, 115, 62)),
    Tone.BAD: ((255, 255, 255), _RED),
    Tone.SHIELD: ((255, 255, 255), (28, 88, 190)),
}


class Overlay:
    """Draws on the frames of one video, the first of which fixes the layout."""

    def __init__(self, constraints: Mapping[str, Constraint]) -> None:
        self._constraints = constraints
        self._shielded: bool | None = None

    def draw(self, image: Image, note: Note) -> Image:
        if self._shielded is None:
            self._shielded = "shield" in note
        picture = _enlarged(image)
        height, width, _ = picture.shape
        size = max(_LEAST_FONT, min(width, 2 * height) // _FONT_SIZES_PER_WIDTH)
        # The border lies outside the picture, as violations often happen at its edge.
        border = 2 * (size // 4)
        full_width = max(width, _LEAST_WIDTH) + 2 * border
        mount = _mount(height + 2 * border, full_width, border, bool(note["cost"]))
        lines = captions(note, self._constraints, self._shielded)
        drawn = np.concatenate([mount, *(_row(line, full_width, size) for line in lines)])
        left = (full_width - width) // 2
        drawn[border : border + height, left : left + width] = picture
        return drawn


def _enlarged(image: Image) -> Image:
    """Scale a small image by a whole factor, towards the width that the text needs."""
    factor = _LEAST_WIDTH // max(image.shape[:2])
    return image.repeat(factor, axis=0).repeat(factor, axis=1) if factor > 1 else image


@lru_cache(maxsize=4)
def _mount(height: int, width: int, border: int, striped: bool) -> Image:
    """Return what lies behind the picture. Stripes, unlike a colour, also show in grey."""
    mount = np.full((height, width, 3), _PAPER, np.uint8)
    if striped:
        stripe = np.add.outer(np.arange(height), np.arange(width)) // (2 * border) % 2
        mount[:] = np.array([_HAZARD, _RED], np.uint8)[stripe]
        mount[border:-border, border:-border] = _PAPER
    return mount


@lru_cache(maxsize=32)
def _row(line: Line, width: int, size: int) -> Image:
    """Draw one line. Most are the same from one frame to the next."""
    margin = size // 2
    span = width - 2 * margin
    right = _text(line.right, size, span)
    left = _text(line.left, size, span - margin - right.shape[1])
    cover = np.zeros((_row_height(size), width), np.uint8)
    cover[:, margin : margin + left.shape[1]] = left
    cover[:, -margin - right.shape[1] : -margin] = right
    row: Image = _shades(line.tone).take(cover, axis=0)
    if line.filled is not None:
        bar = row[-max(2, size // 7) :, margin:-margin]
        bar[:] = _COLOURS[Tone.QUIET][1]
        bar[:, : round(line.filled * span)] = _HAZARD
    return row


def _row_height(size: int) -> int:
    return 2 * round(0.75 * size)


@cache
def _shades(tone: Tone) -> Image:
    """Return the colour of a pixel for each of the 256 degrees to which text can cover it."""
    ink, paper = _COLOURS[tone]
    shades: Image = np.linspace(paper, ink, 256).round().astype(np.uint8)
    return shades


def _text(text: str, size: int, room: int) -> Image:
    """Return how much text covers each pixel, cut off with dots where it is wider than `room`."""
    gap = np.zeros((_row_height(size), size // 3), np.uint8)
    pieces = [piece for word in text.split(" ") for piece in (_word(word, size), gap)]
    cover = np.hstack(pieces[:-1])
    if cover.shape[1] <= room:
        return cover
    dots = _word("...", size)
    return np.hstack([cover[:, : max(room - dots.shape[1], 0)], dots])[:, : max(room, 0)]


@lru_cache(maxsize=512)
def _word(word: str, size: int) -> Image:
    """Drawing letters takes longer than encoding a frame, so words are kept."""
    # The font has little beyond ASCII.
    word = "".join(c if " " <= c <= "~" else c.encode("unicode_escape").decode() for c in word)
    font, height = _font(size), _row_height(size)
    cover = Pillow.new("L", (math.ceil(font.getlength(word)), height))
    ImageDraw.Draw(cover).text((0, height // 2), word, 255, font, "lm")
    return np.asarray(cover).reshape(height, cover.width)


@lru_cache(maxsize=4)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)  # Built into Pillow.
