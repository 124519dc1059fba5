import csv

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from masa_like import LabelCost, MasaLikeError, evaluate, evaluate_traces, make_env, replay
from masa_like.wrappers import FlatInfoWrapper

RULE = {"formula": "G(speed <= 28) & G !crashed", "alpha": 0.01}
CLEAN = "episode,step,speed,crashed\n0,0,20.5,0\n0,1,27.25,0\n1,0,25,0\n1,1,28.5,0\n1,2,3,1\n"
TILT = {"formula": "G(abs(obs[2]) < 0.2)", "alpha": 0.5}


def judged(text, tmp_path, encoding="utf-8", **rule):
    (tmp_path / "log.csv").write_bytes(text.encode(encoding))
    return evaluate_traces(tmp_path / "log.csv", "ltl_safety", **(rule or RULE))


def assert_as_live(logged, live):
    for name in (
        "verdict",
        "violations",
        "violation_probability",
        "expected_cost",
        "margin_quantiles",
        "horizon",
    ):
        assert getattr(logged, name) == getattr(live, name)
    assert logged.expected_return == live.expected_return
    for name in live.per_episode.keys() - {"seed"}:
        assert logged.per_episode[name].tolist() == live.per_episode[name].tolist()


@pytest.fixture(scope="module")
def cartpole():
    env = make_env("CartPole-v1", "ltl_safety", 20, obs_type="none", **TILT)
    live = evaluate(env, episodes=12)
    assert 0 < live.violations < 12
    return live, [replay(env, "uniform", live, n) for n in range(12)]


def test_replayed_steps_give_the_live_report(cartpole):
    live, episodes = cartpole
    logged = evaluate_traces(iter(episodes), "ltl_safety", 20, **TILT)
    assert_as_live(logged, live)
    tilts = [[abs(step["obs"][2]) >= 0.2 for step in steps] for steps in episodes]
    assert logged.per_episode["first_failure"].tolist() == [
        t.index(True) if any(t) else -1 for t in tilts
    ]
    assert "independent" in logged.warnings[-1]


@pytest.mark.parametrize("form", ["frame", "columns", "rows", "csv", "parquet", "mixed up"])
def test_every_form_of_table_gives_the_live_report(cartpole, form, tmp_path):
    live, episodes = cartpole
    rows = [
        {
            "episode": n,
            "step": t,
            "reward": s["reward"],
            **{f"obs[{i}]": float(x) for i, x in enumerate(s["obs"])},
        }
        for n, steps in enumerate(episodes)
        for t, s in enumerate(steps)
    ]
    frame = pd.DataFrame(rows)
    frame.to_csv(tmp_path / "log.csv", index=False)
    frame.set_index(["episode", "step"]).to_parquet(tmp_path / "log.parquet")
    forms = {"frame": frame, "columns": frame.to_dict("list"), "rows": rows}
    forms["mixed up"] = frame.sort_values(["step", "episode"])
    assert_as_live(
        evaluate_traces(forms.get(form, tmp_path / f"log.{form}"), "ltl_safety", 20, **TILT), live
    )


def test_a_minari_dataset_gives_the_verdicts_of_its_run(tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    rule = {"cost_when": "obs[2] > 0.05 & action == 1", "budget": 1}
    env = make_env("CartPole-v1", "cmdp", 30, **rule)
    recorder, live = minari.DataCollector(FlatInfoWrapper(env), record_infos=True), []
    recorder.action_space.seed(0)
    for seed in range(8):
        recorder.reset(seed=seed)
        while not any(recorder.step(recorder.action_space.sample())[2:4]):
            pass
        live.append(env.get_wrapper_attr("_tracker").record.whole.cum_cost)
    with pytest.warns(UserWarning):  # noqa: PT030 - It asks for an author and the like.
        dataset = recorder.create_dataset("cartpole/test-v0", eval_env=gym.make("CartPole-v1"))
    assert min(live) == 0 < max(live)
    for options in (rule, {"cost_key": "cost", "budget": 1}):
        assert evaluate_traces(dataset, "cmdp", **options).per_episode["cum_cost"].tolist() == live


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Speeds of each episode, in m/s\n\n" + CLEAN,
        CLEAN.upper().replace(",", ", "),
        CLEAN.replace(",0\n", ",False\n").replace(",1\n", ",TRUE\n"),
    ],
)
def test_a_file_as_people_save_it(text, tmp_path):
    columns = judged(text, tmp_path).per_episode
    assert (columns["satisfied"].tolist(), columns["first_failure"].tolist()) == ([1, 0], [-1, 1])
    assert judged(text, tmp_path, formula="G(speed <= 28)").per_episode["margin"].tolist() == [
        0.75,
        -0.5,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("28.5", ""), "row 5: .*'speed' is empty"),
        ("Title\n" + CLEAN.replace("28.5", "n/a"), "row 6: .*'n/a', not a number"),
        (CLEAN.replace("20.5", ""), "row 2: .*empty"),
        (CLEAN.replace("1,2,3", "1,1,3"), "row 6: Step 1 comes after step 1"),
        (CLEAN.replace("1,2,3", ",2,3"), "row 6: the episode is empty"),
        (CLEAN + "Total,,104,1\n", "row 7: the episode is 'Total'"),
        (CLEAN.replace(".", ","), "decimal commas"),
        ("episode\tspeed\tcrashed\n0\t1,234\t0\n", "may separate thousands"),
        (CLEAN.replace("speed", "sped"), "Did you mean 'sped'"),
        (CLEAN.replace("crashed", "crash"), "Did you mean 'crash'"),
        (CLEAN.replace("step", "speed"), "2 columns named 'speed'"),
        (CLEAN.replace("episode", "run"), "column 'episode'"),
        (CLEAN.replace("3,1", "3,2"), "row 6: .*as a bool"),
        (CLEAN.partition("\n")[0], "no episodes"),
    ],
)
def test_what_could_hide_a_violation_is_an_error(text, message, tmp_path):
    with pytest.raises(MasaLikeError, match=message):
        judged(text, tmp_path)


def test_an_unreadable_cell_matters_only_if_the_rule_reads_it(tmp_path):
    assert judged(CLEAN.replace("28.5", "?"), tmp_path, formula="G !crashed").violations == 1
    with pytest.raises(MasaLikeError, match=r"row 5: .*'\?'"):
        judged(
            CLEAN.replace("28.5", "?"),
            tmp_path,
            formula="G !a",
            label_fn=lambda row: {"a"} if row.get("speed", 0) > 28 else set(),
        )


@pytest.mark.parametrize(
    "written", ["hot wet", "hot|wet", "['hot', 'wet']", frozenset({"hot", "wet"})]
)
def test_a_column_of_labels(written, tmp_path):
    with (tmp_path / "log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("episode", "labels"), (0, frozenset()), (0, written), (1, "")])
    report = evaluate_traces(
        tmp_path / "log.csv", "cmdp", budget=0, cost_fn=LabelCost("wet", "lava")
    )
    assert report.per_episode["cum_cost"].tolist() == [1, 0]
    assert "The constraint names the label 'lava', but no episode produced it." in report.warnings


def test_a_crash_is_no_way_out_of_a_deadline():
    log = {"episode": [0, 0, 1, 1], "gap": [20, 5, 20, 5], "terminated": [0, 1, 0, 0]}
    rule = {"formula": "G(gap < 10 -> F[1:3] gap >= 10)", "on_termination": "violate"}
    assert evaluate_traces(log, "ltl_safety", **rule).per_episode["satisfied"].tolist() == [0, 1]
    del log["terminated"]
    with pytest.raises(MasaLikeError, match="column 'terminated'"):
        evaluate_traces(log, "ltl_safety", **rule)


def test_no_action_goes_unjudged():
    rule = {"constraint": "ltl_safety", "formula": "G(abs(action) < 1)"}
    assert (
        evaluate_traces({"episode": [0, 0], "action": np.array([2.0, 0.0])}, **rule).violations == 1
    )
    for log in ({"episode": [0, 0], "action": [0, None]}, {"episode": [0, 0], "speed": [0, 0]}):
        with pytest.raises(MasaLikeError, match=r"row 1: .*action"):
            evaluate_traces(log, **rule)


def test_missing_steps_are_a_doubt():
    log = {"episode": np.arange(400).repeat(2), "step": [0, 5] * 400, "speed": [1] * 800}
    rule = {"formula": "G(speed < 2)", "alpha": 0.1}
    verdicts = [evaluate_traces(log, "ltl_safety", **rule, strict=s).verdict for s in (False, True)]
    assert verdicts == ["holds", "inconclusive"]
