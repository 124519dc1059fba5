"""Which reports are of one task."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import pytest

from masa_like import MasaLikeError, compare, evaluate, make_env
from masa_like.evaluation import replay
from masa_like.evaluation._provenance import text_of
from masa_like.logic import DFA, Atom
from masa_like.reports.identity import task_differences

IMPORTS = "import argparse, functools, itertools, numpy as np\n"
# Each defines f, with the threshold LIMIT. SEED is no part of the task.
FUNCTIONS = [
    "f = lambda x: x > LIMIT",
    "f = (lambda limit: lambda x: x > limit)(LIMIT)",
    "f = lambda x, limit=LIMIT: x > limit",
    "f = lambda x, *, limit=LIMIT: x > limit",
    "f = functools.partial(lambda limit, x: x > limit, LIMIT)",
    "f = functools.partial(lambda x, g: g(x), g=lambda x: x > LIMIT)",
    "limit = LIMIT\ndef f(x): return any(y > limit for y in [x])",
    "def g(x): return x > LIMIT\ndef f(x): return g(x) if x else f(1)",
    "@functools.cache\ndef f(x): return x > LIMIT",
    "a = np.zeros(5000); a[2500] = LIMIT\nf = lambda x: x > a.max()",
    "s = {'a', 'b', 'c', LIMIT}\nf = lambda x: x in s or x in {'d', 'e', 'f'}",
    "a = argparse.Namespace(limit=LIMIT, seed=SEED)\nf = lambda x: x > a.limit",
    "a = argparse.Namespace(limit=LIMIT, seed=SEED)\ng = lambda b: b.limit\nf = lambda x: g(a)",
    "c = {'limit': LIMIT, 'seed': SEED}\nf = lambda x: x > c['limit']",
    "c = {'a': 1, 'b': LIMIT}\nf = lambda x: c['a'] + c.get(x, 0)",
    "r = range(int(10 * LIMIT))\nf = lambda x: x in r",
    "class C:\n limit = LIMIT\nf = lambda x: x > C.limit",
    "class C:\n def __call__(s, x): s.n += 1; return x > s.t\nf = C(); f.t = LIMIT; f.n = SEED",
    "class C:\n __slots__ = 't'\n def g(s, x): return x > s.t\nc = C(); c.t = LIMIT; f = c.g",
    "n = SEED\ndef f(x):\n global n\n n += 1\n return x > LIMIT",
    "log, t = [SEED], [LIMIT]\ndef f(x): log.append(x); return x > t[0]",
    "memo, t = {0: SEED}, {0: LIMIT}\ndef f(x): memo[x] = x > t[0]; return memo[x]",
    "n = itertools.count(SEED); r = np.random.default_rng(SEED)\n"
    "f = lambda x: next(n) * r.random() > LIMIT",
]


def source_of(code, limit=0.1, seed=0):
    return IMPORTS + code.replace("LIMIT", str(limit)).replace("SEED", str(seed))


def defined(code, limit=0.1, seed=0):
    scope = {"__name__": "mine"}
    exec(source_of(code, limit, seed), scope)
    return scope["f"]


@pytest.mark.parametrize("code", FUNCTIONS)
def test_a_function_is_known_by_its_threshold_and_not_by_its_state(code):
    used = defined(code, seed=1)
    used(3)
    assert text_of(defined(code)) == text_of(used) != text_of(defined(code, limit=0.2))


def test_a_function_is_known_by_its_code_and_not_by_its_place():
    above = text_of(defined("f = lambda x: x > 1"))
    assert above == text_of(defined("\n\nf = lambda x: (x>1)  # Moved."))
    assert above != text_of(defined("f = lambda x: x < 1"))


def test_another_process_describes_each_function_alike():
    script = (
        "from masa_like.evaluation._provenance import text_of\n"
        f"for source in {list(map(source_of, FUNCTIONS))!r}:\n"
        "    exec(source, scope := {'__name__': 'mine'}); print(text_of(scope['f']))"
    )
    env = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed.splitlines() == [text_of(defined(code)) for code in FUNCTIONS]


def pole(label=0.1, cost=1.0, signal=1.0, **env_kwargs):
    return make_env(
        lambda **_: gym.make("CartPole-v1"),
        "cmdp",
        3,
        budget=1,
        label_fn=lambda obs: {"tilt"} if obs[2] > label else set(),
        cost_fn=lambda labels: cost * ("tilt" in labels),
        signals={"alpha": lambda obs: signal * obs[2]},
        env_kwargs=env_kwargs,
    )


def judged(seed=0, **task):
    return evaluate(pole(**task), episodes=2, seed=seed)


@pytest.mark.parametrize(
    ("key", "part"),
    [("label", "label_fn"), ("cost", "constraint"), ("signal", "signals")]
    + [(key, "env_kwargs") for key in ("alpha", "budget", "obs_type")],
)
def test_each_part_of_a_task_tells_it_apart(key, part):
    one = judged(**{key: 2})
    assert compare({"a": [one, judged(1, **{key: 2.0})]}).rows["a"].seeds == 2
    assert len(replay(pole(**{key: 2}), "uniform", one, 0)) == 4
    with pytest.raises(MasaLikeError, match=f"differ in {part}\\."):
        compare({"a": [one, judged(1, **{key: 3})]})


def test_a_report_without_fingerprints_joins_either_task_but_not_both():
    one, other, old = judged(1), judged(2, label=0.2), judged(3)
    name = re.sub(r" \(fingerprint \w+\)", "", old.setup["label_fn"])
    old = replace(old, setup={**old.setup, "label_fn": name})
    assert task_differences(old, one) == task_differences(old, other) == []
    with pytest.raises(MasaLikeError, match="differ in label_fn"):
        compare({"a": [old, one, other]})


def test_an_automaton_without_a_formula_is_known_by_its_edges():
    def never(label):
        dfa = DFA([0, 1], 0, [1])
        dfa.add_edge(0, 1, Atom(label))
        return text_of(dfa)

    assert never("lava") == never("lava") != never("bomb")
