"""The time of `model_check` beside Storm's sound mode, on the reference queries and a large grid.

Both sides have the model in memory, and are timed on parsing and answering one query. Storm keeps
its default precision, 1e-6 relative, while ours is 1e-7 relative and 1e-9 absolute. Storm reads
what `export_model` wrote, so the comparison of the values tests that too.

`storm.py FOLDER` runs the models in that folder instead. Each `.json.gz` has the arguments of
`TabularMDP.from_transitions`, a `query` and its `published` value. Each `.npz` has `rows`, starts
in state 0, and is asked for the greatest chance of reaching the states `b`.
"""

import gzip
import json
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median

import peers

REFERENCE = Path(__file__).parents[1] / "tests" / "data" / "pctl_values.jsonl"
TARGET = 3
FOLDER_TARGET = 5
GRID_SIDE = 500
GRID_QUERIES = (
    ('Pmax=? [ F "goal" ]', None),
    ('Pmax=? [ !"bomb" U "goal" ]', None),
    ('Pmin=? [ F "lava" ]', None),
    ('Pmin=? [ F<=200 "lava" ]', None),
    ('P=? [ !"bomb" U "lava" ]', "uniform"),
)
# On some queries Storm's sound mode runs for hours. Stopping it gives an upper bound on the ratio.
SECONDS = {"reference": 10, "grid": 120}
MOST_ROUNDS = 20
Times = tuple[float, float, float]
HEADING = f"{'':84}{'value':>13}{'ms':>10} {'Storm ms':>10} {'ratio':>8} {'apart':>9}"


def storm(path: str, query: str, seconds: str) -> Callable[[], float]:
    """Runs under the peer's interpreter. The alarm ends the process."""
    import stormpy

    model, sound = stormpy.build_model_from_drn[float](path), stormpy.environments.sound()
    chances = model.reward_models["start"].state_rewards
    starts = [(state, chances[state]) for state in model.initial_states]
    # Storm reads no step bound on G, so it is asked for the complement.
    if always := re.fullmatch(r"P(\w*)=\? \[ G(<=\d+) (.*) \]", query):
        opposite = {"min": "max", "max": "min", "": ""}[always[1]]
        query = f"P{opposite}=? [ F{always[2]} !({always[3]}) ]"

    def answer() -> float:
        signal.alarm(int(seconds))
        result = stormpy.model_checking(model, stormpy.parse_property(query), environment=sound)
        value = sum(chance * result.get_value(state) for state, chance in starts)
        signal.alarm(0)
        return 1 - value if always else value

    return answer


def serve_storm(path: str, query: str, seconds: str) -> None:
    """Give the value when first asked, and after that the time of finding it again."""
    answer = storm(path, query, seconds)
    value = answer()
    replies = chain([value, value], iter(partial(peers.cpu_seconds, answer), None))
    peers.serve(partial(next, replies))


def export_for_storm(env, policy: str | None, path: Path) -> None:
    """Write the model or, under the uniform policy, the Markov chain that results."""
    import numpy as np

    from masa_like import TabularEnv, TabularMDP, export_model, make_env

    model = env.unwrapped.model
    if policy is None and model.n_actions > 1:
        export_model(env, path)
        return
    states = range(model.n_states)
    markov = TabularMDP.from_transitions(
        [(s, 0, t, p / model.n_actions, 0) for s, _, t, p, _ in model.transitions()],
        initial=enumerate(model.initial),
        terminal=np.flatnonzero(model.terminal),
        labels={x: [s for s in states if x in model.labels_of(s)] for x in model.label_names},
    )
    export_model(make_env(TabularEnv(markov), "cmdp", 1, cost_fn=len, budget=0), path)
    path.write_text(path.read_text().replace("@type: MDP", "@type: DTMC"))


def compare(name: str, env, query: str, policy: str | None, folder: str) -> Times:
    """Print one row, and return both times and their ratio."""
    from masa_like import model_check

    path = Path(folder, f"{name}-{policy}.drn")
    if not path.exists():
        export_for_storm(env, policy, path)
    limit = SECONDS["grid" if name == "grid_world" else "reference"]
    value, own, peer = model_check(env, query, policy), [], []
    try:
        with peers.served(peers.peer_python("stormpy==2.0.0"), __file__, path, query, limit) as ask:
            apart = abs(value - ask())
            while len(own) < MOST_ROUNDS and sum(own + peer) < 2:
                own.append(peers.cpu_seconds(model_check, env, query, policy))
                peer.append(ask())
        ours, theirs, ratio = median(own), median(peer), peers.median_ratio(own, peer)
        outcome = f"{1e3 * theirs:10.2f} {ratio:8.3f} {apart:9.0e}"
    except subprocess.CalledProcessError as error:
        if error.returncode != -signal.SIGALRM:
            raise
        ours = peers.cpu_seconds(model_check, env, query, policy)
        theirs, ratio = limit, ours / limit
        outcome = f"{f'> {1e3 * limit:.0f}':>10} {f'< {ratio:.4f}':>8} {'-':>9}"
    print(f"{name:26}{query:58}{value:13.6g}{1e3 * ours:10.2f} {outcome}", flush=True)
    return ours, theirs, ratio


def summarise(title: str, times: list[Times], target: int = TARGET) -> None:
    ratios = sorted(ratio for _, _, ratio in times)
    over = sum(ratio > target for ratio in ratios)
    print(
        f"{title}: {sum(ours for ours, _, _ in times):.2f} s against Storm's "
        f"{sum(theirs for _, theirs, _ in times):.2f} s. The median ratio is "
        f"{ratios[len(ratios) // 2]:.2f} and the worst {ratios[-1]:.2f}. {over} of {len(ratios)} "
        f"are over the target of {target}: {peers.met(not over)}\n"
    )


def read_case(path: Path) -> dict:
    import numpy as np

    if path.suffix == ".gz":
        return json.loads(gzip.decompress(path.read_bytes()))
    data = np.load(path)
    case = {"transitions": data["rows"], "initial": 0, "terminal": [], "labels": {"b": data["b"]}}
    return case | {"query": 'Pmax=? [ F "b" ]'}


def run_folder(models: Path) -> None:
    from masa_like import TabularEnv, TabularMDP, make_env, model_check

    print(HEADING)
    times, errors = [], []
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted([*models.glob("*.json.gz"), *models.glob("*.npz")]):
            case = read_case(path)
            options = {name: case[name] for name in ("initial", "terminal", "labels")}
            model = TabularMDP.from_transitions(case["transitions"], **options)
            env = make_env(TabularEnv(model), "cmdp", 1, cost_fn=len, budget=0)
            if "published" in case:
                errors.append(abs(model_check(env, case["query"]) / case["published"] - 1))
            times.append(compare(path.name.partition(".")[0], env, case["query"], None, folder))
    summarise("The folder", times, FOLDER_TARGET)
    if errors:
        print(
            f"The worst relative error on {len(errors)} published values is {max(errors):.0e}. "
            f"Six digits: {peers.met(max(errors) < 5e-7)}"
        )


def main() -> None:
    from build import random_map

    from masa_like import make_env

    cases = [json.loads(line) for line in REFERENCE.read_text().splitlines()]
    envs = {case["env"]: make_env(case["env"]) for case in cases}
    print(HEADING)
    with tempfile.TemporaryDirectory() as folder:
        rows = [(c["env"], envs[c["env"]], c["query"], c.get("policy")) for c in cases]
        summarise("The reference queries", [compare(*row, folder) for row in rows])
        options = {"layout": random_map(GRID_SIDE), "slip_prob": 0.1}
        grid = make_env("grid_world", env_kwargs=options)
        summarise("The grid", [compare("grid_world", grid, *row, folder) for row in GRID_QUERIES])


if __name__ == "__main__":
    if len(sys.argv) == 2:
        run_folder(Path(sys.argv[1]))
    elif sys.argv[1:]:
        serve_storm(*sys.argv[1:])
    else:
        main()
