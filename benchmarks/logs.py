"""The time and memory of judging a CSV log, by its number of rows."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
from peers import met

STATES = 200


def write(path: Path, rows: int) -> None:
    import pandas as pd

    rng, at = np.random.default_rng(0), np.arange(rows)
    numbers = {"speed": rng.normal(22, 1.8, rows), "gap": rng.gamma(9, 3, rows)}
    frame = pd.DataFrame({"episode": at // STATES, "step": at % STATES, **numbers})
    frame.to_csv(path, index=False, float_format="%.4f")


def judge(path: str) -> tuple[float, float]:
    import pandas  # noqa: F401 - Its import is not part of the time.

    from masa_like import evaluate_traces

    began = time.process_time()
    evaluate_traces(path, "ltl_safety", formula="G(speed <= 28) & G(gap < 10 -> F[1:3] gap >= 10)")
    return time.process_time() - began, peers.peak_mib()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for rows in (250_000, 500_000, 1_000_000):
            write(path := Path(folder, "log.csv"), rows)
            seconds, memory = min(peers.run_json(sys.executable, __file__, path) for _ in range(2))
            print(f"{rows:>9,} rows: {seconds:4.1f} s, {memory:.0f} MiB")
    print(f"A million rows in about 5 s: {met(seconds <= 5.5)}")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(judge(sys.argv[1])))
    else:
        main()
