"""Tasks and comparisons that the tests of vector environments share."""

import gymnasium as gym
import numpy as np

from masa_like import (
    Constraint,
    Monitor,
    RiskBound,
    TabularEnv,
    TabularMDP,
    make_constraint,
    make_vec_env,
)

AUTORESETS = ["next_step", "same_step", "disabled"]


def corridor(start=0):
    """Action 1 moves on and pays 1, action 0 stays. State 2 is bad, and 3 is bad and terminal."""
    rows = [(s, a, s + a, 1.0, a) for s in range(3) for a in range(2)]
    labels = {"bad": [2, 3], "good": [1]}
    return TabularEnv(TabularMDP.from_transitions(rows, initial=start, terminal=[3], labels=labels))


def seven_tenths(labels):
    return 0.7 if "bad" in labels else 0


def corridors(num_envs=3, horizon=5, **keywords):
    options = {"cost_fn": seven_tenths, "budget": 1.0} | keywords
    return make_vec_env(corridor, "cmdp", horizon, num_envs=num_envs, **options)


class LongestRun(Monitor):
    """A plugin's monitor with a tuple for a memory. It charges more as a run of `bad` grows."""

    def initial(self):
        return 0, 0

    def start(self, labels, info):
        return (int("bad" in labels),) * 2, 0.25

    def step(self, memory, labels, info):
        run = memory[0] + 1 if "bad" in labels else 0
        return (run, max(run, memory[1])), 0.1 * run

    def satisfied(self, memory):
        return memory[1] < 2

    def metrics(self, memory):
        return {"longest": memory[1]}


def constraints():
    """Return every kind of constraint over the labels `bad` and `good`, alone and together."""
    follow = "G(bad -> F[1:2] good)"
    single = {
        "cmdp": make_constraint("cmdp", cost_fn=seven_tenths, budget=1.4),
        "prob": make_constraint("prob", cost_fn=seven_tenths, alpha=0.25),
        "reach_avoid": make_constraint("reach_avoid", reach_label="good", avoid_label="bad"),
        "pctl_cost": make_constraint("pctl", cost_fn=seven_tenths, alpha=0.1),
        "pctl_until": make_constraint("pctl", formula='P>=0.5 [ !"bad" U<=3 "good" ]'),
        "pctl_always": make_constraint("pctl", formula='P>=0.5 [ G !"bad" ]'),
        "ltl": make_constraint("ltl_safety", formula=follow),
        "ltl_sticky": make_constraint("ltl_safety", formula="G !bad", sticky_cost=True),
        "plugin": Constraint(LongestRun(), RiskBound(0.1)),
    }
    shown = {
        f"ltl_{kind}": make_constraint("ltl_safety", formula=follow, obs_type=kind)
        for kind in ("box", "dict", "none")
    }
    return {
        **single,
        **shown,
        "all": single,
        "joint_of_one": {"self": single["prob"]},
        "one_automaton": {"cost": single["cmdp"], "episode": shown["ltl_box"]},
    }


def play(envs, actions, seed=0, options=None):
    """Return the result of every call, resetting by mask where autoreset is disabled."""
    results = [envs.reset(seed=seed, options=options)]
    by_hand = envs.metadata["autoreset_mode"] is gym.vector.AutoresetMode.DISABLED
    for batch in actions:
        results.append(envs.step(batch))
        if by_hand and (ended := results[-1][2] | results[-1][3]).any():
            results.append(envs.reset(options={"reset_mask": ended}))
    return results


def assert_same(found, expected, where="results"):
    """Compare types, dtypes, keys and values, filler included."""
    assert type(found) is type(expected), where
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), where
        for key in expected:
            assert_same(found[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, list | tuple):
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{where}[{at}]")
    elif isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), where
        if expected.dtype == object:
            assert_same(found.tolist(), expected.tolist(), where)
        else:
            assert found.tolist() == expected.tolist(), where
    else:
        assert found == expected, where
