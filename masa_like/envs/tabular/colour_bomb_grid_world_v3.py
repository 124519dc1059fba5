"""`colour_bomb_grid_world_v3`, under the import path that MASA-Safe-RL's tutorials use."""

from masa_like.envs.tabular.colour_bomb_grid_world import (
    ColourBombGridWorldV3,
    cost_fn,
    label_fn_v3,
)

__all__ = ["ColourBombGridWorldV3", "cost_fn", "label_fn"]

label_fn = label_fn_v3
