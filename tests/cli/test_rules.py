import re
import shlex
import signal
import subprocess
import sys
import time

import pytest

from masa_like import Report
from tests.cli.test_commands import cli as cli

SIGNALS_READY = """
import itertools, pathlib
calls = itertools.count()
def act(obs):
    if next(calls) == 100:
        pathlib.Path("ready").touch()
    return 0
"""
LOG = "episode,speed\n0,20\n0,27\n1,25\n1,31\n"


def test_one_line_is_the_whole_specification(cli):
    code, report, _ = cli(
        "evaluate CartPole-v1 --alpha 0.01 --episodes 20 --json --formula", "G(abs(obs[2]) < 0.1)"
    )
    assert (code, report["violations"]) == (1, 20)
    code, report, _ = cli(
        "evaluate CartPole-v1 --budget 0 --signal tilt=obs[2] --episodes 5 --json --cost-when",
        "abs(tilt) > 0.1",
    )
    assert (code, report["violations"]) == (1, 5)


def test_a_log_is_judged_and_gates_a_build(cli, tmp_path):
    (tmp_path / "runs.csv").write_text(LOG)
    code, out, _ = cli("evaluate-log runs.csv --formula", "G(speed <= 28)")
    assert (code, "first failure" in out) == (1, True)
    code, report, _ = cli("evaluate-log runs.csv --budget 9 --json --cost-when", "speed > 26")
    assert report["expected_cost"]["value"] == 1
    assert cli("evaluate-log runs.csv")[0] == cli("evaluate-log none.csv --formula G!a")[0] == 2


def test_strict_turns_a_doubt_into_no_verdict(cli):
    words = "evaluate CartPole-v1 --label-fn mine:tilt --formula G!lava --alpha 0.5 --episodes 20"
    assert (cli(f"{words} --no-strict")[0], cli(words)[0]) == (0, 3)


def test_until_decided_stops_early(cli):
    code, report, _ = cli("evaluate cartpole --until decided --episodes 100000 --json")
    assert (code, report["episodes"] < 1000, report["partial"]) == (1, True, False)


@pytest.mark.parametrize(
    "task",
    ["bridge_crossing", "media_streaming --horizon 9 --policy mine:fast", "chicken --horizon 3"],
)
def test_the_worst_episode_of_a_report_replays(cli, tmp_path, task):
    cli(f"evaluate {task} --episodes 5 --save report.json")
    report = Report.load(tmp_path / "report.json")
    code, out, error = cli("replay report.json --json")
    assert (code, out["episode"]) == (0, report.worst(1)[0]), error
    assert len(out["steps"]) == report.per_episode["ep_length"][out["episode"]] + 1
    code, out, _ = cli("replay report.json --episode 1 --video")
    assert (code, "episode-1.mp4" in out) == (0, True)


def test_replay_says_why_and_a_doubt_names_its_flag(cli):
    cli("evaluate CartPole-v1 --episodes 2 --save r.json --formula G(abs(obs[2])<0.1)")
    (why,) = cli("replay r.json --json")[1]["explanations"]
    assert f"step {why['step']}" in cli("replay r.json")[1]
    words = "evaluate CartPole-v1 --label-fn mine:tilt --formula G!lava --alpha 0.5 --episodes 20"
    assert cli(words, *shlex.split(re.search(r"--option '.*'", cli(words)[1])[0]))[0] == 0


def test_a_game_runs(cli):
    code, out, _ = cli("run chicken --horizon 3 --video --json")
    assert (code, len(out["videos"])) == (0, 1)
    assert "several agents" in cli("verify chicken")[2]


def test_sigterm_keeps_the_finished_episodes(tmp_path):
    (tmp_path / "slow.py").write_text(SIGNALS_READY)
    words = "evaluate media_streaming --policy slow:act --episodes 100000000 --save report.json"
    with subprocess.Popen(
        [sys.executable, "-m", "masa_like", *words.split()], cwd=tmp_path, stdout=subprocess.DEVNULL
    ) as process:
        while not (tmp_path / "ready").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, Report.load(tmp_path / "report.json").partial) == (130, True)


@pytest.mark.parametrize("how", ["--method saute", "--shield 0.01"])
def test_a_trained_run_is_a_policy_and_replays(cli, how):
    task = "media_streaming --budget 1 --horizon 12"
    code, _, error = cli(f"train {task} {how} --steps 64 --num-envs 64 --episodes 6 --out run")
    assert code in (0, 1, 3), error
    trained = Report.load("run/seed-0/report.json")
    code, out, error = cli("replay run/seed-0 --json")
    assert sum(step["reward"] for step in out["steps"]) == pytest.approx(
        trained.per_episode["ep_reward"][out["episode"]]
    )
    again = cli("evaluate --policy run/seed-0 --episodes 3 --json --save again.json")[1]
    assert (again["horizon"], again["setup"]["shield"]) == (12, trained.setup["shield"])
    assert again["deterministic"] is trained.deterministic is False
    changed = cli("evaluate --policy run --episodes 2 --json --deterministic --horizon 5")[1]
    assert (changed["deterministic"], changed["horizon"], changed["budget"]) == (True, 5, 1)
    assert cli("replay again.json")[0] == cli("compare run")[0] == 0
