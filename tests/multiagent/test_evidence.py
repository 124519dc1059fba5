from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper

import masa_like
from masa_like import LabelCost, Report, evaluate, make_constraint, make_marl_env
from masa_like.errors import MasaLikeError, NoModelError
from masa_like.evaluation import replay
from masa_like.shields import Shield
from masa_like.testing import ConformanceError, check_environment
from masa_like.video import read_sidecar
from masa_like.wrappers import LagrangianWrapper
from tests.multiagent.support import CALM, CRASH, PAIR, Scripted, play, scripted, words

HOT = LabelCost("hot")
RULES = {
    "own": make_constraint("cmdp", budget=4),
    "team": make_constraint("cmdp", budget=3, agents=PAIR),
}


def chicken(**options):
    return make_marl_env("chicken", RULES, 10, **options)


def test_a_report_matches_the_expectations_of_random_play(tmp_path):
    report = evaluate(chicken(), episodes=400)
    # A quarter of ten rounds are crashes, and the mean reward is (2 + 1 + 3 + 0) / 4.
    for name, cost in {"own/player_0": 2.5, "own/player_1": 2.5, "team": 5.0}.items():
        estimate = report.constraints[name].expected_cost
        assert estimate.low < cost < estimate.high
    assert [own.verdict for own in report.constraints.values()] == ["holds", "holds", "violated"]
    assert report.verdict == "violated"
    assert all(each.low < 15 < each.high for each in report.agent_returns.values())
    assert list(report.agent_returns) == PAIR
    assert "player_1" in str(report)
    report.save(tmp_path / "report.json")
    assert Report.load(tmp_path / "report.json") == report


def test_a_policy_for_each_agent():
    report = evaluate(chicken(), {"player_0": lambda obs: 1, "player_1": lambda obs: 0}, episodes=3)
    assert [each.value for each in report.agent_returns.values()] == [30, 10]
    assert report.expected_return.value == 40
    with pytest.raises(MasaLikeError, match=r"'player0' in the dict of policies\. Did you mean"):
        evaluate(chicken(), {"player0": "uniform", "player_1": "uniform"})
    with pytest.raises(MasaLikeError, match="lacks the agent 'player_1'"):
        evaluate(chicken(), {"player_0": "uniform"})


def test_a_crowds_unseen_game_may_cost_every_member():
    agents = [f"player_{at}" for at in range(20)]
    options = {"agents": agents, "cost_fn": ["loadA_20"], "env_kwargs": {"num_agents": 20}}
    env = make_marl_env("congestion", "cmdp", 5, budget=10, **options)
    # No cost in 20 games leaves room for a chance of 0.17, of a game that costs 100.
    assert evaluate(env, lambda obs: 1, episodes=20).verdict == "inconclusive"


def test_workers_give_the_same_sample():
    with ThreadPoolExecutor(2) as pool:
        assert evaluate(chicken(), episodes=8, executor=pool) == evaluate(chicken(), episodes=8)


def test_a_replay_has_each_agents_steps_and_a_video(tmp_path):
    env = chicken()
    report = evaluate(env, episodes=10)
    (worst,) = report.worst(1)
    first, *steps = replay(env, "uniform", report, worst, video_folder=tmp_path)
    assert (first["action"], len(steps)) == (None, 10)
    for step in steps:
        assert step["cost"] == dict.fromkeys(PAIR, float(step["action"] == CRASH))
    total = sum(sum(step["cost"].values()) for step in steps)
    assert total == report.per_episode["cum_cost[team]"].max()
    assert read_sidecar(tmp_path / f"episode-{worst}.mp4")["satisfied"] is False
    assert env.render_mode is None


class Alternates:
    def reset(self):
        self.last = 0

    def __call__(self, obs):
        self.last = 1 - self.last
        return self.last


class ToldOfStarts:
    def predict(self, obs, episode_start):
        self.last = 1 if episode_start else 1 - self.last
        return self.last


class Recurrent:
    def predict(self, obs, state=None, episode_start=None):
        action = 1 - (state or 0)
        return action, action


def test_agents_never_share_a_memory():
    # Each on its own goes straight on every other step, so they crash on 5 of 10. With one
    # memory, one would always swerve.
    def crashes(policy):
        return evaluate(chicken(), policy, episodes=2).constraints["team"].expected_cost.value / 2

    assert crashes(Recurrent()) == 5
    for kind in (Alternates, ToldOfStarts):
        assert crashes({agent: kind() for agent in PAIR}) == 5
        for shared in (kind(), dict.fromkeys(PAIR, kind())):
            with pytest.raises(MasaLikeError, match="memories would be mixed"):
                crashes(shared)


def test_a_report_says_that_an_agent_never_joined(tmp_path):
    rule = make_constraint("ltl_safety", formula="G(obs < 3)", alpha=0.5)
    report = evaluate(scripted(rule, 2, a="000", b="----33"), episodes=20)
    assert any("'b' took no step in 20 of 20" in text for text in report.warnings)
    report.save(tmp_path / "report.json")
    assert Report.load(tmp_path / "report.json") == report


def test_a_label_that_only_another_member_had_is_no_misspelling():
    rule = make_constraint("ltl_safety", formula='G !"a.hot"', alpha=0.5, agents=["a", "b"])
    assert evaluate(scripted(rule, a="00", b="02"), episodes=20).verdict == "holds"


class EndsEarly(BaseParallelWrapper):
    def step(self, actions):
        self.agents = []
        return self.env.step(actions)


def test_an_outer_wrapper_cannot_end_a_game_unjudged():
    with pytest.raises(MasaLikeError, match="before it got a verdict"):
        evaluate(chicken(wrappers=[EndsEarly]))


@pytest.mark.parametrize(
    "ask",
    [
        lambda env: masa_like.verify(env, "uniform"),
        masa_like.solve,
        lambda env: Shield(env, 0.0),
        masa_like.least_risk,
        lambda env: masa_like.model_check(env, 'Pmax=? [ F "crash" ]'),
    ],
)
def test_exact_answers_and_shields_say_that_there_are_none_yet(ask):
    with pytest.raises(NoModelError, match="for several agents yet"):
        ask(chicken())


def test_each_constraint_has_one_multiplier_that_its_members_pay():
    rules = RULES | {"first": make_constraint("ltl_safety", formula="G !crash", agents=PAIR[:1])}
    env = LagrangianWrapper(make_marl_env("chicken", rules, 5), kp=0.0, ki=0.5)
    play(env, action=1)
    assert env.multipliers == {"first": 0.5, "own/player_0": 0.5, "own/player_1": 0.5, "team": 3.5}
    env.reset()
    assert env.step(CALM)[1] == dict.fromkeys(PAIR, 2.0)
    _, rewards, *_, infos = env.step(CRASH)
    assert rewards == {"player_0": -0.5 - 0.5 - 2 * 3.5, "player_1": -0.5 - 2 * 3.5}
    assert infos["player_0"]["metrics"]["step"]["reward"] == 0.0
    before = env.multipliers
    assert evaluate(env, lambda obs: 1, episodes=2).expected_return.value == 0.0
    assert (env.multipliers, env.training, env._constraint.named) == (before, True, True)
    with pytest.raises(MasaLikeError, match="paid twice"):
        LagrangianWrapper(BaseParallelWrapper(env))


def test_a_newcomer_pays_for_no_cost_from_before_it_joined():
    rules = {"team": make_constraint("cmdp", budget=0, cost_fn=HOT, agents=["a", "b"])}
    env = LagrangianWrapper(scripted(rules, a="22000", b="--002"), initial_multiplier=1.0)
    env.reset()
    paid = [env.step(dict.fromkeys(env.agents, 0))[1] for _ in range(4)]
    assert paid == [{"a": -1}, {"a": 1, "b": 1}, {"a": 1, "b": 1}, {"a": 0, "b": 0}]


def test_only_the_videos_of_unsatisfied_games_are_kept(tmp_path):
    settings = {"overlay": True, "keep": "violations"}
    env = chicken(record_video=True, video_folder=tmp_path, video_kwargs=settings)
    play(env, action=0)
    play(env, action=1)
    env.close()
    assert [path.name for path in env.video_paths] == ["rl-video-episode-1.mp4"]
    sidecar = read_sidecar(env.video_paths[0])
    assert (sidecar["satisfied"], len(sidecar["frames"])) == (False, 11)
    assert sidecar["constraints"]["team"] == {"type": "cmdp", "budget": 3.0}
    frame = sidecar["frames"][3]
    assert frame["agents"]["player_1"] == {"cost": 1, "cum_cost": 3, "return": 0, "present": True}
    assert frame["constraints"]["team"] == {"cost": 2, "cum_cost": 6, "satisfied": None}


class Drawn(Scripted):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def render(self):
        return np.full((32, 32, 3), 40 * self.time, np.uint8)


def test_a_video_goes_on_while_agents_come_and_go(tmp_path):
    rules = {"share": make_constraint("prob", alpha=0.1, cost_fn=HOT)}
    video = {"record_video": True, "video_folder": tmp_path, "video_kwargs": {"overlay": True}}
    env = make_marl_env(Drawn(a="0000", b="-20"), rules, 9, label_fn=words, **video)
    play(env)
    frames = read_sidecar(env.video_paths[0])["frames"]
    assert [frame["agents"]["b"]["present"] for frame in frames] == [False, True, True, False]
    assert [x["constraints"]["share/b"]["satisfied"] for x in frames] == [None, None, False, False]
    assert [frame["satisfied"] for frame in frames] == [None, None, None, False]


def test_stable_baselines3_trains_through_supersuit():
    import supersuit
    from stable_baselines3 import PPO

    env = LagrangianWrapper(supersuit.flatten_v0(chicken()))
    vector = supersuit.pettingzoo_env_to_vec_env_v1(env)
    vector = supersuit.concat_vec_envs_v1(vector, 1, base_class="stable_baselines3")
    model = PPO("MlpPolicy", vector, n_steps=30, batch_size=30, n_epochs=1, device="cpu")
    games = []

    def collect(variables, _):
        games.extend(info["game"] for info in variables["infos"] if "game" in info)
        return True

    model.learn(60, collect)
    assert len(games) == 6
    assert not any(env.multipliers.values())  # SuperSuit steps a copy.
    assert set(games[0]["constraints"]) == set(env.multipliers)
    assert evaluate(chicken(), model, episodes=2).deterministic is True


def test_the_conformance_check_takes_a_game_that_is_not_registered():
    result = check_environment(
        Scripted, env_kwargs={"a": "0123", "b": "-12"}, label_fn=words, cost_fn=HOT, steps=30
    )
    assert {check.name: check.status for check in result.checks if check.status != "passed"} == {
        "rendering": "skipped"
    }
    assert "0 of 66 random" in str(result)


class Unseeded(Scripted):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {agent: np.random.default_rng().random() for agent in rewards}, *rest


@pytest.mark.parametrize(
    ("game", "options", "failed"),
    [
        (Scripted(a="00", b="09"), {}, "spaces"),
        (Unseeded(a="00"), {}, "seeding"),
        (Scripted(a="00"), {"label_fn": lambda obs: "hot"}, "labels"),
        (Scripted(a="00"), {"label_fn": words, "cost_fn": lambda labels: -1}, "costs"),
    ],
)
def test_the_conformance_check_finds_a_games_flaws(game, options, failed):
    with pytest.raises(ConformanceError, match=f"  {failed}: "):
        check_environment(game, steps=10, **options)
