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
