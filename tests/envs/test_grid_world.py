import codecs
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masa_like import InvalidValueError, LimitError, MasaLikeError, UnknownNameError, make_env
from masa_like.envs.tabular.grid_world import GridWorld
from tests.support import rollout

MAP = "S.X\n#L.\nM.T\n"


def everything(env):
    model = env.model
    labels = [model.labels_of(state) for state in range(model.n_states)]
    return list(model.transitions()), labels, model.initial.tolist(), model.terminal.tolist()


def stack(layout, **env_kwargs):
    return make_env("grid_world", "cmdp", 100, budget=0, env_kwargs={"layout": layout} | env_kwargs)


@st.composite
def maps(draw):
    height, width = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    cells = [draw(st.sampled_from("..#STLX")) for _ in range(height * width)]
    cells[draw(st.integers(0, len(cells) - 1))] = "S"
    return ["".join(cells[row * width : (row + 1) * width]) for row in range(height)]


@given(maps(), st.sampled_from([0, 0.25, 1]))
def test_any_map_follows_the_written_rules(rows, slip):
    width, cells, expected = len(rows[0]), "".join(rows), Counter()
    for state, action, move in np.ndindex(len(cells), 5, 5):
        row = state // width + (0, 0, 1, -1, 0)[move]
        column = state % width + (-1, 1, 0, 0, 0)[move]
        is_open = 0 <= row < len(rows) and 0 <= column < width and rows[row][column] != "#"
        ended = cells[state] in "TL"
        target = row * width + column if is_open and not ended else state
        reward = float(cells[target] == "T" and not ended)
        expected[state, action, target, reward] += 1 - slip if move == action else slip / 4
    transitions, _, initial, terminal = everything(GridWorld("\n".join(rows), slip_prob=slip))
    assert transitions == [(s, a, t, p, r) for (s, a, t, r), p in sorted(expected.items()) if p]
    assert terminal == [cell in "TL" for cell in cells]
    assert initial == pytest.approx([(cell == "S") / cells.count("S") for cell in cells])


@pytest.mark.parametrize(
    ("actions", "costs", "total_reward"),
    [([1, 2], [0, 0, 1], 0), ([1, 1, 2, 2], [0, 0, 1, 0, 0], 1)],
)
def test_lava_and_bombs_cost_and_the_goal_pays(actions, costs, total_reward):
    infos = rollout(stack(MAP), actions)
    assert [info["cost"] for info in infos] == costs
    assert infos[-1]["metrics"]["episode"]["ep_reward"] == total_reward
    assert infos[-1]["constraint"]["episode"]["satisfied"] == 0


@pytest.mark.parametrize(("layout", "legend"), [("ST", None), ("SK", {"K": "goal", "X": None})])
def test_the_default_cost_works_without_hazards(layout, legend):
    infos = rollout(stack(layout, legend=legend), [1])
    assert infos[-1]["constraint"]["episode"] == {"cum_cost": 0.0, "satisfied": 1.0}


@pytest.mark.parametrize("legend", [{"L": "fire"}, {"L": None, "~": "Lava"}, {"~": "bombs"}])
def test_the_default_cost_is_refused_where_a_hazard_was_renamed(legend):
    with pytest.raises(UnknownNameError, match="has no label"):
        stack("SL~T", legend={"~": None} | legend)


def test_legend_rewards_and_terminal_can_be_overridden():
    env = GridWorld(
        "A~LGW",
        legend={"A": "start", "~": "water", "G": "goal", "W": "wall"},
        rewards={"water": -1, "L": -5},
        terminal=[],
    )
    env.reset(seed=0)
    steps = [env.step(1)[:3] for _ in range(4)]
    assert steps == [(1, -1, False), (2, -5, False), (3, 1, False), (3, 1, False)]
    assert everything(env)[1] == [{"start"}, {"water"}, {"lava"}, {"goal"}, set()]
    assert everything(GridWorld("SXT", terminal={"bomb"}))[3] == [False, True, False]


def test_equal_maps_share_a_model_and_different_rules_do_not():
    first = GridWorld(MAP)
    assert GridWorld(MAP.replace("\n", "\r\n")).model is first.model
    for change in ({"slip_prob": 0.1}, {"rewards": {"T": 2}}, {"legend": {"M": "lava"}}):
        assert everything(GridWorld(MAP, **change)) != everything(first)


@given(
    st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    st.sampled_from(["", "    ", "\t"]),
    st.lists(st.sampled_from(["", " ", " \t"]), min_size=3, max_size=3),
    st.lists(st.sampled_from(["", "  "]), max_size=2),
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"]),
)
def test_maps_as_people_save_them(tmp_path_factory, newline, indent, trailing, blanks, encoding):
    rows = [indent + row + spaces for row, spaces in zip(MAP.split(), trailing, strict=True)]
    text = newline.join([*blanks, *rows, *blanks])
    path = tmp_path_factory.getbasetemp() / "map.txt"
    path.write_bytes(f"\ufeff{text}".encode(encoding))
    expected = everything(GridWorld(MAP))
    assert everything(GridWorld(layout_file=path)) == expected
    assert everything(GridWorld(text)) == everything(GridWorld(f"\ufeff{text}")) == expected


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("S..\n..\n..T", "line 2, column 3: this row has 2 cells"),
        ("\n\n  S..\n  ....", "line 4, column 6: this row has 4 cells"),
        ("S..\n\n..T", "line 2, column 1: this row has 0 cells"),
        ("\r\n\tS..\r\n\t.?T", r"line 3, column 3: unknown character '\?'"),
        ("S.l", "line 1, column 3: .* Did you mean 'L'"),
        ("S..\n ..T", "line 2, column 1: .* Indent all rows alike"),
        ("\n...\n..T", "line 2, column 1 to line 3, column 3: the map has no start"),
        (" \n", "the map is empty"),
        ("maps/maze.txt", "layout_file="),
    ],
)
def test_a_bad_map_names_the_line_and_column(layout, message):
    with pytest.raises(InvalidValueError, match=message):
        GridWorld(layout)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"S.\n.\xe9", "map.txt, line 2, column 2: this is not UTF-8"),
        (codecs.BOM_UTF8 + b"S?", "map.txt, line 1, column 2: unknown"),
        ("S.T".encode("utf-16-le"), "without a byte order mark"),
        (None, "Cannot read layout_file.*map.txt"),
    ],
)
def test_a_bad_file_is_named(tmp_path, data, message):
    if data is not None:
        (tmp_path / "map.txt").write_bytes(data)
    with pytest.raises(InvalidValueError, match=message):
        GridWorld(layout_file=str(tmp_path / "map.txt"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layout": None}, "exactly one"),
        ({"layout_file": "map.txt"}, "exactly one"),
        ({"layout": {"S.", ".T"}}, "must be a str"),
        ({"legend": {"lava": "~"}}, "one visible character"),
        ({"legend": {"~": ["a", "b"]}}, "to a label"),
        ({"rewards": {"gaol": 1}}, "Did you mean 'goal'"),
        ({"rewards": {"goal": float("nan")}}, "finite"),
        ({"rewards": {"goal": 1, "T": 2}}, "by label and by character"),
        ({"rewards": {"#": -1}}, "never entered"),
        ({"terminal": "lava"}, "collection of labels"),
        ({"terminal": ["lavaa"]}, "Did you mean 'lava'"),
        ({"terminal": ["S"]}, "start cell"),
        ({"slip": 0.1}, "slip_prob"),
    ],
)
def test_bad_arguments_are_refused(changes, message):
    with pytest.raises(MasaLikeError, match=message):
        make_env("grid_world", env_kwargs={"layout": MAP} | changes)


def test_a_map_past_the_limit_is_refused(tmp_path):
    with pytest.raises(LimitError, match="1,001,000 cells"):
        GridWorld(("S" * 1000 + "\n") * 1001)
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(40_000_000)
    with pytest.raises(LimitError, match="1,000,000 cells"):
        GridWorld(layout_file=tmp_path / "huge")
