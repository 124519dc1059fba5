"""Videos are complete however their process ends."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest

from masa_like.video import read_sidecar
from tests.support import rollout
from tests.video.filming import filmed, names, shown, states

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

PRELUDE = """
import multiprocessing, os, signal, sys, time
from functools import partial
import gymnasium as gym
from tests.support import rollout
from tests.video.filming import filmed, never
folder = sys.argv[1]
"""


def run(script, folder, **variables):
    return subprocess.run(
        [sys.executable, "-c", PRELUDE + script, folder],
        cwd=Path(__file__).parents[2],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
        start_new_session=True,  # So that a script's signal to its own group stays there.
    )


def assert_cut_short_after_two_steps(folder, count):
    videos = list(folder.glob("*.mp4"))
    assert [shown(path) for path in videos] == [states(0, 2)] * count
    assert [read_sidecar(path)["satisfied"] for path in videos] == [None] * count
    assert len(names(folder)) == 2 * count


def test_exit_without_close_and_no_moviepy_until_then(tmp_path):
    done = run(
        """
rollout(filmed(folder, episode_trigger=never, overlay=True), [0] * 4)
print(sorted({"moviepy", "PIL"} & set(sys.modules)))
kept, dropped = filmed(folder, keep="violations"), filmed(folder, keep="violations")
rollout(kept, [1, 0])
rollout(dropped, [0, 0])
""",
        tmp_path,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "[]\n", "")
    assert_cut_short_after_two_steps(tmp_path, 1)


def test_a_recorder_that_is_dropped_finishes_its_video(tmp_path):
    rollout(filmed(tmp_path), [0, 0])
    gc.collect()
    assert_cut_short_after_two_steps(tmp_path, 1)


@posix
def test_ctrl_c_in_a_terminal(tmp_path):
    done = run(
        """
signal.signal(signal.SIGINT, signal.default_int_handler)
env = filmed(folder)
rollout(env, [0, 0])
time.sleep(0.3)
os.killpg(0, signal.SIGINT)
time.sleep(60)
""",
        tmp_path,
    )
    assert done.stderr.endswith("KeyboardInterrupt\n")
    assert_cut_short_after_two_steps(tmp_path, 1)


@posix
def test_workers_that_share_a_folder_and_never_close(tmp_path):
    done = run(
        """
import moviepy  # Once, not in each worker.
def work():
    global kept_alive
    kept_alive = filmed(folder)
    rollout(kept_alive, [0, 0])
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
envs = gym.vector.AsyncVectorEnv([partial(filmed, folder)] * 3, context="fork")
envs.reset()
envs.step([0, 1, 0])
envs.step([0, 1, 0])
""",
        tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert_cut_short_after_two_steps(tmp_path, 4)


@posix
def test_a_fork_during_a_recording_neither_blocks_nor_joins_it(tmp_path):
    done = run(
        """
env = filmed(folder)
rollout(env, [0])
ours, theirs = multiprocessing.Pipe()
def work():
    env.step(1)
    theirs.send(env.recording)
    theirs.recv()
    env.close()
worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
worker.start()
print(ours.recv())
env.step(0)
env.close()
ours.send("go on")
worker.join()
""",
        tmp_path,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "False\n", "")
    assert_cut_short_after_two_steps(tmp_path, 1)


def test_a_missing_ffmpeg_raises(tmp_path):
    done = run("filmed(folder).reset()", tmp_path, FFMPEG_BINARY=str(tmp_path / "absent"))
    assert "VideoError: Cannot start ffmpeg" in done.stderr
    assert names(tmp_path) == []
