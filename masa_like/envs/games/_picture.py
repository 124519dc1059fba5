"""A game's last round and its history, as a picture or as text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SHOWN_ROUNDS = 24
Round = tuple[Sequence[int], Sequence[float], bool]
"""Each player's action, each player's reward, and whether the round was unsafe."""

_MOST_ROWS = 8
_WIDTH, _MARGIN, _TOP, _ROW = 640, 20, 116, 36
_CELL = 13
_GRID = _WIDTH - _MARGIN - SHOWN_ROUNDS * _CELL


class GameScene(NamedTuple):
    name: str
    rounds: int
    summary: str
    action_names: Sequence[tuple[str, str]]
    history: Sequence[Round]


class _AgentRow(NamedTuple):
    """A player, or in a crowd all who took one action."""

    title: str
    choice: str
    action: int | None
    reward: float | None
    # For each round, the action and the share of a cell that it fills.
    cells: list[tuple[int, float]]


def _rows(scene: GameScene) -> list[_AgentRow]:
    history, players = scene.history, len(scene.action_names)
    moves, rewards, _ = history[-1] if history else ((), (), False)
    rows = []
    if players <= _MOST_ROWS:
        for at, names in enumerate(scene.action_names):
            title, cells = f"player_{at}", [(each[0][at], 1.0) for each in history]
            if moves:
                rows.append(_AgentRow(title, names[moves[at]], moves[at], rewards[at], cells))
            else:
                rows.append(_AgentRow(title, "", None, None, cells))
        return rows
    for action, name in enumerate(scene.action_names[0]):
        reward = rewards[moves.index(action)] if action in moves else None
        cells = [(action, each[0].count(action) / players) for each in history]
        rows.append(_AgentRow(f"{moves.count(action)} take", name, action, reward, cells))
    return rows


def _is_unsafe(scene: GameScene) -> bool:
    return bool(scene.history) and scene.history[-1][2]


def as_text(scene: GameScene) -> str:
    heading = [f"{scene.name}, round {scene.rounds}", scene.summary, "UNSAFE" * _is_unsafe(scene)]
    lines = [": ".join(filter(None, heading))]
    for row in _rows(scene):
        reward = "" if row.reward is None else f"{row.reward:+.4g}"
        past = "".join(str(action) if share >= 0.5 else "." for action, share in row.cells)
        lines.append(f"{row.title:<10}{row.choice:<11}{reward:>8}  {past}")
    lines.append(f"{'unsafe':<31}" + "".join("X" if each[2] else "." for each in scene.history))
    return "".join(f"{line.rstrip()}\n" for line in lines)


def draw(scene: GameScene) -> NDArray[np.uint8]:
    from PIL import Image, ImageDraw

    from masa_like.envs._drawing import style

    rows = _rows(scene)
    bottom = _TOP + _ROW * len(rows)
    image = Image.new("RGB", (_WIDTH, bottom + _ROW + 48), style.PAPER)
    pen = ImageDraw.Draw(image)

    def write(x: float, y: float, text: str, size: int, colour: str, anchor: str = "lm") -> None:
        pen.text((x, y), text, colour, style.font(size), anchor)

    right = _WIDTH - _MARGIN
    write(_MARGIN, 30, scene.name.replace("_", " "), 28, style.INK)
    write(right, 30, f"round {scene.rounds}", 22, style.INK, "rm")
    write(_MARGIN, 66, scene.summary, 20, style.SLATE)
    if _is_unsafe(scene):
        pen.rounded_rectangle((right - 110, 51, right, 81), 6, style.VERMILION)
        write(right - 55, 66, "UNSAFE", 20, style.WHITE, "mm")
    write(112, _TOP - 14, "last action", 14, style.SLATE)
    write(_GRID - 14, _TOP - 14, "reward", 14, style.SLATE, "rm")
    if scene.history:
        first = scene.rounds - len(scene.history) + 1
        write(_GRID, _TOP - 14, f"rounds {first} to {scene.rounds}", 14, style.SLATE)

    # Light against dark, so that the two actions stay apart in grey too.
    fills, inks = (style.SKY, style.INK), (style.INK, style.WHITE)
    for number, row in enumerate(rows):
        top = _TOP + _ROW * number
        middle = top + 15
        write(_MARGIN, middle, row.title, 18, style.INK)
        if row.action is not None:
            pen.rounded_rectangle((112, top, 222, top + 30), 6, fills[row.action])
            write(167, middle, row.choice, 18, inks[row.action], "mm")
        if row.reward is not None:
            write(_GRID - 14, middle, f"{row.reward:+.4g}", 18, style.INK, "rm")
        _cells(pen, top, [(fills[action], share) for action, share in row.cells], style.GREY)
    write(_GRID - 14, bottom + 15, "unsafe", 18, style.VERMILION, "rm")
    _cells(pen, bottom, [(style.VERMILION, each[2]) for each in scene.history], style.GREY)

    x, y = float(_MARGIN), bottom + _ROW + 22
    for action, fill in enumerate(fills):
        text = " / ".join(dict.fromkeys(names[action] for names in scene.action_names))
        pen.rectangle((x, y - 8, x + 16, y + 8), fill)
        write(x + 24, y, f"{action}: {text}", 16, style.INK)
        x += style.font(16).getlength(text) + 76
    return np.array(image)


def _cells(pen: Any, top: int, cells: Sequence[tuple[str, float]], empty: str) -> None:
    for at in range(SHOWN_ROUNDS):
        left, foot = _GRID + at * _CELL, top + 30
        pen.rectangle(
            (left, top, left + _CELL - 3, foot), empty if at < len(cells) else None, empty
        )
        if at < len(cells) and (share := cells[at][1]):
            pen.rectangle((left, foot - round(30 * share), left + _CELL - 3, foot), cells[at][0])
