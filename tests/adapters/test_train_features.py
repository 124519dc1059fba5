"""Action repeat, goals, checkpoints and the spaces that `train` takes."""

import os
import signal
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from masa_like import ArrayEnv, MasaLikeError, Task, evaluate, make_constraint, replay, verify
from masa_like.adapters.sb3 import load, train
from masa_like.adapters.sb3._checkpoints import Checkpoint, best_of
from masa_like.adapters.sb3._decisions import HeldActions
from masa_like.envs import TabularEnv
from masa_like.models import TabularMDP
from masa_like.wrappers import RewardShapingWrapper
from tests.adapters.test_train import QUICK, SWING, WALK, stored

LINEAR = {"n_steps": 16, "learning_rate": 0.1, "policy_kwargs": {"net_arch": []}}


class Cart(ArrayEnv):
    observation_space, action_space = spaces.Box(-9.0, 9.0, (1,)), spaces.Box(-4.0, 4.0, (1,))

    def initial(self, n, rng):
        return np.zeros((n, 1), np.float32)

    def transition(self, states, actions, rng):
        return np.float32(states + actions / 4), actions[:, 0], np.zeros(len(states), bool)


def line():
    """Cells 0 to 6, with no reward. The start is in the middle, and yellow is past green."""
    rows = [(s, a, min(max(s + 2 * a - 1, 0), 6), 1.0, 0.0) for s in range(7) for a in range(2)]
    labels = {"blue": [0], "green": [5], "yellow": [6]}
    return TabularEnv(TabularMDP.from_transitions(rows, initial=3, labels=labels))


GOAL = {"formula": "!yellow U (blue & (!yellow U green))", "alpha": 0.1}


def test_held_actions_end_with_their_episode():
    envs = HeldActions(Task(**WALK).make_vec(2, autoreset_mode="disabled"), 4)
    envs.reset(seed=0)
    obs, rewards, terminated, truncated, infos = envs.step(np.array([1, 0]))
    assert (obs.tolist(), rewards.tolist(), terminated.tolist()) == ([3, 0], [3, 0], [True, False])
    assert infos["constraint"]["episode"]["cum_cost"][0] == pytest.approx(1.4)
    envs.reset(options={"reset_mask": terminated})
    obs, rewards, terminated, truncated, infos = envs.step(np.array([0, 1]))
    assert (obs.tolist(), rewards.tolist(), truncated.tolist()) == ([0, 1], [0, 1], [False, True])


@pytest.mark.parametrize(
    "task",
    [
        SWING,
        {"name": Cart, "constraint": "cmdp", "horizon": 7, "cost_when": "obs[0] > 1", "budget": 1},
    ],
)
def test_the_saved_policy_holds_its_actions_and_every_step_counts(task, tmp_path):
    (report,) = train(**task, **QUICK | {"steps": 224}, action_repeat=4, out=tmp_path)
    curve = stored(tmp_path / "seed-0", "curve")["columns"]
    assert (curve["steps"][-1], sum(curve["episodes"])) == (224, 32)
    env, policy = load(tmp_path)
    assert evaluate(env, policy, episodes=4).per_episode == report.per_episode
    steps = replay(env, policy, report, 0)
    direct = [policy.predict(step["obs"])[0] for step in steps[:-1]]
    for actions in ([step["action"] for step in steps[1:]], direct):
        changes = np.diff(actions, axis=0).any(axis=1)
        assert changes.tolist() == [False, False, False, True, False, False]


def test_a_goal_is_learnt_without_any_reward(tmp_path):
    options = {"steps": 16_384, "num_envs": 64, "episodes": 200, "learner_kwargs": LINEAR}
    train(line, "ltlf", 12, **GOAL, **options, out=tmp_path, progress=False)
    assert verify(Task(line, "ltlf", 12, **GOAL), "uniform").violation_probability.value > 0.95
    assert verify(*load(tmp_path), deterministic=False).violation_probability.value < 0.05
    rates = [x for x in stored(tmp_path / "seed-0", "curve")["columns"]["violation_rate"] if x]
    assert rates[0] > 0.8 > 0.2 > rates[-1]
    # The user's own task shows no automaton, and gets that of training. Another rule's will not do.
    assert load(tmp_path, Task(line, "ltlf", 30, **GOAL).make())[0].observation_space.n > 7
    with pytest.raises(MasaLikeError, match="learnt to read"):
        load(tmp_path, Task(line, "ltlf", 12, formula="!blue U (yellow & (!blue U green))"))


def test_the_constraints_that_no_shield_keeps_get_a_price(tmp_path):
    rules = {
        "wall": make_constraint("ltl_safety", formula="G !yellow"),
        "goal": make_constraint("ltlf", formula="F blue", alpha=0.5),
    }
    shield = {"shield": 0, "shield_kwargs": {"constraints": ["wall"]}}
    train(line, rules, 12, **shield, **QUICK | {"steps": 128}, out=tmp_path)
    curve = stored(tmp_path / "seed-0", "curve")["columns"]
    assert [name for name in curve if name.startswith("multiplier")] == ["multiplier[goal]"]
    assert not any(curve["violation_rate[wall]"])


def test_shaping_that_would_do_nothing_is_refused(tmp_path):
    with pytest.raises(MasaLikeError, match="no effect"):
        train(line, "ltlf", 12, **GOAL, wrappers=[RewardShapingWrapper], out=tmp_path)


class Stopper(BaseCallback):
    def __init__(self, stop):
        super().__init__()
        self.stop, self.seen = stop, []

    def _on_step(self):
        self.seen.append(self.model.num_timesteps)
        return self.stop() if self.model.num_timesteps == 100 else True


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_run_goes_on_after_sigterm(algo, tmp_path):
    sac = {"learning_starts": 8, "train_freq": 16, "policy_kwargs": {"net_arch": [4]}}
    options = SWING | QUICK | {"steps": 160, "algo": algo, "out": tmp_path, "tensorboard": True}
    options |= {"learner_kwargs": sac} if algo == "sac" else {}
    with pytest.raises(KeyboardInterrupt):
        train(**options, callback=Stopper(partial(os.kill, os.getpid(), signal.SIGTERM)))
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    before = stored(tmp_path / "seed-0", "curve")["columns"]["total_cost"]
    with pytest.raises(MasaLikeError, match=r"another .*steps"):
        train(**options | {"steps": 999}, resume=True)
    (report,) = train(**options, resume=True, callback=(watcher := Stopper(None)))
    curve = stored(tmp_path / "seed-0", "curve")["columns"]
    assert (watcher.seen[0], curve["total_cost"][: len(before)]) == (102, before)
    assert 160 <= curve["steps"][-1] < 192
    assert train(**options, resume=True) == [report]
    logs = EventAccumulator(str(tmp_path / "seed-0" / "tensorboard")).Reload()
    assert {"safety/ep_cost_mean", "safety/multiplier"} <= set(logs.Tags()["scalars"])


def test_a_kill_loses_only_what_came_after_the_last_checkpoint(tmp_path):
    def snapshot():  # What a kill at this moment would leave.
        (tmp_path / "left" / "seed-0").mkdir(parents=True)
        for file in (tmp_path / "run" / "seed-0").iterdir():
            (tmp_path / "left" / "seed-0" / file.name).write_bytes(file.read_bytes())
        return False

    options = WALK | QUICK | {"steps": 160, "checkpoint_seconds": 0}
    train(**options, callback=Stopper(snapshot), out=tmp_path / "run")
    train(
        **options, callback=(watcher := Stopper(lambda: True)), out=tmp_path / "left", resume=True
    )
    assert watcher.seen[0] == 98


def test_the_best_checkpoint_that_holds_is_kept():
    task = Task(**WALK)
    # The chance of moving on. A cost of 1 is passed at about 0.4.
    pace = {1: 0.05, 2: 0.2, 3: 0.9, 4: 0.1}
    looks = [Checkpoint(n, b"", b"", {"return": 5 * p, "cost": 0.5}) for n, p in pace.items()]

    def validated(each):
        table = np.full((4, 2), [1 - pace[each.steps], pace[each.steps]])
        return evaluate(task, table, episodes=500)

    best, tried = best_of(looks, {"constraint": task.constraint.bound}, validated, 2000)
    assert best.steps == 2
    assert [(each["steps"], each["holds"]) for each in tried] == [(4, True), (3, False), (2, True)]


class Recorder(gym.Env):
    def __init__(self, actions, observations, played):
        self.action_space, self.observation_space, self.played = actions, observations, played

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {"wear": 0.0}

    def step(self, action):
        self.played += [] if action is None else [action]
        blank = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        return blank, 0.0, False, False, {"wear": 0.1}


def recorded(actions, out, observations=None):
    played = []
    make = partial(Recorder, actions, observations or spaces.Box(0.0, 1.0, (1,)), played)
    train(make, "cmdp", 4, cost_key="wear", budget=1, **QUICK, out=out)
    return played


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 3], start=[5, -1]),
        spaces.MultiBinary(2),
        spaces.Box(100.0, 200.0, (2, 2)),
    ],
)
def test_the_whole_of_an_action_space_is_played(actions, tmp_path):
    played = np.array(recorded(actions, tmp_path)).astype(actions.dtype)
    assert all(action in actions for action in played)
    assert np.all(played.max(0) > played.min(0))


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Box(-np.inf, np.inf, (1,)),
        spaces.Box(0, 5, (1,), np.int64),
        spaces.Dict({"a": spaces.Discrete(2)}),
    ],
)
def test_other_action_spaces_are_refused(actions, tmp_path):
    with pytest.raises(MasaLikeError, match="cannot act"):
        recorded(actions, tmp_path)


@pytest.mark.parametrize(("side", "network"), [(36, "NatureCNN"), (8, "FlattenExtractor")])
def test_images_are_learnt_from(side, network, tmp_path):
    recorded(spaces.Discrete(2), tmp_path, spaces.Box(0, 255, (side, side + 1, 3), np.uint8))
    policy = PPO.load(tmp_path / "seed-0" / "model.zip").policy
    assert type(policy.features_extractor).__name__ == network


def test_a_seed_that_is_running_cannot_be_resumed(tmp_path):
    refusals = []

    def resume(*_):
        with pytest.raises(MasaLikeError, match="is being trained now") as refusal:
            train(**WALK, **QUICK, out=tmp_path, resume=True)
        refusals.append(refusal)
        return False

    train(**WALK, **QUICK, out=tmp_path, callback=resume)
    assert len(refusals) == 1
    assert os.listdir(tmp_path) == ["seed-0"]
