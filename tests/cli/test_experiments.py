import json
from pathlib import Path

import pytest

from tests.cli.test_commands import cli  # noqa: F401
from tests.cli.test_config import GUARD

# ruff: noqa: F811

TASK = "media_streaming --budget 1 --horizon 4"
QUICK = "--steps 6.4e1 --num-envs 2 --episodes 20 --learner n_steps=16 --learner n_epochs=1"


def read(path):
    return json.loads(Path(path).read_text())


def test_train_then_repeat_then_compare(cli):
    code, out, err = cli(f"train {TASK} {QUICK} --seeds 0,2 --out runs/lagrangian")
    assert code == 0
    assert "seed 2: 64 of 64 steps" in err
    assert "of 2" in out
    assert cli("train --repeat runs/lagrangian/seed-2 --out again")[0] == 0
    for name in ("settings", "curve", "report"):
        assert read(f"again/seed-2/{name}.json") == read(f"runs/lagrangian/seed-2/{name}.json")
    assert cli(f"train {TASK} {QUICK} --shield 0 --video --out runs/shield")[0] == 0
    assert len(list(Path("runs/shield/seed-0").glob("*.mp4"))) == 1
    code, out, _ = cli("compare runs/lagrangian mine=runs/shield --format csv --save t.md")
    assert code == 0
    assert [line.split(",")[:2] for line in out.splitlines()[1:]] == [
        ["lagrangian", "2"],
        ["mine", "1"],
    ]
    assert "| mine |" in Path("t.md").read_text()


def test_a_scheduler_gives_the_same_reports(cli):
    from dask.distributed import LocalCluster

    words = "evaluate cartpole --episodes 8 --json"
    cli(f"train {TASK} {QUICK} --out here")
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        there = f"--scheduler {cluster.scheduler_address}"
        assert cli(f"{words} {there}")[:2] == cli(words)[:2]
        assert cli(f"train {TASK} {QUICK} --out there {there}")[0] == 0
        assert cluster.scheduler.n_tasks >= 2
    assert read("there/seed-0/report.json") == read("here/seed-0/report.json")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"train {TASK} --out o --seeds 0-2", "--seeds takes"),
        (f"train {TASK} --out o --steps 1.5", "--steps takes"),
        (f"train {TASK} --out o --learner gama=1", "Did you mean 'gamma'"),
        (f"train {TASK} --out o --learner ent_coef=0,01", "ent_coef must be a finite number"),
        (f"train {TASK} --out o --learner vf_coef=NaN", "vf_coef must be a finite number"),
        (f"train {TASK} --out o --learner n_epochs=2.5", "n_epochs must be a whole number"),
        (f"train {TASK} --out o --learner n_epochs=0", "n_epochs must be a whole number"),
        (f"train {TASK} --out o --learner normalize_advantage=no", "must be true or false"),
        (f"train {TASK} --out o --learner device=cpuu", "cpuu"),
        (f"train {TASK} --out o --repeat .", "Leave out the task"),
        ("train --out o --repeat .", "not a run folder"),
        ("compare absent", "no run folder or report"),
        ("compare . --save table.doc", "file type"),
    ],
)
def test_a_mistake_is_a_usage_error(cli, words, message):
    code, _, err = cli(words)
    assert code == 2
    assert message in err
    assert not Path("o").exists()


def test_flags_override_single_keys_of_a_file_and_of_a_repeated_run(cli):
    Path("t.toml").write_text(
        "learner = {gamma = 0.5, ent_coef = 0.5}\nmethod_option = {max_multiplier = 9}"
    )
    flags = (
        "--learner ent_coef=.01 --learner batch_size=1.6e1 --method-option initial_multiplier=2."
    )
    assert cli(f"train {TASK} {QUICK} --config t.toml {flags} --out a")[0] == 0
    learner = read("a/seed-0/settings.json")["training"]["learner_kwargs"]
    assert (learner["gamma"], learner["ent_coef"], learner["batch_size"]) == (0.5, 0.01, 16)
    assert cli("train --repeat a --method-option kp=0.1 --out b")[0] == 0
    assert cli("train --repeat b --method-option gains=auto --out c")[0] == 0
    kept = {"max_multiplier": 9, "initial_multiplier": 2}
    for run, gains in (("a", {"gains": "auto"}), ("b", {"kp": 0.1}), ("c", {"gains": "auto"})):
        assert read(f"{run}/seed-0/settings.json")["training"]["method_kwargs"] == kept | gains


def test_a_run_under_an_action_filter_repeats_loads_and_replays(cli):
    from masa_like.adapters.sb3 import load

    Path("guard.py").write_text(GUARD)
    assert cli(f"train {TASK} {QUICK} --shield guard:SLOW --out a")[0] == 0
    steps = cli("replay a --json")[1]["steps"]
    assert [step["executed"] for step in steps[1:]] == [0] * 4
    env, _ = load("a")
    env.reset(seed=0)
    assert env.step(1)[4]["shield"]["executed"] == 0
    assert cli("train --repeat a --seeds 1 --out a")[0] == 0
    code, _, error = cli("replay a")
    assert (code, f"{Path('a/seed-0')}, {Path('a/seed-1')}" in error) == (2, True)
    Path("a/seed-1/report.json").unlink()
    assert "did not finish" in cli("replay a/seed-1")[2]
