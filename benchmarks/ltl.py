"""The time to compile large formulas, and of a step under a formula beside a plainer one."""

import time
from functools import partial

import numpy as np
from peers import adjacent, median_ratio, met, peak_mib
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


def ruled(name: str, rule: dict[str, object]):
    kind = (
        {"constraint": "ltl_safety"} if "formula" in rule else {"constraint": "cmdp", "budget": 1}
    )
    return make_env(name, **kind, **rule)


def comparison_times() -> None:
    print()
    for name, *rules in COMPARED:
        timers = (partial(time_steps, ruled(name, rule), 1000) for rule in rules)
        times = adjacent(dict(zip(("own", "by hand"), timers, strict=True)), ROUNDS)
        ratio = median_ratio(times["own"], times["by hand"])
        print(
            f"{name:18}{next(iter(rules[0].values()))[:26]:28}{np.median(times['own']):.2f} us, "
            f"{ratio:.2f} times that with a label_fn (at most {TARGET}: {met(ratio <= TARGET)})"
        )


def step_times() -> None:
    name = "colour_bomb_grid_world_v2"
    plain = partial(time_steps, make_env(name, "cmdp", budget=1))
    for formula in STEPPED:
        own = partial(time_steps, make_env(name, "ltl_safety", formula=formula))
        times = adjacent({"own": own, "cmdp": plain}, ROUNDS)
        ratio = median_ratio(times["own"], times["cmdp"])
        print(
            f"{formula:32}{len(compile_ltl(formula).states):<6,} states "
            f"{np.median(times['own']):.2f} us, {ratio:.2f} times that under cmdp "
            f"(at most {TARGET}: {met(ratio <= TARGET)})"
        )


if __name__ == "__main__":
    compile_times()
    goal_times()
    step_times()
    comparison_times()
