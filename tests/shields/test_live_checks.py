"""What a shield or `verify` assumes is compared with what really runs."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    LabelCost,
    MasaLikeError,
    NoModelError,
    TabularMDP,
    evaluate,
    make_constraint,
    make_env,
    make_vec_env,
    verify,
)
from masa_like.envs.tabular.grid_world import GridWorld
from masa_like.shields import ActionFilter, ShieldRule
from tests.shields.test_look_ahead import (
    BRAKE,
    COAST,
    FULL_THROTTLE,
    PUSH,
    Car,
    car,
    certified,
    executed,
    label_fn,
)
from tests.support import rollout

RIGHT = 1


def corridor(labels, base=None, constraint=None, **options):
    constraint = constraint or make_constraint("ltl_safety", formula="G !hazard")
    return make_env(base or GridWorld("S....."), constraint, 5, label_fn=labels, **options)


def test_a_hazard_that_moves_between_episodes_is_avoided_and_one_that_moves_within_is_an_error():
    hazard = [5]
    env = corridor(lambda cell: {"hazard"} if cell == hazard[0] else set(), shield=0)
    for hazard[0] in (5, 2, 4):
        infos = rollout(env, [RIGHT] * 5)
        assert executed(infos)[: hazard[0]].count(RIGHT) == hazard[0] - 1
        assert (certified(infos), infos[-1]["constraint"]["episode"]["satisfied"]) == ({True}, 1)
    env.reset()
    hazard[0] = 1
    with pytest.raises(MasaLikeError, match=r"State 1 has the labels \['hazard'\]"):
        env.step(RIGHT)


def test_a_cost_that_changes_is_followed_likewise():
    price = [1]
    rule = make_constraint("cmdp", cost_fn=lambda labels: price[0] * ("bomb" in labels), budget=4)
    env = make_env(GridWorld("SX"), rule, 9, shield=0)
    for price[0] in (1, 2):
        assert rollout(env, [RIGHT] * 9)[-1]["constraint"]["episode"]["cum_cost"] == 4
    env.reset()
    price[0] = 4
    with pytest.raises(MasaLikeError, match="State 1 costs 4"):
        env.step(RIGHT)


def test_a_move_that_the_model_lacks_is_an_error():
    env = make_env(GridWorld("S...L"), LAVA, 5, shield=0)
    env.reset()
    env.unwrapped._state = 2
    with pytest.raises(MasaLikeError, match="in state 0 went on to state 3"):
        env.step(RIGHT)


def test_labels_that_read_the_environment_have_no_table():
    base = GridWorld("S.....")

    def peek(cell):
        return {"hazard"} if base._state == 5 or cell == 9 else set()

    rule = make_constraint("cmdp", cost_fn=lambda labels: len(labels), budget=0)
    for analyse in (
        lambda: verify(corridor(peek, base, rule)),
        lambda: corridor(peek, base, rule, shield=0),
    ):
        with pytest.raises(NoModelError, match="reads the environment"):
            analyse()
    assert base._state == 0


@pytest.mark.parametrize("policy", ["uniform", [RIGHT] * 6, lambda cell: RIGHT])
def test_verify_meets_labels_that_depend_on_the_time(policy):
    made = []

    def late(cell):
        is_late = made and made[0].get_wrapper_attr("_elapsed_steps") == 2
        return {"hazard"} if is_late or cell == 5 else set()

    made.append(corridor(late))
    with pytest.raises(MasaLikeError, match="unlike in the finite model"):
        verify(made[0], policy)


def test_verify_meets_an_environment_that_does_not_follow_its_model():
    class Drifts(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)
        model = TabularMDP.from_transitions(
            [(0, 0, 0, 1.0, 0.0), (1, 0, 1, 1.0, 0.0)], initial=0, labels={"hazard": [1]}
        )

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 1, 0.0, False, False, {}

    with pytest.raises(MasaLikeError, match="went on to state 1"):
        verify(corridor(None, Drifts()))


class Trusting(ShieldRule):
    def filter(self, copies, proposed):
        return proposed

    def for_batch(self, dynamics):
        return Trusting(self.bound, dynamics.num_envs)


TRUSTED = {
    "budget": 0,
    "shield": 0,
    "shield_kwargs": {"rule": lambda stack, bound: Trusting(bound)},
}


def test_a_rule_that_claims_no_risk_is_not_certified_once_the_episode_is_lost():
    env = make_env(GridWorld("S.X.."), "cmdp", 4, cost_fn=LabelCost("bomb"), **TRUSTED)
    for _ in range(2):
        infos = rollout(env, [RIGHT] * 4)
        assert [info["shield"]["certified"] for info in infos] == [True, True, False, False, False]


class Gentle:
    """Changes the action by at most one notch a step."""

    def __init__(self):
        self.last = BRAKE

    def reset(self):
        self.last = BRAKE

    def __call__(self, obs, action):
        self.last += int(np.sign(action - self.last))
        return self.last


def gentle_closure():
    inner = Gentle()
    return lambda obs, action: inner(obs, action)


def filtered(fn, make=make_env, **options):
    task = {"cost_fn": LabelCost("wall"), "budget": 0, "label_fn": label_fn}
    return make(Car, "cmdp", 5, **task, shield=ActionFilter(fn), **options)


@pytest.mark.parametrize("form", [lambda own: own, lambda own: own.__call__])
def test_a_filter_is_reset_and_a_mask_does_not_advance_it(form):
    env = filtered(form(own := Gentle()))
    for _ in range(2):
        env.reset()
        assert env.action_masks().tolist() == [True, True, False]
        assert [env.step(PUSH)[4]["shield"]["executed"] for _ in range(2)] == [COAST, PUSH]
    assert own.last == PUSH


def test_each_environment_has_its_own_filter():
    envs = filtered(own := Gentle(), make_vec_env, num_envs=3)
    envs.reset()
    other = filtered(own)
    other.reset()
    assert envs.step(np.full(3, PUSH))[4]["shield"]["executed"].tolist() == [COAST] * 3
    assert other.step(PUSH)[4]["shield"]["executed"] == COAST


def test_a_memory_that_cannot_be_copied_is_refused_where_it_would_be_shared():
    env = filtered(gentle_closure())
    assert executed(rollout(env, [PUSH] * 2)) == [COAST, PUSH]
    with pytest.raises(MasaLikeError, match="memory that cannot be copied"):
        env.reset(), env.step(BRAKE), env.step(BRAKE), env.action_masks()
    envs = filtered(gentle_closure(), make_vec_env, num_envs=2)
    envs.reset()
    with pytest.raises(MasaLikeError, match="memory that cannot be copied"):
        envs.step(np.array([BRAKE, PUSH]))


def test_a_random_filter_has_masks_and_copies():
    envs = filtered(lambda obs, action: np.random.randint(3), make_vec_env, num_envs=2)
    envs.reset()
    envs.step(np.array([BRAKE, PUSH])), envs.call("action_masks")


LAVA = make_constraint("ltl_safety", formula="G !lava")
BOMBS = make_constraint("cmdp", cost_fn=LabelCost("bomb"), budget=0)
ONLY_LAVA = {"shield": True, "shield_kwargs": {"constraints": ["lava"]}}


@pytest.mark.parametrize("backup", ["safest", "optimal", lambda cell: 4])
@pytest.mark.parametrize(
    "other", [BOMBS, make_constraint("cmdp", cost_when="action == 1", budget=0)]
)
def test_a_finite_shield_keeps_only_the_named_constraints(other, backup):
    options = {"shield": True, "shield_kwargs": {"constraints": ["lava"], "backup": backup}}
    infos = rollout(
        make_env(GridWorld("SXL"), {"a": other, "lava": LAVA}, 2, **options), [RIGHT] * 2
    )
    assert [info["shield"]["intervened"] for info in infos[1:]] == [False, True]
    verdicts = {k: v["episode"]["satisfied"] for k, v in infos[-1]["constraints"].items()}
    assert (verdicts, certified(infos)) == ({"a": 0, "lava": 1}, {True})


def test_so_does_the_batched_one():
    rules, layout = {"a": BOMBS, "lava": LAVA}, {"layout": "SXL"}
    envs = make_vec_env(
        "grid_world", rules, 2, env_kwargs=layout, **ONLY_LAVA, num_envs=1, mode="batched"
    )
    envs.reset()
    shields = [envs.step(np.array([RIGHT]))[4]["shield"] for _ in range(2)]
    assert [(x["intervened"][0], x["certified"][0]) for x in shields] == [(0, 1), (1, 1)]


def test_so_does_a_look_ahead_and_a_tasks_own_rule_is_shown_only_those():
    rules = {
        "slow": make_constraint("cmdp", cost_fn=LabelCost("fast"), budget=0),
        "wall": make_constraint("ltl_safety", formula="G !wall"),
    }
    infos = rollout(car(constraint=rules, constraints=["wall"]), [PUSH] * 12)
    assert (executed(infos), certified(infos)) == (FULL_THROTTLE, {True})
    shown = []

    def rule(stack, bound):
        shown.extend(stack.spec.constraints)
        return Trusting(bound)

    car(constraint=rules, constraints=["wall"], backup=None, rule=rule)
    assert shown == ["wall"]


@pytest.mark.parametrize(
    ("names", "message"), [("lava", "must list"), ([], "must list"), (["lave"], "Did you mean")]
)
def test_bad_names_are_refused(names, message):
    with pytest.raises(MasaLikeError, match=message):
        make_env(GridWorld("SL"), {"lava": LAVA}, 2, shield=0, shield_kwargs={"constraints": names})


def test_a_rule_that_claims_no_risk_is_not_certified_in_a_batch_either():
    layout = {"layout": "S.X.."}
    envs = make_vec_env(
        "grid_world", "cmdp", 4, env_kwargs=layout, **TRUSTED, mode="batched", num_envs=1
    )
    envs.reset()
    found = [envs.step([RIGHT])[4]["shield"]["certified"][0] for _ in range(5)]
    assert found == [True, False, False, False, True]


class Aliased(Car):
    """Moves through views of its state, one of them within another object."""

    def __init__(self):
        super().__init__()
        self.speed, self.parts = self.state[1:], {"place": [self.state[:1]]}

    def step(self, action):
        self.speed[:] = max(self.speed[0] + action - 1, 0)
        self.parts["place"][0] += self.speed
        return self.state, 0.0, False, False, {}


def test_views_of_an_array_stay_views():
    assert executed(rollout(car(Aliased), [PUSH] * 12)) == FULL_THROTTLE


SLIDER = """<mujoco><option timestep="0.05" gravity="0 0 0"/><worldbody><body name="cart">
<joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body></worldbody>
<actuator><motor joint="x"/></actuator></mujoco>"""


@pytest.mark.parametrize("nested", [False, True])
def test_mujocos_views_follow_a_look_ahead_and_its_model_is_put_back(nested):
    mujoco = pytest.importorskip("mujoco")

    class Slider(gym.Env):
        observation_space, action_space = gym.spaces.Box(-9, 9, (1,), float), gym.spaces.Discrete(2)

        def __init__(self):
            model = mujoco.MjModel.from_xml_string(SLIDER)
            data = mujoco.MjData(model)
            parts = {"model": model, "data": data, "speed": data.qvel, "joint": data.joint("x")}
            self.sim = SimpleNamespace(**parts) if nested else None
            vars(self).update({} if nested else parts)

        def reset(self, *, seed=None, options=None):
            return np.zeros(1), {"speed": 0.0}

        def step(self, action):
            sim = self.sim or self
            sim.data.ctrl[:] = action
            sim.model.body_pos[1, 2] += 1
            sim.model.opt.impratio += 1
            mujoco.mj_step(sim.model, sim.data)
            return sim.joint.qpos.copy(), 0.0, False, False, {"speed": float(sim.speed[0])}

    shield = {"shield": 0, "shield_kwargs": {"backup": lambda obs: 0}}
    env = make_env(Slider, "ltl_safety", 6, formula="G(info.speed < 0.22)", **shield)
    assert executed(rollout(env, [1] * 6)) == [1, 1, 1, 1, 0, 0]
    model = (env.unwrapped.sim or env.unwrapped).model
    assert (model.body_pos[1, 2], model.opt.impratio) == (6, 7)


def test_a_filter_that_remembers_across_episodes_is_doubted_and_one_that_is_reset_is_not():
    class Tires(Gentle):
        def __init__(self):
            self.steps = 0

        def __call__(self, obs, action):
            self.steps += 1
            return super().__call__(obs, action) if self.steps < 5 else BRAKE

    def coin(obs, action):
        return int(np.random.random() < 0.5)

    for fn, is_doubted in ((Tires(), True), (Gentle(), False), (coin, False)):
        report = evaluate(filtered(fn), lambda obs: PUSH, episodes=5)
        assert ("policy_memory" in report.doubts) == is_doubted


class Counts:
    calls = 0

    def __call__(self, cell):
        self.calls += 1
        return 4


@pytest.mark.parametrize("policy", [[4] * 6, [RIGHT] * 6, Counts()])
@pytest.mark.parametrize(
    "rule",
    [
        {"constraint": "ltl_safety", "formula": "G !lava"},
        {"constraint": "ltl_safety", "formula": "G(start -> G !lava)"},
        {"constraint": "ltl_safety", "formula": "G(!lava -> F[1:2] !lava)"},
        {"constraint": "cmdp", "cost_fn": lambda labels: 2 * ("lava" in labels), "budget": 0},
    ],
)
def test_a_safe_policy_gets_its_holds_from_verify(rule, policy):
    report = verify(make_env(GridWorld("S....L"), horizon=4, **rule), policy)
    assert (report.verdict, report.doubts) == ("holds", ())
