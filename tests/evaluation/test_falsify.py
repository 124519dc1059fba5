"""The search for failures."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from masa_like import MasaLikeError, Task, evaluate_traces, falsify, make_constraint
from masa_like.cli import main
from masa_like.video import read_sidecar

STEPS = 8


class Drift(gym.Env):
    """x' = x + gust * (a coin's 0 or 1) + push. The reward is that coin."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space, action_space = gym.spaces.Box(0, 99, (1,), float), gym.spaces.Discrete(2)

    def __init__(self, gust=1.0, chance=0.25, lanes=1, api_key=None):
        self.gust, self.chance, self.lanes = gust, chance, range(lanes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0.0
        return np.array([self.x]), {}

    def coin(self):
        return self.np_random.random() < self.chance

    def step(self, action):
        coin = self.coin()
        self.x += self.gust * coin + action
        return np.array([self.x]), float(coin), False, False, {}

    def render(self):
        return np.full((64, 64, 3), int(self.x), np.uint8)


class OwnCoins(Drift):
    """Its generator is seeded by nobody."""

    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng()

    def coin(self):
        return self.rng.random() < self.chance


def still(obs):
    return 0


def drift(limit, base=Drift, **options):
    return Task(base, "ltl_safety", STEPS, formula=f"G(obs[0] < {limit})", **options)


def assert_possible(result, gust=1.0):
    places, coins = ([step[key] for step in result.steps] for key in ("obs", "reward"))
    pushes = [step["action"] for step in result.steps[1:]]
    assert np.allclose(np.diff(np.ravel(places)), gust * np.array(coins[1:]) + pushes)
    assert (len(result.steps), result.steps[-1]["truncated"]) == (STEPS + 1, True)


@pytest.mark.parametrize("base", [Drift, OwnCoins])
def test_a_rare_failure_is_found_and_is_a_possible_episode(base):
    # At least 7 heads in 8 have a chance of 1 in 2,600.
    result = falsify(drift(6.5, base), still, episodes=500)
    assert result.found
    assert_possible(result)
    assert result.least_margin == 6.5 - result.steps[-1]["obs"][0] < 0
    judged = evaluate_traces([result.steps], "ltl_safety", formula="G(obs[0] < 6.5)")
    assert judged.violations == 1


def test_without_a_margin_the_cost_guides_it_and_one_seed_gives_one_result():
    costs = {"label_fn": lambda obs, env: {"heads"} if env.heads else set(), "cost_fn": ["heads"]}

    class Marked(Drift):
        heads = False

        def coin(self):
            self.heads = super().coin()
            return self.heads

        def reset(self, **keywords):
            self.heads = False
            return super().reset(**keywords)

    task = Task(Marked, "cmdp", STEPS, budget=5, **costs)
    one, two = (falsify(task, still, episodes=1500, seed=1) for _ in range(2))
    assert (one.found, one.least_margin, one.episodes) == (True, None, two.episodes)
    assert sum(step["cost"] for step in one.steps) > 5


def test_a_policys_own_draws_are_searched_and_each_constraint_in_turn():
    rules = {
        "a": make_constraint("ltl_safety", formula="G(obs[0] > -0.1)"),
        "b": make_constraint("ltl_safety", formula="G(obs[0] < 5.5)"),
    }
    task = Task(Drift, rules, STEPS, env_kwargs={"gust": 0})
    result = falsify(task, lambda obs: int(np.random.random() < 0.25), episodes=2000)
    assert result.found
    assert_possible(result, gust=0)


def test_finding_nothing_keeps_to_the_cap_and_claims_nothing():
    result = falsify(drift(8.5), still, episodes=100)
    assert (result.found, result.steps, result.setting, result.episodes) == (False, None, None, 100)
    assert 0.5 <= result.least_margin < 8
    assert "proves nothing" in str(result)


def test_the_ranges_are_searched():
    task = drift(15.7, env_kwargs={"chance": 1})
    result = falsify(task, still, episodes=500, vary={"gust": (0, 2), "lanes": range(1, 4)})
    assert 15.7 / STEPS <= result.setting["gust"] <= 2
    assert (result.setting["chance"], type(result.setting["lanes"])) == (1, int)
    assert_possible(result, result.setting["gust"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"gust": (2, 1)}}, "two finite numbers"),
        ({"vary": {"gust": (0, np.inf)}}, "two finite numbers"),
        ({"vary": ["gust"]}, "must be a dict"),
        ({"vary": {"gusts": (0, 1)}}, "gusts"),
        ({"episodes": 0}, "episodes must be"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(MasaLikeError, match=message):
        falsify(drift(5), still, **options)


def test_a_failure_that_does_not_repeat_is_an_error():
    class Once(Drift):
        failed = False

        def step(self, action):
            self.x, Once.failed = self.x + 50 * (not Once.failed), True
            return super().step(action)

    with pytest.raises(MasaLikeError, match="not when it was played again"):
        falsify(drift(40, Once), still)


def test_the_command_shows_saves_and_films_a_failure(tmp_path, monkeypatch, capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(["falsify", f"{__name__}:Drift", *task, *words])
        return stop.value.code, capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    task = ["--horizon", "8", "--formula", "G(obs[0] < 13)", "--policy", f"{__name__}:still"]
    task += ["--env-kwarg", "api_key=hunter2", "--save", "failure.json"]
    assert run("--episodes", "30")[0] == 3
    assert not Path("failure.json").exists()
    assert run("--vary", "gust=1-9")[0] == 2
    code, out = run("--vary", "gust=1:9", "--vary", "lanes=1..3", "--video")
    saved = json.loads(text := Path("failure.json").read_text())
    assert (code, "Found a failure" in out, "hunter2" in out + text) == (1, True, False)
    assert saved["steps"][-1]["obs"][0] == 13 - saved["least_margin"] >= 13
    assert len(read_sidecar("videos/failure-0.mp4")["frames"]) == 9
    sample = json.loads((Path(__file__).parents[1] / "data/formats/failure_v1.json").read_text())
    assert (saved.keys(), saved["steps"][0].keys()) == (sample.keys(), sample["steps"][0].keys())
