import pytest

from tests.cli.test_commands import cli as cli

TASK = """
name = "media_streaming"
horizon = 5
episodes = 7

[constraint]
type = "cmdp"
budget = 3
cost_fn = ["start"]
"""
NAMED = """
name = "media_streaming"
constraint.stalls = { type = "cmdp", budget = 3 }
constraint.rule = { type = "ltl_safety", formula = "G !empty" }
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_gives_the_task_and_options_and_flags_override_it(cli, tmp_path, encoding):
    (tmp_path / "task.toml").write_text(TASK, encoding, newline="\r\n")
    report = cli("evaluate --config task.toml --json")[1]
    assert (report["horizon"], report["episodes"], report["budget"]) == (5, 7, 3)
    assert report["expected_cost"]["value"] >= 1
    flags = "--budget 9 --horizon 2 --episodes 4 --cost-label empty"
    report = cli(f"evaluate --config task.toml --json {flags}")[1]
    assert (report["horizon"], report["episodes"], report["budget"]) == (2, 4, 9)
    assert report["expected_cost"]["value"] == 0
    assert cli("verify --config task.toml --json")[1]["horizon"] == 5


def test_a_flag_overrides_the_one_named_constraint_that_has_it(cli, tmp_path):
    (tmp_path / "task.toml").write_text(NAMED)
    report = cli("verify --config task.toml --budget 8 --json")[1]
    assert report["constraints"]["stalls"]["budget"] == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budgit = 1\n" + TASK, "Did you mean 'budget'"),
        (TASK + "budgit = 1", "Did you mean 'budget'"),
        ("budget = 1\n" + TASK, "given twice"),
        ("name = media_streaming", "line 1"),
        ("horizon = 3", "Name an environment"),
    ],
)
def test_a_mistake_in_the_file_is_a_usage_error(cli, tmp_path, text, message):
    (tmp_path / "task.toml").write_text(text)
    code, _, error = cli("evaluate --config task.toml")
    assert (code, message in error) == (2, True), error


def test_workers_give_the_same_report(cli):
    words = "evaluate media_streaming --policy mine:fast --episodes 4 --json"
    assert cli(f"{words} --workers 1")[:2] == cli(words)[:2]
