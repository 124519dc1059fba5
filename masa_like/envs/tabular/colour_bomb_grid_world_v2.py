"""`colour_bomb_grid_world_v2`, under the import path that MASA-Safe-RL's tutorials use."""

from masa_like.envs.tabular.colour_bomb_grid_world import (
    ColourBombGridWorldV2,
    cost_fn,
    label_fn_v2,
)

__all__ = ["ColourBombGridWorldV2", "cost_fn", "label_fn"]

label_fn = label_fn_v2
