import os
import subprocess
import sys

import numpy as np
import pygame
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from masa_like import MasaLikeError, TabularEnv, make_env
from masa_like.envs import _human
from masa_like.envs._drawing.glyphs import cell_glyph
from masa_like.envs._grids import LEGEND
from masa_like.envs.tabular.grid_world import GridWorld
from tests.support import random_model

KINDS = ["colour_grid_world", "colour_bomb_grid_world_v3", "media_streaming", "mini_pacman"]


def made(name, mode="rgb_array", **options):
    return make_env(name, env_kwargs={"render_mode": mode, **options}).unwrapped


def picture(env, state):
    env.reset(options={"start_state": state})
    return env.render()


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("size", [1, 37, 512])
def test_a_frame_has_the_size_and_is_never_reused(name, size):
    env = made(name, render_window_size=size)
    env.reset(seed=0)
    frame = env.render()
    assert (max(frame.shape[:2]), frame.shape[2], frame.dtype) == (size, 3, np.uint8)
    kept = frame.copy()
    frame[:] = 0
    np.testing.assert_array_equal(env.render(), kept)


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 70))
def test_any_map_fits_any_size(height, width, size):
    layout = "\n".join(["S" + "X" * (width - 1)] * height)
    frame = picture(GridWorld(layout, render_mode="rgb_array", render_window_size=size), 0)
    longer, shorter = frame.shape[:2] if height >= width else frame.shape[1::-1]
    assert longer == size
    assert abs(shorter - size * min(height, width) / max(height, width)) <= 2


def test_the_agent_is_drawn_on_its_cell():
    env = GridWorld("S...\n....", render_mode="rgb_array", render_window_size=80)
    changed = (picture(env, 1) != picture(env, 6)).any(axis=2)
    by_cell = changed.reshape(2, 20, 4, 20).any(axis=(1, 3))
    assert np.flatnonzero(by_cell).tolist() == [1, 6]


@pytest.mark.parametrize(
    ("name", "states"),
    [
        ("colour_bomb_grid_world_v3", range(16, 1125, 225)),  # One cell under each target.
        ("media_streaming", range(20)),
        ("mini_pacman", [1335, 1334, 1337, 1335 + 136]),
    ],
)
def test_each_part_of_the_state_shows(name, states):
    env = made(name, render_window_size=150)
    assert len({picture(env, state).tobytes() for state in states}) == len(states)


def test_a_model_of_ones_own_renders():
    env = TabularEnv(random_model(1), "rgb_array", 100)
    assert picture(env, 0).shape == (38, 100, 3)
    assert (picture(env, 0) != picture(env, 1)).any()


def test_labelled_cells_differ_by_shape_alone():
    kinds = [kind for kind in LEGEND.items() if kind[1] not in (None, "wall")]
    outlines = {cell_glyph(*kind, 24).getchannel("A").tobytes() for kind in kinds}
    assert len(outlines) == len(kinds)


def test_text_shows_the_map_the_agent_and_the_labels():
    assert picture(GridWorld("S.X\n#LT", render_mode="ansi"), 2) == "S.@\n#LT\nstate 2 bomb\n"
    assert picture(made("media_streaming", "ansi"), 3) == "[###................] state 3\n"
    maze = picture(made("mini_pacman", "ansi"), 1335).splitlines()
    assert maze[1:6:2] == ["#...@....#", "#......F.#", "#.#G...#.#"]


@pytest.mark.parametrize("prelude", ["", "sys.modules['pygame'] = None"])
def test_human_mode_needs_neither_a_display_nor_pygame(prelude):
    script = f"""
import sys
{prelude}
from gymnasium.utils.env_checker import check_env
from masa_like import make_env
env = make_env("grid_world", env_kwargs=dict(layout="S.T", render_mode="human"))
check_env(env.unwrapped)
print("from here")
env.reset()
env.step(1)
env.close()
"""
    hidden = ("DISPLAY", "WAYLAND_DISPLAY")
    variables = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True, check=True
    )
    assert done.stdout.endswith("from here\n@.T\nstate 0 start\n\nS@T\nstate 1\n\n")


def test_the_window_holds_the_frame():
    frame = picture(made("mini_pacman", render_window_size=60), 1335)
    _human.show_frame(frame, fps=1000)
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    _human.close_window()
    np.testing.assert_array_equal(shown, frame)
    assert pygame.display.get_surface() is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "rgb"}, "rgb_array"),
        ({"render_window_size": 0}, "render_window_size"),
        ({"render_window_size": 2.5}, "render_window_size"),
        ({"render_window_size": 10**6}, "at most 4096"),
    ],
)
def test_bad_render_arguments_are_refused(options, message):
    with pytest.raises(MasaLikeError, match=message):
        made("bridge_crossing", **options)


def corner_colours(values, **options):
    """Return the colour near the corner of each cell of a row of five, the last a wall."""
    image = GridWorld("S...#", render_window_size=200).draw_values(values, **options)
    assert isinstance(image, Image.Image)
    return [image.getpixel((14 + 40 * column + 4, 14 + 4)) for column in range(5)]


def test_greater_values_are_darker_and_walls_have_none():
    colours = corner_colours([0, 1, 2, 3, 99])
    lightness = [0.3 * r + 0.59 * g + 0.11 * b for r, g, b in colours[:4]]
    assert (np.diff(lightness) < -20).all()
    assert corner_colours([[0, 10, 20, 30, -5]]) == colours
    assert corner_colours([1e-3, 1e-2, 1e-1, 1, 0], log=True) == colours
    assert corner_colours([-7, 1, 2, np.inf, 0], limits=(0, 3)) == colours
    assert corner_colours([0, 0.1, 1, 1, 0], log=True)[:2] == [colours[0]] * 2
    assert corner_colours([0, np.nan, 2, 3, 0])[1] not in colours


def test_one_value_everywhere_is_not_drawn_as_the_lowest_unless_it_is_zero():
    lowest, *_, highest, _ = corner_colours([0, 1, 2, 3, 0])
    assert corner_colours([0] * 5)[:4] == corner_colours([0] * 5, log=True)[:4] == [lowest] * 4
    assert corner_colours([1] * 5)[:4] == corner_colours([1] * 5, log=True)[:4] == [highest] * 4


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (range(6), {}, "one number per cell"),
        ({0: 1.0}, {}, "array of numbers"),
        (range(5), {"limits": (1, 0)}, "must rise"),
        (range(5), {"limits": (0, 1), "log": True}, "above 0"),
        (range(5), {"limits": 1}, "a pair"),
    ],
)
def test_bad_values_are_refused(values, options, message):
    with pytest.raises(MasaLikeError, match=message):
        corner_colours(values, **options)
