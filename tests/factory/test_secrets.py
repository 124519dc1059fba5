"""Secrets in env_kwargs are not saved or shown."""

import json

import gymnasium as gym
import pytest

from masa_like import MasaLikeError, Task, compare, evaluate
from masa_like.reports.text import redacted, redacted_text

X = "made-up-4711"


def simulator(**settings):
    return gym.make("CartPole-v1")


@pytest.mark.parametrize(
    "secret",
    [
        *({name: X} for name in ("api_key", "apiKey", "APIKEY", "db_password", "token", "auth")),
        *({name: X} for name in ("HF_TOKEN", "client_secret", "AWS_SECRET_ACCESS_KEY", "pwd")),
        {"openai_key": X},
        {"password": 4711},
        {"credentials": {"user": "me", "word": X}},
        {"servers": [{"headers": {"X-Api-Key": X}}]},
        {"headers": [["Authorization", X]]},
        {"header": f"Authorization: Bearer {X}"},
        {"argv": ["--token", X]},
        {"argv": f"sim --token {X} --fast"},
        {"argv": [f"--password={X}"]},
        {"url": f"postgres://me:a@{X}@localhost/db"},
        {"url": f"https://{X}@localhost/repo"},
        {"url": f"wss://localhost/sim?level=2&access_token={X}"},
        {"url": f"https://localhost/sim?key={X}"},
        {"connection": f"Server=localhost;Password={X};"},
        {"settings": json.dumps({"token": X})},
    ],
)
def test_a_secret_is_found_at_any_depth(secret):
    assert "4711" not in repr(redacted(secret))
    assert redacted(redacted(secret)) == redacted(secret)


def test_ordinary_settings_stay():
    settings = {
        **{"max_tokens": 4096, "key_pos": [1, 2], "key": "yellow", "door_key": "red", "token": 3},
        **{"pad_token": "<pad>", "eos_token": 50256, "tokens": ["token", "coin"], "author": "me"},
        **{"secret_door": "north", "use_auth_token": True, "password": None, "passengers": 4000},
        **{"obs_key": "robot0_eye_in_hand_image", "token_file": "t.txt", "layout": "S=.\n#:T"},
        **{"url": "https://localhost:80/@me/map?level=2&key=red", "monkey": "left_2024_01_02"},
    }
    assert redacted(settings) == settings
    assert redacted_text("Unexpected token: ')' in token==1") == "Unexpected token: ')' in token==1"


def test_a_redacted_task_compares_with_its_like_and_says_what_it_lacks():
    def task(**env_kwargs):
        return Task(simulator, "cmdp", 2, budget=1, cost_when="obs[0] > 0", env_kwargs=env_kwargs)

    tasks = [task(token=X, size=1), task(token="renewed", size=1), task(token=X, size=2)]
    assert X not in repr(tasks[0])
    assert Task.from_dict(tasks[0].to_dict()) == tasks[0] != tasks[1]
    reports = [evaluate(each, episodes=2, seed=seed) for seed, each in enumerate(tasks)]
    assert compare({"a": reports[:2]}).rows["a"].seeds == 2
    with pytest.raises(MasaLikeError, match="differ in env_kwargs"):
        compare({"a": reports})
    with pytest.raises(MasaLikeError, match=r"'token'.*secret.*env_kwargs="):
        Task.from_dict(reports[0].setup["task"]).make()
