import csv
import json
from html.parser import HTMLParser

import pytest

from masa_like import (
    FileFormatError,
    InvalidValueError,
    Report,
    evaluate,
    make_constraint,
    make_env,
    verify,
)
from tests.reference import DATA

AWKWARD = '=1+1;"<b>$\\x$ é'


def joint_env(**options):
    constraints = {
        AWKWARD: make_constraint("cmdp", budget=1),
        "risk": make_constraint("pctl", alpha=0.04),
    }
    return make_env("media_streaming", constraints, **options)


@pytest.fixture(scope="module")
def report():
    return evaluate(joint_env(shield=0.3), episodes=50, seed=7)


def test_a_report_comes_back_whole(report, tmp_path):
    for each in (report, verify(joint_env())):
        each.save(tmp_path / "report.json")
        assert Report.load(tmp_path / "report.json") == each
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]
    assert report.seed == 7
    assert {"masa_like", "gymnasium", "numpy", "python"} <= set(report.versions)


def test_a_report_of_format_version_1_opens(tmp_path):
    path = DATA / "formats" / "report_v1.json"
    loaded = Report.load(path)
    assert (loaded.episodes, loaded.seed, list(loaded.constraints)) == (5, 7, ["budget", "risk"])
    loaded.save(tmp_path / "again.json")
    old, new = (json.loads(each.read_text()) for each in (path, tmp_path / "again.json"))
    for name, part in old.pop("constraints").items():
        assert part.items() <= new["constraints"][name].items()
    assert (old | {"version": 3}).items() <= new.items()
    assert (loaded.episodes_asked, loaded.strict, loaded.least_margin) == (5, False, None)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[]", "not a report"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "Upgrade"),
        (lambda text: text.replace('"expected_return"', '"x"'), "expected_return"),
        (lambda text: text.replace('"episodes": 50', '"episodes": 51'), "one entry per episode"),
        (lambda text: text.replace('"verdict": "', '"verdict": "un'), "verdict"),
    ],
)
def test_a_damaged_file_is_a_clear_error(report, tmp_path, damage, message):
    path = tmp_path / "report.json"
    report.save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(FileFormatError, match=message):
        Report.load(path)


def test_the_csv_has_a_row_per_episode_and_no_cell_is_a_formula(report, tmp_path):
    report.save(tmp_path / "episodes.csv")
    with (tmp_path / "episodes.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert all(heading[0].isalpha() for heading in rows[0])
    costs = [float(row[f"cum_cost[{AWKWARD}]"]) for row in rows]
    assert sum(costs) / 50 == pytest.approx(report.constraints[AWKWARD].expected_cost.value)
    assert sum(row["satisfied"] == "0.0" for row in rows) == report.violations
    assert sum(int(row["interventions"]) for row in rows) == report.interventions > 0
    with pytest.raises(InvalidValueError, match="no episodes"):
        verify(joint_env()).save(tmp_path / "exact.csv")


def test_text_and_html_show_users_text_as_it_is(report):
    cells = []
    parser = HTMLParser()
    parser.handle_data = cells.append
    parser.feed(report._repr_html_())
    assert f"{AWKWARD}:" in cells
    text = str(report)
    assert all(cell in text for cell in cells)
    for shown in (report.verdict, "(approximate)", "(exact)", "CVaR", "interventions"):
        assert shown in text


def test_a_report_plots_its_intervals(report, tmp_path):
    for each, panels in ((report, 6), (verify(joint_env()), 3)):
        figure = each.plot()
        figure.savefig(tmp_path / "report.png", dpi=40)
        assert len(figure.axes) == panels
        bounds = [axis.collections[-1].get_segments()[0][0, 0] for axis in figure.axes[:2]]
        assert bounds == [0.04, 1]
        assert figure.axes[0].lines[0].get_xdata() == [each.violation_probability.value]
