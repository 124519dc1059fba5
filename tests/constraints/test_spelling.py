"""Labels that could never hold."""

from functools import partial

import pytest

from masa_like import FormulaError, UnknownNameError, make_constraint, make_env
from masa_like.reports.cautions import misspelt_costs

HAZARDS = ["green", "bleu"]
WEIGHTS = {"bleu": 2.0}


def any_of(names, labels):
    return float(any(name in labels for name in names))


class Charge:
    def __init__(self):
        self.names = {"bleu"}

    def __call__(self, labels):
        return float(len(self.names & labels))


@pytest.mark.parametrize(
    "cost_fn",
    [
        lambda labels: float(any(name in labels for name in HAZARDS)),
        lambda labels: sum(WEIGHTS.get(label, 0.0) for label in labels),
        lambda labels: any_of(HAZARDS, labels),
        lambda labels: float("bleu" in labels and "goal" in labels),
        lambda labels, *, bad="bleu": float(bad in labels),
        partial(any_of, ["bleu"]),
        Charge(),
        Charge().__call__,
    ],
)
def test_a_typo_in_a_cost_function_is_refused(cost_fn):
    with pytest.raises(UnknownNameError, match=r"'bleu'.*'blue'"):
        make_env("colour_grid_world", cost_fn=cost_fn)


def test_an_unrelated_string_is_no_typo():
    def cost(labels):
        """Goals."""
        weights = {"penalty": 1.0, "goals": 0.0}
        return weights["penalty"] * ("blue" in labels) + len(labels)

    assert make_env("colour_grid_world", cost_fn=cost).cost_fn is cost


def test_a_near_miss_of_a_label_that_occurred_is_a_doubt():
    rule = make_constraint("cmdp", budget=0, cost_fn=lambda labels: float("holes" in labels))
    (doubt,) = [*map(str, misspelt_costs(rule, frozenset({"hole"})))]
    assert "'holes'" in doubt
    assert not [*map(str, misspelt_costs(rule, frozenset({"hole", "holes"})))]


def keys_and_doors(obs, action):
    return {"key"} if action is None else {"door"}


def test_spots_joined_operator_is_refused_once_its_operand_occurs():
    formula, fixed = "G!(key & Xdoor)", r"G!\(key & X door\)"
    env = make_env("CartPole-v1", "ltl_safety", formula=formula, label_fn=keys_and_doors)
    env.reset()
    with pytest.raises(FormulaError, match=fixed):
        env.step(0)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bridge_crossing", {}),
        ("CartPole-v1", {"label_fn": keys_and_doors, "known_labels": ["lava"]}),
        ("CartPole-v1", {"label_fn": keys_and_doors, "signals": {"lava": "obs[0] > 1"}}),
    ],
)
@pytest.mark.parametrize("kind", ["ltl_safety", "ltlf"])
def test_or_at_once_where_the_operand_is_known(name, options, kind):
    with pytest.raises(FormulaError, match="G !X lava"):
        make_env(name, kind, formula="G !Xlava", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "G !Fire"},
        {"formula": 'G !"Xdoor"'},
        {"formula": "G !Xdoor", "known_labels": ["Xdoor", "door"]},
    ],
)
def test_a_label_may_start_like_an_operator(options):
    env = make_env("CartPole-v1", "ltl_safety", label_fn=keys_and_doors, **options)
    env.reset()
    assert env.step(0)[4]["cost"] == 0.0
