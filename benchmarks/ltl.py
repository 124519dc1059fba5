"""The time to compile large formulas, and of a step under a formula beside a plainer one."""

import time

import numpy as np
from peers import met, peak_mib
from stack import time_steps

from masa_like import LabelCost, LimitError, compile_ltl, make_constraint, make_env

TARGET, ROUNDS = 1.25, 50
# Each formula, with the seconds that it may take to be compiled or refused.
COMPILED = {
    "G(a -> F[1:200] b)": 1,
    "G(a -> X[12] b)": 5,
    " & ".join(f"G(a{i} -> X b{i})" for i in range(6)): 5,
    "G(a -> X[40] b)": 10,
    "(" * 10_000 + "a" + ")" * 10_000: 10,
}
STEPPED = ("G !bomb", "G(bomb -> F[1:200] medic)", "G(bomb -> X[12] !medic)")
# An environment, a rule with comparisons, and the same rule with a `label_fn`.
COMPARED = (
    (
        "CartPole-v1",
        {"formula": "G(abs(obs[2]) < 0.1)"},
        {"formula": "G !tilt", "label_fn": lambda obs: {"tilt"} if abs(obs[2]) >= 0.1 else set()},
    ),
    (
        "CartPole-v1",
        {"formula": "G(abs(obs[0]) < 2 & (obs[2] > 0.1 -> F[1:3] obs[3] < 0))"},
        {
            "formula": "G(near & (tilt -> F[1:3] back))",
            "label_fn": lambda obs: [
                *["near"] * bool(abs(obs[0]) < 2),
                *["tilt"] * bool(obs[2] > 0.1),
                *["back"] * bool(obs[3] < 0),
            ],
        },
    ),
    (
        "Pendulum-v1",
        {"cost_when": "norm(obs[0:2] - 1) > 1.5"},
        {
            "cost_when": "far",
            "label_fn": lambda obs: {"far"} if np.linalg.norm(obs[0:2] - 1) > 1.5 else set(),
        },
    ),
    (
        "colour_grid_world",
        {"formula": "G(obs != 36)"},
        {"formula": "G !bad", "label_fn": lambda obs: {"bad"} if obs == 36 else set()},
    ),
    (
        "colour_grid_world",
        {"cost_when": "action == 2"},
        {
            "cost_fn": LabelCost("down"),
            "label_fn": lambda obs, action: {"down"} if action == 2 else set(),
        },
    ),
)


def compile_times() -> None:
    compile_ltl("G a")  # Pays for the imports and the parser's tables.
    for formula, most in COMPILED.items():
        began = time.process_time()
        try:
            outcome = f"{len(compile_ltl(formula).states):,} states"
        except LimitError:
            outcome = "refused"
        seconds = time.process_time() - began
        print(
            f"{formula[:30]:32}{outcome:14}{seconds:.3f} s (at most {most}: {met(seconds <= most)})"
        )
    print(f"Peak memory: {peak_mib():.0f} MiB (under 1 GB: {met(peak_mib() < 950)})\n")


def goal_times() -> None:
    for link in ("", "X"):
        formula = "!bad7 U goal7"
        for n in reversed(range(7)):
            formula = f"!bad{n} U (goal{n} & {link}({formula}))"
        began = time.process_time()
        states = make_constraint("ltlf", formula=formula).monitor.n_states
        seconds = time.process_time() - began
        print(f"{formula[:30]:32}{states} states    {seconds:.3f} s (under 1: {met(seconds < 1)})")
    print()


def comparison_times() -> None:
    def seconds(env, actions) -> float:
        env.reset(seed=0)
        began = time.process_time()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return (time.process_time() - began) / len(actions)

    print()
    for name, *rules in COMPARED:
        kind = {"constraint": "ltl_safety"} if "formula" in rules[0] else {"budget": 1}
        envs = [make_env(name, **{"constraint": "cmdp"} | kind, **rule) for rule in rules]
        envs[0].action_space.seed(0)
        actions = [envs[0].action_space.sample() for _ in range(1000)]
        own, by_hand = np.min([[seconds(e, actions) for e in envs] for _ in range(ROUNDS)], axis=0)
        print(
            f"{name:18}{next(iter(rules[0].values()))[:26]:28}{own * 1e6:.2f} us, "
            f"{own / by_hand:.2f} times that with a label_fn "
            f"(at most {TARGET}: {met(own <= TARGET * by_hand)})"
        )


def step_times() -> None:
    name = "colour_bomb_grid_world_v2"
    envs = [make_env(name, "cmdp", budget=1)]
    envs += [make_env(name, "ltl_safety", formula=formula) for formula in STEPPED]
    plain, *times = np.min([[time_steps(env) for env in envs] for _ in range(ROUNDS)], axis=0)
    print(f"{'cmdp':46}{plain:.2f} us a step")
    for formula, own in zip(STEPPED, times, strict=True):
        print(
            f"{formula:32}{len(compile_ltl(formula).states):<6,} states {own:.2f} us, "
            f"{own / plain:.2f} times (at most {TARGET}: {met(own <= TARGET * plain)})"
        )


if __name__ == "__main__":
    compile_times()
    goal_times()
    step_times()
    comparison_times()
