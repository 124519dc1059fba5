import json
from pathlib import Path

import pytest

from tests.cli.test_commands import cli  # noqa: F401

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


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"train {TASK} --out o --seeds 0-2", "--seeds takes"),
        (f"train {TASK} --out o --steps 1.5", "--steps takes"),
        (f"train {TASK} --out o --learner gama=1", "Did you mean 'gamma'"),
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
