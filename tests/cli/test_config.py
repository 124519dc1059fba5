import pytest

from masa_like import Report
from masa_like.cli._flags import TaskFlags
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
GUARD = """
from masa_like.shields import ActionFilter
SLOW = ActionFilter(lambda obs, action: 0)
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


def test_the_time_of_a_step_reaches_every_rule(cli, tmp_path):
    rule, cost = "G(empty -> F[0:1s] !empty)", "mean(obs, 1s) < 9"
    named = NAMED.replace("G !empty", rule).replace(
        "budget = 3", f'budget = 3, cost_when = "{cost}"'
    )
    (tmp_path / "a.toml").write_text(named)
    (tmp_path / "b.toml").write_text("dt = 0.5" + named)
    (tmp_path / "c.toml").write_text(f'formula = "{rule}"\nbudget = 3\ncost_when = "{cost}"')
    for words in ("a.toml --dt 0.5", "b.toml", "c.toml media_streaming --dt 0.5"):
        task = cli(f"evaluate --episodes 2 --json --config {words}")[1]["setup"]["task"]
        assert [part["dt"] for part in task["constraint"].values()] == [0.5, 0.5]
    assert len(cli("ltl --dt 0.5 --json", rule)[1]["states"]) == 4


def test_workers_give_the_same_report(cli):
    words = "evaluate media_streaming --policy mine:fast --episodes 4 --json"
    assert cli(f"{words} --workers 1")[:2] == cli(words)[:2]


def test_one_value_serves_for_a_list(cli, tmp_path):
    lone = 'save = "r.json"\nwrappers = "masa_like.wrappers:OneHotObsWrapper"\nseed = 1e1\n'
    (tmp_path / "task.toml").write_text(lone + TASK)
    cli("evaluate --config task.toml")
    report = Report.load("r.json")
    assert (report.seed, report.setup["layers"][-1]) == (10, "OneHotObsWrapper")
    (tmp_path / "task.toml").write_text("save = []\n" + TASK)
    assert cli("evaluate --config task.toml --json")[1]["episodes"] == 7


@pytest.mark.parametrize("line", ["seed = 2.5", "seed = true", "seed = [1]", "save = {a = 1}"])
def test_a_value_is_checked_as_its_flag_is(cli, tmp_path, line):
    (tmp_path / "task.toml").write_text(f"{line}\n{TASK}")
    code, _, error = cli("evaluate --config task.toml")
    assert (code, line[:4] in error) == (2, True), error


def test_a_flag_overrides_one_key_of_each_table_of_a_task(tmp_path):
    tables = ("env_kwargs", "signals", "shield_kwargs", "constraint_kwargs")
    (tmp_path / "t.toml").write_text("".join(f'[{x}]\na = "x"\nb = "y"\n' for x in tables))
    flags = {flag: ["b=z"] for flag in ("env_kwarg", "signal", "shield_kwarg", "option")}
    task = TaskFlags("any", tmp_path / "t.toml", **flags).rules()
    assert [task[table] for table in tables] == [{"a": "x", "b": "z"}] * 4


def test_an_environment_gets_what_json_does_not_read_as_text():
    task = TaskFlags("any", env_kwarg=["level=007", "g=.5", 'tag="1"']).rules()
    assert task["env_kwargs"] == {"level": "007", "g": 0.5, "tag": "1"}


def test_replay_reads_the_file_as_the_other_commands_do(cli, tmp_path):
    (tmp_path / "task.toml").write_text('policy = "uniform"\nepisode = 2\n' + TASK)
    cli("evaluate --config task.toml --policy mine:fast --save r.json")
    out = cli("replay r.json --config task.toml --json")[1]
    assert (out["episode"], [step["action"] for step in out["steps"][1:]]) == (2, [1] * 5)
    (tmp_path / "task.toml").write_text("horizn = 3\n" + TASK)
    code, _, error = cli("replay r.json --config task.toml")
    assert (code, "Did you mean 'horizon'" in error) == (2, True)


def test_check_takes_its_environment_from_the_file(cli, tmp_path):
    (tmp_path / "task.toml").write_text('label_fn = "mine:broken"\n' + TASK)
    code, out, _ = cli("check --config task.toml")
    assert (code, "MediaStreaming" in out, "ZeroDivisionError" in out) == (1, True, True)
    assert "Name an environment" in cli("check")[2]


def test_an_action_filter_is_named_by_a_flag_or_in_the_file(cli, tmp_path):
    (tmp_path / "guard.py").write_text(GUARD)
    (tmp_path / "task.toml").write_text('shield = "guard:SLOW"\n' + TASK)
    for task in ("--config task.toml", "media_streaming --horizon 5 --shield guard:SLOW"):
        report = cli(f"evaluate {task} --episodes 7 --policy mine:fast --save r.json --json")[1]
        assert report["interventions"] == 7 * 5
        steps = cli("replay r.json --json")[1]["steps"]
        assert [step["executed"] for step in steps[1:]] == [0] * 5
    code, _, error = cli("run media_streaming --shield mine:fast")
    assert (code, "ActionFilter" in error) == (2, True)
