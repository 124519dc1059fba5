"""compare over several tasks and budgets."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from masa_like import MasaLikeError, Task, compare, evaluate
from masa_like.reports._compare_rows import interquartile_mean
from tests.evaluation.test_compare import FAST, folder_of

STREAM = Task("media_streaming", "cmdp", 20, budget=1)
TASKS = [STREAM, STREAM.replace(horizon=40), Task("bridge_crossing", horizon=30)]


def seeds(tasks, policy="uniform", count=3):
    return [
        evaluate(task, policy, episodes=300, seed=seed) for task in tasks for seed in range(count)
    ]


@pytest.fixture(scope="module")
def methods():
    return {"uniform": seeds(TASKS[:2]), "fast": seeds(TASKS[:2], FAST)}


@pytest.mark.parametrize("shape", [(3, 5), (4, 10), (1, 7)])
def test_the_interquartile_mean_and_its_interval_are_scipys(shape):
    # The tasks lie far apart, so a bootstrap that mixed them would be much wider.
    scores = np.random.default_rng(1).lognormal(size=shape) + 9 * np.arange(shape[0])[:, None]

    def middle(*tasks, axis):
        return stats.trim_mean(np.concatenate(tasks, axis=axis), 0.25, axis=axis)

    expected = stats.bootstrap(
        scores,
        middle,
        n_resamples=50_000,
        confidence_level=0.9,
        method="percentile",
        random_state=0,
    ).confidence_interval
    found = interquartile_mean(scores, 0.9)
    assert found.value == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))
    assert (found.low, found.high) == pytest.approx(expected, abs=0.03 * np.ptp(expected))


def test_each_task_is_scaled_on_its_own_and_every_seed_counts(methods):
    result = compare(methods, across="tasks")
    returns = np.reshape(
        [[x.expected_return.value for x in own] for own in methods.values()], (2, 2, 3)
    )
    least = returns.min(axis=(0, 2), keepdims=True)
    scaled = (returns - least) / np.ptp(returns, axis=(0, 2), keepdims=True)
    for (name, own), scores in zip(methods.items(), scaled, strict=True):
        row, costs = result.rows[name], [x.expected_cost.value for x in own]
        assert [x.value for x in row.metrics.values()] == pytest.approx(
            [stats.trim_mean(scores.ravel(), 0.25), stats.trim_mean(costs, 0.25)]
        )
        assert (row.holding, row.seeds) == (sum(map(bool, own)), 6)
    first = compare({name: own[:3] for name, own in methods.items()})
    assert next(iter(result.tasks.values())) == first.rows
    assert len(list(csv.DictReader(io.StringIO(result.to_csv())))) == 2 + 2 * 2
    assert result.to_latex().count(r"\begin{tabular}") == 3
    point = result.plot().axes[0].lines[0].get_xydata()[0]
    row = result.rows["uniform"]
    assert point == pytest.approx([100 * row.holding / 6, row.metrics["scaled_return"].value])


def test_what_would_mislead_is_refused(methods):
    uniform = methods["uniform"]
    for given, across, message in (
        (methods, None, "different tasks"),
        (methods, "budgets", "differ in horizon"),
        (methods, "task", "Did you mean 'tasks'"),
        (methods | {"more": seeds(TASKS[2:], count=1)}, "tasks", "0 finished seeds"),
        ({"a": uniform[:5]}, "tasks", "2 finished seeds"),
        ({"a": [*uniform, uniform[0]]}, "tasks", "twice"),
    ):
        with pytest.raises(MasaLikeError, match=message):
            compare(given, across=across)


def test_return_is_drawn_against_the_budget():
    reports = seeds([STREAM.replace(budget=budget) for budget in (5, 0.01)], count=2)
    result = compare({"uniform": reports}, across="budgets")
    returns, costs = result.plot().axes
    mean = np.mean([x.expected_return.value for x in reports[:2]])
    np.testing.assert_allclose(returns.lines[0].get_xydata(), [[0.01, mean], [5, mean]])
    marks = [line.get_markerfacecolor() for line in returns.lines if line.get_marker() == "o"]
    assert [mark == "white" for mark in marks] == [True, False]
    assert costs.lines[-1].get_xydata().tolist() == [[0.01, 0.01], [5, 5]]
    assert (result.rows["uniform"].holding, result.rows["uniform"].seeds) == (2, 4)


def test_folders_may_be_by_task_or_by_method(methods, tmp_path):
    for name, own in methods.items():
        for at, report in enumerate(own):
            folder_of(tmp_path / "by_task" / f"task{at // 3}" / name, report, at % 3)
            folder_of(tmp_path / "by_method" / name / f"task{at // 3}", report, at % 3)
    expected = compare(methods, across="tasks").rows
    for pattern in ("by_task/*/*", "by_method/*"):
        assert compare(sorted(tmp_path.glob(pattern)), across="tasks").rows == expected


def test_likeliest_and_sampled_actions_are_not_one_method(methods):
    mixed = [replace(x, deterministic=bool(at)) for at, x in enumerate(methods["fast"][:2])]
    with pytest.raises(MasaLikeError, match="differ in deterministic"):
        compare({"a": mixed})
