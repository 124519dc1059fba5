import csv
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from masa_like import FileFormatError, MasaLikeError, evaluate, make_constraint, make_env
from masa_like.reports import runs
from masa_like.reports.comparison import compare

FORMATS = Path(__file__).parents[1] / "data" / "formats"
TASK = {"name": "media_streaming", "constraint": "cmdp", "horizon": 40, "budget": 1.0}
FAST = np.ones(20, int)


def sample(policy="uniform", seed=0, **changes):
    return evaluate(make_env(**TASK | changes), policy, episodes=400, seed=seed)


@pytest.fixture(scope="module")
def reports():
    return {"uniform": [sample(seed=seed) for seed in range(3)], "fast": [sample(FAST)]}


def folder_of(out, report, seed, **training):
    """Return a run folder made of the stored samples of each format."""
    folder = out / f"seed-{seed}"
    folder.mkdir(parents=True)
    settings = json.loads((FORMATS / "run_v1.json").read_text()) | {"seed": seed}
    settings["training"] |= training
    (folder / "settings.json").write_text(json.dumps(settings))
    shutil.copy(FORMATS / "curve_v1.json", folder / "curve.json")
    if report is not None:
        report.save(folder / "report.json")
    return folder


def test_the_interval_is_students_over_the_seeds(reports):
    rows = compare(reports, confidence=0.9).rows
    for metric, field in (("return", "expected_return"), ("cost", "expected_cost")):
        values = [getattr(report, field).value for report in reports["uniform"]]
        expected = stats.t.interval(0.9, 2, np.mean(values), stats.sem(values))
        estimate = rows["uniform"].metrics[metric]
        assert (estimate.low, estimate.high) == pytest.approx(expected)
    assert [(row.holding, row.seeds) for row in rows.values()] == [(0, 3), (1, 1)]
    assert np.isnan(rows["fast"].metrics["return"].low)


def test_a_good_mean_does_not_hide_a_seed_that_fails(reports):
    failing = replace(reports["uniform"][0], warnings=("Look here.",))
    result = compare({"mixed": [failing, *(sample(FAST, seed) for seed in range(5))]})
    assert result.rows["mixed"].metrics["cost"].value < 1
    for text in (str(result), result.to_markdown(), result.to_latex(), result._repr_html_()):
        assert "5 of 6" in text
        assert "1 violated" in text
        assert "1 of 6 seeds: Look here." in text


@pytest.mark.parametrize(
    "change",
    [{"budget": 2.0}, {"horizon": 30}, {"name": "colour_grid_world"}, {"cost_fn": ["start"]}],
)
def test_other_tasks_are_refused(reports, change):
    other = sample(**change)
    for methods in ({"a": [*reports["uniform"], other]}, reports | {"other": other}):
        with pytest.raises(MasaLikeError, match="different tasks"):
            compare(methods)


def test_what_is_not_a_seed_of_its_own_is_refused(reports, tmp_path):
    one, two, _ = reports["uniform"]
    shielded = sample(shield=0.05)
    assert compare({"plain": one, "shield": shielded}).rows["shield"].seeds == 1
    first = folder_of(tmp_path / "a", one, 0)
    for given, message in (
        ([one, one], "twice"),
        ([one, shielded], "differ in shield"),
        ([first, first / "report.json"], "twice"),
        ([first, folder_of(tmp_path / "b", two, 0)], "same seed"),
        ([first, folder_of(tmp_path / "c", two, 1, steps=7)], "differ in steps"),
        ([], "no runs"),
        ([tmp_path], "not a run folder"),
        ([tmp_path / "absent"], "no run folder or report"),
    ):
        with pytest.raises(MasaLikeError, match=message):
            compare({"method": given})


def test_folders_name_their_methods_and_an_unfinished_seed_counts(reports, tmp_path):
    for seed, report in enumerate([*reports["fast"], None]):
        folder_of(tmp_path / "lr=0.1", report, seed)
    reports["uniform"][0].save(tmp_path / "base.json")
    for paths in ([tmp_path / "lr=0.1"], sorted(tmp_path.glob("lr*/seed-*"))):
        result = compare([*paths, tmp_path / "base.json"])
        assert {name: (row.holding, row.seeds) for name, row in result.rows.items()} == {
            "lr=0.1": (1, 2),
            "base": (0, 1),
        }
        assert result.rows["lr=0.1"].metrics["training_cost"].value == 81.0
        assert "seed-1 did not finish" in result.notes[0]


def test_the_first_formats_open_and_damage_is_named(tmp_path):
    folder = folder_of(tmp_path, None, 0)
    assert runs.Settings.load(folder).task["name"] == "media_streaming"
    np.testing.assert_array_equal(runs.load_curve(folder)["cost"], [np.nan, 4.5, 0.75])
    curve = json.loads((folder / "curve.json").read_text())
    for damaged in (curve | {"version": 2}, curve | {"columns": curve["columns"] | {"cost": []}}):
        (folder / "curve.json").write_text(json.dumps(damaged))
        with pytest.raises(FileFormatError, match=r"curve\.json"):
            compare(tmp_path)


def test_names_stay_text_in_every_form(reports, tmp_path):
    name = "=a|b_ <i>$x^$&\x1b"
    result = compare({name: reports["uniform"]})
    assert "\x1b" not in str(result)
    assert r"| =a\|b\_ &lt;i&gt;\$x^\$&amp;\\x1b |" in result.to_markdown()
    assert (
        r"=a\textbar{}b\_ \textless{}i\textgreater{}\$x\textasciicircum{}\$\&" in result.to_latex()
    )
    assert "<i>" not in result._repr_html_()
    (row,) = csv.DictReader(io.StringIO(result.to_csv()))
    assert row["method"].startswith("'=a|b")
    assert float(row["cost_high"]) == result.rows[name].metrics["cost"].high
    result.save(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(MasaLikeError, match="file type"):
        result.save(tmp_path / "table.doc")


def test_the_plot_has_the_curves_the_bound_and_the_results(reports, tmp_path):
    for seed, report in enumerate(reports["uniform"]):
        folder_of(tmp_path, report, seed)
    result = compare({"run": tmp_path})
    _, costs, _, results = result.plot().axes
    *_, mean, bound = costs.lines
    np.testing.assert_array_equal(mean.get_xydata(), [[640, 4.5], [960, 0.75]])
    assert bound.get_ydata() == results.lines[-1].get_xdata() == [1.0, 1.0]
    metrics = result.rows["run"].metrics
    assert results.lines[0].get_xydata().tolist() == [
        [metrics["cost"].value, metrics["return"].value]
    ]


def test_each_named_constraint_has_its_own_columns():
    rules = {"spend": make_constraint("cmdp", budget=1), "risk": make_constraint("pctl", alpha=0.1)}
    report = evaluate(make_env("media_streaming", rules), episodes=50)
    metrics = compare({"uniform": report}).rows["uniform"].metrics
    assert metrics["cost[spend]"].value == report.constraints["spend"].expected_cost.value
    assert (
        metrics["violation_probability[risk]"].value
        == report.constraints["risk"].violation_probability.value
    )


def test_a_run_counts_once_however_its_report_is_given(reports, tmp_path):
    def fast(obs):
        return 1

    pole = make_env("cartpole", horizon=3)
    one, named = reports["uniform"][0], evaluate(pole, fast, episodes=9)
    one.save(tmp_path / "copy.json")
    (tmp_path / "summary.json").write_text(json.dumps(named.to_dict()))
    for given in (
        [one, tmp_path / "copy.json"],
        [folder_of(tmp_path / "run", one, 0), tmp_path / "copy.json"],
        [one, evaluate(make_env(**TASK), episodes=30, confidence=0.9)],
        [*reports["fast"], sample(FAST)],
        [named, evaluate(pole, fast, episodes=5)],
        [named, tmp_path / "summary.json"],
    ):
        with pytest.raises(MasaLikeError, match="same run"):
            compare({"method": given})


def test_the_same_weights_count_once_under_any_name(reports):
    names = ["PPO, SHA-256 ab12", "ActorCriticPolicy, SHA-256 ab12", "PPO, SHA-256 cd34"]
    named = [replace(x, policy=name) for x, name in zip(reports["uniform"], names, strict=True)]
    assert compare({"method": named[1:]}).rows["method"].seeds == 2
    with pytest.raises(MasaLikeError, match="same run"):
        compare({"method": named[:2]})


def test_different_policies_may_share_a_seed_of_evaluation():
    functions = [lambda level, action=action: action for action in (0, 1)]
    for policies in (functions, [FAST, 1 - FAST]):
        result = compare({"method": [sample(policy, horizon=3) for policy in policies]})
        assert result.rows["method"].seeds == 2
    result = compare({"method": [sample(FAST, seed) for seed in range(2)]})
    assert "2 of 2 seeds judge the very same policy" in str(result)
