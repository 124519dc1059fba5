"""The time to compile large formulas, and of a step under `ltl_safety` beside one under `cmdp`."""

import time

import numpy as np
from peers import met, peak_mib
from stack import time_steps

from masa_like import LimitError, compile_ltl, make_env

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
    step_times()
