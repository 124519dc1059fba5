import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpe2 import simple_spread_v4
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.utils import BaseParallelWrapper, parallel_to_aec

from masa_like import LabelCost, make_constraint, make_env, make_marl_env, register_env
from masa_like.errors import MasaLikeError, MasaLikeWarning, NoModelError, ResetNeededError
from masa_like.plugins.registry import ENVIRONMENTS
from masa_like.testing import check_environment
from masa_like.wrappers import SauteWrapper
from tests.multiagent.support import CALM, CRASH, PAIR, Scripted, game_of, play, scripted, words

HOT = LabelCost("hot")


def budget(amount, *agents, **options):
    return make_constraint("cmdp", budget=amount, agents=agents or None, **options)


def rule(formula, *agents, **options):
    return make_constraint("ltl_safety", formula=formula, agents=agents or None, **options)


def test_the_info_of_a_last_step():
    env = make_marl_env("chicken", {"own": budget(2), "team": budget(3, *PAIR)}, 2)
    env.reset()
    assert "game" not in env.step(CRASH)[4]["player_0"]
    _, _, terminated, truncated, infos = env.step(CRASH)
    assert (terminated, truncated) == (dict.fromkeys(PAIR, False), dict.fromkeys(PAIR, True))
    own, team = {"cum_cost": 2.0, "satisfied": 1.0}, {"cum_cost": 4.0, "satisfied": 0.0}
    step = {"cost": 1.0, "violation": 1.0, "cum_cost": 2.0}
    assert "crash" in infos["player_1"].pop("labels")
    assert infos["player_1"] == {
        "cost": 1.0,
        "constraint": {"type": "joint", "step": step, "episode": own | {"satisfied": 0.0}},
        "constraints": {
            "own": {"type": "cmdp", "step": step, "episode": own},
            "team": {"type": "cmdp", "step": step | {"cost": 2, "cum_cost": 4}, "episode": team},
        },
        "metrics": {"step": {"reward": 0.0}, "episode": {"ep_reward": 0.0, "ep_length": 2}},
        "game": {
            "satisfied": 0.0,
            "constraints": {"own/player_0": own, "own/player_1": own, "team": team},
        },
    }


def test_different_costs_add_up_and_one_cost_counts_once():
    rules = {
        "a": budget(9),
        "b": budget(9, *PAIR),
        "c": make_constraint("prob", alpha=1.0, agents=PAIR),
        "d": budget(9, *PAIR, cost_fn=lambda labels: 0.25 * ("crash" in labels)),
        "e": rule("G !crash", *PAIR),
    }
    history = play(make_marl_env("chicken", rules, 2), action=1)
    assert [infos["player_0"]["cost"] for infos in history] == [0.0, 2.25, 1.25]


@st.composite
def scripts(draw):
    """The first agent stays throughout, as a game ends when nobody is present."""
    texts = {"a": draw(st.text("0123", min_size=8, max_size=8))}
    for agent in "bc":
        late = draw(st.integers(0, 5))
        texts[agent] = "-" * late + draw(st.text("0123", min_size=2, max_size=8 - late))
    return texts


@given(scripts(), st.integers(1, 9))
@settings(max_examples=60, derandomize=True, deadline=None)
def test_verdicts_match_a_direct_count_whoever_comes_and_goes(texts, horizon):
    rules = {
        "own": budget(1, cost_fn=HOT),
        "pair": budget(2, "b", "c", cost_fn=HOT),
        "heat": budget(6, "a", "b", cost_key="heat"),
        "apart": rule('G !("b.inside" & "c.inside")', "b", "c"),
        "share": make_constraint("prob", alpha=0.4, cost_fn=HOT, agents=["a", "c"]),
        "never": make_constraint("pctl", formula='P<=0.1 [ F "hot" ]', agents=["b", "c"]),
        "goal": make_constraint(
            "reach_avoid", reach_label="c.goal", avoid_label="hot", agents=["b", "c"]
        ),
    }
    env = scripted(rules, horizon, **texts)
    play(env)  # Nothing of an earlier game remains.
    history = play(env)
    a, b, c = (text[: horizon + 1].ljust(min(horizon + 1, 8), "-") for text in texts.values())
    first_hot = min((text + "2").index("2") for text in (b, c))
    expected = {
        **{
            f"own/{name}": text.count("2") <= 1 for name, text in zip("abc", (a, b, c), strict=True)
        },
        "pair": (b + c).count("2") <= 2,
        "heat": sum(int(digit) for digit in a + b if digit != "-") <= 12,
        "apart": ("1", "1") not in zip(b, c, strict=True),
        "share": sum("2" in pair for pair in zip(a, c, strict=True)) <= 0.4 * len(a),
        "never": "2" not in b + c,
        "goal": "3" in c[:first_hot],
    }
    game = history[-1]["a"]["game"]
    assert {name: own["satisfied"] for name, own in game["constraints"].items()} == expected
    assert game["satisfied"] == all(expected.values())
    for agent, text in zip("abc", (a, b, c), strict=True):
        judged = [t for t, infos in enumerate(history) if "episode" in _own(infos, agent)]
        assert judged == ([len(text.rstrip("-")) - 1] if text.strip("-") else [])


def _own(infos, agent):
    return infos[agent]["constraints"]["own"] if agent in infos else {}


def test_a_groups_verdict_waits_for_its_last_member_even_one_yet_to_join():
    rules = {"team": budget(1, "b", "c", cost_fn=HOT)}
    history = play(scripted(rules, a="0000000", b="02", c="---02"))
    early, late = history[1]["b"], history[4]["c"]
    assert "episode" not in early["constraints"]["team"]
    assert early["constraint"]["episode"] == {"cum_cost": 1.0, "satisfied": 1.0, "pending": 1.0}
    assert late["constraints"]["team"]["episode"] == {"cum_cost": 2.0, "satisfied": 0.0}
    assert late["metrics"]["episode"] == {"ep_reward": 2.0, "ep_length": 1}
    assert history[-1]["a"]["game"]["satisfied"] == 0.0


def test_an_agent_that_leaves_a_group_over_its_budget_is_unsatisfied():
    history = play(scripted({"team": budget(0, "a", "b", cost_fn=HOT)}, a="2000", b="00"))
    assert history[1]["b"]["constraint"]["episode"]["satisfied"] == 0.0


def test_a_lone_group_is_reported_as_the_constraint():
    history = play(scripted(budget(1, "a", "b", cost_fn=HOT), a="022", b="02"))
    so_far = {"cum_cost": 2.0, "satisfied": 0.0, "pending": 1.0}
    assert history[1]["b"]["constraint"]["episode"] == so_far
    assert "episode" not in history[1]["a"]["constraint"]
    assert history[1]["b"]["cost"] == 1.0
    assert history[2]["a"]["constraint"]["episode"] == {"cum_cost": 3.0, "satisfied": 0.0}


@pytest.mark.parametrize("team", [budget(0, "a", "b", cost_fn=HOT), rule("G !hot", "a", "b")])
@pytest.mark.parametrize(("a", "satisfied"), [("0002", 1.0), ("2000", 0.0), ("---0", 1.0)])
def test_an_early_leaver_has_one_verdict_whether_or_not_its_group_is_named(team, a, satisfied):
    for chosen in (team, {"team": team}):
        verdict = play(scripted(chosen, a=a, b="00", c="00000"))[1]["b"]["constraint"]["episode"]
        assert (verdict["satisfied"], verdict["pending"]) == (satisfied, 1.0)


def test_an_agent_that_joins_and_leaves_in_one_step_is_judged():
    game = game_of(scripted(budget(0, cost_fn=HOT), a="000", b="-2"))
    assert game["constraints"]["constraint/b"] == {"cum_cost": 1.0, "satisfied": 0.0}


class Edited(BaseParallelWrapper):
    def __init__(self, env, edit):
        super().__init__(env)
        self.edit = edit

    def step(self, actions):
        result = self.env.step(actions)
        self.edit(self.env, *result)
        return result


def edited(edit, **texts):
    return make_marl_env(Edited(Scripted(**texts), edit), budget(0, cost_fn=HOT), 9, label_fn=words)


def test_an_agent_that_vanishes_without_a_flag_is_truncated_and_judged():
    env = edited(lambda env, obs, paid, done, *_: done.update(b=False), a="000", b="02")
    env.reset()
    *_, truncated, infos = env.step({"a": 0, "b": 0})
    assert (truncated["b"], env.agents) == (True, ["a"])
    assert infos["b"]["constraint"]["episode"]["satisfied"] == 0.0


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda env, obs, *_: obs.pop("b"), "no observation for 'b'"),
        (lambda env, obs, paid, *_: paid.pop("b"), "no reward for 'b'"),
        (lambda *result: result[-1]["b"].update(terminal_observation=2), "resets itself"),
        (lambda env, *_: env.agents.append("z"), "Unknown agent 'z'"),
        (lambda env, obs, paid, done, *_: done.update(b=env.time == 1), "came back"),
    ],
)
def test_an_environment_that_hides_a_state_is_refused(edit, message):
    with pytest.raises(MasaLikeError, match=message):
        play(edited(edit, a="0000", b="0022"))


def test_functions_by_agent():
    options = {
        "label_fn": {"a": words, "b": lambda obs, agent, action: {f"{agent}{action}"}},
        "cost_fn": {"a": ["hot"], "b": lambda labels: 0.5 * ("b0" in labels)},
    }
    env = scripted({"own": budget(9), "team": budget(9, "a", "b")}, 9, options, a="22", b="000")
    totals = {name: own["cum_cost"] for name, own in game_of(env)["constraints"].items()}
    assert totals == {"own/a": 2.0, "own/b": 1.0, "team": 3.0}
    assert env.cost_fn["a"] == HOT
    assert env.label_fn["a"] is words


def test_a_groups_own_cost_fn_sees_whose_label_it_is():
    part = make_constraint("pctl", alpha=0, cost_fn=lambda x: "b.hot" in x, agents=["a", "b"])
    assert game_of(scripted(part, a="22", b="00"))["satisfied"] == 1.0
    assert game_of(scripted(part, a="00", b="02"))["satisfied"] == 0.0


def test_the_automata_that_cover_an_agent_join_its_observation():
    env = scripted(rule("G !hot", "a", "b", obs_type="auto"), a="001", b="020", c="001")
    assert [env.observation_space(agent).n for agent in "abc"] == [8, 8, 4]
    env.reset()
    observations, *_, infos = env.step(dict.fromkeys("abc", 0))
    assert observations == {"a": 4, "b": 6, "c": 0}
    assert infos["a"]["automaton_state"] == 1


def _misspelt_cost(labels):
    return float("unsafee" in labels)


@pytest.mark.parametrize(
    ("constraint", "options", "message"),
    [
        (budget(1, "player0"), {}, "Unknown agent 'player0' in agents=. Did you mean .*'player_0'"),
        ("cmdp", {"agents": []}, "at least one member"),
        ("cmdp", {"agents": "player_0"}, "must be a list"),
        ("cmdp", {"agent": PAIR}, "Did you mean 'agents'"),
        (None, {"label_fn": {"player0": words}}, "'player0' in the dict label_fn. Did you"),
        (None, {"cost_fn": {"player0": HOT}}, "'player0' in the dict cost_fn. Did you"),
        (None, {"label_fn": {"player_0": words}}, "lacks the agent 'player_1'"),
        (None, {"label_fn": {}}, "lacks the agent 'player_0'"),
        (None, {"cost_fn": {"player_0": ["crash"]}}, "lacks the agent 'player_1'"),
        (None, {"cost_fn": dict.fromkeys(PAIR, 1)}, "must be a function"),
        (None, {"cost_fn": LabelCost("crsh")}, "Did you mean 'crash'"),
        (None, {"cost_fn": _misspelt_cost}, "Did you mean 'unsafe'"),
        (None, {"cost_fn": {"player_0": ["crash"], "player_1": ["crsh"]}}, "mean 'crash'"),
        (rule("G !crsh", *PAIR), {}, "Did you mean 'crash'"),
        (rule('G !"player_0.crsh"', *PAIR), {}, "Did you mean 'crash'"),
        (rule('G !"player0.crash"', *PAIR), {"label_fn": words}, "Unknown agent 'player0'"),
        (rule('G !"player_1.crash"', "player_0"), {"label_fn": words}, "not in the group"),
        (rule('G !"player_1.crash"'), {"label_fn": words}, "each agent's labels apart"),
        (
            budget(0, *PAIR, cost_fn=LabelCost("player_1.crash")),
            {"label_fn": words},
            "each agent's labels apart",
        ),
        ("prob", {"alpha": 0, "agents": PAIR, "cost_fn": dict.fromkeys(PAIR, HOT)}, "one cost_fn"),
        ({"a": budget(1), "a/player_0": budget(1, *PAIR)}, {}, "Rename one"),
        (None, {"wrappers": [id]}, "must return a ParallelEnv"),
    ],
)
def test_mistakes_in_the_task_are_errors(constraint, options, message):
    with pytest.raises(MasaLikeError, match=message):
        make_marl_env("chicken", constraint, **options)


@pytest.mark.parametrize("agents", [None, PAIR])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_fn": lambda obs: "unsafe"}, "collection of labels"),
        ({"label_fn": lambda obs: None}, "collection of labels"),
        ({"label_fn": lambda obs: {"unsafee"}, "known_labels": ["unsafe"]}, "mean 'unsafe'"),
        ({"cost_fn": lambda labels: float("nan")}, "finite and at least 0"),
        ({"cost_fn": lambda labels: -1}, "finite and at least 0"),
        ({"cost_fn": lambda labels: None}, "single number"),
        ({"cost_key": "cost"}, "absent from this step's info"),
        ({"max_step_cost": 0.5}, "max_step_cost is 0.5"),
    ],
)
def test_bad_labels_and_costs_are_errors_that_end_the_game(options, message, agents):
    env = make_marl_env("chicken", "cmdp", agents=agents, **options)
    with pytest.raises(MasaLikeError, match=message):
        play(env, action=1)
    with pytest.raises(ResetNeededError):
        env.step(CALM)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"a": 0}, "'b' has no action"),
        ({"a": 0, "b": None}, "'b' has no action"),
        ({"a": 0, "B": 0}, "Unknown agent 'B' in the actions. Did you mean 'b'"),
        ([0, 0], "dict of actions"),
    ],
)
def test_mistaken_actions_are_errors_that_leave_the_game_as_it_was(actions, message):
    env = scripted(budget(0, cost_fn=HOT), a="00", b="02")
    env.reset()
    with pytest.raises(MasaLikeError, match=message):
        env.step(actions)
    assert env.step({"a": 0, "b": 0})[4]["a"]["game"]["satisfied"] == 0.0


def test_a_step_needs_a_running_game():
    env = make_marl_env("chicken", horizon=1)
    for _ in range(2):
        with pytest.raises(ResetNeededError):
            env.step(CALM)
        play(env)


def test_what_cannot_be_made_says_why():
    with pytest.raises(NoModelError, match="no shields for several agents yet"):
        make_marl_env("chicken", shield=0)
    with pytest.raises(MasaLikeError, match="already has constraints"):
        make_marl_env(make_marl_env("chicken"), budget(0, cost_fn=HOT), 5, label_fn=words)
    with pytest.raises(MasaLikeError, match="Pass horizon="):
        make_marl_env(Scripted(a="00"), budget(0, cost_fn=HOT), label_fn=words)
    with pytest.raises(MasaLikeError, match="Pass label_fn="):
        make_marl_env(Scripted(a="00"), budget(0, cost_fn=HOT), 5)
    with pytest.raises(MasaLikeError, match="Pass cost_fn="):
        scripted(budget(0, "a"), a="00")
    in_turns = parallel_to_aec(Scripted(a="00"))
    in_turns.metadata["is_parallelizable"] = False
    with pytest.raises(MasaLikeError, match="turn-based"):
        make_marl_env(in_turns, budget(0, cost_fn=HOT), 5, label_fn=words)


def test_the_task_shows_through_our_layers_and_cannot_be_replaced():
    env = make_marl_env("chicken", {"own": budget(2), "team": budget(3, *PAIR)})
    assert list(env._constraint) == ["own", "team"]
    assert env.cost_fn(env.label_fn(np.array([0, 1, 0, 1, 1]))) == 1.0
    assert list(env.bounds) == ["own/player_0", "own/player_1", "team"]
    for name in ("cost_fn", "budget", "cost_when", "signals", "horizon"):
        with pytest.raises(MasaLikeError, match=f"Setting {name} here would change nothing"):
            setattr(env, name, 1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_from_the_same_state(duplicate):
    rules = {"team": budget(3, *PAIR), "rule": rule('G !"player_0.crash"', *PAIR)}
    env = make_marl_env("chicken", rules, 2, cost_fn={agent: ["crash"] for agent in PAIR})
    env.reset()
    env.step(CRASH)
    other = duplicate(env)
    assert other.step(CRASH)[4]["player_0"]["game"]["constraints"]["team"]["cum_cost"] == 4.0
    assert env.step(CALM)[4]["player_0"]["game"]["constraints"]["team"]["cum_cost"] == 2.0


def collisions(obs, env, agent):
    own, *others = sorted(env.world.agents, key=lambda each: each.name != agent)
    return {"collision"} if any(env.scenario.is_collision(own, x) for x in others) else set()


def spread(make=simple_spread_v4.parallel_env, **options):
    team = budget(2, "agent_0", "agent_1", "agent_2", cost_fn=LabelCost("collision"))
    return make_marl_env(make, {"team": team}, label_fn=collisions, **options)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: make_marl_env("congestion", rule("G !jam", *PAIR), 9),
        lambda: scripted(budget(0, cost_fn=HOT), 5, a="0000000", b="02", c="--00"),
        spread,
        lambda: spread(simple_spread_v4.env),
    ],
)
def test_pettingzoos_own_tests_pass(make):
    parallel_api_test(make(), 30)
    parallel_seed_test(make, 30)


@pytest.mark.parametrize("make", [simple_spread_v4.parallel_env, simple_spread_v4.env])
def test_a_collision_budget_counts_what_simple_spread_penalises(make):
    # With local_ratio=1, an agent's reward is -1 for each collision that it is in.
    env, penalised = spread(make, env_kwargs={"local_ratio": 1.0}), 0
    observations, infos = env.reset(seed=1)
    at_reset = sum(info["cost"] for info in infos.values())
    while env.agents:
        gaps = {agent: -observations[agent][2:4] for agent in env.agents}  # To the centre.
        moves = {a: 1 + (x > 0) if abs(x) > abs(y) else 3 + (y > 0) for a, (x, y) in gaps.items()}
        observations, rewards, *_, infos = env.step({a: int(move) for a, move in moves.items()})
        penalised += sum(reward < 0 for reward in rewards.values())
    assert penalised > 2
    assert infos["agent_0"]["game"]["constraints"]["team"]["cum_cost"] == at_reset + penalised
    assert env.state().shape == (54,)
    assert pickle.loads(pickle.dumps(env)).possible_agents == env.possible_agents


def test_a_game_that_stops_before_the_horizon_warns():
    with pytest.warns(MasaLikeWarning, match="step 25, before the horizon of 30"):
        play(spread(horizon=30))


def test_an_unmarked_entry_and_plain_data(monkeypatch):
    monkeypatch.setattr(ENVIRONMENTS, "_entries", dict(ENVIRONMENTS._entries))
    here = "tests.multiagent.support"
    register_env("a script", f"{here}:Scripted", label_fn=f"{here}:words", horizon=5)
    rules = {"team": {"type": "cmdp", "budget": 1, "agents": ["a", "b"], "cost_fn": ["hot"]}}
    env = make_marl_env("a script", rules, env_kwargs={"a": "02", "b": "20"})
    assert game_of(env)["satisfied"] == 0.0


@pytest.mark.parametrize(
    "usual", [budget(1, "a", "b"), {"type": "cmdp", "budget": 1, "agents": ["a", "b"]}]
)
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"constraint": 2.0}),
        ({"budget": 1.5}, {"constraint": 2.0}),
        ({"constraint": "cmdp"}, {"constraint": 2.0}),
        ({"agents": ["a"]}, {"constraint": 1.0}),
        ({"agents": None}, {"constraint/a": 1.0, "constraint/b": 1.0}),
    ],
)
def test_a_usual_constraint_keeps_its_group(usual, given, expected, monkeypatch):
    monkeypatch.setattr(ENVIRONMENTS, "_entries", dict(ENVIRONMENTS._entries))
    register_env("team", Scripted, label_fn=words, cost_fn=HOT, horizon=5, constraint=usual)
    game = game_of(make_marl_env("team", env_kwargs={"a": "02", "b": "20"}, **given))
    assert {name: own["cum_cost"] for name, own in game["constraints"].items()} == expected
    assert game["satisfied"] == (max(expected.values()) <= 1)


COSTS = {"a": HOT, "b": ["goal"]}


def backwards(obs):
    return words(3 - obs)


@pytest.mark.parametrize(
    ("entry", "constraint"),
    [
        ({"cost_fn": COSTS, "constraint": budget(9, "a", "b")}, None),
        ({"cost_fn": COSTS}, {"type": "cmdp", "budget": 9, "agents": ["a", "b"]}),
        ({}, {"type": "cmdp", "budget": 9, "agents": ["a", "b"], "cost_fn": COSTS}),
        ({"cost_fn": HOT}, make_constraint("cmdp", budget=9, agents=["a", "b"], cost_fn=COSTS)),
    ],
)
def test_an_entry_and_a_constraint_take_dicts_by_agent(entry, constraint, monkeypatch):
    monkeypatch.setattr(ENVIRONMENTS, "_entries", dict(ENVIRONMENTS._entries))
    labels = {"a": "tests.multiagent.support:words", "b": backwards}
    register_env("team", Scripted, label_fn=labels, horizon=5, multiagent=True, **entry)
    scripts = {"a": "0232", "b": "0001"}
    game = game_of(make_marl_env("team", constraint, env_kwargs=scripts))
    assert game["constraints"]["constraint"]["cum_cost"] == 2 + 3
    check_environment("team", env_kwargs=scripts, steps=10)


def test_a_dict_by_agent_is_checked_and_is_refused_for_one_agent():
    with pytest.raises(MasaLikeError, match=r"label_fn\['a'\] must be"):
        register_env("team", Scripted, label_fn={"a": 3})
    with pytest.raises(MasaLikeError, match=r"cost_fn\['a'\] must be"):
        budget(1, cost_fn={"a": 3})
    with pytest.raises(MasaLikeError, match="is for make_marl_env"):
        make_env("colour_grid_world", budget(1, cost_fn=COSTS))


@pytest.mark.parametrize(
    ("at", "value", "message"),
    [
        (0, [0], "observations as a dict by agent"),
        (1, None, "rewards as a dict by agent"),
        (1, {}, "no reward for 'a'"),
        (1, {"a": "much"}, "reward for 'a'.*'much'"),
        (2, False, "terminations as a dict by agent, not False"),
        (3, False, "truncations as a dict by agent, not False"),
        (4, None, "infos as a dict by agent"),
    ],
)
def test_what_a_step_returns_wrongly_is_named(at, value, message):
    class Wrong(Scripted):
        def step(self, actions):
            result = super().step(actions)
            return (*result[:at], value, *result[at + 1 :]) if actions else result

    with pytest.raises(MasaLikeError, match=message):
        play(make_marl_env(Wrong(a="000"), budget(1, cost_fn=HOT), 5, label_fn=words))


def test_saute_says_that_it_takes_no_game():
    with pytest.raises(MasaLikeError, match=r"no form for several agents.*LagrangianWrapper"):
        make_marl_env("chicken", wrappers=[SauteWrapper])
