"""What the commands do so that no data is lost, no secret is told and no rule is dropped."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.cli.test_commands import cli as cli

LOG = "episode,speed\n0,20\n0,27\n1,25\n1,31\n"
POLE = 'name = "CartPole-v1"\nhorizon = 3\nepisodes = 4\nformula = "G(obs[0] < 9)"\n'
SIMULATORS = """
import asyncio, pickle, gymnasium as gym
def any_keywords(**settings): return gym.make("CartPole-v1")
def with_budget(budget): return gym.make("CartPole-v1")
def locked(api_key, size=1):
    if api_key != "made-up-4711":
        raise ConnectionError(f"refused: api_key={api_key}")
    return gym.make("CartPole-v1")
def empty_file(obs): return pickle.loads(b"")
def cancelled(obs): raise asyncio.CancelledError("late")
def shouts(obs): raise RuntimeError("\\x1b]0;title\\x07")
def odd_label(obs): return {"up", "a\\x1b]0;title\\x07\\nverdict"}
"""


@pytest.fixture(autouse=True)
def simulators(tmp_path):
    (tmp_path / "simulators.py").write_text(SIMULATORS)


@pytest.mark.parametrize(
    "words",
    [
        "evaluate-log in.csv --formula G(speed<28) --save ./in.csv",
        "evaluate-log in.csv --formula G(speed<28) --save soft.csv",
        "evaluate-log soft.csv --formula G(speed<28) --save hard.csv",
        "evaluate grid_world --env-kwarg layout_file=in.csv --save in.csv",
        "evaluate --config map.toml --save in.csv",
        "evaluate --config saves.toml --env-kwarg layout_file=in.csv",
        "evaluate --config map.toml --save task.json",
        "compare ours=in.csv --save in.csv",
        "evaluate cartpole --save run/seed-0/report.json",
    ],
)
def test_no_command_overwrites_an_input(cli, tmp_path, words):
    Path("run/seed-0").mkdir(parents=True)
    for name in ("in.csv", "run/seed-0/settings.json", "run/seed-0/report.json"):
        Path(name).write_text(LOG)
    Path("map.toml").write_text('name = "grid_world"\nenv_kwargs.layout_file = "in.csv"')
    Path("saves.toml").write_text('name = "grid_world"\nsave = "in.csv"')
    os.symlink("in.csv", "soft.csv")
    os.symlink("map.toml", "task.json")
    os.link("in.csv", "hard.csv")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    code, _, error = cli(words)
    assert (code, "Save to another file" in error) == (2, True), error
    assert {path: path.read_bytes() for path in before} == before


def test_an_earlier_output_may_be_replaced(cli):
    Path("t.toml").write_text(
        'name = "media_streaming"\nbudget = 1\npolicy = "p.npy"\n'
        'save_policy = "p.npy"\nsave = "r.json"'
    )
    assert [cli(f"{x} --config t.toml")[0] for x in ("solve", "verify") * 2] == [0] * 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evaluate absent --save r.xlsx", "file type"),
        ("verify absent --save r.csv", "no episodes"),
        ("solve absent --save-policy p.json", "file type"),
        ("evaluate absent --save mine.py/r.json", "Cannot write"),
    ],
)
def test_what_cannot_be_written_is_refused_before_the_work(cli, words, message):
    code, _, error = cli(words)
    assert (code, message in error) == (2, True), error


@pytest.mark.parametrize(("name", "shown"), [("empty_file", "EOFError"), ("cancelled", "late")])
def test_a_crash_never_exits_with_1(cli, name, shown):
    code, _, error = cli(f"evaluate cartpole --policy simulators:{name}")
    assert (code, shown in error) == (4, True)


def test_users_text_reaches_the_terminal_as_text(cli):
    title = "\x1b]0;title\x07"
    labelled = "CartPole-v1 --horizon 2 --formula G(up) --label-fn simulators:odd_label"
    cli(f"evaluate {labelled} --episodes 1 --save r.json")
    for words, *more in (
        ["replay r.json"],
        ["ltl", f'G !"{title}"'],
        ["run cartpole --policy simulators:shouts"],
        ["run cartpole", title],
        ["compare", title],
    ):
        shown = "".join(cli(words, *more)[1:])
        assert r"\x1b]0;title\x07" in shown
        assert "\x1b" not in shown
        assert "\nverdict" not in shown


def test_a_secret_is_not_told_and_can_be_given_again(cli):
    task = "simulators:locked --horizon 3 --formula G(obs[0]<9) --episodes 3 --env-kwarg size=2"
    printed = cli(f"evaluate {task} --env-kwarg api_key=made-up-4711 --json --save r.json")[1]
    assert printed["setup"]["task"]["env_kwargs"] == {"size": 2, "api_key": "<redacted>"}
    assert "made-up" not in Path("r.json").read_text() + json.dumps(printed)
    code, _, error = cli("replay r.json")
    assert (code, "'api_key'" in error, "--env-kwarg" in error) == (2, True, True)
    assert cli("replay r.json --env-kwarg api_key=made-up-4711")[0] == 0
    code, _, error = cli("replay r.json --env-kwarg api_key=made-up-wrong")
    assert (code, "refused" in error, "made-up" in error) == (2, True, False)


@pytest.mark.parametrize(
    "table", ["learner", "learner.policy_kwargs", "method_option", "signals", "env_kwargs"]
)
def test_a_rule_below_the_heading_of_another_table_is_an_error(cli, table):
    Path("t.toml").write_text(f'{POLE}[{table}]\ncost_when = "obs[2] > 0"\n')
    Path("log.csv").write_text(LOG)
    for words in ("evaluate", "evaluate simulators:any_keywords", "evaluate-log log.csv"):
        code, _, error = cli(f"{words} --config t.toml")
        assert (code, "cost_when below" in error) == (2, True), error


def test_a_table_may_have_such_a_key_of_its_own(cli):
    for name, more in (
        ("simulators:with_budget", "[env_kwargs]\nbudget = 3"),
        ("simulators:any_keywords", "env_kwargs = {budget = 3}"),
        ("CartPole-v1", '[signals]\nalpha = "obs[2]"\n[learner]\npolicy = "MlpPolicy"'),
    ):
        Path("t.toml").write_text(POLE + more)
        assert cli(f"evaluate {name} --config t.toml")[0] == 3


def test_help_has_its_short_flag(cli):
    assert [cli(words)[0] for words in ("-h", "run -h", "run cartpole --stochastic")] == [0] * 3


SAVES_ITS_WORK = """
import pathlib, time
from masa_like.cli._workers import executor_for

def job():
    try:
        pathlib.Path("ready").touch()
        time.sleep(60)
    except KeyboardInterrupt:
        pathlib.Path("saving").touch()
        time.sleep(0.3)
        return "kept"

if __name__ == "__main__":
    import signal
    signal.signal(signal.SIGTERM, lambda *_: None)
    with executor_for(1, None) as pool:
        print(pool.submit(job).result())
"""


def test_a_worker_keeps_its_work_when_the_whole_job_gets_sigterm(tmp_path):
    (tmp_path / "job.py").write_text(SAVES_ITS_WORK)
    with subprocess.Popen(
        [sys.executable, "job.py"], cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True
    ) as job:
        for mark in ("ready", "saving"):
            while not (tmp_path / mark).exists() and job.poll() is None:
                time.sleep(0.02)
            os.killpg(job.pid, signal.SIGTERM)
        assert job.stdout.read().strip() == b"kept"
