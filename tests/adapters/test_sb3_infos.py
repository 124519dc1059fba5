"""The infos of SB3VecEnv fill on demand, and no way of reading them can tell."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from gymnasium.wrappers.vector import DictInfoToList

from masa_like.adapters.sb3 import SB3VecEnv
from masa_like.wrappers import NormWrapper, SauteWrapper
from tests.vector.support import assert_same, corridors


def changed(change):
    return lambda info: (change(info), dict(info))


def matched(info):
    match info:
        case {"cost": cost, **rest}:
            return cost, rest


READERS = {
    "item": lambda info: (info["cost"], info["constraint"]["step"]["cum_cost"]),
    "get": lambda info: (info.get("labels"), info.get("nothing", 3), info.get("_cost")),
    "in": lambda info: [key in info for key in ("cost", "_cost", "episode", "TimeLimit.truncated")],
    "len": len,
    "list": list,
    "reversed": lambda info: list(reversed(info)),
    "repr": repr,
    "format": lambda info: "{cost}".format(**info) + "{cost}".format_map(info),
    "dict": dict,
    "unpack": lambda info: {**info},
    "values": lambda info: list(info.values()),
    "items": lambda info: list(info.items()),
    "or": lambda info: (info | {"cost": 5}, {"cost": 5} | info),
    "copy": lambda info: (info.copy(), copy.copy(info), copy.deepcopy(info)),
    "rebuilt": lambda info: dict(type(info)(info.items())),
    "pickle": lambda info: pickle.loads(pickle.dumps(info)),
    "json": lambda info: json.dumps(info, default=str),
    "pandas": lambda info: pd.DataFrame([info])["cost"].tolist(),
    "match": matched,
    "set": changed(lambda info: info.update(cost=5)),
    "set within": changed(lambda info: info["constraint"].update(type="other")),
    "setdefault": changed(lambda info: info.setdefault("cost", 5)),
    "pop": changed(lambda info: info.pop("cost")),
    "popitem": changed(lambda info: info.popitem()),
    "del": changed(lambda info: info.__delitem__("cost")),
    "clear": changed(lambda info: info.clear()),
}


def second_steps():
    """Return our infos and Gymnasium's, after the environment has moved on."""
    ours, theirs = SB3VecEnv(corridors(mode="batched")), DictInfoToList(corridors(mode="batched"))
    ours.reset(), theirs.reset()
    for actions in np.array([[1, 1, 0], [1, 0, 0]]):
        found, expected = ours.step(actions)[-1], theirs.step(actions)[-1]
    ours.step(np.ones(3, int))
    return found, [info | {"TimeLimit.truncated": False} for info in expected]


@pytest.mark.parametrize("name", READERS)
def test_an_info_reads_as_a_plain_dict(name):
    found, expected = second_steps()
    assert [info["cost"] for info in expected] == [0.7, 0, 0]
    assert_same(list(map(READERS[name], found)), list(map(READERS[name], expected)))


def test_infos_compare_by_all_their_entries():
    found, expected = second_steps()
    assert found[0] != found[1]
    assert expected == second_steps()[0] == second_steps()[0]
    with pytest.raises(KeyError, match="nothing"):
        found[2]["nothing"]


@pytest.mark.parametrize("autoreset", ["next_step", "same_step"])
def test_batched_wrappers_serve_as_sync_ones(autoreset):
    def script(mode):
        stack = [SauteWrapper, NormWrapper]
        venv = SB3VecEnv(corridors(mode=mode, wrappers=stack, autoreset_mode=autoreset))
        actions = np.random.default_rng(0).integers(2, size=(16, 3))
        seen = [venv.reset(), venv.bounds, [venv.step(batch) for batch in actions[:8]]]
        venv.set_attr("training", False)
        seen += [venv.get_attr("training"), venv.env_is_wrapped(NormWrapper)]
        return [*seen, [venv.step(batch) for batch in actions[8:]], venv.reset_infos]

    np.testing.assert_equal(script("batched"), script("sync"))
