import numpy as np
import pytest

from masa_like import CostBound, MasaLikeError, RiskBound, make_env, register_env
from masa_like.plugins.registry import ENVIRONMENTS
from tests.support import rollout

GRID = "masa_like.envs.tabular.colour_grid_world"
STILL = {"slip_prob": 0.0}


def test_every_function_may_be_a_reference():
    env = make_env(
        f"{GRID}:ColourGridWorld",
        {"type": "cmdp", "budget": 3, "cost_fn": f"{GRID}:cost_fn"},
        4,
        label_fn=f"{GRID}:label_fn",
        env_kwargs=STILL,
        wrappers=["masa_like.wrappers:OneHotObsWrapper"],
    )
    assert env.observation_space.shape == (81,)
    assert rollout(env, [2] * 4)[-1]["constraint"]["episode"] == {"cum_cost": 1, "satisfied": 1}


def test_named_constraints_as_data_also_in_the_registry(monkeypatch):
    monkeypatch.setattr(ENVIRONMENTS, "_entries", dict(ENVIRONMENTS._entries))
    rules = {
        "type": {"type": "cmdp", "budget": 0, "cost_fn": ["start"]},
        "blue": {"type": "ltl_safety", "formula": "G !blue", "alpha": 0.1},
    }
    register_env("grid_as_data", f"{GRID}:ColourGridWorld", horizon=2, constraint=rules)
    for env in (make_env("colour_grid_world", rules, 2), make_env("grid_as_data")):
        assert env.bounds == {"type": CostBound(0), "blue": RiskBound(0.1)}
        assert env.reset(seed=np.int64(0))[1]["constraints"]["type"]["step"]["cost"] == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"constraint": {"type": "cmdp", "budgit": 1}}, "Did you mean 'budget'"),
        ({"constraint": {"budget": 1}}, "'type': 'cmdp'"),
        ({"cost_fn": "blue"}, "module:name"),
        ({"label_fn": f"{GRID}:lable_fn"}, "Cannot load"),
    ],
)
def test_mistakes_in_plain_data_are_named(keywords, message):
    with pytest.raises(MasaLikeError, match=message):
        make_env("colour_grid_world", **keywords)
