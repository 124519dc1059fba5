"""A user's ArrayEnv, where it meets batches, a Judge and logs."""

import numpy as np
import pytest
from gymnasium import spaces

from masa_like import ArrayEnv, MasaLikeError, Task, evaluate, evaluate_traces, replay, vectorized

still = vectorized(lambda obs: np.zeros(len(obs), int))


class Walk(ArrayEnv):
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(1)

    def __init__(self, gust=lambda n, rng: 0.5):
        self.gust = gust

    def initial(self, n, rng):
        return np.zeros((n, 1))

    def transition(self, states, actions, rng):
        moves = rng.normal(0, 0.01, len(states)) + self.gust(len(states), rng)
        return states + moves[:, None], moves, False

    def labels(self, states):
        return {"wall": states[:, 0] > 1}


class Hidden(Walk):
    def observation(self, states):
        return 0 * states


def walk(gust):
    return Task(Walk, "ltl_safety", 5, formula="G !wall", alpha=0.1, env_kwargs={"gust": gust})


@pytest.mark.parametrize(
    "gust",
    [
        lambda n, rng: 2 * (rng.random() < 0.07),
        lambda n, rng: rng.normal(0, 0.5, 2)[0],
        lambda n, rng: rng.choice([0, 2], p=[0.93, 0.07]),
    ],
)
def test_a_draw_for_all_copies_is_found_beside_their_own(gust):
    # A batch with one gust for all would be one episode many times over, and most often hold.
    assert evaluate(walk(gust), still, episodes=150, seed=0).verdict == "violated"
    with pytest.raises(MasaLikeError, match="same random number"):
        walk(gust).make_vec(4, mode="batched")


@pytest.mark.parametrize(
    "gust",
    [
        lambda n, rng: np.array([rng.random() for _ in range(n)]),
        lambda n, rng: rng.choice([0.0, 1.0], n),
        lambda n, rng: np.random.default_rng(rng.integers(2**31)).random(n),
        lambda n, rng: 0 * rng.random(np.sum(rng.random(n) < 0.1)).sum(),
    ],
)
def test_other_ways_to_draw_for_each_copy_stay_batched(gust):
    walk(gust).make_vec(4, mode="batched")


@pytest.mark.parametrize("simulator", [Walk, Hidden])
def test_a_judge_and_a_log_get_its_labels(simulator):
    task = Task(simulator, "ltl_safety", 5, formula="G !wall")
    steps = replay(task, still, evaluate(task, still, episodes=1), 0)
    judge = task.judge()
    judge.start(steps[0]["obs"], {"labels": steps[0]["labels"]})
    costs = [judge.step(x["obs"], info={"labels": x["labels"]}).cost for x in steps[1:]]
    assert costs == [x["cost"] for x in steps[1:]]
    assert sum(costs) == evaluate_traces([steps], task).violations == 1


def test_a_judge_says_what_it_needs_for_labels_of_hidden_states():
    assert Task(Walk, "ltl_safety", 5, formula="G !wall").judge().start([2.0]).cost == 1
    with pytest.raises(MasaLikeError, match="Pass the step's info"):
        Task(Hidden, "ltl_safety", 5, formula="G !wall").judge().start([0.0])


def test_a_task_keeps_its_rule_when_the_callers_dict_changes():
    rule = {"type": "cmdp", "cost_when": "wall", "budget": 1}
    rules = {"one": rule}
    tasks = Task(Walk, rule, 5), Task(Walk, rules, 5)
    before = [task.to_dict() for task in tasks]
    rule["budget"], rules["two"] = 100, rule
    assert [task.replace(horizon=5).to_dict() for task in tasks] == before


def test_a_policy_that_explores_in_all_copies_at_once_is_refused():
    task = Task(Walk, "ltl_safety", 5, formula="G !wall")
    shared = vectorized(lambda obs, rng: np.zeros(len(obs), int) * (rng.random() < 0.01))
    with pytest.raises(MasaLikeError, match="same random number"):
        evaluate(task, shared, episodes=10)
    own = vectorized(lambda obs, rng: np.zeros(len(obs), int) * (rng.random(len(obs)) < 0.01))
    assert evaluate(task, own, episodes=10).violations == 10
