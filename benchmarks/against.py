"""Whether this checkout is slower than another, on the work that the other benchmarks time.

`against.py CHECKOUT [PREFIX...]` runs each case, or those that start with a prefix, in two
processes in turn: one imports masa_like from here, and one from CHECKOUT. It prints the median of
the ratios of adjacent runs, and exits with 1 if a case is slower here by more than the noise.
The case `train` takes minutes, so it runs only if it is named, and once. It must take half as long.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import peers
from peers import cpu_seconds

HERE = Path(__file__).resolve().parents[1]
SECONDS, LEAST_ROUNDS, MOST_ROUNDS, NOISE = 4, 3, 101, 1.05
Timer = Callable[[], float]


def cases() -> dict[str, Callable[[], Timer]]:
    """Return, by name, a function that sets a case up and returns its timer."""
    import analysis
    import build
    import ltl
    import multiagent
    import stack
    import vector
    import video

    from masa_like import evaluate, make_env, model_check, solve

    def stepped(*task: object, steps: int = 2000, **options: object) -> Timer:
        return partial(stack.time_steps, make_env(*task, **options), steps)

    def fresh(script: str, *arguments: object) -> Timer:
        return lambda: peers.run_json(sys.executable, script, *arguments)["seconds"]

    def called(work: Callable[..., object], task: dict, *arguments: object, **how: object) -> Timer:
        # A new environment each time, so that nothing is cached on it.
        return lambda: cpu_seconds(work, make_env(**task), *arguments, **how)

    def compared(name: str, rule: dict[str, object]) -> Timer:
        return partial(stack.time_steps, ltl.ruled(name, rule), 2000)

    streaming, bombs = {"name": "media_streaming"}, "colour_bomb_grid_world_v2"
    grid = {"name": "grid_world", "env_kwargs": {"layout": build.random_map(60), "slip_prob": 0.1}}
    brake = {"shield": 0, "shield_kwargs": {"backup": lambda obs: int(obs[2] + obs[3] > 0)}}
    return {
        "stack step": lambda: partial(stack.time_steps, stack.make("masa_like")),
        "stack own functions": lambda: partial(stack.time_steps, stack.make("masa_like_own")),
        "stack start": lambda: partial(stack.startup_time, stack.STARTUP["masa_like"]),
        **{f"ltl {x}": partial(stepped, bombs, "ltl_safety", formula=x) for x in ltl.STEPPED},
        **{
            f"ltl {next(iter(x.values())):.30}": partial(compared, env, x)
            for env, x, _ in ltl.COMPARED
        },
        "ltl compile": lambda: partial(compiling, "G(a -> X[10] b)"),
        **{
            f"vector {size} {mode}": partial(vector.vector_timer, size, mode)
            for size in vector.SIZES[:2]
            for mode in ("next_step", "same_step")
        },
        **{f"vector {name}": partial(wrapped, name) for name in WRAPPERS},
        "multiagent chicken": lambda: partial(multiagent.game_time, multiagent.chicken("ours")),
        "multiagent crowd": lambda: partial(multiagent.crowd_time, multiagent.congestion(60)),
        "build mini_pacman": partial(fresh, build.__file__, "masa_like"),
        "build map": partial(fresh, build.__file__, "masa_like", 500),
        "analysis batched": partial(called, evaluate, streaming, episodes=analysis.EPISODES),
        "analysis stepped": partial(called, evaluate, streaming, lambda x: x % 2, episodes=2000),
        "analysis solve": partial(
            called, solve, {"name": bombs, "constraint": "cmdp", "budget": 1}
        ),
        "storm grid": partial(called, model_check, grid, 'Pmax=? [ !"bomb" U "goal" ]'),
        "navigation step": partial(stepped, "point_goal1"),
        "navigation batched": partial(navigating, None),
        "navigation shielded": partial(navigating, 0),
        "shields exact": partial(stepped, "media_streaming", shield=0.01),
        "shields look-ahead": partial(
            stepped, "CartPole-v1", "ltl_safety", 50, formula="G(obs[2] < 0.2)", steps=100, **brake
        ),
        "logs csv": judging_a_log,
        "video": partial(fresh, video.__file__, "overlay", 200),
        "train": training,
    }


WRAPPERS = ("OneHotObsWrapper", "SauteWrapper", "RewardShapingWrapper", "LagrangianWrapper", "SB3")


def wrapped(name: str) -> Timer:
    import vector_wrappers as own

    if name == "SB3":
        return partial(own.step_time, own.SB3VecEnv(own.staggered()).step, own.ACTIONS)
    stack = next(each for each in own.STACKS if [x.__name__ for x in each] == [name])
    return partial(own.step_time, own.staggered(stack).step, own.ACTIONS)


def compiling(formula: str) -> float:
    """In a new process, as automata are cached."""
    code = (
        "import time, masa_like as m; m.compile_ltl('G a'); t = time.process_time(); "
        f"m.compile_ltl({formula!r}); print(time.process_time() - t)"
    )
    return float(subprocess.check_output([sys.executable, "-c", code]))


def navigating(shield: float | None) -> Timer:
    from vector import step_time

    from masa_like import make_vec_env

    envs = make_vec_env("point_goal1", num_envs=256, shield=shield)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (200, 256, 2)).astype(np.float32)
    return partial(step_time, envs.step, actions)


def training() -> Timer:
    from masa_like.adapters.sb3 import train

    runs = iter([{"seeds": 0, "steps": 1000, "episodes": 2}, {"seeds": 101}])  # One warms up.
    return lambda: cpu_seconds(train, "point_goal1", out="runs", progress=False, **next(runs))


def judging_a_log() -> Timer:
    from masa_like import evaluate_traces

    rng, rows = np.random.default_rng(0), 100_000
    columns = enumerate(zip(rng.normal(22, 1.8, rows), rng.gamma(9, 3, rows), strict=True))
    lines = (f"{at // 200},{at % 200},{speed:.4f},{gap:.4f}" for at, (speed, gap) in columns)
    Path("log.csv").write_text("\n".join(["episode,step,speed,gap", *lines]))
    formula = "G(speed <= 28) & G(gap < 10 -> F[1:3] gap >= 10)"
    return partial(cpu_seconds, evaluate_traces, "log.csv", "ltl_safety", formula=formula)


def serve(checkout: str, name: str) -> None:
    # For the cases that start a process too. Those would first look in the working folder.
    os.environ["PYTHONPATH"] = checkout
    sys.path.insert(0, checkout)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        import masa_like

        if Path(masa_like.__file__).parents[1] != Path(checkout):
            sys.exit(f"masa_like came from {masa_like.__file__}, not from {checkout}.")
        peers.serve(cases()[name]())


def ratios(name: str, other: Path) -> list[float]:
    with (
        peers.served(sys.executable, __file__, "--serve", HERE, name) as here,
        peers.served(sys.executable, __file__, "--serve", other, name) as there,
    ):
        if name == "train":
            return [here() / there()]
        here(), there()  # Both have now started.
        found, end = [], time.monotonic() + SECONDS
        while len(found) < LEAST_ROUNDS or (len(found) < MOST_ROUNDS and time.monotonic() < end):
            found.append(here() / there())
    return found


def main(checkout: str, *prefixes: str) -> int:
    other, slower = Path(checkout).resolve(), []
    for home in (HERE, other):
        compileall.compile_dir(home / "masa_like", quiet=1)
    print(f"{'Time here over time there':36}median  quartiles     rounds")
    names = [x for x in cases() if x.startswith(prefixes) or not (prefixes or x == "train")]
    for name in names:
        found = ratios(name, other)
        low, median, high = np.quantile(found, (0.25, 0.5, 0.75))
        slower += [name] * bool(median > (0.5 if name == "train" else NOISE))
        print(f"{name:36}{median:6.2f}  {low:.2f} to {high:.2f}  {len(found):6}", flush=True)
    print(f"None slower by over {NOISE - 1:.0%}: {peers.met(not slower)}", *slower, sep="\n  ")
    return 1 if slower else 0


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(*sys.argv[2:])
    else:
        sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
