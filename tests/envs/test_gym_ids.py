import gymnasium as gym
import pytest

from masa_like import InvalidTypeError, make_env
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
