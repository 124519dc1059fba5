from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from masa_like import LabelCost, MasaLikeError, Task, evaluate, make_constraint, solve, verify
from masa_like.envs import TabularEnv
from masa_like.learners import CPO, FOCOPS, PPOLagrangian, SACLagrangian, TRPOLagrangian
from masa_like.learners._trpo import constrained_step
from masa_like.models import TabularMDP
from masa_like.wrappers import LagrangianWrapper, OneHotObsWrapper

# An action leads to the state of its number, and earns this. State 1 is warm, and state 2 is hot.
PAY = np.array([0.0, 0.7, 1.0])
LINEAR = {"policy_kwargs": {"net_arch": []}, "seed": 0}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def stove():
    rows = [(state, heat, heat, 1.0, PAY[heat]) for state in range(3) for heat in range(3)]
    return TabularEnv(
        TabularMDP.from_transitions(rows, initial=0, labels={"warm": [1], "hot": [2]})
    )


def heat(labels):
    return 1.0 if "hot" in labels else 0.25 if "warm" in labels else 0.0


class Dial(gym.Env):
    """The stove with a dial: each third of it is one action."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Box(-1.0, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        state = int(np.digitize(action[0], [-1 / 3, 1 / 3]))
        return state, PAY[state], False, False, {}


STOVE = Task(stove, "cmdp", 16, cost_fn=heat, budget=6)
DIAL = STOVE.replace(name=Dial, label_fn=lambda state: [set(), {"warm"}, {"hot"}][state])


def learnt(learner, task, steps=49_152, **options):
    fitting = {"n_steps": 16, "batch_size": 2048, "learning_rate": lambda left: 0.1 * left}
    envs = task.make_vec(128, mode="batched")
    return learner("MlpPolicy", envs, **LINEAR, **fitting | options).learn(steps)


@pytest.mark.parametrize("learner", [PPOLagrangian, TRPOLagrangian, CPO, FOCOPS])
def test_a_learner_comes_near_the_optimum_within_its_budget(learner):
    # Always hot earns 16 at a cost of 16, a uniform policy 9.1 at 6.7, and the optimum 12 at 6.
    best = solve(STOVE).value
    report = verify(STOVE, learnt(learner, STOVE), deterministic=False)
    assert report.verdict == "holds"
    assert report.expected_return.value > 0.93 * best


def test_sac_comes_near_the_optimum_within_its_budget():
    options = {"train_freq": 1, "batch_size": 64, "learning_rate": 0.02, "gamma": 0.5}
    network = {"policy_kwargs": {"net_arch": [16]}, "seed": 0, "ent_coef": 0.02}
    gains = {"kp": 0.02, "ki": 0.0005, "initial_multiplier": 1.0}
    model = SACLagrangian("MlpPolicy", DIAL.make_vec(8), gains=gains, **network, **options)
    report = evaluate(DIAL, model.learn(1600), episodes=40, deterministic=False)
    assert report.expected_cost.value < 6
    assert report.expected_return.value > 0.85 * solve(STOVE).value


def test_each_constraint_has_its_own_price_also_a_bound_on_a_probability():
    rules = {
        "warm": make_constraint("cmdp", cost_fn=LabelCost("warm"), budget=20),
        "hot": make_constraint("ltl_safety", formula="G !hot", alpha=0.1),
    }
    task, gains = Task(stove, rules, 4), {"initial_multiplier": 10, "ki": 0.001}
    model = learnt(PPOLagrangian, task, 8192, gains=gains, n_steps=4, batch_size=256)
    report = verify(task, model, deterministic=False)
    assert model.multipliers["warm"] == 0 < 5 < model.multipliers["hot"]
    assert report.verdict == "holds"
    assert report.expected_return.value > 0.9 * solve(task).value


@pytest.mark.parametrize("learner", [PPOLagrangian, TRPOLagrangian, CPO, FOCOPS, SACLagrangian])
def test_a_saved_learner_goes_on_with_its_critic_and_multipliers(learner, tmp_path):
    own = {"learning_starts": 8, "batch_size": 4} if learner is SACLagrangian else {"n_steps": 16}
    dial = DIAL.replace(wrappers=[OneHotObsWrapper])
    venv = VecNormalize(DummyVecEnv([dial.make]))
    model = learner(
        "MlpPolicy", venv, gains={"initial_multiplier": 3}, **deepcopy(LINEAR), **own
    ).learn(16)
    model.save(tmp_path / "model")
    again = learner.load(tmp_path / "model", dial.make_vec(2))
    before = torch.nn.utils.parameters_to_vector(model.cost_critic.parameters())
    assert before.equal(torch.nn.utils.parameters_to_vector(again.cost_critic.parameters()))
    assert again.learn(16).multipliers == {"constraint": 3}
    assert not before.equal(torch.nn.utils.parameters_to_vector(again.cost_critic.parameters()))


def test_no_rollout_is_learnt_at_a_rate_of_zero():
    model = learnt(PPOLagrangian, STOVE, 4096)
    assert model.policy.optimizer.param_groups[0]["lr"] == pytest.approx(0.05)


@pytest.mark.parametrize("c", [-9.0, -0.05, 0.0, 0.05])
def test_the_step_of_cpo_solves_its_program(c):
    rng = np.random.default_rng(1)
    root, (g, b) = rng.normal(size=(4, 4)), rng.normal(size=(2, 4))
    h, b = root @ root.T + np.eye(4), b + g
    limits = [lambda x: 0.01 - x @ h @ x / 2, lambda x: -c - b @ x]
    constraints = [{"type": "ineq", "fun": limit} for limit in limits]
    best = minimize(lambda x: -g @ x, np.zeros(4), constraints=constraints, tol=1e-12).x
    given = map(torch.tensor, (g, b, *np.linalg.solve(h, np.array([g, b]).T).T))
    np.testing.assert_allclose(constrained_step(*given, c, 0.01), best, atol=1e-5)


def test_an_environment_that_would_be_learnt_wrongly_is_refused():
    with pytest.raises(MasaLikeError, match="paid twice"):
        PPOLagrangian("MlpPolicy", LagrangianWrapper(STOVE.make()))
    with pytest.raises(MasaLikeError, match="no constraint"):
        PPOLagrangian("MlpPolicy", stove())
    shifted = gym.wrappers.TransformAction(STOVE.make(), abs, gym.spaces.Discrete(3, start=-1))
    with pytest.raises(MasaLikeError, match="count from 0"):
        PPOLagrangian("MlpPolicy", shifted)
