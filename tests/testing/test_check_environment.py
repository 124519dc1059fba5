import itertools
import json
import pickle
import random
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from masa_like import LabelCost, MasaLikeError, MissingExtraError, TabularEnv, TabularMDP
from masa_like.envs.tabular.bridge_crossing import BridgeCrossing
from masa_like.plugins.registry import BUILT_IN, ENVIRONMENTS
from masa_like.testing import ConformanceError, check_environment
from tests.reference import DATA


def walk_model(up=0.5, reward=1.0, terminal=(), initial=0):
    rows = [(s, 0, (s + 1) % 4, up, reward) for s in range(4)]
    rows += [(s, 0, s, 1 - up, 0.0) for s in range(4)]
    return TabularMDP.from_transitions(rows, initial=initial, terminal=terminal)


class Walk(gym.Env):
    """A sound environment, written without TabularEnv, for the others to break."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    model = walk_model()

    def __init__(self, render_mode=None):
        self.observation_space, self.action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(1)
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def draw(self):
        return self.np_random.random()

    def step(self, action):
        moves = self.draw() < 0.5
        self.state = (self.state + moves) % 4
        return self.state, float(moves), False, False, {}

    def render(self):
        return np.full((2, 2, 3), self.state, np.uint8)


def walk_labels(state):
    return {"edge"} if state == 3 else set()


class Narrow(Walk):
    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        self.observation_space = gym.spaces.Discrete(3)


class NanReward(Walk):
    def step(self, action):
        return self.state, float("nan"), False, False, {}


class OldApi(Walk):
    def step(self, action):
        return self.state, 0.0, False, {}


class GlobalRandom(Walk):
    def draw(self):
        return random.random()


class SharedInfo(Walk):
    info = {}  # noqa: RUF012

    def step(self, action):
        return *super().step(action)[:4], self.info


class OneBuffer(Walk):
    buffer = np.zeros((2, 2, 3), np.uint8)

    def render(self):
        return self.buffer[:]


class FloatFrames(Walk):
    def render(self):
        return super().render() / 255


class RenderDraws(Walk):
    def render(self):
        self.draw()
        return super().render()


class HoldsLambda(Walk):
    def reset(self, *, seed=None, options=None):
        self.callback = lambda: None
        return super().reset(seed=seed)


class Gusty(BridgeCrossing):
    """Slips a little more than its model says, in so many states that none is visited often."""

    def step(self, action):
        return super().step(0 if self.np_random.random() < 0.04 else action)


def claiming(**changes):
    def make(render_mode=None):
        env = Walk(render_mode)
        env.model = walk_model(**changes)
        return env

    return make


def declaring(*names):
    label_fn = partial(walk_labels)
    label_fn.names = frozenset(names)
    return label_fn


def failures(env, **options):
    options = {"label_fn": walk_labels, "cost_fn": LabelCost("edge"), "steps": 100} | options
    with pytest.raises(ConformanceError) as caught:
        check_environment(env, **options)
    checks = caught.value.result.checks
    found = {check.name: check.detail for check in checks if check.status == "failed"}
    assert all(f"{name}: {detail}" in str(caught.value) for name, detail in found.items())
    return found


@pytest.mark.parametrize("name", [e.name for e in ENVIRONMENTS if e.provider == BUILT_IN])
def test_every_built_in_conforms(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # For MuJoCo's log.
    robot = name.endswith("_velocity")
    result = check_environment(name, steps=20 if robot else 200)
    skipped = {check.name for check in result.checks if check.status != "passed"}
    has_model = not (robot or name.startswith(("cartpole", "mountain_car", "point_", "car_")))
    assert skipped - ({"rendering"} if robot else set()) == (set() if has_model else {"model"})


@pytest.mark.parametrize("env", [Walk, Walk("rgb_array")], ids=["class", "instance"])
def test_a_sound_environment_passes_every_check(env):
    result = check_environment(env, label_fn=walk_labels, cost_fn=LabelCost("edge"), steps=100)
    assert {check.status for check in result.checks} == {"passed"}
    assert len(str(result).splitlines()) == len(result.checks)


@pytest.mark.parametrize("gym_id", ["FrozenLake-v1", "CliffWalkingSlippery-v1", "Taxi-v4"])
def test_toy_text_agrees_with_its_model(gym_id):
    statuses = {check.name: check.status for check in check_environment(gym_id, steps=150).checks}
    assert (statuses["model"], statuses["labels"]) == ("passed", "skipped")


@pytest.mark.parametrize(
    ("env", "check", "message"),
    [
        (dict, "creation", "gymnasium.Env"),
        (Narrow, "spaces", "returned 3, outside Discrete(3)"),
        (NanReward, "spaces", "reward nan"),
        (OldApi, "spaces", "five"),
        (GlobalRandom, "seeding", "self.np_random"),
        (SharedInfo, "gymnasium", "share an object"),
        (OneBuffer, "rendering", "reuses one buffer"),
        (FloatFrames, "rendering", "float64"),
        (RenderDraws, "rendering", "changes the run"),
        (HoldsLambda, "pickling", "lambda"),
        (claiming(up=0.6), "model", "the model expects"),
        (claiming(reward=2.0), "model", "reward 1"),
        (claiming(terminal=[3]), "model", "terminated=False"),
        (claiming(initial={0: 0.5, 1: 0.5}), "model", "After reset"),
    ],
)
def test_a_broken_environment_is_caught(env, check, message):
    assert message in failures(env)[check]


@pytest.mark.parametrize(
    ("options", "check", "message"),
    [
        ({"label_fn": lambda state: "edge"}, "labels", "collection of labels"),
        ({"label_fn": declaring("other")}, "labels", "['edge']"),
        ({"label_fn": lambda state: {"edge", str(random.random())}}, "labels", "different labels"),
        ({"cost_fn": LabelCost("egde")}, "costs", "Did you mean 'edge'"),
        ({"cost_fn": lambda labels: -len(labels)}, "costs", "at least 0"),
        ({"cost_fn": lambda labels: 0}, "costs", "0 in every state"),
        ({"cost_fn": partial(next, itertools.count())}, "costs", "from call to call"),
        ({"label_fn": None}, "costs", "no labels"),
    ],
)
def test_broken_labels_and_costs_are_caught(options, check, message):
    assert message in failures(Walk, **options)[check]


def test_a_small_error_spread_over_many_states_is_caught():
    found = failures(Gusty, label_fn=None, cost_fn=None, steps=500)
    assert list(found) == ["model"]


def test_the_result_is_plain_data_and_the_error_pickles():
    stored = json.loads((DATA / "formats" / "conformance_v1.json").read_text())
    with pytest.raises(MasaLikeError) as caught:
        check_environment(dict)
    assert json.loads(json.dumps(caught.value.result.to_dict())) == stored
    assert pickle.loads(pickle.dumps(caught.value)).result == caught.value.result


def test_a_missing_extra_is_not_a_flaw(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(MissingExtraError):
        check_environment("hopper_velocity")


def test_a_model_of_ones_own_conforms():
    assert (
        check_environment(partial(TabularEnv, walk_model()), steps=50).checks[-1].status == "passed"
    )
