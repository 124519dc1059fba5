"""Steps per second of 256 copies of colour_grid_world, under our wrappers and `SB3VecEnv`.

Each wrapper's peer is the same wrapper on the copies of a sync vector. That of `SB3VecEnv` is an
adapter that fills every info at once, with Gymnasium's `DictInfoToList`. Episodes end in every
step.
"""

from functools import partial, update_wrapper

import numpy as np
import peers
from gymnasium.wrappers.vector import DictInfoToList
from vector import HORIZON, random_actions, stagger, step_time

from masa_like import make_vec_env
from masa_like.adapters.sb3 import SB3VecEnv
from masa_like.wrappers import (
    FlatInfoWrapper,
    LagrangianWrapper,
    NormWrapper,
    OneHotObsWrapper,
    RewardShapingWrapper,
    SauteWrapper,
)

SIZE, ROUNDS, TARGET_RATIO = 256, 15, 3
STACKS = [
    [],
    [OneHotObsWrapper],
    [OneHotObsWrapper, NormWrapper],
    [SauteWrapper],
    [RewardShapingWrapper],
    [update_wrapper(partial(LagrangianWrapper, gains="auto"), LagrangianWrapper, updated=())],
    [FlatInfoWrapper],
]
ACTIONS = random_actions(5, HORIZON, SIZE)


def staggered(wrappers=(), mode="batched"):
    is_shaped = RewardShapingWrapper in wrappers
    rule = {"constraint": "ltl_safety", "formula": "G !blue"} if is_shaped else {}
    envs = make_vec_env(
        "colour_grid_world", horizon=HORIZON, num_envs=SIZE, mode=mode, wrappers=wrappers, **rule
    )
    envs.reset(seed=0)
    if mode == "batched":
        stagger(envs, ACTIONS)
    return envs


def eager_step(listed, actions):
    _, _, terminated, truncated, infos = listed.step(actions)
    if (dones := terminated | truncated).any():
        listed.reset(options={"reset_mask": dones})
    for info, cut in zip(infos, (truncated & ~terminated).tolist(), strict=True):
        info["TimeLimit.truncated"] = cut


def rate_and_speedup(ours, peer):
    """Each side is a step function and its actions."""
    sides = {"ours": partial(step_time, *ours), "peer": partial(step_time, *peer)}
    times = peers.adjacent(sides, ROUNDS)
    return 1 / np.median(times["ours"]), peers.median_ratio(times["peer"], times["ours"])


def main():
    print(f"{'wrappers':32} {'steps/s':>12} {'x sync':>7}")
    for wrappers in STACKS:
        batched, sync = staggered(wrappers), staggered(wrappers, "sync")
        rate, ratio = rate_and_speedup((batched.step, ACTIONS), (sync.step, ACTIONS[:2]))
        names = ", ".join(wrapper.__name__ for wrapper in wrappers) or "none"
        print(f"{names:32} {rate:12,.0f} {ratio:7.0f}")
    eager = partial(eager_step, DictInfoToList(staggered()))
    rate, ratio = rate_and_speedup((SB3VecEnv(staggered()).step, ACTIONS), (eager, ACTIONS))
    verdict = peers.met(ratio >= TARGET_RATIO)
    print(f"SB3VecEnv: {rate:,.0f} steps a second")
    print(f"Target, {TARGET_RATIO} x an adapter that fills every info: {verdict} ({ratio:.1f} x)")


if __name__ == "__main__":
    main()
