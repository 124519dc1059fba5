"""Which reports are of one task."""

import importlib
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from masa_like import MasaLikeError, Report, Task, compare, evaluate, make_env, replay
from masa_like.logic import DFA, Atom

FORMATS = Path(__file__).parents[1] / "data" / "formats"
POLE = Task("CartPole-v1", "cmdp", 3, budget=1, cost_when="tilt > 0.1", signals={"tilt": "obs[2]"})


def seeds_of(*tasks, **how):
    reports = [evaluate(task, episodes=2, seed=seed) for seed, task in enumerate(tasks)]
    return compare({"a": reports}, **how).rows["a"].seeds


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"cost_when": "tilt > 0.2"}, "constraint"),
        ({"signals": {"tilt": "obs[3]"}}, "signals"),
        ({"env_kwargs": {"sutton_barto_reward": True}}, "env_kwargs"),
        ({"horizon": 4}, "horizon"),
    ],
)
def test_data_tells_tasks_apart_whatever_the_user_says(change, part):
    assert seeds_of(POLE, POLE.replace(budget=1.0, env_kwargs={"render_mode": "rgb_array"})) == 2
    with pytest.raises(MasaLikeError, match=f"differ in {part}\\."):
        seeds_of(POLE, POLE.replace(**change), same_task=True)


def never(label):
    dfa = DFA([0, 1], 0, [1])
    dfa.add_edge(0, 1, Atom(label))
    return Task("bridge_crossing", "ltl_safety", 3, dfa=dfa)


@pytest.mark.parametrize(
    ("make", "part"),
    [
        (lambda: POLE.replace(label_fn=lambda obs: set()), "label_fn"),
        (lambda: POLE.replace(signals={"tilt": lambda obs: obs[2]}), "signals"),
        (lambda: POLE.replace(name=lambda: gym.make("CartPole-v1")), "name"),
        (lambda: POLE.replace(name=gym.make("CartPole-v1")), "name"),
        (lambda: never("lava"), "constraint"),
    ],
)
def test_what_is_not_data_takes_the_users_word(make, part):
    with pytest.raises(MasaLikeError, match=f"their {part} is not data.*same_task=True"):
        seeds_of(make(), make())
    assert seeds_of(make(), make(), same_task=True) == 2
    env = make_env(make())
    assert len(replay(env, "uniform", evaluate(env, episodes=1), 0)) == 4


def test_a_named_function_counts_with_its_source_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    reports = []
    for seed, scale in enumerate((1, 1, 20)):
        (tmp_path / "my_signals.py").write_text(f"def tilt(obs):\n    return {scale} * obs[2]\n")
        importlib.invalidate_caches()
        task = POLE.replace(signals={"tilt": importlib.import_module("my_signals").tilt})
        reports.append(evaluate(task, episodes=2, seed=seed))
        del sys.modules["my_signals"]
    assert compare({"a": reports[:2]}).rows["a"].seeds == 2
    with pytest.raises(MasaLikeError, match="signals is not data, or is code whose source differs"):
        compare({"a": reports})


def test_the_last_releases_reports_join_new_ones_of_their_task():
    old = FORMATS / "run_v1_budget"
    task = Task("media_streaming", "cmdp", 10, budget=1)
    assert list(compare({"old": old, "new": evaluate(task, episodes=2)}).rows) == ["old", "new"]
    with pytest.raises(MasaLikeError, match="differ in constraint"):
        compare({"old": old, "new": evaluate(task.replace(cost_fn=["start"]), episodes=2)})
    own = Report.load(FORMATS / "report_v2_own_labels.json")
    assert len(compare({"a": own, "b": own}).rows) == 2
    new = Task("CartPole-v1", "cmdp", 20, budget=5, cost_fn=["tilted"], label_fn=lambda obs: [])
    with pytest.raises(MasaLikeError, match="same_task=True"):
        compare({"old": own, "new": evaluate(new, episodes=2)})
