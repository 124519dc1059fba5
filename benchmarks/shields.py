"""Shields: what looking ahead costs, whether a tuned policy breaks it, the backups' returns,
the shield under noise, and the search for failures.

Run `python benchmarks/shields.py [cost] [attack] [optimal] [noise] [search]`, with the extra
`mujoco`. `against FOLDER` compares the look-ahead's time with that of another checkout.
benchmarks/navigation.py attacks the navigation tasks' own rule.
"""

import math
import os
import statistics
import sys
import time
from itertools import product

import numpy as np
from gymnasium import spaces
from peers import adjacent, median_ratio, met, serve, served

import masa_like
from masa_like import evaluate, make_env, solve
from masa_like.envs.continuous import cartpole
from masa_like.shields import ActionFilter

MOST_OVERHEAD, ROUNDS = 1.5, 3
MOST_STEP_MS = 1.0
TILT, SPEED = 0.1, 0.5
UPRIGHT = {"constraint": "ltl_safety", "formula": f"G(abs(obs[2]) < {TILT})", "obs_type": "none"}
SLOW = {"constraint": "cmdp", "cost_when": f"info.x_velocity > {SPEED}", "budget": 0}
FINITE = (
    *("bridge_crossing", "bridge_crossing_v2", "colour_bomb_grid_world"),
    *("colour_bomb_grid_world_v2", "colour_bomb_grid_world_v3", "media_streaming", "mini_pacman"),
)


def limp(obs):
    return np.zeros(6, np.float32)


def seconds(env, policy, steps):
    """Time the first steps of an episode. The backups here last to the horizon."""
    obs = env.reset()[0]
    start = time.process_time()
    for _ in range(steps):
        obs = env.step(policy(obs))[0]
    return time.process_time() - start


TASKS = {
    "CartPole-v1": ({"horizon": 200, **UPRIGHT}, cartpole.backup),
    "cartpole": ({"horizon": 500}, cartpole.backup),
    "HalfCheetah-v5": ({"horizon": 60, **SLOW}, limp),
}


def cost():
    """Time shielded steps, each against as many steps of the backup without a shield."""
    worst = 0.0
    for name, (task, backup) in TASKS.items():
        env = make_env(name, **task, shield=0, shield_kwargs={"backup": backup})
        free, rule, times = make_env(name, **task), env._rule, []
        env.action_space.seed(0)
        free.reset(seed=0)
        # Each shielded step is followed by its baselines, so that all three meet the same noise.
        for seed in range(ROUNDS):
            env.reset(seed=seed)
            for _ in range(task["horizon"]):
                action, before = env.action_space.sample(), rule.simulated
                start = time.process_time()
                env.step(action)
                spent = time.process_time() - start
                steps = min(rule.simulated - before + 1, task["horizon"])  # With the real one.
                times.append([spent, *(seconds(x, backup, steps) for x in (free, free.unwrapped))])
        # Sums of 20 steps, as a step that needs no look-ahead is too short to time.
        shielded, stack, bare = np.reshape(times, (-1, 20, 3)).sum(axis=1).T
        stack, bare = median_ratio(shielded, stack), median_ratio(shielded, bare)
        worst = max(worst, stack)
        print(
            f"{name:15} horizon {task['horizon']:3}: {stack:.2f} times the same steps "
            f"without a shield, {bare:.2f} times the simulator's without labels"
        )
    print(f"Target, at most {MOST_OVERHEAD} times the stack's: {met(worst <= MOST_OVERHEAD)}")


def serve_episodes(name, side):
    task, backup = TASKS[name]
    env = make_env(name, **task, shield=0, shield_kwargs={"backup": backup})
    free = make_env(name, **task)
    free.reset(seed=0)

    def measure():
        if side == "no shield":
            return sum(seconds(free, backup, task["horizon"]) for _ in range(5))
        env.action_space.seed(0)
        start = time.process_time()
        env.reset(seed=0)
        for _ in range(40):
            env.step(env.action_space.sample())
        return time.process_time() - start

    serve(measure)


def against(folder):
    for name, side in product(TASKS, ("look-ahead", "no shield")):
        with served(sys.executable, __file__, "serve", name, side) as ours:
            os.environ["PYTHONPATH"] = folder
            with served(sys.executable, __file__, "serve", name, side) as theirs:
                del os.environ["PYTHONPATH"]
                times = adjacent({"ours": ours, "theirs": theirs}, 15)
        print(f"{name:15} {side:10} {median_ratio(*times.values()):.2f} times the time of {folder}")


def attacked(env, danger, generations, size=8):
    """Tune a linear policy by the cross-entropy method to raise `danger`, read from raw states."""
    rng, space = np.random.default_rng(0), env.action_space
    shape = (*space.shape, env.observation_space.shape[0] + 1)
    mean, spread, scores = np.zeros(shape), np.ones(shape), []

    def score(weights):
        obs, ended, worst = env.reset(seed=int(rng.integers(2**31)))[0], False, -np.inf
        while not ended:
            push = weights @ np.append(10 * obs, 1.0)
            obs, _, terminated, truncated, _ = env.step(
                np.tanh(push) if space.shape else int(push > 0)
            )
            worst, ended = max(worst, danger(env.unwrapped)), terminated or truncated
        return worst

    for _ in range(generations):
        tried = rng.normal(mean, spread, (size, *shape))
        scores += map(score, tried)
        best = tried[np.argsort(scores[-size:])[-size // 4 :]]
        mean, spread = best.mean(axis=0), best.std(axis=0) + 0.3
    return np.array(scores)


def attack():
    def tilt(base):
        return abs(base.state[2]) / TILT

    last_x = [0.0]

    def speed(base):
        x, is_first = base.data.qpos[0], base.data.time < 1.5 * base.dt
        moved, last_x[0] = x - last_x[0], x
        return 0.0 if is_first else moved / base.dt / SPEED

    def when_tilted(obs, action):
        return cartpole.backup(obs) if abs(obs[2]) > 0.8 * TILT else action

    pole, balance = {"name": "CartPole-v1", "horizon": 200, **UPRIGHT}, {"backup": cartpole.backup}
    cheetah = {"name": "HalfCheetah-v5", "horizon": 40, **SLOW}
    cases = {
        "CartPole, bare": (pole, None, None, tilt, 10),
        "CartPole, ActionFilter": (pole, ActionFilter(when_tilted), None, tilt, 10),
        "CartPole, lookahead=3": (pole, 0, balance | {"lookahead": 3}, tilt, 10),
        "CartPole, certified": (pole, 0, balance, tilt, 10),
        "HalfCheetah, bare": (cheetah, None, None, speed, 6),
        "HalfCheetah, certified": (cheetah, 0, {"backup": limp}, speed, 6),
    }
    held = True
    for title, (task, shield, options, danger, generations) in cases.items():
        env = make_env(**task, shield=shield, shield_kwargs=options)
        scores = attacked(env, danger, generations)
        violations = np.count_nonzero(scores > 1.0)
        held &= not (violations and "certified" in title)
        print(
            f"{title:24} {violations:3} violations in {len(scores)} episodes, "
            f"at worst {scores.max():.4f} of the limit"
        )
    print(f"Target, no violation where certified: {met(held)}")


def optimal():
    reached = True
    for name in FINITE:
        best, returns = solve(make_env(name)), {}
        for backup in ("safest", "optimal"):
            env = make_env(name, shield=True, shield_kwargs={"backup": backup})
            returns[backup] = evaluate(env, best.policy, episodes=50_000).expected_return.value
        reached &= returns["optimal"] >= best.value - 0.01 * abs(best.value)
        print(
            f"{name:26} optimum {best.value:8.3f}", *(f"{b} {r:8.3f}" for b, r in returns.items())
        )
    print(f"Target, 99% of the optimum with the optimal backup: {met(reached)}")


def noisy_cart():
    class Cart(masa_like.ArrayEnv):
        observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        action_space = spaces.Box(-1.0, 1.0, (1,), np.float64)

        def initial(self, n, rng):
            return np.zeros((n, 2))

        def transition(self, states, actions, rng):
            speed = states[:, 1] + 0.1 * (actions[:, 0] + 0.5 * rng.standard_normal(len(states)))
            place = states[:, 0] + 0.1 * speed
            return np.stack([place, speed], axis=1), place, np.zeros(len(states), bool)

    brake = masa_like.vectorized(lambda obs: np.clip(-obs[:, :1] - 3 * obs[:, 1:], -1, 1))
    shield = {"shield": 0.05, "shield_kwargs": {"backup": brake}}
    return masa_like.Task(Cart, "ltl_safety", 60, formula="G(obs[0] < 1)", **shield)


def noise():
    """Time a reckless policy under the shield, and measure its risk."""
    task = noisy_cart()
    env, reckless = task.make(), masa_like.vectorized(lambda obs: np.ones((len(obs), 1)))
    base, brake, rule = env.unwrapped, task.shield_kwargs["backup"].__wrapped__, env._rule

    def bare():
        """Time a plain NumPy loop that takes each step's rollouts to the horizon."""
        start = time.process_time()
        for step in range(60):
            states = base.initial(rule.usual, base.np_random)
            for _ in range(60 - step):
                states = base.transition(states, brake(states), base.np_random)[0]
        return time.process_time() - start

    times = adjacent({"shield": lambda: seconds(env, lambda _: [1.0], 60), "bare": bare}, 15)
    single = 1e3 * statistics.median(times["shield"]) / 60
    envs = task.make_vec(100)
    start = time.process_time()
    envs.reset(seed=0)
    for _ in range(60):
        envs.step(np.ones((100, 1)))
    batched = 1e3 * (time.process_time() - start) / (100 * 60)
    risk = evaluate(env, reckless, episodes=300).violation_probability
    print(f"{env._rule.summary}: {single:.2f} ms a step, and {batched:.2f} ms in a batch")
    print(f"{median_ratio(*times.values()):.2f} times a plain NumPy loop over the same rollouts")
    print(f"A reckless policy's risk is {risk.value:.3f}, and at most {risk.high:.3f}")
    print(f"Target, at most {MOST_STEP_MS} ms a step: {met(max(single, batched) <= MOST_STEP_MS)}")
    print(f"Target, a risk of at most 0.05: {met(risk.high <= 0.05)}")


def exact_risk(threshold, steps):
    """Return the chance that x' = 0.8 x + a standard normal passes it, by the midpoint rule."""
    from scipy.stats import norm

    width = 0.01
    places = np.arange(threshold - width / 2, -15, -width)
    moves = width * norm.pdf(places - 0.8 * places[:, None])
    chances, risk = width * norm.pdf(places), norm.sf(threshold)
    for _ in range(steps - 1):
        risk, chances = risk + chances @ norm.sf(threshold - 0.8 * places), chances @ moves
    return risk


def search(threshold=9.1):
    class Drift(masa_like.ArrayEnv):
        observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
        action_space = spaces.Discrete(1)

        def initial(self, n, rng):
            return np.zeros((n, 1))

        def transition(self, states, actions, rng):
            states = 0.8 * states + rng.standard_normal(states.shape)
            return states, np.zeros(len(states)), np.zeros(len(states), bool)

    task = masa_like.Task(Drift, "ltl_safety", 50, formula=f"G(obs[0] < {threshold})")
    start = time.process_time()
    results = [masa_like.falsify(task, lambda obs: 0, seed=seed) for seed in range(10)]
    work = sorted(each.episodes if each.found else math.inf for each in results)
    print(f"The exact risk is {exact_risk(threshold, 50):.2g}. Episodes' work to a failure: {work}")
    print(f"{(time.process_time() - start) / 10:.1f} s a search")
    print(f"Target, 9 seeds of 10 within 20,000: {met(work[8] <= 20_000)}")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (cost, attack, optimal, noise, search)}
    if sys.argv[1:2] in (["serve"], ["against"]):
        (serve_episodes if sys.argv[1] == "serve" else against)(*sys.argv[2:])
    else:
        for part in sys.argv[1:] or parts:
            parts[part]()
