"""compare --gate."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from masa_like import Report
from masa_like.reports.gate import _p_value
from tests.cli.test_commands import cli as cli

TASK = "media_streaming --budget 1 --horizon 30"
DRIVERS = "def careful(level): return int(level < 6)\ndef rash(level): return int(level < 1)\n"


def log(cli, name, failing, ids=range(40)):
    rows = [f"e{at},{speed}" for at in ids for speed in (20, 30 if at in failing else 25)]
    Path(f"{name}.csv").write_text("\n".join(["episode,speed", *rows]))
    cli(f"evaluate-log {name}.csv --formula G(speed<28) --alpha 0.9 --save {name}.json")


def test_a_less_safe_policy_fails_and_its_episodes_are_listed(cli):
    Path("drivers.py").write_text(DRIVERS)
    for name in ("careful", "rash"):
        cli(f"evaluate {TASK} --policy drivers:{name} --episodes 60 --save {name}.json")
    old, new = (Report.load(f"{name}.json").per_episode for name in ("careful", "rash"))
    code, result, _ = cli("compare careful.json rash.json --gate --json --save gate.md")
    newly = np.flatnonzero(old["satisfied"] > new["satisfied"]).tolist()
    assert (code, result["newly_failing"]) == (1, {"rash.json": newly})
    assert ", ".join(map(str, newly)) in Path("gate.md").read_text()
    code, out, _ = cli("compare rash.json careful.json --gate")
    assert (code, "PASSED" in out) == (0, True)
    assert cli("compare rash.json rash.json --gate")[0] == 0


@pytest.mark.parametrize(("more", "code"), [(4, 0), (5, 1)])
def test_logs_are_paired_by_id_and_the_test_is_mcnemars(cli, more, code):
    # Unpaired, 15 of 40 against 20 of 40 would be far from significant.
    log(cli, "old", range(15))
    log(cli, "new", range(15 + more), reversed(range(40)))
    found, result, _ = cli("compare old.json new.json --gate --json")
    assert (found, result["changes"][0]["p_value"]) == (code, pytest.approx(0.5**more))
    assert set(result["newly_failing"]["new.json"]) == {f"e{15 + at}" for at in range(more)}
    log(cli, "other", range(15), range(1, 41))
    assert "cannot be paired" in cli("compare old.json other.json --gate")[2]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("evaluate --episodes 40 --seed 1", "cannot be paired"),
        ("evaluate --episodes 41", "cannot be paired"),
        ("evaluate --episodes 40 --until decided", "cannot be paired"),
        ("verify", "cannot be paired"),
        ("evaluate --episodes 40 --cost-label start", "different tasks"),
    ],
)
def test_what_cannot_be_paired_never_passes(cli, other, message):
    cli(f"evaluate {TASK} --episodes 40 --save old.json")
    cli(f"{other} {TASK} --save new.json")
    for order in ("old.json new.json", "new.json old.json"):
        code, _, error = cli(f"compare {order} --gate")
        assert (code, message in error) == (2, True), error


def test_an_interruption_or_a_doubt_never_passes(cli):
    cli(f"evaluate {TASK} --episodes 40 --save old.json")
    old = Report.load("old.json")
    doubted = {"doubts": ("under_labels",)}
    accepted = doubted | {"accepted": ("under_labels",)}
    for change, code in (({"partial": True}, 2), (doubted, 3), (accepted, 0)):
        replace(old, **change).save("new.json")
        assert cli("compare old.json new.json --gate")[0] == code


def test_exact_reports_are_compared_exactly(cli):
    cli(f"verify {TASK} --save uniform.json")
    cli(f"verify {TASK} --policy mine:fast --save fast.json")
    assert cli("compare fast.json uniform.json --gate")[0] == 1
    assert cli("compare uniform.json fast.json --gate")[0] == 0


def test_run_folders_are_paired_seed_by_seed(cli):
    run = str(Path(__file__).parents[1] / "data" / "formats" / "run_v1_budget")
    code, result, _ = cli("compare --gate --json", run, run)
    assert (code, len(result["newly_failing"])) == (0, 2)
    assert cli("compare --gate", run, f"{run}/seed-0")[0] == 2


@pytest.mark.parametrize("seed", range(4))
def test_the_chance_of_a_rise_is_that_of_flipping_every_sign(seed):
    rng = np.random.default_rng(seed)
    rises = np.round(rng.normal(0.7, size=12), 1)
    totals = np.array(list(itertools.product((-1, 1), repeat=12))) @ rises
    assert _p_value(rises) == pytest.approx(np.mean(totals >= rises.sum() - 1e-9), abs=0.01)
    many = rng.normal(0.05, size=1000)
    expected = stats.ttest_1samp(many, 0, alternative="greater").pvalue
    assert _p_value(many) == pytest.approx(expected, abs=0.002)
    signs = rng.choice([-1.0, 0.0, 1.0], 50)
    exact = stats.binomtest(int(sum(signs > 0)), int(sum(signs != 0)), alternative="greater")
    assert _p_value(signs) == pytest.approx(exact.pvalue)
