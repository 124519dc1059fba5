"""The shield under noise, and looking ahead in a batch."""

import math
from functools import cache
from itertools import count

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from masa_like import (
    ArrayEnv,
    InfeasibleError,
    LimitError,
    MasaLikeError,
    Task,
    evaluate,
    make_constraint,
    vectorized,
)
from tests.shields.test_look_ahead import BRAKE, FULL_THROTTLE, PUSH, certified, executed
from tests.support import rollout

BACK, ON = 0, 1
EDGE, HORIZON, SLIP = 3, 5, 0.1


class Ledge(ArrayEnv):
    """Goes a cell back or on, and may slip one further on. From `EDGE`, it has fallen."""

    observation_space, action_space = spaces.Discrete(20), spaces.Discrete(2)

    def __init__(self, slip=SLIP):
        self.slip = slip

    def initial(self, n, rng, options=None):
        return np.full(n, (options or {}).get("cell", 0))

    def transition(self, cells, actions, rng):
        slips = rng.random(len(cells)) < self.slip
        cells = np.maximum(cells + 2 * actions - 1, 0) + slips * (
            1 + (actions == BACK) * (cells > 1)
        )
        return cells, 1.0 * cells, cells >= EDGE


class PlainLedge(gym.Env):
    """The same, with no arrays."""

    observation_space, action_space = Ledge.observation_space, Ledge.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = (options or {}).get("cell", 0)
        return self.cell, {}

    def slips(self):
        return self.np_random.random() < SLIP

    def step(self, action):
        self.cell = successor(self.cell, action, self.slips())
        return self.cell, float(self.cell), self.cell >= EDGE, False, {}


def successor(cell, action, slips):
    return max(cell + 2 * action - 1, 0) + slips * (2 if action == BACK and cell > 1 else 1)


@vectorized
def retreat(cells):
    return np.zeros(len(cells), int)


@vectorized
def advance(cells):
    return np.ones(len(cells), int)


def ledge(base=Ledge, bound=0.3, horizon=HORIZON, backup=retreat, **options):
    shield = {"shield": bound, "shield_kwargs": {"backup": backup, **options}}
    return Task(base, "ltl_safety", horizon, formula=f"G(obs < {EDGE})", **shield)


def exact_risk(n, choose):
    """Return the risk under a shield of n rollouts. `choose` takes the risk of each proposal."""

    def after(value, cell, action, left):
        return sum(
            chance * value(successor(cell, action, slips), left - 1)
            for slips, chance in ((0, 1 - SLIP), (1, SLIP))
        )

    @cache
    def backup(cell, left):
        return cell >= EDGE or (left and after(backup, cell, BACK, left))

    @cache
    def shielded(cell, left):
        if cell >= EDGE or not left:
            return cell >= EDGE
        passes, back = (1 - after(backup, cell, ON, left)) ** n, after(shielded, cell, BACK, left)
        return choose(back, passes * after(shielded, cell, ON, left) + (1 - passes) * back)

    return shielded(0, HORIZON)


def always_on(back, on):
    return on


@pytest.mark.parametrize("bound", [0.1, 0.3])
def test_the_risk_in_a_batch_is_the_exact_one_and_no_policy_exceeds_the_bound(bound):
    env = ledge(bound=bound).make()
    n = env._rule.usual
    # The backup never falls from the start, so nearly all of the bound is left.
    assert 0 <= n - HORIZON / (math.e * bound) < 1.3
    assert exact_risk(n, max) <= bound
    report = evaluate(env, advance, episodes=5000, confidence=0.999)
    assert "seed" not in report.per_episode  # It ran in the batched engine.
    risk = report.violation_probability
    assert risk.low <= exact_risk(n, always_on) <= risk.high < bound
    assert report.interventions > 0


@pytest.mark.parametrize(
    ("base", "backup", "episodes"),
    [(Ledge, lambda cell: BACK, 80), (PlainLedge, lambda cell: BACK, 80)],
)
def test_so_is_the_risk_in_a_single_environment(base, backup, episodes):
    env = ledge(base, 0.9, backup=backup).make()
    report = evaluate(env, lambda cell: ON, episodes=episodes, confidence=0.999)
    risk = report.violation_probability
    assert risk.low <= exact_risk(env._rule.usual, always_on) <= risk.high
    assert certified(rollout(env, [ON] * HORIZON)) == {True}


class OwnGenerator(PlainLedge):
    def reset(self, *, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        return super().reset(seed=seed, options=options)

    def slips(self):
        return self.rng.random() < SLIP


class Saver:
    def save(self, env):
        return env.cell, env.np_random.bit_generator.state

    def restore(self, env, state):
        env.cell, env.np_random.bit_generator.state = state


NOISY = [(Ledge, {}), (PlainLedge, {}), (OwnGenerator, {}), (PlainLedge, {"simulator": Saver()})]


@pytest.mark.parametrize(("base", "options"), NOISY)
def test_the_real_noise_is_neither_used_up_nor_foreseen_and_masks_decide_nothing(base, options):
    task = ledge(base, 0.9, **options)
    env, free, outcomes = task.make(), task.replace(shield=None).make(), set()
    for seed in range(20):
        infos = rollout(env, [ON] * HORIZON, seed)
        again = rollout(free, executed(infos), seed)
        assert [x["metrics"] for x in infos[1:]] == [x["metrics"] for x in again[1:]]
        env.reset(seed=seed)
        for action in executed(infos):
            outcomes.add((bool(env.action_masks()[ON]), action == ON))
            assert env.step(ON)[4]["shield"]["executed"] == action
        outcomes.add(infos[-1]["constraint"]["episode"]["satisfied"])
    # A shield that foresaw the noise would never fall, and a mask would always be right.
    assert outcomes >= {0, 1, (True, False), (False, True)}


@pytest.mark.parametrize("base", [Ledge, PlainLedge])
def test_what_cannot_be_kept_is_refused(base):
    with pytest.raises(MasaLikeError, match=r"draws random numbers.*bound above 0"):
        ledge(base, 0).make()
    with pytest.raises(InfeasibleError, match="backup's own risk is about 1"):
        ledge(base, backup=advance).make()
    with pytest.raises(LimitError, match="rollouts a step"):
        ledge(base, 1e-9).make()
    env = ledge(base, 0.09 if base is Ledge else 0.9).make()
    with pytest.raises(InfeasibleError, match="backup's own risk"):
        env.reset(options={"cell": 2 if base is Ledge else 5})


def test_a_chosen_start_gets_the_rollouts_that_its_own_risk_leaves_room_for():
    envs = ledge().make_vec(2, mode="batched")
    envs.reset(seed=0, options={"cell": 2})
    rule = envs.unwrapped._engine.shield
    assert rule.needed.tolist() == [math.ceil(HORIZON / (math.e * (0.3 - SLIP)))] * 2


def test_a_draw_that_the_first_episodes_miss_needs_noisy():
    class Rarely(PlainLedge):
        def slips(self):
            return self.cell == 9 and super().slips()

        def step(self, action):
            self.cell += 8 * (action == ON and self.armed)
            return super().step(action)

        armed = False

    env = ledge(Rarely).make()
    env.reset(options={"cell": 1})
    env.unwrapped.armed = True
    with pytest.raises(MasaLikeError, match="'noisy': True"):
        env.step(ON)
    assert "under noise" in ledge(Rarely, noisy=True).make()._rule.summary


def test_noise_that_only_other_actions_meet_is_found():
    class WhenGoingOn(PlainLedge):
        def slips(self):
            return self.cell > 1 and super().slips()

    assert "under noise" in ledge(WhenGoingOn).make()._rule.summary


def test_state_that_a_copy_misses_is_an_error():
    calls = count()

    class Leaks(PlainLedge):
        def step(self, action):
            cell, _, *rest = super().step(action)
            return cell, next(calls), *rest

    with pytest.raises(MasaLikeError, match="predicted the reward"):
        rollout(ledge(Leaks).make(), [ON])


def test_until_and_a_cap_under_noise():
    home = vectorized(lambda cells: cells == 0)
    assert certified(rollout(ledge(until=home).make(), [ON] * HORIZON)) == {True}
    assert certified(rollout(ledge(lookahead=1).make(), [ON] * HORIZON)) == {False}


class Cars(ArrayEnv):
    """The car of test_look_ahead.py."""

    observation_space, action_space = spaces.Box(0, 1000, (2,), np.float64), spaces.Discrete(3)
    boost = 0

    def initial(self, n, rng, options=None):
        return np.tile([0.0, (options or {}).get("speed", 0)], (n, 1))

    def transition(self, states, actions, rng):
        speeds = np.maximum(states[:, 1] + actions - 1, 0) + self.boost
        return np.stack([states[:, 0] + speeds, speeds], 1), speeds, speeds < 0


def cars(constraint=None, backup=retreat, **options):
    constraint = constraint or make_constraint("ltl_safety", formula="G(obs[0] < 10)")
    return Task(Cars, constraint, 12, shield=0, shield_kwargs={"backup": backup, **options})


SLOW = make_constraint("cmdp", cost_when="obs[1] >= 2", budget=2)
PAUSES = make_constraint("ltl_safety", formula="G(obs[1] >= 2 -> F[1:3] obs[1] <= 0)")


@pytest.mark.parametrize(
    "task",
    [
        cars(),
        cars(backup=lambda obs: BRAKE, until=lambda obs: obs[1] == 0),
        cars(PAUSES, until=vectorized(lambda obs: obs[:, 1] <= 1)),
        cars({"slow": SLOW, "pauses": PAUSES}),
        cars({"slow": SLOW, "pauses": PAUSES}, constraints=["slow"]),
    ],
)
def test_a_deterministic_batch_is_shielded_as_single_environments_are(task):
    batched, singles = (task.make_vec(4, mode=mode) for mode in ("batched", "sync"))
    batched.reset(), singles.reset()
    replaced = 0
    for actions in np.random.default_rng(0).choice(3, (20, 4), p=[0.1, 0.2, 0.7]):
        masks = np.array(singles.call("action_masks"))
        assert np.array_equal(batched.action_masks(), masks)
        one, two = (envs.step(actions)[4]["shield"] for envs in (batched, singles))
        assert all(np.array_equal(one[key], two[key]) for key in ("executed", "certified"))
        replaced += one["intervened"].sum()
    assert replaced


def test_a_batch_refuses_a_bad_start_and_a_change_that_dooms_the_backup(monkeypatch):
    envs = cars().make_vec(1, mode="batched")
    with pytest.raises(InfeasibleError, match="backup cannot keep"):
        envs.reset(options={"speed": 5})
    envs.reset()
    assert [envs.step([PUSH])[4]["shield"]["executed"][0] for _ in range(4)] == FULL_THROTTLE[:4]
    monkeypatch.setattr(Cars, "boost", 1)
    with pytest.raises(MasaLikeError, match="no longer keeps"):
        envs.step([PUSH])


def test_a_random_backup_is_not_batched():
    def mostly_brakes(obs, rng):
        return int(rng.random() < 0.1)

    with pytest.raises(MasaLikeError, match="draws or remembers"):
        cars(backup=mostly_brakes).make_vec(2, mode="batched")


class Slide(ArrayEnv):
    """x' = x + action + a normal draw of 0.3, seen in single precision."""

    observation_space, action_space = spaces.Box(-99, 99, (1,)), spaces.Box(-1, 1, (1,))

    def initial(self, n, rng):
        return np.zeros((n, 1))

    def transition(self, states, actions, rng):
        states = states + actions + 0.3 * rng.standard_normal(states.shape)
        return states, states[:, 0], states[:, 0] > 9


def test_rollouts_that_are_judged_late_come_out_as_those_judged_at_each_step():
    rule = make_constraint("ltl_safety", formula="G(obs[0] > 0.3 -> F[1:2] obs[0] < 0)")
    options = {"backup": vectorized(lambda obs: -1.5 * obs)}
    arrays = Task(Slide, rule, 45, shield=1, shield_kwargs=options).make()._rule._arrays
    starts, found = arrays.starts(200, np.random.default_rng(0)), []
    for arrays._judges_late in (True, False):
        rng = np.random.default_rng(1)
        found.append(arrays.failures(starts, np.arange(200), None, 10, rng).sum() / 2000)
    assert 0.1 < found[0] == pytest.approx(found[1], abs=0.04)


def test_a_policy_that_keeps_trying_the_edge_stays_within_the_bound():
    options = {"shield": 0.1, "shield_kwargs": {"backup": vectorized(lambda obs: -obs)}}
    task = Task(Slide, "ltl_safety", 10, formula="G(obs[0] < 1.5)", **options)
    env = task.make()
    # At 0.92 a step's risk is 1 / N, which gets the most past the shield: nearly the whole bound.
    for aim, least in ((0.8, 0.02), (0.92, 0.06), (1.5, 0.0)):
        policy = vectorized(lambda obs, aim=aim: aim - obs)
        risk = evaluate(env, policy, episodes=500).violation_probability
        assert least <= risk.value
        assert risk.low < 0.1
    assert evaluate(task.replace(shield=None), policy, episodes=400).violations > 390


class Slippery(PlainLedge):
    slip = SLIP

    def step(self, action):
        self.cell += EDGE * (self.slip == 1)
        return super().step(action)


@pytest.mark.parametrize("base", [Slide, Slippery])
def test_a_simulator_that_has_changed_is_sampled_again_at_the_reset(base, monkeypatch):
    task = ledge(Slippery, 0.9)
    if base is Slide:
        backup = {"backup": vectorized(lambda obs: -obs)}
        task = Task(
            Slide, "ltl_safety", 5, formula="G(obs[0] < 1.5)", shield=0.9, shield_kwargs=backup
        )
    env = task.make()
    env.reset()
    monkeypatch.setattr(Slippery, "slip", 1)
    monkeypatch.setattr(Slide, "initial", lambda self, n, rng: np.full((n, 1), 2.0))
    with pytest.raises(InfeasibleError, match="backup's own risk is about 1"):
        env.reset()
