import copy
import dataclasses
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masa_like import InvalidValueError, MasaLikeError, TabularMDP
from masa_like.models.from_outcomes import from_outcomes
from masa_like.models.labelling import Labelling
from tests.support import random_model

COIN = [(0, 0, 0, 0.75, 0.0), (0, 0, 1, 0.25, 1.0)]


def coin(rows=COIN, **changes):
    return TabularMDP.from_transitions(rows, **{"initial": 0, "terminal": [1]} | changes)


def test_rows_are_sorted_and_merged_but_rewards_stay_apart():
    rows = [(0, 0, 1, 0.25, 1), (0, 0, 0, 0.25, 0), (0, 0, 1, 0.25, 1), (0, 0, 1, 0.25, -1)]
    assert list(coin(iter([*rows, (0, 0, 0, 0.0, 7)])).transitions()) == [
        (0, 0, 0, 0.25, 0.0),
        (0, 0, 1, 0.25, -1.0),
        (0, 0, 1, 0.5, 1.0),
        (1, 0, 1, 1.0, 0.0),
    ]


def test_a_terminal_state_loops_whatever_its_rows_say():
    assert list(coin([*COIN, (1, 0, 0, 1.0, 5.0)]).transitions())[-1] == (1, 0, 1, 1.0, 0.0)


def test_labels_may_overlap_or_hold_nowhere():
    model = coin(labels={"a": [0, 1], "b": np.array([1]), "unused": []})
    assert [model.labels_of(state) for state in range(2)] == [{"a"}, {"a", "b"}]
    assert model.label_names == {"a", "b", "unused"}
    assert model._labelling.holds("b").tolist() == [False, True]


@pytest.mark.parametrize("state", [-1, 2, 0.5])
def test_labels_of_refuses_what_is_no_state(state):
    with pytest.raises(InvalidValueError, match="state"):
        coin().labels_of(state)


def test_single_precision_rows_are_scaled_to_one():
    third = float(np.float32(1 / 3))
    model = coin([(0, 0, 0, third, reward) for reward in range(3)], terminal=[])
    assert sum(row[3] for row in model.transitions()) == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rows": [*COIN, (0, 1, 1, 0.9, 0)]}, "state 0, action 1 sum to 0.9"),
        ({"n_actions": 2}, "state 0, action 1 sum to 0,"),
        ({"terminal": []}, "state 1, action 0 sum to 0,"),
        ({"rows": [(0, 0, 0, 1.5, 0), (0, 0, 1, -0.5, 0)]}, "State 0, action 0 has the negative"),
        ({"rows": [(0, 0, 1, np.nan, 0)]}, "finite numbers"),
        ({"rows": [(0, 0, 1, 1, np.inf)]}, "finite numbers"),
        ({"rows": [(0, 0, 1, 1)]}, "probability, reward"),
        ({"rows": []}, "one or more rows"),
        ({"rows": [(0, 0, 1.5, 1, 0)]}, "next state 1.5"),
        ({"rows": [*COIN, (0, 0, -1, 0, 0)]}, "next state -1"),
        ({"n_states": 1}, "next state 1"),
        ({"initial": 1}, "both a start and terminal"),
        ({"initial": 2}, "initial names state 2"),
        ({"initial": {0: 0.5}}, "sum to 0.5"),
        ({"initial": [1.0, 0.0]}, "state, probability"),
        ({"terminal": [False, True]}, "state numbers"),
        ({"terminal": 1}, "state numbers"),
        ({"terminal": None}, "state numbers"),
        ({"labels": {"lava": [2]}}, "'lava' names state 2"),
        ({"labels": {"lava": [False, True]}}, "state numbers"),
        ({"labels": {1: ["lava"]}}, "each label to its states"),
        ({"labels": [set(), {"lava"}]}, "each label to its states"),
    ],
)
def test_a_bad_model_names_the_cause(changes, message):
    with pytest.raises(MasaLikeError, match=message):
        coin(**changes)


def test_a_model_is_immutable_also_after_pickling():
    model = random_model(0)
    assert copy.deepcopy(model) is model
    restored = pickle.loads(pickle.dumps(model))
    assert list(restored.transitions()) == list(model.transitions())
    for each in (model, restored):
        with pytest.raises(dataclasses.FrozenInstanceError):
            each.n_actions = 3
        for array in (each.initial, each.terminal, each._probabilities, each._rewards):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


@given(st.integers(0, 2**32), st.booleans())
def test_slots_add_up_as_in_a_plain_loop(seed, shared):
    rng = np.random.default_rng(seed)
    successors = rng.integers(4, size=(4, 1 if shared else 2, 3))
    chances = rng.multinomial(4, [1 / 3] * 3, size=(4, 2)) / 4
    entry, extra = rng.integers(3, size=4).astype(float), (0.0, -0.5)
    expected = Counter({(3, action, 3, 0.0): 1.0 for action in range(2)})
    for state, action, slot in np.ndindex(3, 2, 3):
        successor = successors[state, 0 if shared else action, slot]
        reward = entry[successor] + extra[action]
        expected[state, action, successor, reward] += chances[state, action, slot]
    model = from_outcomes(
        successors,
        chances,
        starts=np.arange(4) < 2,
        terminal=np.arange(4) == 3,
        labelling=Labelling([frozenset()] * 4),
        entry_rewards=entry,
        action_rewards=extra,
    )
    rows = [(s, a, t, p, r) for (s, a, t, r), p in sorted(expected.items()) if p]
    assert list(model.transitions()) == rows
    assert model.initial.tolist() == [0.5, 0.5, 0, 0]
