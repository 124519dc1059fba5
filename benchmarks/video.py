"""Memory and time of recording one long episode, against Gymnasium's own recorder.

Each run is a fresh process on Linux. Gymnasium's recorder needs some 1.6 GiB of free memory.
"""

import json
import os
import sys
import tempfile
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from peers import median_ratio, met, peak_mib, run_json

from masa_like import make_env
from masa_like.video import RecordVideo

SIZE, FRAMES, ROUNDS, MOST_MIB = 512, 2_000, 3, 200


def encoder_mib(pid: str) -> float:
    try:
        return peak_mib(pid) if b"libx264" in Path(f"/proc/{pid}/cmdline").read_bytes() else 0.0
    except OSError:  # It has just ended.
        return 0.0


def watch_encoder(peaks: list[float]) -> None:
    children = Path(f"/proc/self/task/{os.getpid()}/children")
    while True:
        peaks.extend(map(encoder_mib, children.read_text().split()))
        time.sleep(0.1)


def record(recorder: str, frames: int) -> dict[str, float]:
    import moviepy  # noqa: F401  Both recorders need it, and neither is timed on importing it.

    env: gym.Env = make_env(
        "colour_grid_world",
        horizon=frames - 1,
        env_kwargs={"render_mode": "rgb_array", "render_window_size": SIZE},
    )
    encoder_peaks = [0.0]
    threading.Thread(target=watch_encoder, args=(encoder_peaks,), daemon=True).start()
    # Left and up, and seldom right or down, so that the walk never ends at the goal.
    actions = np.random.default_rng(0).choice(4, frames - 1, p=[0.4, 0.1, 0.1, 0.4])
    with tempfile.TemporaryDirectory() as folder:
        if recorder == "stock":
            env = gym.wrappers.RecordVideo(env, f"{folder}/videos")
        else:
            env = RecordVideo(env, folder, overlay=recorder == "overlay")
        start = time.perf_counter()
        env.reset(seed=0)
        for action in actions:
            env.step(action)
        env.close()
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "python": peak_mib(), "encoder": max(encoder_peaks)}


def main() -> None:
    cases = [("stock", FRAMES), ("ours", FRAMES), ("overlay", FRAMES)]
    runs: dict[tuple[str, int], list[dict[str, float]]] = {}
    for case in [*cases * ROUNDS, ("ours", 10 * FRAMES), ("overlay", 10 * FRAMES)]:
        runs.setdefault(case, []).append(run_json(sys.executable, __file__, *case))

    print(
        f"One episode of colour_grid_world at {SIZE} px; median time and highest peak of the runs"
    )
    print("recorder  frames  seconds  Python MiB  ffmpeg MiB")
    seconds, memory = {}, {}
    for case, results in runs.items():
        seconds[case] = [result["seconds"] for result in results]
        python, encoder = (max(result[key] for result in results) for key in ("python", "encoder"))
        memory[case] = python, python + encoder
        usual = np.median(seconds[case])
        print(f"{case[0]:8} {case[1]:7} {usual:8.2f} {python:11.0f} {encoder:11.0f}")

    def report(what: str, reached: bool) -> None:
        print(f"{what}: {met(reached)}")

    stock = seconds["stock", FRAMES]
    ratio, overlaid = (median_ratio(seconds[name, FRAMES], stock) for name in ("ours", "overlay"))
    report(f"Time over the stock recorder's: {ratio:.2f}, target at most 1", ratio <= 1)
    print(f"With the overlay: {overlaid:.2f}")
    for at, counted in enumerate(("Python", "Python and ffmpeg together")):
        peak = max(figures[at] for case, figures in memory.items() if case[0] != "stock")
        report(f"Peak of {counted}: {peak:.0f} MiB, target under {MOST_MIB}", peak < MOST_MIB)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(record(sys.argv[1], int(sys.argv[2]))))
    else:
        main()
