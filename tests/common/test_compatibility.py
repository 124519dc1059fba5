from importlib import import_module

import pytest

import masa_like.wrappers
from masa_like.common import wrappers as common_wrappers

HOMES = {
    "utils": ("masa_like", "make_env"),
    "labelled_env": ("masa_like.wrappers", "LabelledEnv"),
    "constraints.base": ("masa_like.wrappers", "BaseConstraintEnv"),
    "constraints.cmdp": ("masa_like.wrappers", "CumulativeCostEnv"),
    "ltl": ("masa_like.logic", "DFA DFACostFn Atom Neg And Or Implies Truth"),
}


@pytest.mark.parametrize("module", HOMES)
def test_the_tutorials_paths_lead_to_the_real_objects(module):
    home, names = HOMES[module]
    for name in names.split():
        found = getattr(import_module(f"masa_like.common.{module}"), name)
        assert found is getattr(import_module(home), name)


def test_every_wrapper_is_in_common_wrappers():
    assert {*masa_like.wrappers.__all__, "Shield", "RecordVideo"} <= set(dir(common_wrappers))


def test_the_names_that_the_peers_tutorials_import():
    from masa_like.common.wrappers import ConstraintPersistentGymnasiumWrapper
    from masa_like.envs.tabular import (
        bridge_crossing_v2,
        colour_bomb_grid_world,
        colour_bomb_grid_world_v2,
    )
    from masa_like.envs.tabular import colour_grid_world as grid

    # The numbers are MASA-Safe-RL 0.3.6's.
    assert (grid.BLUE_STATE, grid.GOAL_STATE, grid.START_STATE) == (36, 80, 0)
    assert colour_bomb_grid_world.BOMB_STATES == [27, 43, 78]
    assert colour_bomb_grid_world_v2.label_fn(8) == {"bomb"}
    assert bridge_crossing_v2.label_fn(160) == set()
    assert ConstraintPersistentGymnasiumWrapper(grid.ColourGridWorld()).cost_fn is None
