"""Shields: what looking ahead costs, whether a tuned policy breaks it, and the backups' returns.

Run `python benchmarks/shields.py [cost] [attack] [optimal]`, with the extra `mujoco`.
benchmarks/navigation.py attacks the navigation tasks' own rule.
"""

import sys
import time

import numpy as np
from peers import met

from masa_like import evaluate, make_env, solve
from masa_like.envs.continuous import cartpole
from masa_like.shields import ActionFilter

MOST_OVERHEAD, ROUNDS = 1.5, 3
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


def cost():
    """Time a shielded episode, against as many steps of the backup without a shield."""
    tasks = {
        "CartPole-v1": ({"horizon": 200, **UPRIGHT}, cartpole.backup),
        "cartpole": ({"horizon": 500}, cartpole.backup),
        "HalfCheetah-v5": ({"horizon": 60, **SLOW}, limp),
    }
    worst = 0.0
    for name, (task, backup) in tasks.items():
        env = make_env(name, **task, shield=0, shield_kwargs={"backup": backup})
        free, rule, times = make_env(name, **task), env._rule, np.zeros(3)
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
                times += spent, *(seconds(each, backup, steps) for each in (free, free.unwrapped))
        shielded, stack, bare = times
        worst = max(worst, shielded / stack)
        print(
            f"{name:15} horizon {task['horizon']:3}: {shielded / stack:.2f} times the same steps "
            f"without a shield, {shielded / bare:.2f} times the simulator's without labels"
        )
    print(f"Target, at most {MOST_OVERHEAD} times the stack's: {met(worst <= MOST_OVERHEAD)}")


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


if __name__ == "__main__":
    for part in sys.argv[1:] or ("cost", "attack", "optimal"):
        {"cost": cost, "attack": attack, "optimal": optimal}[part]()
