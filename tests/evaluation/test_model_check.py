import re
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.sparse import coo_array

from masa_like import (
    LabelCost,
    LimitError,
    MasaLikeError,
    NoModelError,
    TabularEnv,
    TabularMDP,
    export_model,
    make_env,
    model_check,
    verify,
)
from tests.reference import cases, model_file
from tests.support import random_model

seeds = st.integers(0, 10**6)
benchmark = cache(make_env)


def env_of(model):
    return make_env(TabularEnv(model), "cmdp", 1, cost_fn=lambda labels: 0, budget=0)


@pytest.mark.parametrize("case", cases("pctl_values"), ids=lambda c: f"{c['env']} {c['query']}")
def test_the_reference_values(case):
    value = model_check(benchmark(case["env"]), case["query"], case.get("policy"))
    assert abs(value - case["value"]) <= 1e-9


class Dense:
    """A small model, on which every memoryless policy and every path can be tried."""

    def __init__(self, seed):
        self.model = model = random_model(seed, n_states=5)
        self.chances = np.zeros((5, 2, 5))
        for state, action, successor, chance, _ in model.transitions():
            self.chances[state, action, successor] += chance
        self.bad, self.good = (
            np.array([label in model.labels_of(state) for state in range(5)])
            for label in ("bad", "good")
        )

    def until_under(self, policy, left, right):
        chain = np.einsum("sa,sat->st", policy, self.chances)
        hopeful = right.copy()
        for _ in range(5):
            hopeful |= left & (chain @ hopeful > 0)
        moving = (hopeful & ~right)[:, None] * chain
        return np.linalg.solve(np.eye(5) - moving, right.astype(float))

    def until(self, pick, left, right):
        policies = (np.eye(2)[list(each)] for each in product(range(2), repeat=5))
        return pick([self.until_under(each, left, right) for each in policies], axis=0)

    def over_paths(self, pick, event, steps, path):
        if len(path) > steps:
            return float(event(path))
        rows = self.chances[path[-1]]
        after = [
            self.over_paths(pick, event, steps, [*path, s]) if rows[:, s].any() else 0
            for s in range(5)
        ]
        return pick(rows @ after)

    def check(self, query, values, policy=None):
        found = model_check(env_of(self.model), query, policy)
        assert found == pytest.approx(self.model.initial @ values, abs=1e-9)


@given(seeds)
def test_unbounded_paths_against_every_policy(seed):
    m, anywhere = Dense(seed), np.ones(5, bool)
    for name, pick, opposite in (("min", np.min, np.max), ("max", np.max, np.min)):
        m.check(f'P{name}=? [ !"bad" U "good" ]', m.until(pick, ~m.bad, m.good))
        m.check(f'P{name}=? [ F "bad" ]', m.until(pick, anywhere, m.bad))
        m.check(f'P{name}=? [ G !"bad" ]', 1 - m.until(opposite, anywhere, m.bad))
    policy = np.random.default_rng(seed).dirichlet([1, 1], 5)
    for form in (policy, policy.__getitem__):
        m.check('P=? [ !"bad" U "good" ]', m.until_under(policy, ~m.bad, m.good), form)


@given(seeds)
def test_bounded_paths_against_every_path(seed):
    m = Dense(seed)
    events = {
        'X "bad"': lambda p: m.bad[p[1]],
        'F<=0 "bad"': lambda p: m.bad[p[0]],
        'F[2,3] "bad"': lambda p: m.bad[p[2:]].any(),
        'G<=3 !"bad" | "good"': lambda p: (~m.bad | m.good)[p].all(),
        '!"bad" U[1,3] "good"': lambda p: any(m.good[p[t]] > m.bad[p[:t]].any() for t in (1, 2, 3)),
    }
    for (path, event), pick in product(events.items(), (min, max)):
        values = [m.over_paths(pick, event, 3, [start]) for start in range(5)]
        m.check(f"P{pick.__name__}=? [ {path} ]", values)


@given(seeds)
def test_a_nested_bound_must_hold_for_every_policy_unless_it_says_otherwise(seed):
    m, anywhere = Dense(seed), np.ones(5, bool)
    least, most = (m.until(pick, anywhere, m.bad) for pick in (np.min, np.max))
    inner = {"P<=0.6": most <= 0.6, "P>0.3": least > 0.3, "Pmin<0.6": least < 0.6}
    inner |= {"P>=1": least > 1 - 1e-12, "Pmax>0": most > 1e-12}
    for bound, target in inner.items():
        m.check(f'Pmax=? [ !"good" U {bound} [ F "bad" ] ]', m.until(np.max, ~m.good, target))
        every_start = target[m.model.initial > 0].all()
        assert model_check(env_of(m.model), f'{bound} [ F "bad" ]') == every_start


def test_a_chain_on_which_value_iteration_stops_too_soon():
    # Haddad and Monmege (2014): each side is walked to its end, or falls back to the middle.
    n, rows = 60, [(0, 0, 1, 0.7, 0), (0, 0, 61, 0.3, 0)]
    for state in (*range(1, n), *range(n + 1, 2 * n)):
        rows += [(state, 0, state + 1, 0.5, 0), (state, 0, 0, 0.5, 0)]
    model = TabularMDP.from_transitions(rows, initial=0, terminal=[n, 2 * n], labels={"left": [n]})
    assert model_check(env_of(model), 'P=? [ F "left" ]') == pytest.approx(0.7, abs=1e-9)


def test_a_gamblers_ruin_too_large_for_dense_or_exact_methods():
    n, start = 6000, 40
    rows = [
        (state, action, state + move, chance, 0)
        for state in range(1, n)
        for action, win in enumerate((0.5, 0.501))
        for move, chance in ((1, win), (-1, 1 - win))
    ]
    model = TabularMDP.from_transitions(rows, initial=start, terminal=[0, n], labels={"rich": [n]})
    odds = Fraction(499, 501)
    least, most = start / n, float((1 - odds**start) / (1 - odds**n))
    assert model_check(env_of(model), 'Pmin=? [ F "rich" ]') == pytest.approx(least, abs=1e-9)
    assert model_check(env_of(model), 'Pmax=? [ F "rich" ]') == pytest.approx(most, abs=1e-9)


def test_a_users_grid_against_a_linear_program():
    cells = np.random.default_rng(0).choice(list("..........#L"), (20, 20))
    cells[0, :2], cells[-1, -2:] = list("S."), list(".T")
    layout = "\n".join(map("".join, cells))
    env = make_env("grid_world", env_kwargs={"layout": layout, "slip_prob": 0.1})
    state, action, successor, chance, _ = np.array(list(env.unwrapped.model.transitions())).T
    steps = coo_array((chance, ((5 * state + action).astype(int), successor.astype(int))))
    bounds = [(float(cell == "T"), 1) for cell in cells.ravel()]
    rises = steps.toarray() - np.eye(400).repeat(5, axis=0)
    expected = linprog(np.ones(400), rises, np.zeros(2000), bounds=bounds).x[0]
    assert 0.1 < expected < 0.99
    assert model_check(env, 'Pmax=? [ F "goal" ]') == pytest.approx(expected, abs=1e-6)


def test_frozen_lake_has_its_known_optimum():
    goal = LabelCost("goal")
    env = make_env(
        "FrozenLake-v1",
        "cmdp",
        label_fn=lambda s: {"goal"} if s == 15 else (),
        cost_fn=goal,
        budget=1,
    )
    assert model_check(env, 'Pmax=? [ F "goal" ]') == pytest.approx(14 / 17, abs=1e-9)


def test_a_policy_that_sees_an_automaton():
    env = make_env("colour_grid_world", "ltl_safety", 60, formula="G(purple -> G !blue)")
    policy = np.random.default_rng(0).dirichlet(np.ones(5), env.observation_space.n)
    # The goal pays 1 and ends the episode, so the return is the chance of reaching it.
    expected = verify(env, policy).expected_return.value
    assert model_check(env, 'P=? [ F<=60 "goal" ]', policy) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("query", "policy", "cause"),
    [
        ('Pmax=? [ F "lvaa" ]', None, "mean 'lava'"),
        ('P=? [ F "lava" ]', None, "needs a policy"),
        ('Pmax=? [ F "lava" ]', "uniform", "a policy was given"),
        ('"lava"', None, "has no P"),
        ('Pmax=? [ F Pmax=? [ F "lava" ] ]', None, "outermost"),
        ('P=? [ F "lava" ]', np.full((400, 400, 5), 0.2), "steps"),
        ('P=? [ F "lava" ]', lambda obs: np.random.randint(5), "random"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes(query, policy, cause):
    with pytest.raises(MasaLikeError, match=cause):
        model_check(benchmark("bridge_crossing"), query, policy)


def test_past_the_limit_or_without_a_model_it_refuses():
    with pytest.raises(LimitError, match="past the limit"):
        model_check(benchmark("bridge_crossing"), 'Pmax=? [ F<=500000 "lava" ]')
    with pytest.raises(NoModelError, match="evaluate"):
        model_check(make_env("cartpole"), 'Pmax=? [ F "tilted" ]')


def test_the_export_holds_the_reference_model(tmp_path):
    name = "colour_bomb_grid_world_v2"
    export_model(benchmark(name), tmp_path / "model.drn")
    body = (tmp_path / "model.drn").read_text().split("@model\n")[1]
    chances, starts, labels = {}, {}, {}
    for line in body.splitlines():
        words = line.split()
        if words[0] == "state":
            state = int(words[1])
            if "init" in words:
                starts[state] = float(words[3].rstrip("]"))
            for label in re.findall(r'"(.*?)"', line):
                labels.setdefault(label, []).append(state)
        elif words[0] == "action":
            action = int(words[1])
        else:
            chances[state, action, int(words[0])] = float(words[2])
    expected = model_file(name)
    assert chances == pytest.approx({tuple(row[:3]): row[3] for row in expected["transitions"]})
    assert starts == pytest.approx(dict(expected["initial"]))
    assert labels == expected["labels"]


def test_a_query_may_compare_the_observation():
    env = make_env("colour_grid_world")
    assert model_check(env, "Pmax=? [ F<=18 obs == 80 ]") == model_check(
        env, 'Pmax=? [ F<=18 "goal" ]'
    )
