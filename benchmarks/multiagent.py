"""A step of `chicken` beside the peer's, and how a step of `congestion` grows with its agents."""

import sys
import time
from functools import partial
from typing import Any

import numpy as np
import peers
from peers import met

HORIZON, GAMES, ROUNDS = 200, 5, 101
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
    """Time as many agents' steps in every crowd, so that adjacent runs are about as long."""
    first, *rounds = random_rounds(env, 1 + AGENT_STEPS // len(env.possible_agents))
    env.reset(seed=0)
    env.step(first)
    began = time.process_time()
    for actions in rounds:
        env.step(actions)
    return 1e6 * (time.process_time() - began) / len(rounds)


def game_time(env: Any) -> float:
    """Return the mean time of a step, resets included, in microseconds."""
    rounds = random_rounds(env, HORIZON)
    began = time.process_time()
    for _ in range(GAMES):
        env.reset(seed=0)
        for actions in rounds:
            env.step(actions)
    return 1e6 * (time.process_time() - began) / (GAMES * HORIZON)


def main() -> None:
    with (
        peers.served(sys.executable, __file__, "masa_like") as ours,
        peers.served(peers.peer_python(peers.MASA), __file__, "masa") as theirs,
    ):
        own, peer = peers.adjacent({"ours": ours, "theirs": theirs}, ROUNDS).values()
    ratio = peers.median_ratio(peer, own)
    print(
        f"chicken with three budgets: {np.median(own):.1f} us a step, against {np.median(peer):.1f}"
        f": {ratio:.1f} times as fast as MASA-Safe-RL (target 3: {met(ratio >= 3)})"
    )
    games = {str(count): partial(crowd_time, congestion(count)) for count in CROWDS}
    times = list(peers.adjacent(games, CROWD_ROUNDS).values())
    for count, microseconds in zip(CROWDS, times, strict=True):
        print(f"congestion, {count:3} agents: {np.median(microseconds):7.1f} us a step")
    growth = peers.median_ratio(times[-1], times[0]) * CROWDS[0] / CROWDS[-1]
    print(
        f"Per agent, a step with {CROWDS[-1]} takes {growth:.2f} times as long as with "
        f"{CROWDS[0]}, observations included (linear, at most 1.25: {met(growth <= 1.25)})"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        peers.serve(partial(game_time, chicken(sys.argv[1])))
    else:
        main()
