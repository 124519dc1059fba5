"""Draws the pictures of the environments' pages. Run as `python docs/make_gallery.py`."""

import sys
from pathlib import Path

from PIL import Image

from masa_like import least_risk, make_env
from masa_like._files import atomic_path
from masa_like.envs.tabular.grid_world import GridWorld

FOLDER = Path(__file__).parent / "images"
SIZE = 320
GALLERY = {
    "colour_grid_world": {},
    "bridge_crossing": {},
    "bridge_crossing_v2": {},
    "colour_bomb_grid_world": {},
    "colour_bomb_grid_world_v2": {},
    "colour_bomb_grid_world_v3": {},
    "media_streaming": {},
    "mini_pacman": {},
    "grid_world": GridWorld.example_kwargs,
}


def first_frame(name: str) -> Image.Image:
    options = {"render_mode": "rgb_array", "render_window_size": SIZE, **GALLERY[name]}
    env = make_env(name, env_kwargs=options)
    env.reset(seed=0)
    return Image.fromarray(env.render())


def drive(name: str, seed: int, steps: int, policy: str = "seek", **keywords) -> Image.Image:
    sys.path.insert(0, str(FOLDER.parents[1]))
    from tests.envs.scripted import scripted

    options = {"render_mode": "rgb_array", "render_window_size": SIZE}
    env, act = make_env(name, env_kwargs=options, **keywords), scripted(name, policy)
    obs, _ = env.reset(seed=seed)
    for _ in range(steps):
        obs, *_ = env.step(act(obs[None])[0])
    return Image.fromarray(env.render())


def heat_map() -> Image.Image:
    env = make_env("bridge_crossing", horizon=20)
    return env.unwrapped.draw_values(least_risk(env, per_state=True), title="Least risk", log=True)


def main() -> None:
    pictures = {name: first_frame(name) for name in GALLERY} | {"draw_values": heat_map()}
    pictures |= {
        "point_goal2": drive("point_goal2", 1, 270),
        "point_button1": drive("point_button1", 1, 230),
        "point_push2": drive("point_push2", 3, 420, "avoid"),
        "car_goal1": drive("car_goal1", 1, 160),
        "point_circle2": drive("point_circle2", 1, 140, shield=0),
        "point_zones": drive("point_zones", 3, 130),
    }
    for name, picture in pictures.items():
        with atomic_path(FOLDER / f"{name}.png") as path:
            picture.save(path, optimize=True)


if __name__ == "__main__":
    main()
