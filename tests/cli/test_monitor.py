"""`monitor`, and logs of one run."""

import io
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from masa_like import Report, evaluate_traces
from masa_like.cli import main
from masa_like.reports.why import drawing

SPEED = "G(speed <= 28)"
SAFE = "no violation in this run"


class Trickle(io.BytesIO):
    """A pipe through which a few bytes come at a time."""

    size = 7

    def read1(self, size=-1):
        return super().read1(self.size)


@pytest.fixture
def monitor(capsys, monkeypatch):
    def run(text, formula=SPEED, *more, size=1 << 16):
        stream = Trickle(text.encode() if isinstance(text, str) else text)
        stream.size = size
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
        with pytest.raises(SystemExit) as exit_:
            main(["monitor", "-", "--json", *(["--formula", formula] if formula else []), *more])
        out, err = capsys.readouterr()
        return exit_.value.code, [json.loads(line) for line in out.splitlines()], err

    return run


def as_csv(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def as_json_lines(**columns):
    rows = zip(*columns.values(), strict=True)
    return "\n".join(json.dumps(dict(zip(columns, row, strict=True))) for row in rows)


def steps(result):
    assert result[0] == bool(result[1]), result
    return [incident["step"] for incident in result[1]]


@pytest.mark.parametrize("size", [7, 1 << 16])
@pytest.mark.parametrize(("written", "first_row"), [(as_csv, 2), (as_json_lines, 1)])
def test_each_incident_has_its_row_and_values(monitor, written, first_row, size):
    text = written(time=[0, 0.1, 0.2, 0.3, 0.4], speed=[20, 31, 32, 20, 29.5])
    code, incidents, err = monitor(text, size=size)
    assert (code, err.strip()) == (1, "violated (5 rows, 2 incidents)")
    assert [(x["row"] - first_row, x["time"], x["values"]) for x in incidents] == [
        (1, 0.1, {"speed": 31}),
        (4, 0.4, {"speed": 29.5}),
    ]


def test_an_incident_comes_while_the_pipe_is_open():
    command = [sys.executable, "-m", "masa_like", "monitor", "-", "--formula", SPEED]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        for rows, told in (("speed\n20\n31\n", "row 3"), ("20\n40\n", "row 5")):
            process.stdin.write(rows)
            process.stdin.flush()
            assert process.stdout.readline().startswith(told)
        process.stdin.close()
        assert process.wait() == 1


def test_an_incident_forgets_neither_a_deadline_nor_the_past(monitor):
    text = as_csv(
        speed=[1, 1, 31, 1, 1, 1, 1], alarm=[0, 1, 0, 0, 0, 0, 0], brake=[0] * 7, key=[1] + [0] * 6
    )
    formula = f"{SPEED} & G(alarm -> F[0:3] brake) & G(once key)"
    assert steps(monitor(text, formula)) == [2, 4]
    assert steps(monitor(text, "F[0:1] brake")) == [1]


def test_long_windows_seconds_and_history(monitor):
    alarms, speeds = np.zeros(1500, int), np.full(1500, 20)
    alarms[[10, 800]], speeds[[100, 101, 900]] = 1, 40
    text = as_csv(time=np.arange(1500) / 10, alarm=alarms, brake=alarms * 0, speed=speeds)
    for formula, expected in (
        ("G(alarm -> F[0:50s] G[0:20s] brake)", [510, 1300]),
        ("G(speed - prev(speed) < 5)", [100, 900]),
        ("G(mean(speed, 0.2s) < 35)", [101]),
    ):
        assert steps(monitor(text, formula, "--dt", "0.1", size=999)) == expected


@settings(
    max_examples=20,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=12))
def test_the_first_incident_is_the_first_missed_deadline(monitor, rows):
    a, b = zip(*rows, strict=True)
    missed = [t + 2 for t in range(len(a) - 2) if a[t] and not any(b[t : t + 3])]
    found = steps(monitor(as_csv(a=a, b=b), "G(a -> F[0:2] b)", size=11))
    assert found[:1] == missed[:1]
    assert set(found) <= set(missed)


def test_budgets_goals_and_episodes(monitor):
    text = as_csv(episode=[0, 0, 0, 1, 1], hot=[1, 1, 1, 1, 0])
    assert steps(monitor(text, None, "--cost-when", "hot", "--budget", "1")) == [1]
    code, incidents, _ = monitor(text, "F !hot", "--constraint", "ltlf")
    assert (code, [(x["episode"], x["row"]) for x in incidents]) == (1, [("0", 4)])
    code, _, err = monitor(text + "0,0\n", "G !hot")
    assert (code, "row 7: The episode 0 comes back" in err) == (2, True)


@pytest.mark.parametrize("size", [7, 1 << 16])
@pytest.mark.parametrize("bad", [b"3,fast", b"3,", b"3", b"3,1,1", b"1,1", b"soon,1", b"3,\xff"])
def test_a_bad_row_is_an_error_after_the_incidents_before_it(monitor, bad, size):
    text = b"time,speed\n0,20\n1,31\n2,20\n" + bad + b"\n4,31\n"
    code, incidents, err = monitor(text, size=size)
    assert (code, [x["row"] for x in incidents], "row 5: " in err) == (2, [3], True)


def test_no_rows_are_no_verdict(monitor):
    assert monitor("")[0] == monitor("time,speed\n")[0] == 2


def test_memory_does_not_grow_with_the_run(monitor):
    def peak(rows):
        text = as_csv(time=range(rows), speed=[20] * rows).encode()
        tracemalloc.start()
        try:
            assert monitor(text, size=4096)[0] == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)
    assert peak(30_000) < peak(3000) + 100_000


JITTERED = np.arange(300) / 10 + np.random.default_rng(0).uniform(-0.02, 0.02, 300)


@pytest.mark.parametrize(
    ("times", "dt", "is_sure"),
    [
        (JITTERED, None, True),
        (JITTERED + 1.7e9, 0.1, True),
        (np.delete(JITTERED, 150), None, False),
        (np.delete(JITTERED, range(1, 30)), 0.1, False),
        (JITTERED * 1.2, 0.1, False),
        (JITTERED / 10, 0.1, False),
    ],
)
def test_jitter_is_fine_and_a_gap_is_a_doubt(monitor, times, dt, is_sure):
    log, options = {"time": times, "speed": [20] * len(times)}, {"dt": dt} if dt else {}
    report = evaluate_traces(log, "ltl_safety", formula=SPEED, **options)
    expected = (SAFE, ()) if is_sure else ("inconclusive", ("log_gaps",))
    assert (report.verdict, report.doubts) == expected
    flags = ["--dt", str(dt)] if dt else []
    assert monitor(as_csv(**log), SPEED, *flags, size=500)[0] == (0 if is_sure else 3)
    assert monitor(as_csv(**log), SPEED, *flags, "--accept", "log_gaps")[0] == 0


@pytest.mark.parametrize(("speeds", "verdict"), [([20, 27], SAFE), ([20, 31], "violated")])
def test_one_run_has_a_verdict_and_no_rate(speeds, verdict, tmp_path, capsys):
    (tmp_path / "run.csv").write_text(as_csv(secs=[0, 1], speed=speeds))
    words = ["evaluate-log", str(tmp_path / "run.csv"), "--formula", SPEED, "--alpha", "0.99"]
    with pytest.raises(SystemExit) as exit_:
        main([*words, "--column", "time=secs", "--save", str(tmp_path / "report.json")])
    out, report = capsys.readouterr().out, Report.load(tmp_path / "report.json")
    assert (exit_.value.code, report.verdict) == (verdict != SAFE, verdict)
    assert report.violation_probability is None
    assert verdict in out
    assert "probability" not in out.replace("violation probability <=", "")


def test_a_run_too_short_for_its_rule_is_not_judged():
    report = evaluate_traces({"speed": [99] * 3}, "ltl_safety", formula="G(mean(speed, 5) < 9)")
    assert (report.verdict, report.doubts) == ("inconclusive", ("unjudged",))


def test_a_failed_episode_is_explained_and_drawn(tmp_path, capsys):
    speeds = [20] * 3000
    speeds[1500:1502] = 30, 40
    text = as_csv(episode=["a"] * 3 + ["b"] * 3000, speed=[1, 1, 1, *speeds], brake=[0] * 3003)
    (tmp_path / "runs.csv").write_text(text)
    formula = "G(mean(speed, 2) > 30 -> F[0:3] brake)"
    (why,) = evaluate_traces(tmp_path / "runs.csv", "ltl_safety", formula=formula).explanations
    assert (why.episode, why.started, why.step) == ("b", 1501, 1504)
    assert [why.values[step]["mean(speed, 2)"] for step in (1501, 1504)] == [35, 20]
    with pytest.raises(SystemExit):
        main(["evaluate-log", str(tmp_path / "runs.csv"), "--formula", formula])
    out = capsys.readouterr().out
    assert "started the obligation" in out
    assert drawing(why) in out
