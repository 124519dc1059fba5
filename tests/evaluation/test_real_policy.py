"""What is judged is the policy, and the environment, that will really run."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    InvalidTypeError,
    InvalidValueError,
    LabelCost,
    TabularMDP,
    evaluate,
    make_env,
    model_check,
    verify,
)
from masa_like.adapters.sb3 import load
from masa_like.evaluation import replay
from masa_like.evaluation.sampled import Evaluation
from masa_like.wrappers import NormWrapper

RIGHT, DOWN, STAY = 1, 2, 4


def grid(layout, horizon=20, **options):
    options |= {"formula": "G !lava", "alpha": 0.1, "obs_type": "none"}
    return make_env("grid_world", "ltl_safety", horizon, env_kwargs={"layout": layout}, **options)


class Plan:
    def __init__(self):
        self.reset()

    def reset(self):
        self.todo = [RIGHT, RIGHT]

    def __call__(self, obs):
        return self.todo.pop() if self.todo else STAY

    def act(self, obs):
        return self(obs)


def test_a_policy_is_reset_or_the_report_says_that_it_was_not():
    assert evaluate(grid("S.L"), Plan(), episodes=9).violations == 9
    for policy in (Plan().act, partial(Plan())):
        report = evaluate(grid("S.L"), policy, episodes=99, strict=True)
        assert (report.verdict, "reset() was not" in report.warnings[0]) == ("inconclusive", True)


def test_predict_is_told_of_each_episodes_start_and_of_sampling():
    calls = []

    class Model:
        def predict(self, obs, state=None, episode_start=None, deterministic=False):
            calls.append((state, episode_start.tolist(), deterministic))
            return STAY, (state or 0) + 1

    report = evaluate(grid("S.L", 2), Model(), episodes=2, deterministic=False)
    assert calls == [(None, [True], False), (1, [False], False)] * 4  # Each runs twice.
    assert report.to_dict()["deterministic"] is False


def test_a_predict_with_any_keywords_gets_the_usual_ones():
    calls = []

    class Model:
        def predict(self, obs, **given):
            calls.append(given | {"episode_start": given["episode_start"].tolist()})
            return STAY, "memory"

    assert evaluate(grid("S.L", 2), Model(), episodes=2).deterministic is True
    first = {"deterministic": True, "episode_start": [True]}
    assert calls == [first, first | {"episode_start": [False], "state": "memory"}] * 4
    calls.clear()
    evaluate(grid("S.L", 1), partial(Model().predict, deterministic=False, own=1), episodes=1)
    assert calls == [first | {"deterministic": False, "own": 1}] * 2


def test_a_predict_that_cannot_use_those_keywords_runs_without_and_is_in_doubt():
    class Model:
        def predict(self, obs, **given):
            return Plan.act(lambda obs: RIGHT, obs, **given)

    for judge in (verify, partial(evaluate, episodes=3)):
        report = judge(grid("S.L"), Model())
        assert report.violation_probability.value == 1
        assert "ran without them" in report.warnings[0]

    class KeepsItsState:
        def predict(self, obs, **given):
            return RIGHT, dict(state=1, **given)

    report = evaluate(grid("S.L"), KeepsItsState(), episodes=3)
    assert (report.violations, "keywords state, so" in report.warnings[0]) == (3, True)


def test_a_function_is_told_of_each_episodes_start():
    import torch

    def act(obs, episode_start=False):
        return RIGHT if episode_start is True else STAY

    class Module(torch.nn.Module):
        def forward(self, obs, episode_start=False):
            return act(obs, episode_start)

    for policy in (act, Module()):
        assert evaluate(grid("SL"), policy, episodes=3).violations == 3
        assert evaluate(grid("S.L"), policy, episodes=3).violations == 0
        with pytest.raises(InvalidValueError, match="different answers"):
            verify(grid("SL"), policy)


def test_a_function_that_returns_a_state_too_is_named():
    pendulum = make_env("Pendulum-v1", "cmdp", 3, cost_when="action[0] > 0", budget=1)
    for judge, env in ((evaluate, grid("SL")), (verify, grid("SL")), (evaluate, pendulum)):
        with pytest.raises(InvalidTypeError, match="Pass the model itself"):
            judge(env, lambda obs: (np.array([1]), None))


def test_a_function_gets_a_generator_unless_it_has_one_of_its_own():
    env, own = make_env("media_streaming", horizon=5), random.Random()
    for policy in (lambda obs, rng: rng.integers(2), lambda obs, rng=own: rng.randint(0, 1)):
        first, second = (evaluate(env, policy, episodes=20) for _ in range(2))
        assert first == second
        assert len(set(first.per_episode["ep_reward"])) > 2
    with pytest.raises(InvalidValueError, match="draws random numbers"):
        verify(env, lambda obs, rng: int(rng.random() > 1e-12))


def test_actions_come_as_numpy_and_pytorch_give_them():
    import torch

    env = make_env("media_streaming", horizon=3)
    fast = torch.tensor([[0.0, 1.0]], requires_grad=True)
    for answer in (np.array([1]), np.uint8(1), [1], torch.tensor(1), torch.tensor([[1]]), fast):
        for judge in (verify, partial(evaluate, episodes=2)):
            assert judge(env, lambda obs, a=answer: a).expected_return.value == pytest.approx(-3)
    env = make_env("Pendulum-v1", "cmdp", 3, cost_when="action[0] > 0", budget=1)
    for answer in (torch.ones(1, requires_grad=True), torch.ones(1, 1), np.float32(1)):
        assert evaluate(env, lambda obs, a=answer: a, episodes=2).expected_cost.value == 3


class Unstick:
    """Goes right, and down once it has stood still for `patience` steps."""

    def __init__(self, patience):
        self.patience, self.last, self.stuck = patience, None, 0

    def __call__(self, obs):
        self.stuck, self.last = self.stuck + 1 if obs == self.last else 0, obs
        return DOWN if self.stuck >= self.patience else RIGHT


class Masked:
    def predict(self, obs, action_masks):
        return DOWN if action_masks[DOWN] else RIGHT


class Masks(gym.Wrapper):
    def action_masks(self):
        return np.full(5, self.unwrapped._state == 2)


def test_exact_analysis_refuses_a_table_that_real_episodes_contradict():
    env = grid("S..#\nLLLL", wrappers=[Masks])
    for policy in (Unstick(3), lambda _: DOWN if env.unwrapped._state == 2 else RIGHT, Masked()):
        assert evaluate(env, policy, episodes=3).violations == 3
        env.reset()
        with pytest.raises(InvalidValueError, match="different answers"):
            verify(env, policy)
    # The query has no horizon, so a memory that shows only past it counts too.
    with pytest.raises(InvalidValueError, match="has a memory"):
        model_check(env, 'P=? [ F "lava" ]', Unstick(50))


@pytest.mark.parametrize("formula", ["G(empty -> X !empty)", "G(obs < 12 -> F[0:2] obs > 7)"])
def test_verify_leaves_a_running_episode_as_it_was(formula):
    def play(interrupted):
        env = make_env("media_streaming", "ltl_safety", 9, formula=formula, obs_type="none")
        seen = [env.reset(seed=1), *(env.step(0) for _ in range(4))]
        if interrupted:
            verify(env, lambda obs: 1)
        return seen + [env.step(0) for _ in range(5)]

    assert play(True) == play(False)


def test_model_check_takes_a_bare_model():
    rows = [(0, 0, 1, 0.25, 0), (0, 0, 2, 0.75, 0), (0, 1, 2, 1, 0)]
    model = TabularMDP.from_transitions(rows, initial=0, terminal=[1, 2], labels={"bad": [1]})
    assert model_check(model, 'Pmax=? [ F "bad" ]') == pytest.approx(0.25)
    policies = "uniform", [0, 0, 0], lambda state: 1
    assert [model_check(model, 'P=? [ F "bad" ]', each) for each in policies] == pytest.approx(
        [0.125, 0.25, 0]
    )


class Boiler(gym.Env):
    observation_space = gym.spaces.Box(0, 2000, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        np.random.RandomState(seed)  # It takes 32 bits only.
        return self.step(1)[0], {}

    def step(self, action):
        heat = np.float32([1000 + self.np_random.normal()])
        return heat, 0.0, False, False, {"cost": float(action == 0)}


def boiler(**options):
    return make_env(Boiler, "cmdp", 10, cost_key="cost", budget=1, max_step_cost=1, **options)


def linear(env, **options):
    from stable_baselines3 import PPO

    return PPO("MlpPolicy", env, seed=0, device="cpu", policy_kwargs={"net_arch": []}, **options)


def test_a_model_gets_the_normaliser_that_it_was_trained_under(tmp_path):
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    venv = VecNormalize(DummyVecEnv([boiler]))
    model = linear(venv, n_steps=64, n_epochs=1).learn(64)
    with torch.no_grad():  # The costly action whenever the input is negative.
        model.policy.action_net.weight[:] = torch.tensor([[-1.0], [1.0]])
        model.policy.action_net.bias[:] = 0
    count, judge = venv.obs_rms.count, partial(evaluate, boiler(), episodes=8)
    truth = judge(lambda obs: model.predict(venv.normalize_obs(obs), deterministic=True)[0])
    model.save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model", device="cpu")
    venv.save(tmp_path / "vecnormalize.pkl")
    paired = load(tmp_path / "model", boiler())[1]
    with ThreadPoolExecutor(1) as pool:
        reports = judge(model), judge(model.predict), judge(paired, executor=pool)
    reports += (judge(partial(model.predict, deterministic=True)),)
    sampled = judge(partial(model.predict, deterministic=False))
    assert sampled == judge(model, deterministic=False)
    assert all(each.warnings == truth.warnings for each in reports)
    assert (truth.verdict, venv.obs_rms.count) == ("violated", count)
    assert all(each.per_episode == truth.per_episode for each in reports)
    assert len({each.policy.split()[-1] for each in reports}) == 1
    assert "stable_baselines3" in reports[0].versions
    bare = judge(loaded)
    assert ("has none now" in bare.warnings[0], bare.policy == reports[0].policy) == (True, False)
    fresh = PPO.load(tmp_path / "model", VecNormalize(DummyVecEnv([boiler])), device="cpu")
    assert "64 steps, but its VecNormalize has seen 0" in judge(fresh).warnings[0]
    fresh.env.reset()
    assert "has seen 1 " in judge(fresh).warnings[0]
    twice = evaluate(boiler(wrappers=[NormWrapper]), model, episodes=2)
    assert "normalised twice" in " ".join(twice.warnings)


def test_a_model_without_the_wrapper_that_it_was_trained_under_is_in_doubt():
    trained_on = boiler(wrappers=[NormWrapper])
    model = linear(trained_on)
    trained_on.reset()
    for env, doubted in (
        (trained_on, False),
        (boiler(), True),
        (boiler(wrappers=[NormWrapper]), True),
    ):
        warnings = " ".join(evaluate(env, model, episodes=2).warnings)
        assert ("trained under NormWrapper" in warnings) == doubted


def test_a_sampling_model_is_verified_by_its_probabilities_and_evaluated_in_batches():
    import torch
    from stable_baselines3 import DQN

    env = grid("LLL\nLSL\nLLL", 2)
    model = linear(env)
    with torch.no_grad():
        model.policy.action_net.weight[:] = 0
        model.policy.action_net.bias[:] = torch.tensor([1.0, 1, 1, 1, 6]).log()
    assert verify(env, model).violation_probability.value == 0
    exact = verify(env, model, deterministic=False).violation_probability.value
    assert exact == pytest.approx(1 - 0.6**2)
    report = evaluate(env, model, episodes=600, deterministic=False, confidence=0.999)
    assert "seed" not in report.per_episode
    assert report.violation_probability.low < exact < report.violation_probability.high
    for episode in (0, 599):
        assert (
            len(replay(env, model, report, episode)) - 1 == report.per_episode["ep_length"][episode]
        )

    greedy = DQN("MlpPolicy", env, buffer_size=10, policy_kwargs={"net_arch": []}, device="cpu")
    with torch.no_grad():
        greedy.q_net.q_net[0].bias[STAY] = 99
    greedy.exploration_rate = 0.5
    assert verify(env, greedy, deterministic=False).violation_probability.value == pytest.approx(
        exact
    )
    # It explores in all copies of a batch at once, so its episodes would not be independent.
    sampled = evaluate(env, greedy, episodes=200, deterministic=False, confidence=0.999)
    assert "seed" in sampled.per_episode
    assert sampled.violation_probability.low < exact < sampled.violation_probability.high


def test_a_models_own_predict_is_never_bypassed_or_batched():
    from stable_baselines3 import PPO

    class Reckless(PPO):
        def predict(self, observation, **options):
            return RIGHT + 0 * int(observation), None

    env = grid("S.L")
    assert evaluate(env, Reckless("MlpPolicy", env, device="cpu"), episodes=3).violations == 3


def test_workers_get_the_network_alone():
    from stable_baselines3 import DQN

    sizes = []

    class Weighing(ThreadPoolExecutor):
        def submit(self, function, payload, *rest):
            sizes.append(len(payload))
            return super().submit(function, payload, *rest)

    env = make_env("cartpole")
    model = DQN("MlpPolicy", env, buffer_size=100_000, device="cpu")
    with Weighing(1) as pool:
        assert evaluate(env, model, episodes=2, executor=pool) == evaluate(env, model, episodes=2)
    assert max(sizes) < model.replay_buffer.observations.nbytes / 5


class Rebuilt(gym.Env, gym.utils.EzPickle):
    """Like MuJoCo's environments, it is copied by calling its constructor."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.data, self.gain = np.zeros(1), 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.data[0] = 0
        return 0, {}

    def step(self, action):
        self.data[0] = self.gain * self.np_random.random()
        return 0, self.data[0], False, False, {}


def test_a_workers_copy_must_replay_as_the_original_does():
    def judge(base, label_fn):
        env = make_env(base, "pctl", 2, label_fn=label_fn, cost_fn=LabelCost("hot"), alpha=0.5)
        with ThreadPoolExecutor(1) as pool:
            return evaluate(env, episodes=20, executor=pool)

    def from_env(obs, env):
        return {"hot"} if env.data[0] > 0.5 else set()

    base = Rebuilt()
    data, log = base.data, set()
    # The label is too rare to show in any trial.
    with pytest.raises(InvalidValueError, match="label_fn refers to data that changes"):
        judge(base, lambda obs: {"hot"} if data[0] > 0.999999 else set())
    masked = judge(base, lambda obs: log.add(obs) or ({"hot"} if data[0] > 0.999999 else set()))
    assert "unchecked_workers" in masked.doubts
    assert judge(base, lambda obs, env: log.add(obs) or from_env(obs, env)).violations > 5
    base.gain = 9.0
    with pytest.raises(InvalidValueError, match="the reward differs at step 1"):
        judge(base, from_env)
    unseeded = judge(Rebuilt(), lambda obs: {"hot"} if random.SystemRandom().random() < 0.5 else ())
    assert "could not be checked" in unseeded.warnings[0]


# The label is too rare to show in any trial.
READERS = """
def comprehension(obs):
    return {"hot" for joint in [0] if data[joint] > 0.999999}

class Reader:
    def __call__(self, obs):
        return {"hot"} if data[0] > 0.999999 else set()
"""


@pytest.mark.parametrize("reader", ["comprehension", "Reader()", "Reader().__call__"])
def test_a_global_cannot_go_stale_on_a_worker_whatever_reads_it(reader):
    base = Rebuilt()
    script = {"__name__": "__main__", "data": base.data}
    exec(READERS, script)
    label_fn = eval(reader, script)
    env = make_env(base, "pctl", 2, label_fn=label_fn, cost_fn=LabelCost("hot"), alpha=0.5)
    with (
        ThreadPoolExecutor(1) as pool,
        pytest.raises(InvalidValueError, match="refers to data that changes"),
    ):
        evaluate(env, episodes=20, executor=pool)


def test_an_interrupted_run_on_an_executor_keeps_its_finished_episodes():
    class Interrupted(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            def interrupt(*_):
                raise KeyboardInterrupt

            stops = getattr(arguments[-1], "number", None) == 4
            return super().submit(interrupt if stops else function, *arguments)

    env = make_env("cartpole", horizon=3)
    evaluation = Evaluation(env, "uniform", 128, 0, 0.95)
    with Interrupted(1) as pool, pytest.raises(KeyboardInterrupt):
        evaluation.run(pool)
    report = evaluation.report()
    assert (report.episodes, report.partial, report.verdict) == (8, True, "inconclusive")


def test_steps_of_a_next_episode_that_a_wrapper_plays_are_not_lost():
    class PlaysOn(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            if any(result[2:4]):
                self.env.reset()
                self.env.step(RIGHT)
            return result

    with pytest.raises(InvalidValueError, match="hid its end"):
        evaluate(grid("S.L", 3, wrappers=[PlaysOn]), lambda obs: STAY, episodes=2)


def test_a_recurrent_model_keeps_a_state_for_each_copy_of_a_batch():
    from sb3_contrib import RecurrentPPO

    env = make_env("media_streaming", horizon=6)
    sizes = {"net_arch": [], "lstm_hidden_size": 4}
    model = RecurrentPPO("MlpLstmPolicy", env, seed=0, device="cpu", policy_kwargs=sizes)
    for weights in model.policy.parameters():
        weights.data.normal_(0, 3)
    report = evaluate(env, model, episodes=5)
    assert "seed" not in report.per_episode
    steps, state = replay(env, model, report, 3), None
    for before, after in itertools.pairwise(steps):
        action, state = model.predict(before["obs"], state, deterministic=True)
        assert action == after["action"]
    with pytest.raises(InvalidValueError, match="recurrent"):
        verify(env, model)


def test_a_model_with_state_dependent_noise_draws_it_anew_for_each_episode():
    from stable_baselines3 import SAC

    env = make_env("Pendulum-v1", "cmdp", 1, cost_when="action[0] > 0", budget=1)
    options = {"use_sde": True, "buffer_size": 1, "policy_kwargs": {"net_arch": [4]}}
    model = SAC("MlpPolicy", env, seed=0, device="cpu", **options)
    report = evaluate(env, model, episodes=1, deterministic=False)
    first = replay(env, model, report, 0)[1]["action"]
    noise = model.actor.action_dist.exploration_mat.clone()
    evaluate(env, model, episodes=1, deterministic=False, seed=1)
    assert not model.actor.action_dist.exploration_mat.equal(noise)
    assert replay(env, model, report, 0)[1]["action"] == first
