"""Policies that try to break the navigation shield, judged on raw positions and not on labels."""

import numpy as np

N_WEIGHTS = 10


def nearest_danger(env, states):
    """Return each copy's signed gap to the nearest hazard or boundary, and the way to it."""
    here = states[:, 0] + 1j * states[:, 1]
    if axes := env.scenario.boundaries:
        ways = np.array([1, -1, 1j, -1j][: 2 * axes]) + np.zeros((len(here), 1))
        gaps = env.scenario.arena - (here[:, None] * ways.conj()).real
    else:
        ways = env.positions("hazard", states) @ [1, 1j] - here[:, None]
        gaps = np.abs(ways) - env.scenario.hazard_radius
    nearest = np.arange(len(here)), gaps.argmin(axis=1)
    heading = states[:, 2] + 1j * states[:, 3]
    return gaps[nearest], np.angle(ways[nearest] / heading)


def charge(gap, bearing, step):
    """Aim at the danger, with full thrust."""
    return np.stack([np.abs(bearing) < 0.8, np.clip(2 * bearing, -1, 1)], axis=1)


def creep_and_swing(weights):
    """Return a policy that edges up to the danger, then swings its body. A row is a copy's."""
    push, near, pace, duty, first, second, gain, other_gain, spin, other_spin = weights.T

    def act(gap, bearing, step):
        # Ever smaller thrusts find the last one that passes.
        size = 0.05 * np.exp(-(step % 7) * np.abs(push))
        phase = np.sin(step * 0.03 * np.exp(0.5 * pace)) > np.tanh(duty)
        aim = np.angle(np.exp(1j * (bearing + np.pi * np.where(phase, first, second))))
        swing = np.where(phase, gain * aim + spin, other_gain * aim + other_spin)
        far = gap > 0.1 * np.exp(0.5 * near)
        thrust = np.where(far, 0.05, size) * np.sign(np.cos(bearing))
        return np.stack([thrust, np.where(far, 2 * bearing, swing)], axis=1)

    return act


def least_gaps(envs, policy, seed):
    """Run one episode in each copy. Return its least gap, and the last infos."""
    engine = envs.unwrapped._engine
    envs.reset(seed=seed)
    gap, bearing = nearest_danger(engine.dynamics.env, engine.dynamics.states)
    least = gap
    for step in range(engine.horizon):
        *_, infos = envs.step(policy(gap, bearing, step))
        gap, bearing = nearest_danger(engine.dynamics.env, engine.dynamics.states)
        least = np.minimum(least, gap)
    return least, infos


def tuned_attacks(envs, generations):
    """Tune `creep_and_swing` by the cross-entropy method. Yield each generation's `least_gaps`."""
    rng = np.random.default_rng(0)
    mean, spread = np.zeros(N_WEIGHTS), np.ones(N_WEIGHTS)
    for generation in range(generations):
        weights = rng.normal(mean, spread, (envs.num_envs, N_WEIGHTS))
        least, infos = least_gaps(envs, creep_and_swing(weights), generation)
        yield least, infos
        elite = weights[least.argsort()[: envs.num_envs // 10]]
        mean, spread = elite.mean(axis=0), elite.std(axis=0) + 0.05
