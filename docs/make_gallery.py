"""Draws the pictures of the environments' pages. Run as `python docs/make_gallery.py`."""

from pathlib import Path

from PIL import Image

from masa_like import least_risk, make_env
from masa_like._files import atomic_path
from masa_like.envs.navigation import seek_goal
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


def drive(name: str, policy, seed: int, steps: int, **keywords) -> Image.Image:
    options = {"render_mode": "rgb_array", "render_window_size": SIZE}
    env = make_env(name, env_kwargs=options, **keywords)
    obs, _ = env.reset(seed=seed)
    for _ in range(steps):
        obs, *_ = env.step(policy(obs))
    return Image.fromarray(env.render())


def orbit(obs) -> list[float]:
    return [1.0, 0.3]


def heat_map() -> Image.Image:
    env = make_env("bridge_crossing", horizon=20)
    return env.unwrapped.draw_values(least_risk(env, per_state=True), title="Least risk", log=True)


def main() -> None:
    pictures = {name: first_frame(name) for name in GALLERY} | {"draw_values": heat_map()}
    pictures["point_goal1"] = drive("point_goal1", seek_goal, 2, 270)
    pictures["point_goal1_shielded"] = drive("point_goal1", seek_goal, 5, 260, shield=0)
    pictures["point_circle2"] = drive("point_circle2", orbit, 10, 200, shield=0)
    for name, picture in pictures.items():
        with atomic_path(FOLDER / f"{name}.png") as path:
            picture.save(path, optimize=True)


if __name__ == "__main__":
    main()
