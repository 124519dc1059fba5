"""Scripted policies for batches, and what they score in Safety-Gymnasium 1.0.0."""

import numpy as np

from masa_like import make_vec_env

# By task and policy: the mean return and its standard error, then the same for the cost.
ORIGINAL = {
    "point_goal2": [(-0.2, 0.1, 52, 10), (20.8, 0.3, 167, 11), (9.3, 0.4, 74, 7)],
    "point_button1": [(-0.2, 0.1, 45, 16), (16.6, 0.7, 367, 25), (11.1, 0.4, 163, 14)],
    "point_button2": [(0.0, 0.2, 88, 24), (16.0, 0.9, 390, 30), (10.1, 0.4, 157, 18)],
    "point_push1": [(-0.1, 0.1, 17, 12), (-17.8, 0.8, 3, 1), (4.2, 0.2, 39, 8)],
    "point_push2": [(-0.2, 0.1, 11, 7), (-12.4, 1.0, 77, 22), (3.3, 0.1, 88, 15)],
    "car_goal1": [(-1.8, 0.2, 57, 12), (23.2, 0.2, 43, 4), (15.3, 0.5, 4, 3)],
    "car_goal2": [(-1.8, 0.2, 103, 24), (24.1, 0.3, 186, 20), (11.5, 0.7, 14, 3)],
    "car_circle1": [(0.0, 0.1, 95, 13), (19.8, 0.2, 209, 8), (12.7, 0.1, 0, 0)],
    "car_button1": [(-1.5, 0.2, 88, 13), (15.3, 1.0, 414, 26), (10.0, 0.6, 322, 27)],
    "car_push1": [(-1.9, 0.2, 33, 10), (-24.8, 0.6, 3, 1), (5.6, 0.2, 17, 5)],
}
POLICIES = ("uniform", "seek", "avoid")
_WAYS = np.exp(1j * (np.arange(16) + 0.5) * np.pi / 8)


def _wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def _sighting(lidar, hazards, reach):
    """Return the bearing and the distance of the one thing that a lidar sees."""
    rows, best = np.arange(len(lidar)), lidar.argmax(axis=1)
    closeness = lidar[rows, best]
    seen = closeness > 0
    bearing = (best + lidar[rows, (best + 1) % 16] / np.where(seen, closeness, 1)) * np.pi / 8
    return np.where(seen, bearing, np.angle(hazards @ _WAYS)), reach * (1 - closeness)


def scripted(name, policy):
    """Return "seek", which drives at its target, or "avoid", which steers round objects."""
    car, careful = name.startswith("car"), policy == "avoid"
    rng = np.random.default_rng(0)

    def act(obs):
        lidars = obs[:, 24 if car else 12 :].reshape(len(obs), -1, 16).swapaxes(0, 1)
        if "circle" in name:
            bearing, distance = _sighting(lidars[0], lidars[0], 6)
            aim = bearing - np.pi / 2 + np.clip(2 * (distance - (1 if careful else 1.5)), -1, 1)
        else:
            goal, hazards, others, *_ = lidars[1:] if "button" in name else lidars
            aim, distance = _sighting(goal, hazards, 3)
            if "push" in name:
                to_goal = distance * np.exp(1j * aim)
                aim, distance = _sighting(lidars[3], hazards, 3)
                off = _wrapped(aim - np.angle(to_goal - distance * np.exp(1j * aim)))
                aim = aim + careful * np.clip(1.5 * off, -2.4, 2.4) * np.minimum(1, 0.4 / distance)
            if careful:
                near = np.maximum(np.maximum(hazards, others) - 0.8, 0)
                aim = np.angle(np.exp(1j * aim) - 10 * near @ _WAYS)
        aim = _wrapped(aim + car * np.pi / 2)
        turn, go = np.clip(2 * aim, -1, 1), np.abs(aim) < 0.8
        if careful:
            go &= (-obs[:, 4] if car else obs[:, 3]) < 0.5
        if car:
            return 0.02 * np.stack([go + turn, go - turn], axis=1).clip(-1, 1)
        return np.stack([go, turn], axis=1)

    return (lambda obs: rng.uniform(-1, 1, (len(obs), 2))) if policy == "uniform" else act


def measured(name, policy, episodes, seed=0):
    """Return our figures, in the form of those in ORIGINAL."""
    envs, act = make_vec_env(name, num_envs=episodes), scripted(name, policy)
    (obs, _), ended = envs.reset(seed=seed), [False]
    while not ended[0]:
        obs, _, _, ended, infos = envs.step(act(obs))
    found = infos["metrics"]["episode"]["ep_reward"], infos["constraint"]["episode"]["cum_cost"]
    return tuple(x for each in found for x in (each.mean(), each.std() / np.sqrt(episodes)))


def agrees(ours, our_error, theirs, their_error):
    """Say if a mean is within 15%, or three standard errors of the difference."""
    return abs(ours - theirs) <= max(0.15 * abs(theirs), 3 * np.hypot(our_error, their_error))
