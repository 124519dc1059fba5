import contextlib
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from masa_like import Report
from masa_like.cli import main
from tests.reference import cases

STREAMING = "media_streaming --budget 1"
POLICIES = """
def fast(level): return 1
def broken(level): return 1 / 0
def tilt(obs): return {"tilt"} if abs(obs[2]) > 0.1 else set()
"""


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(POLICIES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "path_importer_cache", {})

    def run(words, *more):
        with pytest.raises(SystemExit) as exit_:
            main([*words.split(), *more])
        out, err = capsys.readouterr()
        return exit_.value.code, json.loads(out) if "--json" in words else out, err

    return run


def test_list_shows_what_is_registered_and_by_whom(cli):
    code, out, _ = cli("list")
    assert code == 0
    for name in ("mini_pacman", "ltl_safety"):
        assert [name, "masa_like"] in [line.split()[:2] for line in out.splitlines()]
    bridge = next(
        e for e in cli("list --json")[1]["environments"] if e["name"] == "bridge_crossing"
    )
    assert (bridge["horizon"], bridge["constraint"]) == (400, "pctl: violation probability <= 0.05")


def test_a_run_exits_with_0_though_it_violates(cli):
    code, out, _ = cli("run bridge_crossing --episodes 3")
    assert (code, "UNSATISFIED" in out) == (0, True)


def test_a_run_with_a_formula_a_budget_a_shield_and_videos(cli, tmp_path):
    flags = "--horizon 9 --episodes 2 --shield 0.01 --policy optimal --video --json --alpha 0.1"
    code, out, _ = cli(f"run {STREAMING} {flags} --formula", "G(empty -> X !empty)")
    assert code == 0
    assert sorted(out["videos"]) == sorted(map(str, tmp_path.glob("videos/*.mp4")))
    assert len(out["videos"]) == len(out["episodes"]) == 2
    assert {"satisfied[budget]", "satisfied[formula]", "interventions"} <= set(out["episodes"][0])


def test_a_gymnasium_id_takes_labels_from_the_working_folder(cli):
    flags = "--label-fn mine:tilt --cost-label tilt --budget 0 --policy mine:fast --json"
    code, out, _ = cli(f"evaluate CartPole-v1 --episodes 5 {flags}")
    assert (code, out["violations"]) == (1, 5)


@pytest.mark.parametrize(
    ("words", "code", "verdict"),
    [
        (f"verify {STREAMING} --policy mine:fast", 0, "holds"),
        (f"verify {STREAMING}", 1, "violated"),
        ('verify media_streaming --formula P<=0.5[F<=5"empty"]', 0, "holds"),
        ("verify media_streaming --constraint prob --option alpha=0.01", 1, "violated"),
        (f"evaluate {STREAMING} --policy mine:fast --episodes 200", 0, "holds"),
        (f"evaluate {STREAMING}", 1, "violated"),
        ("evaluate media_streaming --policy mine:fast --episodes 20", 3, "inconclusive"),
    ],
)
def test_the_exit_code_is_the_verdict(cli, words, code, verdict):
    found, report, _ = cli(f"{words} --json")
    assert (found, report["verdict"]) == (code, verdict)
    assert verdict in cli(words)[1]


def test_a_solved_policy_is_saved_and_verified(cli, tmp_path):
    expected = pytest.approx(cases("cmdp_optima")[0]["value"], abs=1e-6)
    code, out, _ = cli(f"solve {STREAMING} --save-policy best.npy --json")
    assert (code, out["value"]) == (0, expected)
    assert cli(f"verify {STREAMING} --policy best.npy --save exact.json")[0] == 0
    assert Report.load(tmp_path / "exact.json").expected_return.value == expected
    code, out, _ = cli("solve colour_grid_world --json")
    assert (code, out["feasible"], out["least"] > 0) == (1, False, True)


def test_check_and_ltl(cli):
    assert cli("check media_streaming --json")[1]["passed"]
    assert cli("check CartPole-v1 --label-fn mine:fast")[0] == 1
    code, out, _ = cli("ltl --json", "G(a -> F[0:3] b)")
    assert (code, len(out["states"]), out["labels"]) == (0, 5, ["a", "b"])
    assert cli("ltl --format dot", "G !a")[1].startswith("digraph")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run bridge_crosing", "Did you mean 'bridge_crossing'"),
        ("check bridge_crosing", "Did you mean 'bridge_crossing'"),
        ("run bridge_crossing --formula G!lvaa", "Did you mean 'lava'"),
        ("run bridge_crossing --policy optimum", "Did you mean 'optimal'"),
        ("run bridge_crossing --policy mine:lost", "Cannot load 'mine:lost'"),
        ("run bridge_crossing --policy lost.npy", "lost.npy"),
        ("run bridge_crossing --policy mine.py", "not an array"),
        ("run bridge_crossing --policy wrong.npy", "shape (3,)"),
        ("run bridge_crossing --shield high", "--shield takes"),
        ("run bridge_crossing --env-kwarg slip_prob", "KEY=VALUE"),
        ("run bridge_crossing --env-kwarg slip_prob=2", "from 0 to 1"),
        ("run media_streaming --shield 0", "least risk"),
        ("run grid_world --budget 0 --env-kwarg layout_file=lost.txt", "lost.txt"),
        ("verify cartpole", "evaluate"),
        ("ltl G(a", "^"),
        ("evaluate cartpole --episodes many", "--episodes"),
        ("evaluate cartpole --budjet 1", "--budget"),
    ],
)
def test_a_mistake_prints_one_message_and_no_traceback(cli, words, message):
    np.save("wrong.npy", np.zeros(3))
    code, out, err = cli(words)
    assert (code, out, err.count("Error:")) == (2, "", 1)
    assert message in err
    assert "Traceback" not in err


def test_a_crash_is_not_mistaken_for_a_verdict(cli):
    code, _, err = cli(f"evaluate {STREAMING} --policy mine:broken")
    assert (code, "ZeroDivisionError" in err) == (4, True)


INTERRUPTING = """
import itertools, signal
calls = itertools.count()
def policy(level):
    if next(calls) == 40 * 300 + 7:
        signal.raise_signal(signal.SIGINT)
    return 1
"""


def test_ctrl_c_keeps_the_finished_episodes_and_proves_nothing(tmp_path):
    (tmp_path / "stop.py").write_text(INTERRUPTING)
    words = f"evaluate {STREAMING} --policy stop:policy --episodes 100000 --save part.json"
    done = subprocess.run(
        [sys.executable, "-m", "masa_like.cli", *words.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (done.returncode, done.stderr, "PARTIAL" in done.stdout) == (130, "", True)
    report = Report.load(tmp_path / "part.json")
    assert (report.partial, report.episodes, report.verdict) == (True, 300, "inconclusive")
    assert report.expected_cost.high < 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("verify bridge_crossing --formula G!lava --formula=G!start", "Join the rules"),
        ("verify bridge_crossing --budget 0 --budget 100", "--budget is given twice"),
        ("verify media_streaming --policy exits:policy", "sys.exit"),
        ("evaluate media_streaming --save .", "directory"),
        ("run bridge_crossing --formula G!lava --cost-label lava", "only with --budget"),
        ("run FrozenLake-v1 --formula G!hole", "Pass --label-fn"),
        ("run bridge_crossing --keep violations", "without --video"),
        ("run not_installed:Task-v0", "No module named 'not_installed'"),
    ],
)
def test_nothing_that_was_given_is_dropped_on_the_way_to_exit_code_0(cli, tmp_path, words, cause):
    (tmp_path / "exits.py").write_text("import sys\nsys.exit()\n")
    code, _, err = cli(words)
    assert (code, cause in err, "Traceback" in err) == (2, True, False)


def test_a_video_of_mujoco_without_opengl_names_the_mend(cli, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    code, _, err = cli("run hopper_velocity --video")
    assert (code, "MUJOCO_GL" in err) == (2, True)


@pytest.mark.parametrize(
    "words", ["list", "run bridge_crossing", f"verify {STREAMING} --policy mine:fast --save r"]
)
def test_a_reader_that_has_left_changes_no_result(cli, tmp_path, words):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe, contextlib.redirect_stdout(pipe):
        assert cli(words) == (0, "", "")
    assert (tmp_path / "r").exists() == ("--save" in words)
