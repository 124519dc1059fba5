import tracemalloc

import pytest

from masa_like import MasaLikeError, TabularMDP

ROW = (0, 0, 1, 1.0, 0.0)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([ROW], {"n_actions": 10**9}, "state 0, action 1 sum to 0"),
        ([ROW], {"n_states": 10**9}, "state 2, action 0 sum to 0"),
        ([ROW], {"n_states": 10**9, "n_actions": 10**9}, "state 0, action 1 sum to 0"),
        ([ROW, (0, 10**9, 1, 1.0, 0.0)], {}, "state 0, action 1 sum to 0"),
        ([(0, 0, 10**9, 1.0, 0.0)], {}, "state 2, action 0 sum to 0"),
        ([(0, 0, 1e300, 1.0, 0.0)], {}, "states, past the limit"),
        ([(0, 0, 10**400, 1.0, 0.0)], {}, "finite numbers"),
        ([ROW], {"n_actions": 10**30}, "actions, past the limit"),
        ([ROW], {"n_states": 10**9, "terminal": range(1, 10**9)}, "past the limit"),
        ([ROW], {"n_actions": 10**9, "terminal": [0, 1]}, "limit on their product"),
    ],
)
def test_a_huge_count_is_refused_without_being_allocated(rows, options, message):
    tracemalloc.start()
    try:
        with pytest.raises(MasaLikeError, match=message):
            TabularMDP.from_transitions(rows, **{"initial": 0, "terminal": [1]} | options)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_many_actions_are_fine_when_they_have_rows():
    rows = [(0, action, 1, 1.0, float(action)) for action in range(30_000)]
    model = TabularMDP.from_transitions(rows[::-1], initial=0, terminal=[1])
    loops = [(1, action, 1, 1.0, 0.0) for action in range(30_000)]
    assert list(model.transitions()) == rows + loops
