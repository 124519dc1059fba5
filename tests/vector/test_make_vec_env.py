from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from masa_like import (
    Constraint,
    InvalidTypeError,
    InvalidValueError,
    MasaLikeError,
    Monitor,
    NoModelError,
    RiskBound,
    TabularEnv,
    Task,
    evaluate,
    finished_episodes,
    make_env,
    make_vec_env,
)
from masa_like.vector.batched import BatchedVectorEnv
from masa_like.wrappers import DummyVecWrapper
from tests.support import Scripted
from tests.vector.support import (
    AUTORESETS,
    LongestRun,
    assert_same,
    corridor,
    corridors,
    play,
    seven_tenths,
)

MODES = ["batched", "sync", "async"]
# For each copy of the corridor: its action in each state, and how its episodes end.
POLICIES = np.array([[1, 1, 1, 0], [1, 0, 0, 0], [1, 1, 0, 0]])
ENDINGS = [
    {"env": 0, "ep_reward": 3.0, "ep_length": 3, "cum_cost": 1.4, "satisfied": False},
    {"env": 1, "ep_reward": 1.0, "ep_length": 5, "cum_cost": 0.0, "satisfied": True},
    {"env": 2, "ep_reward": 2.0, "ep_length": 5, "cum_cost": 2.8, "satisfied": False},
]


@pytest.mark.parametrize("autoreset", AUTORESETS)
@pytest.mark.parametrize("mode", MODES)
def test_episodes_of_unequal_length_over_several_rounds(mode, autoreset):
    envs = corridors(mode=mode, autoreset_mode=autoreset)
    obs, infos = envs.reset(seed=0)
    assert finished_episodes(infos) == []
    counts = np.zeros(3, int)
    for _ in range(24):
        obs, _, terminated, truncated, infos = envs.step(POLICIES[range(3), obs])
        ended = terminated | truncated
        # Copy 0 goes over its budget only in the state that ends its episode.
        assert_same(finished_episodes(infos), [ENDINGS[at] for at in np.flatnonzero(ended)])
        assert set(infos["cost"].tolist()) <= {0.0, 0.7}
        counts += ended
        if autoreset == "disabled" and ended.any():
            obs, infos = envs.reset(options={"reset_mask": ended})
            assert finished_episodes(infos) == []
    envs.close()
    assert counts.tolist() == ([6, 4, 4] if autoreset == "next_step" else [8, 4, 4])


@pytest.mark.parametrize("mode", MODES)
def test_a_finished_copy_must_be_reset_where_autoreset_is_disabled(mode):
    envs = corridors(mode=mode, autoreset_mode=AutoresetMode.DISABLED)
    envs.reset(seed=0)
    for _ in range(3):
        envs.step([0, 1, 0])
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step([1, 0, 0])
    envs.reset(options={"reset_mask": np.array([False, True, False])})
    assert envs.step([1, 0, 0])[0].tolist() == [1, 0, 0]
    envs.close()


@pytest.mark.parametrize("mode", MODES)
def test_the_wrong_number_of_actions_moves_no_copy(mode):
    envs = corridors(mode=mode)
    envs.reset(seed=0)
    with pytest.raises(InvalidValueError, match="each of the 3 copies"):
        envs.step([1, 1])
    with pytest.raises(InvalidValueError, match="shield="):
        envs.action_masks()
    assert envs.step([1, 0, 1])[0].tolist() == [1, 0, 1]
    envs.close()


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_reported_cost_after_a_whole_number_keeps_its_fraction(mode):
    class Hazard(Scripted):
        def step(self, action):
            return *super().step(action)[:4], {"hazard": 0.7 if action else 0}

    envs = make_vec_env(Hazard, "cmdp", 5, cost_key="hazard", budget=0, num_envs=2, mode=mode)
    assert isinstance(envs, SyncVectorEnv if mode == "sync" else AsyncVectorEnv)
    infos = play(envs, [[0, 1]])[-1][-1]
    envs.close()
    assert infos["cost"].tolist() == infos["hazard"].tolist() == [0.0, 0.7]


@pytest.mark.parametrize("autoreset", AUTORESETS)
def test_async_equals_sync_on_a_space_that_shared_memory_cannot_hold(autoreset):
    keywords = {"label_fn": lambda obs: {"bad"} if obs["direction"] else set(), "budget": 1}
    keywords |= {"cost_fn": seven_tenths, "num_envs": 2, "autoreset_mode": autoreset}
    results = []
    for mode in ("async", "sync"):
        envs = make_vec_env("minigrid:MiniGrid-Empty-5x5-v0", "cmdp", 2, mode=mode, **keywords)
        # The second round's reset comes just as the episodes have ended.
        results.append([play(envs, [[1, 2]] * steps) for steps in (2, 5)])
        envs.close()
    assert_same(*results)


class Teleporting(TabularEnv):
    def step(self, action):
        return 3, 0.0, True, False, {}


class Declaring(Scripted):
    model = corridor().model


class Masking(TabularEnv):
    def action_masks(self):
        return np.array([True, False])


class Nosy(LongestRun):
    def step(self, memory, labels, info):
        return memory, float(info.get("hazard", 0.0))


class History(Monitor):
    def initial(self):
        return ()

    def step(self, memory, labels, info):
        return (*memory, labels), 0.0

    def satisfied(self, memory):
        return True


class Fickle(LongestRun):
    def metrics(self, memory):
        return {"longest": memory[1]} if memory[1] else {}


def custom(monitor):
    return {"constraint": Constraint(monitor, RiskBound(0.1)), "horizon": 30}


UNBATCHABLE = {
    "wrappers=": {"wrappers": [partial(gym.wrappers.TransformReward, func=abs)]},
    "render": {"name": lambda: TabularEnv(corridor().model, "ansi")},
    "label_fn reads action": {"label_fn": lambda obs, action: {"bad"} if action else set()},
    "overrides step": {"name": lambda: Teleporting(corridor().model)},
    "Declaring is not a TabularEnv": {"name": Declaring},
    "action masks of its own": {"name": lambda: Masking(corridor().model)},
    "RecordEpisodeStatistics": {"name": lambda: gym.wrappers.RecordEpisodeStatistics(corridor())},
    "TransformReward": {
        "name": lambda: gym.wrappers.TransformReward(corridor(), abs),
        "label_fn": lambda obs: set(),
    },
    "no finite model": {"name": "CartPole-v1", "label_fn": lambda obs: set()},
    "reads `info`": custom(Nosy()),
    "too many memories": custom(History()),
    "metrics vary": custom(Fickle()),
}


@pytest.mark.parametrize("reason", UNBATCHABLE)
def test_auto_is_sync_where_batched_would_differ_and_batched_says_why(reason):
    keywords = {"name": corridor, "constraint": "prob", "horizon": 2} | UNBATCHABLE[reason]
    if keywords["constraint"] == "prob":
        keywords |= {"cost_fn": seven_tenths, "alpha": 0.5}
    envs = make_vec_env(num_envs=2, **keywords)
    assert isinstance(envs, SyncVectorEnv)
    play(envs, [[0, 1]])
    with pytest.raises(NoModelError, match=f"{reason}.*Use mode='sync'"):
        make_vec_env(num_envs=2, mode="batched", **keywords)


def test_auto_keeps_the_info_of_toy_text():
    keywords = {"label_fn": lambda obs: set(), "cost_fn": seven_tenths, "budget": 0}
    assert "prob" in make_vec_env("FrozenLake-v1", "cmdp", num_envs=2, **keywords).reset()[1]


def test_each_copy_records_its_own_videos(tmp_path):
    envs = make_vec_env(
        "colour_grid_world",
        horizon=1,
        num_envs=2,
        env_kwargs={"render_window_size": 64},
        record_video=True,
        video_folder=tmp_path,
    )
    play(envs, [[1, 2]])
    envs.close()
    names = sorted(path.name for path in tmp_path.glob("*.mp4"))
    assert names == ["rl-video-env-0-episode-0.mp4", "rl-video-env-1-episode-0.mp4"]


def test_copies_never_share_an_environment():
    env = corridor()
    make = partial(make_vec_env, constraint="cmdp", horizon=5, cost_fn=seven_tenths, budget=0)
    for mode in ("sync", "async"):
        with pytest.raises(InvalidTypeError, match="function that makes a new"):
            make(env, num_envs=2, mode=mode)
    with pytest.raises(InvalidValueError, match="share one environment"):
        make(lambda: gym.Wrapper(env), num_envs=2, mode="sync")
    assert play(make(env, num_envs=2, mode="batched"), [[0, 1]])[-1][0].tolist() == [0, 1]
    assert play(make(env, num_envs=1, mode="sync"), [[1]])[-1][0].tolist() == [1]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"num_envs": 0}, "num_envs must be"),
        ({"mode": "bached"}, "Did you mean 'batched'"),
        ({"autoreset_mode": "samestep"}, "Did you mean 'same_step'"),
        ({"autoreset": "same_step"}, "Did you mean 'autoreset_mode'"),
        ({"budgett": 3}, "Did you mean 'budget'"),
        ({"context": "spawn"}, "mode='async'"),
        (
            {"cost_fn": lambda labels: -1.0 if "bad" in labels else 0.0, "mode": "batched"},
            "at least 0",
        ),
    ],
)
def test_bad_arguments(keywords, message):
    with pytest.raises(MasaLikeError, match=message):
        corridors(**keywords)


def test_gym_make_vec_reaches_the_batched_mode():
    gym_id = "masa_like/colour_grid_world-v0"
    envs = gym.make_vec(gym_id, 4, max_episode_steps=2, budget=3.0, autoreset_mode="SameStep")
    for made in (envs, gym.make_vec(envs.spec)):
        assert isinstance(made, BatchedVectorEnv)
        assert len(finished_episodes(play(made, [[0] * 4] * 2)[-1][-1])) == 4
    drawn = gym.make_vec(gym_id, 2, render_mode="ansi")
    drawn.reset(seed=0)
    assert len(drawn.render()) == 2


def test_gymnasiums_vector_wrappers_agree_with_our_totals():
    envs = gym.wrappers.vector.RecordEpisodeStatistics(corridors())
    infos = play(envs, [[1, 0, 1]] * 7)[-1][-1]
    assert infos["episode"]["r"].tolist() == [3.0, 0.0, 3.0]
    assert [episode["ep_reward"] for episode in finished_episodes(infos)] == [3.0, 3.0]


@pytest.mark.parametrize("autoreset", ["next_step", "same_step"])
def test_finished_episodes_reads_a_list_of_infos(autoreset):
    envs = gym.wrappers.vector.DictInfoToList(corridors(autoreset_mode=autoreset))
    assert_same(finished_episodes(play(envs, [[1, 0, 0]] * 3)[-1][-1]), ENDINGS[:1])


class EndsAtAnyCost(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated or info["cost"] > 0, truncated, info


@pytest.mark.parametrize("autoreset", ["next_step", "same_step"])
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_an_episode_that_an_outer_wrapper_ends_is_not_skipped(mode, autoreset):
    envs = corridors(mode=mode, autoreset_mode=autoreset, wrappers=[EndsAtAnyCost])
    *_, going_on, ended = play(envs, [[0, 1, 0]] * 2)
    envs.close()
    assert finished_episodes(going_on[-1]) == []
    with pytest.raises(InvalidValueError, match="without a verdict"):
        finished_episodes(ended[-1])


def test_finished_episodes_refuses_infos_that_cannot_tell():
    with pytest.raises(InvalidValueError, match="no 'constraint'"):
        finished_episodes(gym.make_vec("CartPole-v1", 2).reset()[1])
    envs = DummyVecWrapper(make_env("colour_grid_world", horizon=1))
    envs.reset()
    result = envs.step(0)
    with pytest.raises(InvalidTypeError, match="last value"):
        finished_episodes(result)
    del result[-1][0]["constraint"]["episode"]
    with pytest.raises(InvalidValueError, match="only one of a verdict and a return"):
        finished_episodes(result[-1])


@pytest.mark.parametrize("changing", ["label_fn", "cost_fn", "signal"])
def test_by_default_no_table_stands_for_a_function_that_may_change(changing):
    lesson = {"cell": 5}
    options = {
        "label_fn": {
            "label_fn": lambda s: {"x"} if s == lesson["cell"] else set(),
            "cost_fn": ["x"],
        },
        "cost_fn": {"cost_fn": lambda labels: float("good" in labels and lesson["cell"] == 1)},
        "signal": {"signals": {"x": lambda s: s == lesson["cell"]}, "cost_when": "x"},
    }[changing]
    task = Task(corridor, "cmdp", 2, budget=0, known_labels=["x"], **options)
    envs, told = task.make_vec(2), task.make_vec(2, mode="batched")
    lesson["cell"] = 1
    assert play(envs, [[1, 0]])[-1][-1]["cost"].tolist() == [1, 0]
    assert play(told, [[1, 0]])[-1][-1]["cost"].tolist() == [0, 0]
    # Only episodes that ran one at a time have seeds of their own.
    assert "seed" in evaluate(task, episodes=2).per_episode
    assert "seed" not in evaluate(task, episodes=2, mode="batched").per_episode
