import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    FileFormatError,
    InvalidTypeError,
    InvalidValueError,
    finished_episodes,
    make_env,
    make_vec_env,
)
from masa_like.wrappers import (
    DummyVecWrapper,
    NormWrapper,
    VecEnvWrapperBase,
    VecNormWrapper,
    VecWrapper,
)
from tests.support import Scripted
from tests.vector.support import corridor, seven_tenths


def corridor_env(**keywords):
    return make_env(corridor, "cmdp", 5, cost_fn=seven_tenths, budget=1.0, **keywords)


def cartpole():
    def label_fn(obs):
        return {"bad"} if abs(obs[2]) > 0.1 else set()

    return make_env("CartPole-v1", "cmdp", 30, label_fn=label_fn, cost_fn=seven_tenths, budget=2)


def run(envs, steps=60):
    """Return the result of every reset and step."""
    results = [envs.reset(seed=0)]
    for actions in np.random.default_rng(0).integers(2, size=(steps, envs.n_envs)):
        results.append(envs.step(actions))
        results.append(envs.reset_done(np.logical_or(*results[-1][2:4])))
    return results


def test_results_are_lists_and_only_marked_copies_reset():
    envs = VecWrapper([corridor_env(), corridor_env()])
    assert isinstance(envs, VecEnvWrapperBase)
    assert (envs.n_envs, envs.observation_space) == (2, gym.spaces.Discrete(4))
    assert envs.cost_fn is seven_tenths
    assert envs.reset(seed=0)[0] == [0, 0]
    for actions in ([0, 1], [1, 1], [0, 1]):
        *result, infos = envs.step(actions)
    assert result == [[1, 3], [0.0, 1.0], [False, True], [False, False]]
    assert finished_episodes(infos) == [
        {"env": 1, "ep_reward": 3.0, "ep_length": 3, "cum_cost": 1.4, "satisfied": False}
    ]
    with pytest.raises(gym.error.ResetNeeded, match=r"Copy 1.*reset_done"):
        envs.step([1, 1])
    obs, infos = envs.reset_done([False, True])
    assert (obs, infos[0], infos[1]["constraint"]["step"]["cum_cost"]) == ([None, 0], {}, 0.0)
    assert finished_episodes(infos) == []
    assert envs.step([1, 1])[0] == [2, 1]


def test_an_episode_that_an_outer_wrapper_ends_is_not_skipped():
    envs = DummyVecWrapper(gym.wrappers.TimeLimit(corridor_env(), 1))
    envs.reset()
    with pytest.raises(InvalidValueError, match="without a verdict"):
        finished_episodes(envs.step([1])[-1])


def test_copy_i_is_seeded_with_seed_plus_i():
    envs = VecWrapper(cartpole() for _ in range(3))
    expected = [cartpole().reset(seed=seed)[0] for seed in (7, 8, 9)]
    np.testing.assert_array_equal(envs.reset(seed=7)[0], expected)
    np.testing.assert_array_equal(envs.reset_done([0, 0, 1], seed=6)[0][2], expected[1])


def test_copies_that_autoreset_need_no_reset_done():
    envs = DummyVecWrapper(corridor_env(wrappers=[gym.wrappers.Autoreset]))
    envs.reset()
    assert [envs.step([1])[0] for _ in range(5)] == [[1], [2], [3], [0], [1]]


def test_dummy_takes_a_list_of_one_action_or_the_action():
    envs = DummyVecWrapper(corridor_env())
    envs.reset()
    assert [envs.step(a)[0] for a in (1, [0], np.array([1]), np.int64(0))] == [[1], [1], [2], [2]]
    envs, single = DummyVecWrapper(gym.make("Pendulum-v1")), gym.make("Pendulum-v1")
    envs.reset(seed=0), single.reset(seed=0)
    torque = np.array([0.5], np.float32)
    for actions in (torque, [torque], torque[None]):
        np.testing.assert_array_equal(envs.step(actions)[0], [single.step(torque)[0]])
    with pytest.raises(InvalidValueError, match="it has 2"):
        envs.step([torque, torque])


def test_wrong_numbers_are_refused():
    envs = VecWrapper([corridor_env() for _ in range(3)])
    envs.reset()
    with pytest.raises(InvalidValueError, match="each of the 3 copies, but it has 2"):
        envs.step([1, 1])
    with pytest.raises(InvalidTypeError, match="actions must be a list"):
        envs.step(1)
    with pytest.raises(InvalidValueError, match="dones must be a list"):
        envs.reset_done([True])
    with pytest.raises(InvalidTypeError, match="True or False"):
        envs.reset_done([0, 1, 2])
    assert envs.step([0, 0, 0])[0] == [0, 0, 0]


def test_wrong_environments_are_refused():
    env = corridor_env()
    for twins in ([env] * 2, [env, gym.Wrapper(env)]):
        with pytest.raises(InvalidValueError, match="Copies 0 and 1 are the same"):
            VecWrapper(twins)
    with pytest.raises(InvalidValueError, match="observation_space"):
        VecWrapper([env, cartpole()])
    with pytest.raises(InvalidValueError, match="empty"):
        VecWrapper([])
    for wrong in (env, [corridor_env], [DummyVecWrapper(env)]):
        with pytest.raises(InvalidTypeError):
            VecWrapper(wrong)


def test_close_closes_all_even_if_one_raises():
    closed = []

    class Stuck(Scripted):
        def close(self):
            closed.append(self.length)
            if self.length == 1:
                raise OSError("stuck")

    with pytest.raises(OSError, match="stuck"):
        VecNormWrapper(VecWrapper([Stuck(1), Stuck(2), Stuck(3)]), norm_obs=False).close()
    assert closed == [1, 2, 3]


def test_the_base_passes_calls_on():
    envs = VecEnvWrapperBase(VecWrapper([corridor_env(), corridor_env()]))
    envs.reset()
    assert (envs.n_envs, envs.step([0, 1])[0], envs.reset_done([0, 1])[0]) == (2, [0, 1], [None, 0])


def test_normalising_has_the_statistics_of_all_copies_and_leaves_infos_alone():
    plain = run(VecWrapper([cartpole() for _ in range(3)]))
    envs = VecNormWrapper(VecWrapper([cartpole() for _ in range(3)]), gamma=0.9)
    normalised = run(envs)
    assert [result[-1] for result in normalised] == [result[-1] for result in plain]
    assert any(e["cum_cost"] for result in plain for e in finished_episodes(result[-1]))
    for ours, raw in zip(normalised, plain, strict=True):
        assert all(type(column) is list and len(column) == 3 for column in ours)
        assert [obs is None for obs in ours[0]] == [obs is None for obs in raw[0]]
        assert all(obs is None or obs in envs.observation_space for obs in ours[0])

    seen = np.array([obs for result in plain for obs in result[0] if obs is not None])
    np.testing.assert_allclose(envs.obs_rms.mean, seen.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(envs.obs_rms.var, seen.var(axis=0), atol=1e-5)
    returns, running = [], np.zeros(3)
    for _, rewards, terminals, truncations, _ in plain[1::2]:
        returns.append(0.9 * running + rewards)
        running = np.where(np.logical_or(terminals, truncations), 0.0, returns[-1])
    np.testing.assert_allclose(envs.rew_rms.var, np.var(returns), rtol=1e-4)
    np.testing.assert_allclose(normalised[-2][1], 1 / np.std(returns), rtol=1e-4)


def test_frozen_statistics_come_from_a_file_that_norm_wrapper_reads_too(tmp_path):
    trained = VecNormWrapper(VecWrapper([cartpole(), cartpole()]))
    run(trained)
    trained.save(tmp_path / "norm.json")
    frozen = VecNormWrapper(DummyVecWrapper(cartpole()), training=False)
    single = NormWrapper(cartpole(), training=False)
    frozen.load(tmp_path / "norm.json"), single.load(tmp_path / "norm.json")
    np.testing.assert_array_equal(run(frozen)[0][0], [single.reset(seed=0)[0]])
    np.testing.assert_array_equal(frozen.obs_rms.mean, trained.obs_rms.mean)
    assert frozen.rew_rms.var == trained.rew_rms.var
    with pytest.raises(FileFormatError, match="shape"):
        VecNormWrapper(DummyVecWrapper(gym.make("Pendulum-v1"))).load(tmp_path / "norm.json")


def test_normalising_anything_else_names_what_to_use():
    for env in (cartpole(), make_vec_env("colour_grid_world", num_envs=2)):
        with pytest.raises(InvalidTypeError, match=r"NormWrapper.*gymnasium\.wrappers\.vector"):
            VecNormWrapper(env)
