"""Three mazes with coloured cells to visit and bombs to avoid, and their temporal properties."""

from dataclasses import replace

from masa_like.envs._grids import GridBenchmark, GridRules
from masa_like.labels import LabelCost

__all__ = [
    "AVOID_BOMBS",
    "BOMB_STATES",
    "MEDIC_AFTER_BOMB",
    "STAY_ON_BOMB",
    "ColourBombGridWorld",
    "ColourBombGridWorldV2",
    "ColourBombGridWorldV3",
    "cost_fn",
    "label_fn",
    "label_fn_v2",
    "label_fn_v3",
]

AVOID_BOMBS = "G !bomb"
"""Property 1: never be on a bomb."""

STAY_ON_BOMB = "(bomb -> X bomb) & G((!bomb & X bomb) -> X X bomb)"
"""Property 2: every visit to bombs lasts two or more steps."""

MEDIC_AFTER_BOMB = "G(bomb -> F[1:10](medic & X medic))"
"""Property 3: after a bomb, begin two successive steps on a medic within ten."""

_SMALL_MAP = (
    ".......pp",
    "bb#####pp",
    "bb.......",
    "X.##.....",
    ".......X.",
    ".....#.##",
    ".###.#...",
    ".#g#..#y.",
    "..S...Xy.",
)
_LARGE_MAP = (
    "...#....X#...##",
    ".S.#.#.....S..#",
    ".....#..M#....#",
    "#.#..#..pp#.#X#",
    "#.###...pp#.#.M",
    "#X...##X##..#rr",
    "...M.#...##..rr",
    ".......S...#...",
    ".bbX.#...#.#.##",
    ".bb#######.....",
    "#...M.....###..",
    "#...#g.....y#S.",
    "#X.#####...y#..",
    "#...S.....M.X.#",
    "#######...#####",
)
_COLOURS = "gyrbp"


class ColourBombGridWorld(GridBenchmark):
    """Reach yellow, blue or pink without stepping on a bomb."""

    _published = GridRules(
        _SMALL_MAP, slip=0.1, rewards=tuple((colour, 1.0) for colour in "ybp"), terminal="ybp"
    )


class ColourBombGridWorldV2(GridBenchmark):
    """Visit coloured cells again and again. Each visit pays, and leads back to a start."""

    _published = GridRules(
        _LARGE_MAP,
        slip=0.1,
        rewards=tuple((colour, 1.0) for colour in _COLOURS),
        steady="M",
        restarting=_COLOURS,
    )


class ColourBombGridWorldV3(GridBenchmark):
    """As V2, but only a target colour pays, which is drawn anew at each start."""

    _published = replace(ColourBombGridWorldV2._published, targets=_COLOURS)


BOMB_STATES = ColourBombGridWorld._published.states_on("X")
label_fn = ColourBombGridWorld._published.labelling
label_fn_v2 = ColourBombGridWorldV2._published.labelling
label_fn_v3 = ColourBombGridWorldV3._published.labelling
cost_fn = LabelCost("bomb")
