"""Every way of putting a LagrangianWrapper on a vector gives its copies one multiplier."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    InvalidTypeError,
    InvalidValueError,
    TabularEnv,
    TabularMDP,
    make_constraint,
    make_env,
    make_vec_env,
)
from masa_like.wrappers import (
    LagrangianWrapper,
    NormWrapper,
    OneHotObsWrapper,
    SauteWrapper,
    VecWrapper,
    is_wrapped,
)

# Action 0 walks 0, 1, 2, 3, which ends the episode. Action 1 stays until the horizon of 5.
MODEL = TabularMDP.from_transitions(
    [(s, a, s + 1 - a, 1.0, 1.0) for s in range(3) for a in (0, 1)]
    + [(3, a, 3, 1, 0) for a in (0, 1)],
    initial=0,
    terminal=[3],
    labels={"hot": [0, 2], "goal": [3], "lava": []},
)
ACTIONS = np.array([0, 1, 0])
SETTINGS = {"kp": 0.0, "ki": 0.125, "initial_multiplier": 1.0}
PENALISED = partial(LagrangianWrapper, **SETTINGS)


def arguments():
    # The lambda is on purpose: a worker cannot send it through a plain pipe.
    return {
        "name": partial(TabularEnv, MODEL),
        "horizon": 5,
        "constraint": {
            "heat": make_constraint("cmdp", cost_fn=lambda seen: 0.5 * ("hot" in seen), budget=0.5),
            "goal": make_constraint(
                "reach_avoid", reach_label="goal", avoid_label="lava", alpha=0.25
            ),
        },
    }


def single(*wrappers):
    return make_env(**arguments(), wrappers=wrappers)


def expected(steps, waits, in_turn=False):
    """Work out the rewards and multipliers from the rules, without the library.

    Args:
        steps: How many steps of the vector.
        waits: Whether a reset takes a step of its own.
        in_turn: Whether a copy's update reaches the later copies within the same step.
    """
    heat = goal = 1.0
    rewards, clocks = np.zeros((steps, 3)), [0, 0, 0]
    for step in range(steps):
        prices = heat, goal
        for at, stays in enumerate(ACTIONS):
            costs = [1.0, 0.5, 0.5, 0.5, 0.5] if stays else [0.5, 0.5, 0.0]  # With the reset's.
            clock = clocks[at]
            clocks[at] += 1
            if clock < 0:
                continue
            last = clock == len(costs) - 1
            prices = (heat, goal) if in_turn else prices
            rewards[step, at] = 1 - prices[0] * costs[clock] - prices[1] * (stays and last)
            if last:
                heat, goal = heat + (sum(costs) - 0.5) / 8, goal + (stays - 0.25) / 8
                clocks[at] = -1 if waits else 0
    return rewards, {"heat": heat, "goal": goal}


def gym_rewards(envs, steps=18):
    envs.reset(seed=0)
    rewards = []
    for _ in range(steps):
        _, reward, terminated, truncated, _ = envs.step(ACTIONS)
        rewards.append(reward)
        ended = terminated | truncated
        if envs.metadata["autoreset_mode"] is gym.vector.AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    return np.array(rewards)


def sb3_rewards(venv, steps=18):
    venv.reset()
    return np.array([venv.step(ACTIONS)[1] for _ in range(steps)])


def check(rewards, multipliers, **how):
    np.testing.assert_equal((rewards, multipliers), expected(len(rewards), **how))


@pytest.mark.parametrize("autoreset", ["next_step", "same_step", "disabled"])
@pytest.mark.parametrize("mode", ["sync", "async", "batched"])
@pytest.mark.parametrize("through_wrappers", [False, True])
def test_our_vectors(mode, autoreset, through_wrappers):
    wrappers = [PENALISED] if through_wrappers else []
    envs = make_vec_env(
        **arguments(), num_envs=3, mode=mode, autoreset_mode=autoreset, wrappers=wrappers
    )
    envs = envs if through_wrappers else PENALISED(envs)
    check(gym_rewards(envs), envs.multipliers, waits=autoreset == "next_step")
    assert isinstance(envs, gym.vector.VectorEnv)
    assert is_wrapped(envs, LagrangianWrapper)
    envs.close()


def test_a_reset_by_hand_in_next_step_mode():
    envs = PENALISED(make_vec_env(**arguments(), num_envs=3), training=False)
    gym_rewards(envs, 3)
    envs.reset(options={"reset_mask": np.array([True, False, False])})
    assert envs.step(ACTIONS)[1].tolist() == [0.5, 0.5, 0.0]
    assert gym_rewards(envs, 1).tolist() == [[0.5, 0.0, 0.5]]
    assert envs.multipliers == {"goal": 1, "heat": 1}


def test_observation_wrappers_may_follow_in_workers():
    wrappers = [PENALISED, OneHotObsWrapper]
    envs = make_vec_env(**arguments(), num_envs=3, mode="async", wrappers=wrappers)
    check(gym_rewards(envs), envs.multipliers, waits=True)
    assert envs.single_observation_space.shape == (4,)
    envs.close()


STAYS_ON_EACH_COPY = [
    [lambda env: PENALISED(env)],
    [PENALISED, partial(NormWrapper, norm_obs=False, norm_rew=False)],
]


@pytest.mark.parametrize("wrappers", STAYS_ON_EACH_COPY)
def test_copies_in_one_process_share(wrappers):
    envs, other = (make_vec_env(**arguments(), num_envs=3, wrappers=wrappers) for _ in range(2))
    other.reset()
    rewards = gym_rewards(envs)
    for multipliers in envs.get_attr("multipliers"):
        check(rewards, multipliers, waits=True, in_turn=True)
    assert other.get_attr("multipliers")[0] == {"goal": 1, "heat": 1}


@pytest.mark.parametrize("wrappers", STAYS_ON_EACH_COPY)
def test_copies_in_workers_name_the_mend(wrappers):
    with pytest.raises(InvalidValueError, match="wrap the vector"):
        make_vec_env(**arguments(), num_envs=1, mode="async", wrappers=wrappers)


def test_the_list_api_shares_also_between_deep_copies():
    first = single(PENALISED)
    first.reset()
    copies = [first, copy.deepcopy(first), copy.deepcopy(first)]
    envs = VecWrapper(copies)
    envs.reset()
    rewards = []
    for _ in range(18):
        _, reward, terminated, truncated, _ = envs.step(ACTIONS.tolist())
        rewards.append(reward)
        envs.reset_done([a or b for a, b in zip(terminated, truncated, strict=True)])
    for env in copies:
        check(np.array(rewards), env.multipliers, waits=False, in_turn=True)
    with pytest.raises(InvalidTypeError, match="wrap each copy"):
        LagrangianWrapper(envs)


def sharing(count):
    """Return makers of copies that are all handed the first one's controller."""
    first = single(PENALISED)
    handed = partial(LagrangianWrapper, controller=first.controller)
    return [lambda: first, *[partial(single, handed)] * (count - 1)]


def test_the_copies_of_another_librarys_vector_share_only_what_they_are_handed():
    envs = gym.vector.SyncVectorEnv(sharing(3))
    rewards = gym_rewards(envs)
    for multipliers in envs.get_attr("multipliers"):
        check(rewards, multipliers, waits=True, in_turn=True)
    apart = gym.vector.SyncVectorEnv([partial(single, PENALISED)] * 2)
    assert apart.envs[0].controller is not apart.envs[1].controller


def test_a_file_goes_between_a_vector_and_any_one_copy(tmp_path):
    trained = make_vec_env(**arguments(), num_envs=3, wrappers=[PENALISED])
    gym_rewards(trained)
    trained.save(tmp_path / "state.json")
    envs = gym.vector.SyncVectorEnv(sharing(3))
    envs.envs[1].load(tmp_path / "state.json")
    envs.reset()
    assert list(envs.get_attr("multipliers")) == [trained.multipliers] * 3


def test_a_shields_masks_stay_in_reach():
    envs = make_vec_env("colour_grid_world", "pctl", 5, num_envs=2, alpha=0.1, shield=True)
    penalised = LagrangianWrapper(envs)
    penalised.reset(seed=0)
    np.testing.assert_array_equal(penalised.action_masks(), envs.action_masks())


def test_what_cannot_share_or_would_pay_twice_is_refused():
    sync = gym.vector.SyncVectorEnv
    budgets = [partial(make_env, "colour_grid_world", "cmdp", budget=b) for b in (1, 2)]
    with pytest.raises(InvalidValueError, match="differ in their bounds"):
        LagrangianWrapper(sync(budgets))
    with pytest.raises(InvalidValueError, match="differ in their bounds or in the settings"):
        VecWrapper([single(PENALISED), single(LagrangianWrapper)])
    for penalised in (sync([partial(single, PENALISED)]), PENALISED(sync([single]))):
        with pytest.raises(InvalidValueError, match="paid twice"):
            LagrangianWrapper(penalised)
    with pytest.raises(InvalidValueError, match="have no constraint"):
        LagrangianWrapper(gym.make_vec("CartPole-v1", 2))
    with pytest.raises(InvalidTypeError, match="Did you mean 'smoothing'"):
        LagrangianWrapper(sync([single]), smooth=0.5)


@pytest.mark.parametrize("wrapper", [NormWrapper, OneHotObsWrapper, SauteWrapper])
def test_the_wrappers_of_single_environments_refuse_vectors(wrapper):
    for envs in (VecWrapper([single()]), make_vec_env(**arguments(), num_envs=1)):
        with pytest.raises(InvalidTypeError, match="takes a single environment"):
            wrapper(envs)


def test_a_copy_cut_short_beside_one_with_a_verdict_is_noticed():
    cut = partial(single, partial(gym.wrappers.TimeLimit, max_episode_steps=3))
    with pytest.raises(InvalidValueError, match="without a verdict"):
        gym_rewards(LagrangianWrapper(gym.vector.SyncVectorEnv([single, cut, single])), 3)


class TestStableBaselines3:
    @pytest.fixture
    def sb3(self):
        return pytest.importorskip("stable_baselines3.common.vec_env")

    def test_copies_of_a_dummy_vector_share(self, sb3):
        venv = sb3.DummyVecEnv(sharing(3))
        rewards = sb3_rewards(venv)
        for multipliers in venv.get_attr("multipliers"):
            check(rewards, multipliers, waits=False, in_turn=True)

    @pytest.mark.parametrize("kind", ["dummy", "subprocesses", "ours inside", "ours outside"])
    def test_around_a_vector(self, sb3, kind):
        from masa_like.adapters.sb3 import SB3VecEnv

        if kind == "dummy":
            venv = penalised = PENALISED(sb3.VecMonitor(sb3.DummyVecEnv([single] * 3)))
        elif kind == "subprocesses":
            venv = penalised = PENALISED(sb3.SubprocVecEnv([single] * 3, "fork"))
        elif kind == "ours inside":
            venv = penalised = PENALISED(SB3VecEnv(make_vec_env(**arguments(), num_envs=3)))
        else:
            penalised = make_vec_env(**arguments(), num_envs=3, wrappers=[PENALISED])
            venv = SB3VecEnv(penalised)
        venv = sb3.VecNormalize(venv, norm_obs=False, norm_reward=False)
        check(sb3_rewards(venv), penalised.multipliers, waits=False)
        venv.close()
