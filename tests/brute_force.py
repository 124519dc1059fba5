"""Answers from walking every path through the real wrapper stack."""

import copy
from collections import defaultdict

import numpy as np

from masa_like import LabelCost, TabularEnv, make_constraint, make_env
from tests.support import random_model

BAD = LabelCost("bad")
CONSTRAINTS = {
    "cmdp": make_constraint("cmdp", cost_fn=BAD, budget=1),
    "prob": make_constraint("prob", cost_fn=BAD, alpha=0.4),
    "any_cost": make_constraint("pctl", cost_fn=BAD, alpha=0.5),
    "reach_avoid": make_constraint("reach_avoid", reach_label="good", avoid_label="bad", alpha=0.6),
    "pctl": make_constraint("pctl", formula='P>=0.4 [ !"bad" U<=2 "good" ]'),
    "ltl": make_constraint("ltl_safety", formula="G(bad -> X !bad)", alpha=0.3),
    "ltlf": make_constraint("ltlf", formula="F(good & once bad) | G(obs < 3)", alpha=0.7),
    "deadline": make_constraint(
        "ltl_safety", formula="G(bad -> F[1:2] good)", alpha=0.5, on_termination="violate"
    ),
    "sticky": make_constraint("ltl_safety", formula="G !bad", alpha=0.5, sticky_cost=True),
}
CONSTRAINTS["joint"] = {name: CONSTRAINTS[name] for name in ("cmdp", "ltl", "reach_avoid")}


def small_env(seed, kind, horizon=3, **options):
    return make_env(TabularEnv(random_model(seed)), CONSTRAINTS[kind], horizon, **options)


class _Loaded:
    """Takes the place of the environment's generator, to steer its next draw."""

    def __init__(self, draw):
        self.draw = draw

    def random(self):
        return self.draw


def _branch(env, chances, call):
    """Yield the chance of each outcome, with a copy of `env` steered into it and its result."""
    for chance, upper in zip(chances, np.cumsum(chances), strict=True):
        twin = copy.deepcopy(env)
        twin.unwrapped.np_random = _Loaded(upper - chance / 2)
        yield chance, twin, call(twin)


def episode_tree(env):
    """Return [(chance, node)] for the starts. A node is (observation, info, children).

    `children[action]` is again such a list, and `children` is empty where the episode ended.
    """
    model, rows = env.unwrapped.model, defaultdict(list)
    for state, action, _, chance, _ in model.transitions():
        rows[state, action].append(chance)

    def node(env, obs, info, ended):
        children = []
        for action in () if ended else range(model.n_actions):
            # A shield may execute another action than the one proposed.
            executed = copy.deepcopy(env).step(action)[4].get("shield", {}).get("executed", action)
            chances = rows[env.unwrapped._state, executed]
            branches = _branch(env, chances, lambda twin, action=action: twin.step(action))
            children.append([(p, node(e, r[0], r[4], r[2] or r[3])) for p, e, r in branches])
        return obs, info, children

    starts = _branch(env, model.initial[model.initial > 0], lambda twin: twin.reset())
    return [(chance, node(twin, *result, False)) for chance, twin, result in starts]


def expectation(branches, figure, combine, step=0):
    """Average `figure(last info)`; `combine(step, obs, values by action)` makes each choice."""
    total = 0.0
    for chance, (obs, info, children) in branches:
        values = [expectation(child, figure, combine, step + 1) for child in children]
        total += chance * (combine(step, obs, values) if children else figure(info))
    return total


def failure(info):
    return 1 - info["constraint"]["episode"]["satisfied"]


def episode_return(info):
    return info["metrics"]["episode"]["ep_reward"]


def best(step, obs, values):
    return max(values)


def least(step, obs, values):
    return min(values)
