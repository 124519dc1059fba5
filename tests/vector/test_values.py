"""Values as NumPy and PyTorch give them, and spaces of every kind, in each mode."""

import threading
from collections import Counter, OrderedDict
from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from masa_like import LimitError, MasaLikeError, finished_episodes, make_env, make_vec_env
from masa_like.core.snapshots import snapshot
from masa_like.wrappers import OneHotObsWrapper, VecWrapper
from tests.vector.support import assert_same, corridors

STEPPED = ["sync", "async"]
TASK = {"constraint": "cmdp", "horizon": 2, "cost_key": "cost", "budget": 1}


def forms():
    """Return functions that hold one number as other libraries do."""
    torch = pytest.importorskip("torch")
    return [
        np.array,
        lambda x: np.array([x]),
        lambda x: np.array(x)[()],
        torch.tensor,
        lambda x: torch.tensor([x]),
    ]


class Echo(gym.Env):
    """Pays and costs half its action, in the form that the seed chooses."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        np.random.RandomState(seed)  # Takes 32 bits.
        self.form = forms()[seed % 5]
        return 0, {"seed": seed}

    def step(self, action):
        half = self.form({0: 0.0, 1: 0.5, 2: 1.0}[action])
        return 1, half, self.form(action == 2), self.form(False), {"cost": half}


@pytest.mark.parametrize("mode", [*STEPPED, "list"])
def test_seeds_actions_rewards_and_costs_in_every_form(mode):
    actions = [1, 2, 1, 1, 2]
    each = forms()
    if mode == "list":
        envs = VecWrapper([make_env(Echo, **TASK) for _ in actions])
    else:
        envs = make_vec_env(Echo, **TASK, num_envs=5, mode=mode, autoreset_mode="disabled")
    mixed = [form(action) for form, action in zip(each, actions, strict=True)]
    batches = [
        mixed,
        np.array(actions)[:, None],
        each[3](actions),
        each[3](actions)[:, None],
        actions,
    ]
    for form, batch in zip(each, batches, strict=True):
        envs.reset(seed=form(5))
        _, rewards, terminated, _, infos = envs.step(batch)
        assert_same(np.array(rewards), np.array(actions) / 2)
        assert np.array(terminated).tolist() == [False, True, False, False, True]
        assert [episode["cum_cost"] for episode in finished_episodes(infos)] == [1.0, 1.0]
    for seed in (2**32 - 2, np.array([2**32 - 2, 2**32 - 1, 0, 1, 2])):
        infos = envs.reset(seed=seed)[1]
        seeds = [info["seed"] for info in infos] if mode == "list" else infos["seed"].tolist()
        assert seeds == [2**32 - 2, 2**32 - 1, 0, 1, 2]
    for seed in (-1, 0.5, [1, 2], "1"):
        with pytest.raises(MasaLikeError, match="seed"):
            envs.reset(seed=seed)
    envs.close()


PAIRS = {
    "int": (0, 0.7),
    "bool": (True, 3),
    "unsigned": (np.uint8(1), -300),
    "float32": (np.float32(1), 0.1),
    "0-d": (np.array(1), np.array(0.7)),
    "0-d after int": (0, np.array(0.7)),
    "array": (np.array([0, 1]), np.array([0.7, 0.2])),
    "shape": (np.array([0, 1]), np.array([2])),
    "strings": (np.array(["a"]), np.array(["long"])),
    "none": (0.5, None),
    "text": (0, "3"),
    "to dict": (None, {"a": 1}),
    "from dict": ({"a": 1}, None),
    "huge": (0, 10**30),
}


class Mixed(Echo):
    def reset(self, *, seed=None, options=None):
        values = {name: pair[seed] for name, pair in PAIRS.items()}
        return 0, values | {"nested": values}


@pytest.mark.parametrize("mode", STEPPED)
def test_a_later_copys_value_is_not_cut_to_the_first_ones_type(mode):
    envs = make_vec_env(Mixed, **TASK, num_envs=2, mode=mode)
    infos = envs.reset(seed=0)[1]
    envs.close()
    for group in (infos, infos["nested"]):
        for name, pair in PAIRS.items():
            found, expected = ([np.asarray(x).tolist() for x in xs] for xs in (group[name], pair))
            assert found == expected, name


SPACES = {
    "text": spaces.Text(5),
    "nested": spaces.Dict(task=spaces.Tuple([spaces.Text(5), spaces.Discrete(9)])),
    "one of": spaces.OneOf([spaces.Discrete(3), spaces.Box(0, 1, (2,))]),
    "sequence": spaces.Sequence(spaces.Discrete(3)),
    "stacked": spaces.Sequence(spaces.Box(0, 1, (2,)), stack=True),
    "graph": spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
    "half": spaces.Box(0, 1, (2,), np.float16),
    "arrays": spaces.Dict(a=spaces.MultiBinary(3), b=spaces.Box(0, 1, (2,), np.bool_)),
}


class Sampling(gym.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, name):
        self.observation_space = deepcopy(SPACES[name])

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {"cost": 0.0}


@pytest.mark.parametrize("name", SPACES)
def test_async_carries_every_space_as_sync_does(name):
    def observations(mode):
        envs = make_vec_env(partial(Sampling, name), **TASK, num_envs=2, mode=mode)
        seen = [envs.reset(seed=0)[0], *(envs.step([0, 0])[0] for _ in range(5))]
        seen.append(envs.reset(options={"reset_mask": np.array([False, True])})[0])
        seen.append(envs.step([0, 0])[0])
        envs.close()
        return seen

    assert_same(observations("async"), observations("sync"))


class InPlace(gym.Env):
    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self):
        self.x, self.parts = np.zeros(1, np.float32), {"hits": []}

    def reset(self, *, seed=None, options=None):
        self.x[:] = 0
        self.parts["hits"].clear()
        return self.x, {"parts": self.parts}

    def step(self, action):
        self.x += 1
        self.parts["hits"].append(1)
        return self.x, 0.0, False, False, {"cost": 1.0, "parts": self.parts}


@pytest.mark.parametrize("mode", [*STEPPED, "list"])
def test_the_last_step_outlasts_a_reset_that_reuses_its_buffers(mode):
    if mode == "list":
        envs = VecWrapper([make_env(InPlace, **TASK)])
    else:
        envs = make_vec_env(InPlace, **TASK, num_envs=1, mode=mode, autoreset_mode="same_step")
    envs.reset()
    obs, *_, infos = [envs.step([0]) for _ in range(2)][-1]
    envs.reset()
    envs.close()
    if mode == "list":
        assert (obs[0][0], infos[0]["parts"]["hits"]) == (2, [1, 1])
    else:
        assert (infos["final_obs"][0][0], infos["final_info"]["parts"]["hits"][0]) == (2, [1, 1])


@pytest.mark.parametrize("mode", ["auto", "batched", *STEPPED])
def test_too_many_copies_are_refused_before_any_is_made(mode):
    with pytest.raises(LimitError, match="num_envs=1,000,000,000"):
        make_vec_env(pytest.fail, num_envs=10**9, mode=mode, **TASK)


def test_auto_has_the_limit_of_sync_where_it_cannot_batch():
    with pytest.raises(LimitError, match="sync"):
        make_vec_env(Echo, num_envs=10**6, **TASK)


@pytest.mark.parametrize("mode", ["batched", *STEPPED])
def test_bounds(mode):
    envs = corridors(1, mode=mode, budget=2.5)
    assert {name: bound.budget for name, bound in envs.bounds.items()} == {"constraint": 2.5}
    envs.close()


@pytest.mark.parametrize("mode", [None, "sync"])
@pytest.mark.parametrize("keywords", [{}, {"horizon": 3, "budget": 0.5}])
def test_a_stacks_spec_makes_a_vector_of_the_same_task(keywords, mode):
    env = gym.make("masa_like/colour_grid_world-v0", **keywords)
    envs = gym.make_vec(env.spec, 2, mode)
    for vector in (envs, gym.make_vec(envs.spec)):
        vector.reset(seed=0)
        while not (episodes := finished_episodes(vector.step([4, 4])[-1])):
            pass
        assert [episode["ep_length"] for episode in episodes] == [env.spec.max_episode_steps] * 2
        assert mode or vector.bounds == env.bounds


def test_a_snapshot_keeps_types_and_shares_no_buffer():
    nodes, handle = np.zeros((1, 2)), threading.Lock()
    value = OrderedDict(graph=spaces.GraphInstance(nodes, None, None), hits=Counter("a"), it=handle)
    copied = snapshot(value)
    nodes += 1
    value["hits"].clear()
    assert (copied["graph"].nodes.sum(), copied["hits"].total(), copied["it"]) == (0, 1, handle)
    assert list(map(type, [copied, *copied.values()])) == list(map(type, [value, *value.values()]))


def test_the_batched_mode_takes_the_same_forms():
    for wrappers in ([], [OneHotObsWrapper]):
        envs = corridors(mode="batched", wrappers=wrappers)
        for form in forms():
            for actions in ([form(1), form(0), form(1)], form([1, 0, 1]).reshape(3, 1)):
                envs.reset(seed=form(5))
                assert envs.step(actions)[1].tolist() == [1, 0, 1]
