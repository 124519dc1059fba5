import gymnasium as gym
import numpy as np
import pytest

from masa_like import MasaLikeError
from masa_like.envs.tabular.grid_world import GridWorld
from tests.envs.test_grid_world import everything

HEADER = "type octile\nheight 2\nwidth 3\nmap\n"
DIGITS = {0: None, 1: "wall", 2: "start", 3: "lava"}


@pytest.mark.parametrize(
    ("layout", "legend"),
    [
        (["S.#", ".L."], None),
        (("S.#\r\n", ".L.\r\n"), None),
        ([b"S.#", b".L."], None),
        ([["S", ".", "#"], [".", "L", "."]], None),
        (np.array(["S.#", ".L."]), None),
        ([[2, 0, 1], [0, 3, 0]], DIGITS),
        (np.array([[2.0, 0, 1], [0, 3, 0]]), DIGITS),
        ("2,0,1\n0,3,0", DIGITS),
        ("S,.,#\r\n.,L,.\r\n", None),
        ("\n  S, ., #\n  ., L, .\n", None),
        ('"S";".";"#"\n".";"L";"."', None),
        (",,,,\n,S,.,#,\n,.,L,.,\n,,,,\n", None),
        ("S\t.\t#\n.\tL\t.", None),
        ("  S . #\n  . L .", None),
        ("S,,#\n,L,", {" ": None}),
        ("S\t\t#\n\tL\t", {" ": None}),
        ("S #\n L \n", {" ": None}),
        (["S #", " L "], {" ": None}),
        ("S,#\n,L,", {",": None}),
        ('S;"\n;L;', {";": None, '"': "wall"}),
        ("S\u3000🧱\n\u3000🔥\u3000", {"\u3000": None, "🧱": "wall", "🔥": "lava"}),
        (HEADER + "S.@\n.L.\n", {"@": "wall"}),
        (HEADER.replace("\n", "\r\n") + "SGT\r\n.L.", {"T": "wall", "G": None}),
    ],
)
def test_each_form_gives_the_same_world(layout, legend):
    env = GridWorld(layout, legend=legend, render_mode="ansi")
    assert everything(env) == everything(GridWorld("S.#\n.L."))
    env.reset(seed=0)
    assert "@" in env.render()


def test_frozen_lakes_own_map_has_its_moves():
    lake = gym.make("FrozenLake-v1", is_slippery=False).unwrapped
    env = GridWorld(lake.desc, legend={"F": None, "H": "lava", "G": "goal"})
    theirs = {0: 0, 1: 2, 2: 1, 3: 3}
    for state, action, successor, _, reward in env.model.transitions():
        if action in theirs:
            assert (successor, reward) == lake.P[state][theirs[action]][0][1:3]


def test_rows_of_spaces_are_kept_when_a_space_is_a_cell():
    spaced = GridWorld(["   ", " SL", "   "], legend={" ": None})
    assert everything(spaced) == everything(GridWorld("...\n.SL\n..."))


@pytest.mark.parametrize(
    ("layout", "legend", "message"),
    [
        (HEADER + "S.T\n.L.", None, r"MovingAI.*legend=\{'T': 'wall'\}"),
        (HEADER + "SS.\n.L.", None, "MovingAI.*swamp"),
        (HEADER + "S..\n", None, "header says 2 rows"),
        (HEADER + "..@\n...", {"@": "wall"}, "no start cell.*MovingAI"),
        (HEADER + "S..\n.?.", None, "line 6, column 2"),
        ("type octile\nmap\nS..", None, "MovingAI header has four lines"),
        ("S,.,#\n.,lava,.", None, "line 2, cell 2 is 'lava'.*commas between cells"),
        ("S,,#\n.,L,.", None, "line 1, cell 2 is ''.*legend"),
        ("S;.;#\n.;L", None, "line 2, cell 3: this row has 2 cells"),
        ("S|.|#", None, "between cells"),
        ("S L T", None, "If it is floor"),
        ("\n  S L\n  L T\n", {" ": None}, "indentation"),
        ('["S.#", ".L."]', None, "list of rows"),
        ('[\n"S.#",\n".L."\n]', None, "list of rows"),
        ([["S", "lava"]], None, r"layout\[0\]\[1\] is 'lava'"),
        ([[2, 0.5]], DIGITS, r"layout\[0\]\[1\] is 0.5"),
        ([2, 0], DIGITS, r"layout\[0\] must be"),
        ([], None, "empty"),
        (",,\n,,", None, "empty"),
        ("S1", {1: "lava", "1": None}, "twice"),
    ],
)
def test_an_unclear_form_is_named(layout, legend, message):
    with pytest.raises(MasaLikeError, match=message):
        GridWorld(layout, legend=legend)
