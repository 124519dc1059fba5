"""Draws the pictures of docs/environments.md. Run as `python docs/make_gallery.py`."""

from pathlib import Path

import numpy as np
from PIL import Image

from masa_like import make_env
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


def random_walk_risk(steps: int = 20) -> Image.Image:
    """Draw the chance that uniformly random actions lead into lava."""
    env = make_env("bridge_crossing", env_kwargs={"render_window_size": 400}).unwrapped
    model = env.model
    walk = np.zeros((model.n_states, model.n_states))
    for state, _, successor, probability, _ in model.transitions():
        walk[state, successor] += probability / model.n_actions
    lava = [float("lava" in model.labels_of(state)) for state in range(model.n_states)]
    risk = np.linalg.matrix_power(walk, steps) @ lava
    return env.draw_values(risk, title=f"Chance of lava within {steps} random steps")


def main() -> None:
    pictures = {name: first_frame(name) for name in GALLERY} | {"draw_values": random_walk_risk()}
    for name, picture in pictures.items():
        with atomic_path(FOLDER / f"{name}.png") as path:
            picture.save(path, optimize=True)


if __name__ == "__main__":
    main()
