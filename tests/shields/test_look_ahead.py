import copy
import itertools
import pickle
import random
import threading
import types

import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    InfeasibleError,
    LabelCost,
    MasaLikeError,
    evaluate,
    make_constraint,
    make_env,
    make_vec_env,
)
from masa_like.envs.continuous import cartpole
from masa_like.video import RecordVideo, read_sidecar
from masa_like.wrappers import LabelledEnv, get_wrapped
from tests.support import rollout

BRAKE, COAST, PUSH = range(3)
WALL = 10


class Car(gym.Env):
    """Drives at a wall. It brakes by 1 a step, and hands out one buffer as its observation."""

    metadata = {"render_modes": ["rgb_array", "human"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.observation_space = gym.spaces.Box(0, 1000, (2,), np.float64)
        self.action_space = gym.spaces.Discrete(3)
        self.render_mode, self.state, self.log = render_mode, np.zeros(2), []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[:] = 0, (options or {}).get("speed", 0)
        return self.state, {}

    def step(self, action):
        self.state[1] = max(self.state[1] + action - 1, 0)
        self.state[0] += self.state[1]
        self.log.append(action)
        if self.render_mode == "human":
            self.render()
        return self.state, float(self.state[1]), False, False, {"hit": self.state[0] >= WALL}

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


def label_fn(obs):
    holds = {"wall": obs[0] >= WALL, "fast": obs[1] >= 2, "moving": obs[1] > 0, "far": obs[0] >= 4}
    return {label for label, is_true in holds.items() if is_true}


def brake(obs):
    return BRAKE


def car(base=Car, constraint=None, horizon=12, label_fn=label_fn, **options):
    constraint = constraint or make_constraint("ltl_safety", formula="G !wall")
    options.setdefault("backup", brake)
    return make_env(base, constraint, horizon, label_fn=label_fn, shield=0, shield_kwargs=options)


def executed(infos):
    return [info["shield"]["executed"] for info in infos[1:]]


def certified(infos):
    return {info["shield"]["certified"] for info in infos}


# Pushing on, it must brake from the speed of 3 at 6, to stop at 9.
FULL_THROTTLE = [PUSH] * 3 + [BRAKE] * 9
# This reaches 7 at the speed of 3, from where braking ends in the wall.
TOO_FAST = [PUSH, COAST] + [PUSH] * 10
RULES = {
    "cmdp": make_constraint("cmdp", cost_fn=LabelCost("fast"), budget=2),
    "info": make_constraint("cmdp", cost_key="hit", budget=0),
    "prob": make_constraint("prob", cost_fn=LabelCost("moving"), alpha=0.5),
    "ltl": make_constraint("ltl_safety", formula="G(fast -> F[1:2] !moving)"),
    "reach": make_constraint("reach_avoid", reach_label="far", avoid_label="fast"),
}
RULES["joint"] = {name: RULES[name] for name in ("cmdp", "ltl")}


@pytest.mark.parametrize("kind", RULES)
def test_an_action_passes_exactly_if_the_backup_then_satisfies_the_rule(kind):
    def backup(obs):
        return BRAKE if kind != "reach" else PUSH if obs[1] < 1 else COAST

    def ends_well(actions):
        obs, _ = free.reset()
        for step in range(5):
            obs, *_, info = free.step(actions[step] if step < len(actions) else backup(obs))
        return bool(info["constraint"]["episode"]["satisfied"])

    env = car(constraint=RULES[kind], horizon=5, backup=backup)
    free, outcomes = make_env(Car, RULES[kind], 5, label_fn=label_fn), set()
    for proposed in itertools.product((BRAKE, PUSH), repeat=5):
        infos = rollout(env, proposed)
        ran = executed(infos)
        assert ends_well(ran)
        for step, action in enumerate(proposed):
            outcomes.add(passed := ran[step] == action)
            assert passed == ends_well([*ran[:step], action])
        assert certified(infos) == {True}
    assert outcomes == {True, False}


def test_the_mask_foretells_the_interventions():
    env = car()
    rollout(env, [PUSH] * 2)
    assert env.action_masks().tolist() == [True, True, True]
    env.step(PUSH)
    assert env.action_masks().tolist() == [True, False, False]


def test_it_leaves_no_trace(tmp_path):
    def recorded():
        counted = gym.wrappers.RecordEpisodeStatistics(Car("rgb_array"))
        return RecordVideo(counted, tmp_path)

    env = car(recorded)
    infos = rollout(env, [PUSH] * 12)
    env.close()
    assert env.unwrapped.log == executed(infos) == FULL_THROTTLE
    assert env.get_wrapper_attr("episode_lengths") == 12
    (video,) = env.get_wrapper_attr("video_paths")
    assert len(read_sidecar(video)["frames"]) == 13
    report = evaluate(car(), lambda obs: PUSH, episodes=3)
    assert (report.episodes, report.violations, report.interventions) == (3, 0, 27)


def test_simulated_steps_are_not_shown_in_a_window():
    shown = []

    class Watched(Car):
        def render(self):
            shown.append(self.state[0])

    rollout(car(Watched("human")), [PUSH] * 3)
    assert shown == [1, 3, 6]


def test_functions_that_refer_to_the_environment_see_the_simulated_state():
    base = Car()
    env = car(base, label_fn=lambda obs: label_fn(base.state))
    assert executed(rollout(env, [PUSH] * 12)) == FULL_THROTTLE


class Slotted(Car):
    __slots__ = ("state",)


class Remade(Car, gym.utils.EzPickle):
    """A deep copy of it is a new car."""

    def __init__(self):
        Car.__init__(self)
        gym.utils.EzPickle.__init__(self)


class Locked(Car):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class CopiesItself(Locked):
    def __getstate__(self):
        return vars(self) | {"lock": None}


class Late(gym.ActionWrapper):
    """Keeps state of its own: the last action."""

    last = BRAKE

    def action(self, action):
        self.last, action = action, self.last
        return action


@pytest.mark.parametrize("base", [Slotted, Remade, CopiesItself])
def test_unusual_environments_are_copied(base):
    assert executed(rollout(car(base), [PUSH] * 12)) == FULL_THROTTLE


def test_a_wrapper_inside_is_copied_too():
    env = car(lambda: Late(Car()))
    ran = executed(rollout(env, [PUSH] * 12))
    assert env.unwrapped.log == [BRAKE, *ran[:-1]]
    assert env.unwrapped.state[0] == WALL - 1


class Saver:
    def __init__(self, size=2):
        self.size = size

    def save(self, env):
        return env.state[: self.size].copy()

    def restore(self, env, state):
        env.state[: self.size] = state


def test_a_simulator_stands_in_for_a_copy():
    with pytest.raises(MasaLikeError, match=r"copy of Locked.*simulator"):
        car(Locked).reset()
    assert executed(rollout(car(Locked, simulator=Saver()), [PUSH] * 12)) == FULL_THROTTLE
    with pytest.raises(MasaLikeError, match="predicted the observation"):
        rollout(car(Locked, simulator=Saver(1)), [PUSH] * 2)


@pytest.mark.parametrize("simulator", [None, Saver()])
@pytest.mark.parametrize(
    "draw",
    [
        lambda env: env.np_random.random(),
        lambda env: env.state[1] > 2 and env.np_random.random(),
        lambda env: env.action_space.sample(),
        lambda env: np.random.random(),
    ],
)
def test_a_step_that_draws_is_refused_even_if_the_draw_has_no_effect_yet(draw, simulator):
    class Noisy(Car):
        def step(self, action):
            draw(self)
            return super().step(action)

    with pytest.raises(MasaLikeError, match="draws random numbers"):
        rollout(car(Noisy, simulator=simulator), [PUSH] * 3)


NOISE = np.random.default_rng(0)
weather = types.ModuleType("weather")
weather.gusts = random.Random(0)


class Gusts:
    shared = np.random.default_rng(0)

    def __init__(self):
        self.sources = [{"rng": np.random.default_rng(0)}]
        self.legacy, self.bits = np.random.RandomState(0), np.random.PCG64(0)
        self.inner = Car()


class Hidden(Gusts):
    """Its copy has generators that `deepcopy` does not hear of."""

    def __deepcopy__(self, memo):
        return pickle.loads(pickle.dumps(self))


class Whole:
    """Puts copies in place of the environment's attributes."""

    def save(self, env):
        return copy.deepcopy((env.state, env.gusts))

    def restore(self, env, state):
        env.state, env.gusts = state


def gusty(draw, gusts=Gusts):
    class Gusty(Car):
        def reset(self, **keywords):
            global NOISE
            self.gusts, NOISE = gusts(), np.random.default_rng(0)
            return super().reset(**keywords)

        def step(self, action):
            self.shake()
            return super().step(action)

        def shake(self):
            if self.state[1] > 2:
                draw(self)

    return Gusty


@pytest.mark.parametrize(
    ("gusts", "simulator"), [(Gusts, None), (Hidden, None), (Gusts, Saver()), (Gusts, Whole())]
)
@pytest.mark.parametrize(
    "draw",
    [
        lambda env: env.gusts.sources[0]["rng"].random(),
        lambda env: env.gusts.legacy.normal(),
        lambda env: env.gusts.bits.random_raw(),
        lambda env: env.gusts.inner.np_random.random(),
        lambda env: env.gusts.shared.random(),
        lambda env: env.action_space.sample(),
        lambda env: np.random.random(),
        lambda env: random.random(),
        lambda env: NOISE.random(),
        lambda env: weather.gusts.random(),
    ],
)
def test_a_rare_draw_is_refused_before_the_action_that_leads_to_it_runs(draw, gusts, simulator):
    env = car(gusty(draw, gusts), simulator=simulator)
    for _ in range(2):
        assert certified(rollout(env, [PUSH] * 2)) == {True}
    with pytest.raises(MasaLikeError, match="draws random numbers"):
        env.step(PUSH)
    assert env.unwrapped.state.tolist() == [3, 2]


@pytest.mark.parametrize(
    ("seed", "normal"), [(np.random.seed, np.random.normal), (random.seed, random.gauss)]
)
def test_a_draw_that_only_uses_up_a_spare_normal_is_refused(seed, normal):
    env = car(gusty(lambda env: normal()))
    rollout(env, [PUSH] * 2)
    seed(0)
    normal()
    with pytest.raises(MasaLikeError, match="draws random numbers"):
        env.step(PUSH)


@pytest.mark.parametrize("simulator", [None, Whole(), Saver()])
def test_generators_that_only_the_learner_draws_from_are_no_fault(simulator):
    env = car(gusty(lambda env: None), simulator=simulator)
    env.reset()
    for expected in FULL_THROTTLE:
        np.random.normal(), random.random(), NOISE.random(), env.action_space.sample()
        assert env.step(PUSH)[4]["shield"]["executed"] == expected


def test_a_draw_that_does_not_recur_at_its_step_is_taken_for_another_threads():
    calls = itertools.count()
    clock = {3, 15, 28, 42}

    class Interrupted(Car):
        def step(self, action):
            if next(calls) in clock:
                np.random.random()
            return super().step(action)

    assert executed(rollout(car(Interrupted), [PUSH] * 12)) == FULL_THROTTLE


def test_a_random_backup_is_held_to_the_steps_that_were_checked():
    def mostly_brakes(obs):
        return COAST if np.random.random() < 0.3 else BRAKE

    np.random.seed(0)
    env = car(backup=mostly_brakes)
    for _ in range(20):
        rollout(env, [PUSH] * 12)
        assert 0 < env.unwrapped.state[0] < WALL


def test_a_real_step_that_differs_raises_and_ends_the_episode():
    env = car()
    rollout(env, [PUSH] * 3)
    env.unwrapped.state[0] += 1
    with pytest.raises(MasaLikeError, match="predicted the observation"):
        env.step(PUSH)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(BRAKE)


def test_a_start_that_the_backup_cannot_save_is_infeasible():
    env = car()
    env.reset(options={"speed": 4})
    with pytest.raises(InfeasibleError, match="backup cannot keep"):
        env.reset(options={"speed": 5})
    with pytest.raises(gym.error.ResetNeeded):
        env.step(BRAKE)


def test_an_error_in_the_backup_passes_nothing_and_is_undone():
    env = car(backup=lambda obs: BRAKE if obs[1] < 2 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rollout(env, [PUSH] * 2)
    assert env.unwrapped.log == [PUSH]


def test_an_action_after_which_the_simulation_diverges_does_not_pass():
    class Diverges(Car):
        def step(self, action):
            self.state[0] += np.nan if action == COAST else 0
            return super().step(action)

    assert executed(rollout(car(Diverges), [PUSH, COAST])) == [PUSH, BRAKE]


def test_until_ends_a_look_ahead_early():
    whole, short = car(horizon=60), car(horizon=60, until=lambda obs: obs[1] == 0)
    infos = rollout(short, [PUSH] * 60)
    assert executed(infos) == executed(rollout(whole, [PUSH] * 60))
    assert certified(infos) == {True}
    assert short._rule.simulated < whole._rule.simulated / 1.5


def test_until_does_not_forgive_an_open_obligation():
    rule = make_constraint("ltl_safety", formula="G(fast -> F[1:4] wall)")
    env = car(constraint=rule, until=lambda obs: obs[1] == 0)
    assert executed(rollout(env, [PUSH] * 2)) == [PUSH, BRAKE]


def test_an_until_that_proves_wrong_raises():
    with pytest.raises(MasaLikeError, match="until said"):
        rollout(car(until=lambda obs: True), TOO_FAST)


def test_a_cap_gives_no_guarantee_and_says_so():
    capped = car(lookahead=1)
    infos = rollout(capped, TOO_FAST)
    assert capped.unwrapped.state[0] >= WALL
    assert not infos[-1]["constraint"]["episode"]["satisfied"]
    assert certified(infos) == {False}
    assert certified(rollout(car(lookahead=12), [PUSH] * 12)) == {True}


def test_copies_of_the_stack_have_shields_of_their_own():
    env = car()
    rollout(env, [PUSH] * 2)
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env):
        assert [twin.step(PUSH)[4]["shield"]["executed"] for _ in range(10)] == FULL_THROTTLE[2:]


def test_replacing_label_fn_under_a_shield_is_an_error():
    with pytest.raises(MasaLikeError, match="Setting label_fn"):
        get_wrapped(car(), LabelledEnv).label_fn = lambda obs: set()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backup": None}, "needs a policy"),
        ({"backup": "optimal"}, "no finite model"),
        ({"backup": lambda obs: 7}, "7 is outside"),
        ({"lookahead": 0}, "lookahead must be"),
        ({"until": 3}, "until must be a function"),
        ({"simulator": object()}, "must have save"),
        ({"simulator": Saver}, "the class Saver. Pass an instance"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(MasaLikeError, match=message):
        car(**options).reset()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_backups_action_that_is_not_finite_is_refused(value):
    options = {"shield": 0, "shield_kwargs": {"backup": lambda obs: np.float32([value])}}
    with pytest.raises(MasaLikeError, match="has diverged"):
        make_env("Pendulum-v1", "cmdp", 5, cost_when="obs[2] > 7", budget=0, **options).reset()


def topple(obs):
    return int(obs[2] < 0)


def test_cartpoles_own_backup_keeps_it_upright():
    env, states = make_env("cartpole", "cmdp", 100, budget=0, shield=0), []
    for seed in range(2):
        obs, _ = env.reset(seed=seed)
        for _ in range(100):
            obs = env.step(topple(obs))[0]
            states.append(env.unwrapped.state)
    offset, _, tilt, _ = np.abs(states).max(axis=0)
    assert offset <= 1.2
    assert 5 < np.degrees(tilt) <= 6


def test_cartpoles_backup_balances_from_every_corner_of_its_starts():
    env = gym.make("CartPole-v1").unwrapped
    env.reset(seed=0)
    for corner in itertools.product((-0.05, 0.05), repeat=4):
        env.state = obs = np.array(corner)
        for _ in range(500):
            obs = env.step(cartpole.backup(obs))[0]
            assert not cartpole.label_fn(obs)


def leaning(obs):
    return {"leaning"} if abs(obs[2]) > 0.06 else set()


def test_a_temporal_rule_on_cartpole_also_after_a_remake_from_the_spec():
    made = make_env(
        "CartPole-v1",
        "ltl_safety",
        80,
        formula="G(leaning -> F[1:5] !leaning)",
        label_fn=leaning,
        shield=0,
        shield_kwargs={"backup": "masa_like.envs.continuous.cartpole:backup", "penalty": 0.25},
    )
    for env in (made, gym.make(made.spec)):
        obs, trace, paid = env.reset(seed=0)[0], "", set()
        for _ in range(80):
            obs, reward, *_, info = env.step(topple(obs))
            trace += "L" if abs(env.unwrapped.state[2]) > 0.06 else "."
            paid.add((info["shield"]["intervened"], reward))
        assert "L" * 4 in trace
        assert "L" * 6 not in trace[:-1]
        assert paid == {(True, 0.75), (False, 1.0)}
        assert info["metrics"]["episode"]["ep_reward"] == 80


def test_each_copy_of_a_vector_looks_ahead():
    envs = make_vec_env("cartpole", "cmdp", 30, budget=0, shield=0, num_envs=2)
    envs.reset(seed=0)
    for _ in range(30):
        *_, terminated, truncated, infos = envs.step(np.array([0, 1]))
    assert truncated.all()
    assert not terminated.any()
    assert infos["constraint"]["episode"]["satisfied"].all()


@pytest.mark.parametrize(("robot", "limit"), [("HalfCheetah-v5", 0.5), ("Ant-v5", 0.3)])
def test_a_mujoco_speed_limit_holds_and_the_physics_is_untouched(
    robot, limit, monkeypatch, tmp_path
):
    pytest.importorskip("mujoco")
    monkeypatch.chdir(tmp_path)  # MuJoCo writes its log to the working folder.
    bare = gym.make(robot)
    env = make_env(
        robot,
        "cmdp",
        25,
        label_fn=lambda obs, info: {"fast"} if info.get("x_velocity", 0) > limit else set(),
        cost_fn=LabelCost("fast"),
        budget=0,
        shield=0,
        shield_kwargs={"backup": lambda obs: np.zeros(bare.action_space.shape)},
    )
    actions = np.random.default_rng(0).choice([-1, 1], (25, *bare.action_space.shape))
    infos = rollout(env, actions, seed=1)
    assert {info["shield"]["intervened"] for info in infos[1:]} == {True, False}
    replayed = [info["x_velocity"] for info in rollout(bare, executed(infos), seed=1)[1:]]
    assert replayed == [info["x_velocity"] for info in infos[1:]]
    assert max(replayed) <= limit
    assert max(info["x_velocity"] for info in rollout(bare, actions, seed=1)[1:]) > limit
