import numpy as np

from masa_like import TabularMDP
from masa_like.solvers.matrix import transition_matrix
from tests.support import random_model


def test_the_matrix_holds_the_transitions_without_copying_them():
    model = random_model(3, n_states=6, n_actions=3)
    expected = np.zeros((18, 6))
    for state, action, successor, chance, _ in model.transitions():
        expected[state * 3 + action, successor] += chance
    matrix = transition_matrix(model)
    assert (matrix.toarray() == expected).all()
    assert np.shares_memory(matrix.data, model._probabilities)
    assert np.shares_memory(matrix.indices, model._successors)


def test_a_successor_with_two_rewards_is_summed_and_the_model_is_unchanged():
    rows = [(0, 0, 0, 0.5, 0.0), (0, 0, 1, 0.25, 0.0), (0, 0, 1, 0.25, 1.0), (1, 0, 1, 1.0, 0.0)]
    model = TabularMDP.from_transitions(rows, initial=0)
    assert transition_matrix(model).data.tolist() == [0.5, 0.5, 1.0]
    assert list(model.transitions()) == rows
