import gymnasium as gym
import pytest

from masa_like import InvalidTypeError, MasaLikeWarning, make_env
from masa_like._gym import layers
from tests.support import rollout


@pytest.mark.parametrize("name", ["bridge_crossing", "media_streaming", "cartpole"])
def test_an_id_builds_the_stack_of_make_env(name):
    by_id, by_name = gym.make(f"masa_like/{name}-v0"), make_env(name)
    assert list(map(type, layers(by_id))) == list(map(type, layers(by_name)))
    infos = rollout(by_id, [1] * 500)
    assert infos == rollout(by_name, [1] * 500)
    assert "satisfied" in infos[-1]["constraint"]["episode"]


def test_an_id_takes_the_keywords_of_make_env_and_a_render_mode():
    env = gym.make(
        "masa_like/grid_world-v0",
        constraint="cmdp",
        horizon=2,
        budget=1,
        env_kwargs={"layout": "SXXT"},
        render_mode="ansi",
    )
    assert rollout(env, [1] * 3)[-1]["constraint"]["episode"] == {"cum_cost": 2, "satisfied": 0}
    assert env.render().startswith("SX@T")


def test_an_id_refuses_a_misspelt_keyword():
    with pytest.raises(InvalidTypeError, match="alpha"):
        gym.make("masa_like/bridge_crossing-v0", alhpa=0.5)


def test_a_spec_makes_its_stack_again():
    env = gym.make("masa_like/media_streaming-v0", horizon=7)
    assert rollout(env.spec.make(), [0] * 9) == rollout(env, [0] * 9)


def test_gymnasiums_own_shorter_limit_gives_the_cost_but_no_verdict():
    env = gym.make("masa_like/media_streaming-v0", max_episode_steps=30)
    last = rollout(env, [0] * 40)[-1]["constraint"]
    assert (last["step"]["cum_cost"], last.get("episode")) == (1, None)


def last_step(env, action=0):
    infos = rollout(env, [action] * 1000)
    return len(infos) - 1, "episode" in infos[-1]["constraint"]


def test_a_spec_takes_another_horizon_and_goes_through_json():
    spec = gym.make("masa_like/media_streaming-v0", constraint={"type": "cmdp", "budget": 2}).spec
    assert spec.max_episode_steps == 40
    assert [last_step(spec.make(horizon=n)) for n in (5, 200)] == [(5, True), (200, True)]
    again = gym.make(gym.envs.registration.EnvSpec.from_json(spec.to_json()))
    assert (last_step(again), again.get_wrapper_attr("bounds")["constraint"].budget) == (
        (40, True),
        2,
    )
    with pytest.warns(MasaLikeWarning, match="spec.make"):
        gym.make(spec, horizon=200)


@pytest.mark.parametrize("gym_id", ["MiniGrid-Empty-5x5-v0", "BabyAI-GoToLocal-v0"])
def test_minigrids_own_limit_is_raised_also_in_a_stack_made_from_its_spec(gym_id):
    env = make_env(f"minigrid:{gym_id}", "ltl_safety", 150, label_fn=lambda _: (), formula="G !a")
    assert last_step(env) == last_step(gym.make(env.spec)) == (150, True)


@pytest.mark.parametrize("mode", ["rgb_array_list", "ansi_list"])
def test_an_id_collects_frames(mode):
    env = gym.make("masa_like/colour_grid_world-v0", render_mode=mode)
    for each in (env, env.spec.make()):
        rollout(each, [0, 0])
        assert (each.render_mode, len(each.render())) == (mode, 3)


def test_an_unknown_keyword_has_the_words_that_torchrl_retries_on():
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'"):
        gym.make("masa_like/cartpole-v0", frameskip=1)
