"""A step of `chicken` beside the peer's, and how a step of `congestion` grows with its agents."""

import json
import sys
import time
from typing import Any

import numpy as np
import peers
from peers import met

HORIZON, SECONDS, ROUNDS = 200, 1.0, 7
CROWDS, AGENT_STEPS, CROWD_ROUNDS = (6, 60, 600), 1200, 40
BUDGETS = {"first": ("player_0",), "second": ("player_1",), "both": ("player_0", "player_1")}


def chicken(side: str) -> Any:
    if side == "masa":
        from masa.common.constraints.multi_agent.cmg import Budget
        from masa.common.utils import make_marl_env

        budgets = [Budget(5.0, agents, name) for name, agents in BUDGETS.items()]
        return make_marl_env(
            "ChickenMatrix",
            "CMG",
            constraint_kwargs={"budgets": budgets},
            env_kwargs={"max_moves": HORIZON},
        )
    from masa_like import make_marl_env

    rules = {name: {"type": "cmdp", "budget": 5, "agents": own} for name, own in BUDGETS.items()}
    return make_marl_env("chicken", rules, HORIZON)


def congestion(count: int) -> Any:
    """A budget on each driver, and a budget and a rule on all. Every round is a jam."""
    from masa_like import make_marl_env

    everyone = [f"player_{at}" for at in range(count)]
    rules = {
        "own": {"type": "cmdp", "budget": 5},
        "team": {"type": "cmdp", "budget": 5, "agents": everyone},
        "rule": {"type": "ltl_safety", "formula": "G !jam", "agents": everyone, "obs_type": "none"},
    }
    settings = {"num_agents": count, "jam_threshold": count // 2}
    return make_marl_env("congestion", rules, AGENT_STEPS, env_kwargs=settings)


def random_rounds(env: Any, count: int) -> list[dict[str, int]]:
    agents = env.possible_agents
    moves = np.random.default_rng(0).integers(2, size=(count, len(agents))).tolist()
    return [dict(zip(agents, each, strict=True)) for each in moves]


def crowd_time(env: Any) -> float:
    """Time as many agents' steps in every crowd, so each has the same chance of a quiet moment."""
    first, *rounds = random_rounds(env, 1 + AGENT_STEPS // len(env.possible_agents))
    env.reset(seed=0)
    env.step(first)
    began = time.process_time()
    for actions in rounds:
        env.step(actions)
    return 1e6 * (time.process_time() - began) / len(rounds)


def best_time(env: Any) -> float:
    """Return the mean time of a step in the quickest game, its reset included, in microseconds."""
    rounds = random_rounds(env, HORIZON)
    times, end = [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        began = time.process_time()
        env.reset(seed=0)
        for actions in rounds:
            env.step(actions)
        times.append(1e6 * (time.process_time() - began) / HORIZON)
    return min(times)


def main() -> None:
    pythons = {"masa_like": sys.executable, "masa": peers.peer_python(peers.MASA)}
    rounds = [
        {side: peers.run_json(python, __file__, side) for side, python in pythons.items()}
        for _ in range(ROUNDS)
    ]
    ours, theirs = (min(each[side] for each in rounds) for side in pythons)
    print(
        f"chicken with three budgets: {ours:.1f} us a step, against {theirs:.1f}: "
        f"{theirs / ours:.1f} times as fast as MASA-Safe-RL (target 3: {met(theirs >= 3 * ours)})"
    )
    games = [congestion(count) for count in CROWDS]
    times = np.min([[crowd_time(game) for game in games] for _ in range(CROWD_ROUNDS)], axis=0)
    for count, microseconds in zip(CROWDS, times, strict=True):
        print(f"congestion, {count:3} agents: {microseconds:7.1f} us a step")
    growth = (times[-1] / CROWDS[-1]) / (times[0] / CROWDS[0])
    print(
        f"Per agent, a step with {CROWDS[-1]} takes {growth:.2f} times as long as with "
        f"{CROWDS[0]}, observations included (linear, at most 1.25: {met(growth <= 1.25)})"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(best_time(chicken(sys.argv[1]))))
    else:
        main()
