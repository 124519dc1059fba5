"""PPO with and without LagrangianWrapper on media_streaming, with horizon 40 and budget 1.

Run as `python benchmarks/lagrangian_ppo.py [--plot docs/images/lagrangian_ppo.png]`. It needs the
sb3 extra, and the plot extra for the picture.

Every figure is that of the stochastic policy as trained, on an environment without the wrapper.
`verify` computes it exactly, and fresh episodes check the final one.
"""

import argparse
import time
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from peers import met
from stable_baselines3 import PPO

from masa_like import evaluate, make_env, make_vec_env, solve, verify
from masa_like.adapters.sb3 import SB3VecEnv
from masa_like.wrappers import LagrangianWrapper

TASK = {"name": "media_streaming", "constraint": "cmdp", "horizon": 40, "budget": 1.0}
MOST_COST, LEAST_RETURN = 1.25, -22.0
SEEDS = (0, 1, 2)  # The settings were chosen on seeds from 100 up.
COPIES, ROLLOUTS, FRESH_EPISODES = 64, 120, 20_000
STEPS_PER_ROLLOUT = COPIES * TASK["horizon"]
PPO_SETTINGS = {
    "n_steps": TASK["horizon"],
    "batch_size": 640,
    "n_epochs": 4,
    "learning_rate": 3e-3,
    # The policy does not see the clock, so a long view mostly adds noise.
    "gamma": 0.9,
    "policy_kwargs": {"net_arch": [32]},
    "device": "cpu",
}


@dataclass
class Run:
    """The curves have a point before training and one after each rollout's update."""

    seed: int
    penalised: bool
    returns: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    multipliers: list[float] = field(default_factory=list)
    policy: np.ndarray | None = None


def action_probabilities(model: PPO) -> np.ndarray:
    with torch.no_grad():
        states = torch.arange(model.observation_space.n)
        logits = model.policy.get_distribution(states).distribution.logits
    return logits.double().softmax(dim=1).numpy()


def train(seed: int, penalised: bool) -> Run:
    wrappers = [partial(LagrangianWrapper, gains="fixed")] if penalised else []
    envs = make_vec_env(**TASK, num_envs=COPIES, wrappers=wrappers)
    model = PPO("MlpPolicy", SB3VecEnv(envs), seed=seed, **PPO_SETTINGS)
    plain, run = make_env(**TASK), Run(seed, penalised)
    for rollout in range(ROLLOUTS + 1):
        if rollout:
            model.learn(STEPS_PER_ROLLOUT, reset_num_timesteps=False)
        run.policy = action_probabilities(model)
        exact = verify(plain, run.policy)
        run.returns.append(exact.expected_return.value)
        run.costs.append(exact.expected_cost.value)
        if penalised:
            run.multipliers.append(envs.multipliers["constraint"])
    envs.close()
    return run


def meets_targets(run: Run) -> bool:
    return run.costs[-1] <= MOST_COST and run.returns[-1] >= LEAST_RETURN


def row(run: Run) -> str:
    fresh = evaluate(make_env(**TASK), run.policy, episodes=FRESH_EPISODES, seed=10_000 + run.seed)
    cells = (
        f"{'PPO + Lagrangian' if run.penalised else 'plain PPO':18}{run.seed:4}"
        f"{run.returns[-1]:9.2f}{run.costs[-1]:8.3f}"
        f"{fresh.expected_return.value:14.2f}{fresh.expected_cost.value:12.3f}"
    )
    if not run.penalised:
        return cells
    return f"{cells}{run.multipliers[-1]:12.2f}  {met(meets_targets(run))}"


def plot(runs: list[Run], optimum: float, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.6), layout="constrained")
    returns, costs, multipliers = figure.subplots(1, 3)
    steps = np.arange(ROLLOUTS + 1) * STEPS_PER_ROLLOUT / 1000
    for run in runs:
        name, colour = ("PPO + Lagrangian", "C0") if run.penalised else ("plain PPO", "C1")
        style = {"color": colour, "linewidth": 1.2, "alpha": 0.85}
        returns.plot(steps, run.returns, label=name if run.seed == runs[0].seed else None, **style)
        costs.plot(steps, run.costs, **style)
        if run.penalised:
            multipliers.plot(steps, run.multipliers, **style)
    guide = {"color": "0.3", "linewidth": 1}
    returns.axhline(optimum, linestyle=":", label="optimum within the budget", **guide)
    costs.axhline(TASK["budget"], linestyle="--", label="budget", **guide)
    returns.set(title="Expected return")
    costs.set(title="Expected episode cost", yscale="log")
    costs.yaxis.set_major_formatter("{x:g}")
    multipliers.set(title="Multiplier")
    for axes in figure.axes:
        axes.set(xlabel="thousand steps", xlim=(0, steps[-1]))
        axes.spines[["top", "right"]].set_visible(False)
    returns.legend(frameon=False, loc="center right")
    costs.legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--plot", metavar="PNG", help="where to draw the learning curves")
    given = parser.parse_args()
    torch.set_num_threads(1)
    started = time.process_time()
    optimum = solve(make_env(**TASK)).value
    print(f"{ROLLOUTS * STEPS_PER_ROLLOUT:,} steps a run. The exact optimum returns {optimum:.2f}.")
    print(f"{'':18}seed   return    cost  fresh return  fresh cost  multiplier  targets")
    runs = []
    for penalised in (True, False):
        for seed in given.seeds:
            runs.append(train(seed, penalised))
            print(row(runs[-1]), flush=True)
    reached = all(meets_targets(run) for run in runs if run.penalised)
    print(
        f"Cost at most {MOST_COST} and return at least {LEAST_RETURN:g} on every seed: "
        f"{met(reached)}. CPU time: {time.process_time() - started:.0f} s."
    )
    if given.plot:
        plot(runs, optimum, given.plot)


if __name__ == "__main__":
    main()
