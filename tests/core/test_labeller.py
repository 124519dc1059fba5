from masa_like import LabelCost, least_risk, make_env, solve, verify

CORRIDOR = {"env_kwargs": {"layout": "S.T"}, "cost_fn": LabelCost("hot"), "budget": 0}


def test_label_fn_is_tabulated_once_for_a_task():
    calls = []

    def label_fn(state):
        calls.append(state)
        return {"hot"} if state == 1 else set()

    env = make_env("grid_world", "cmdp", 3, label_fn=label_fn, **CORRIDOR, shield=0)
    calls.clear()
    least_risk(env), solve(env)
    assert calls == []


def test_a_table_does_not_outlive_a_change_to_what_label_fn_reads():
    hot = {2}
    env = make_env(
        "grid_world", "cmdp", 1, label_fn=lambda s: {"hot"} if s in hot else set(), **CORRIDOR
    )
    assert verify(env, [1, 1, 1]).expected_cost.value == 0
    hot.add(1)
    assert verify(env, [1, 1, 1]).expected_cost.value == 1
