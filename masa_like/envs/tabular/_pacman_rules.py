"""The rules of mini_pacman, with the quirks that published results depend on."""

from typing import NamedTuple

import numpy as np

from masa_like.envs._grids import MOVES
from masa_like.models import TabularMDP
from masa_like.models.from_outcomes import from_outcomes
from masa_like.models.labelling import Labelling

MAP = (
    "##########",
    "#...A....#",
    "#.######.#",
    "#......F.#",
    "#.####.#.#",
    "#.#G...#.#",
    "########E#",
)
Cell = tuple[int, int]
_DIRECTIONS, _RIGHT, _REVERSE = range(4), 1, (1, 0, 3, 2)
_FAVOURITE_CHANCE = 0.4
_OPEN = {
    (row, column): character
    for row, line in enumerate(MAP)
    for column, character in enumerate(line)
    if character != "#"
}
PLACES = {character: cell for cell, character in _OPEN.items()}


class Pose(NamedTuple):
    cell: Cell
    heading: int


def _moved(cell: Cell, direction: int) -> Pose | None:
    """Return the pose after a move, or None if a wall is in the way."""
    row, column = cell[0] + MOVES[direction][0], cell[1] + MOVES[direction][1]
    if row == len(MAP):  # Below the exit is the exit itself.
        return Pose(cell, direction)
    return Pose((row, column), direction) if (row, column) in _OPEN else None


POSES = [
    Pose(cell, heading)
    for cell in _OPEN
    for heading in _DIRECTIONS
    if _moved(cell, heading) or _moved(cell, _REVERSE[heading])
]
STATE_SHAPE = (len(POSES), len(POSES), 2)
"""A state is the flat index of the agent's pose, the ghost's pose, and whether food remains."""

_NUMBER = {pose: number for number, pose in enumerate(POSES)}


def _agent_move(agent: Pose, action: int, ghost_unblocked: bool) -> int:
    # As published, it is the ghost's way ahead that decides whether the agent may reverse.
    if action not in _DIRECTIONS or (action == _REVERSE[agent.heading] and ghost_unblocked):
        action = agent.heading
    return _NUMBER[_moved(agent.cell, action) or _moved(*agent) or agent]


def _ghost_options(ghost: Pose, prey: Cell) -> list[tuple[int, float]]:
    """Return four poses and their chances, of which some may be 0."""
    options = [move for direction in _DIRECTIONS if (move := _moved(ghost.cell, direction))]
    pause = [ghost] if _moved(*ghost) else []
    if pause:
        options = [move for move in options if move.heading != _REVERSE[ghost.heading]]
    down, right = prey[0] - ghost.cell[0], prey[1] - ghost.cell[1]
    gains = [MOVES[move.heading][0] * down + MOVES[move.heading][1] * right for move in options]
    options += pause
    chances = [1.0]
    if len(options) > 1:
        chances = [(1 - _FAVOURITE_CHANCE) / (len(options) - 1)] * len(options)
        chances[gains.index(max(gains))] = _FAVOURITE_CHANCE
    padding = [(_NUMBER[ghost], 0.0)] * (len(_DIRECTIONS) - len(options))
    return [
        (_NUMBER[pose], chance) for pose, chance in zip(options, chances, strict=True)
    ] + padding


def build_model() -> TabularMDP:
    """Tabulate each mover's rule by pose, then combine the two for all states at once."""
    cells = list(_OPEN)
    cell_of = np.array([cells.index(pose.cell) for pose in POSES])
    unblocked = np.array([_moved(*pose) is not None for pose in POSES], np.intp)
    actions = range(len(MOVES))
    agent_moves = np.array(
        [[[_agent_move(p, a, free) for a in actions] for free in (False, True)] for p in POSES]
    )
    ghost_options = np.array([[_ghost_options(pose, prey) for prey in cells] for pose in POSES])

    agent, ghost, food = np.indices(STATE_SHAPE).reshape(3, -1)
    on_food = cell_of[agent] == cells.index(PLACES["F"])
    # From here on, the axes are state, action and the ghost's option.
    options = ghost_options[ghost, cell_of[agent]][:, None]
    next_agent = agent_moves[agent, unblocked[ghost]][:, :, None]
    old_ghost = ghost[:, None, None]
    runs_into_ghost = cell_of[next_agent] == cell_of[old_ghost]
    next_ghost = np.where(runs_into_ghost, old_ghost, options[..., 0].astype(np.intp))
    next_food = (food * ~on_food)[:, None, None]
    successors = np.ravel_multi_index((next_agent, next_ghost, next_food), STATE_SHAPE)

    caught = cell_of[agent] == cell_of[ghost]
    eating = on_food & (food == 1) & ~caught
    letters = (frozenset[str](), frozenset({"ghost"}), frozenset({"food"}))
    first_agent, first_ghost = (_NUMBER[Pose(PLACES[mover], _RIGHT)] for mover in "AG")
    return from_outcomes(
        successors,
        np.broadcast_to(options[..., 1], successors.shape),
        starts=(agent == first_agent) & (ghost == first_ghost) & (food == 1),
        terminal=cell_of[agent] == cells.index(PLACES["E"]),
        labelling=Labelling(letters[letter] for letter in (caught + 2 * eating).tolist()),
        entry_rewards=eating.astype(np.float64),
    )
