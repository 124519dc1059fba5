import sys
from types import ModuleType

import pytest

from masa_like import LabelCost, evaluate, make_constraint, make_env, solve, verify

CORRIDOR = {"env_kwargs": {"layout": "S.T"}, "cost_fn": LabelCost("hot"), "budget": 0}
RIGHT = [1, 1, 1]
HOT = 2
config = ModuleType("config")


def test_label_fn_is_tabulated_once_for_each_analysis():
    calls = []

    def label_fn(state):
        calls.append(state)
        return {"hot"} if state == 1 else set()

    rules = {name: make_constraint("ltl_safety", formula="G !hot") for name in "abc"}
    one_table = [0, 1, 2, 2, 1, 0]  # The second pass checks that the answers repeat.
    make_env("grid_world", rules, 3, label_fn=label_fn, env_kwargs=CORRIDOR["env_kwargs"])
    assert calls == one_table
    env = make_env("grid_world", "cmdp", 3, label_fn=label_fn, **CORRIDOR)
    calls.clear()
    solve(env)
    assert calls == one_table


def test_a_table_does_not_outlive_a_change_to_what_label_fn_reads():
    hot = {2}
    env = make_env(
        "grid_world", "cmdp", 1, label_fn=lambda s: {"hot"} if s in hot else set(), **CORRIDOR
    )
    assert verify(env, RIGHT).expected_cost.value == 0
    hot.add(1)
    assert verify(env, RIGHT).expected_cost.value == 1


class Sensor:
    def labels(self, state):
        return {"hot"} if state == HOT else set()


def costs_of_one_step(env):
    sampled = evaluate(env, RIGHT, episodes=2).expected_cost.value
    env.reset()
    return env.step(1)[-1]["cost"], sampled, verify(env, RIGHT).expected_cost.value


@pytest.mark.parametrize(
    "functions",
    [
        {"label_fn": lambda state: (name for name in ["hot"] if state == HOT)},
        {"label_fn": lambda state: {"hot"} if state == config.DANGER else set()},
        {"label_fn": Sensor().labels},
        {"label_fn": lambda state: Sensor().labels(state)},
        {"label_fn": lambda state: {str(state)}, "cost_fn": lambda labels: str(HOT) in labels},
    ],
    ids=["generator", "module", "method", "helper", "cost_fn"],
)
def test_steps_and_analyses_follow_whatever_a_function_reads(functions, monkeypatch):
    monkeypatch.setitem(sys.modules, "config", config)
    config.DANGER = 2
    env = make_env("grid_world", "cmdp", 1, **CORRIDOR | functions)
    assert costs_of_one_step(env) == (0, 0, 0)
    config.DANGER = 1
    monkeypatch.setitem(globals(), "HOT", 1)
    assert costs_of_one_step(env) == (1, 1, 1)
