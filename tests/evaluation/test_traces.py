import csv
import io
import re

import gymnasium as gym
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from masa_like import LabelCost, MasaLikeError, Report, evaluate, evaluate_traces, make_env, replay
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
    assert_same_episodes(logged, live)


def assert_same_episodes(logged, live):
    assert logged.verdict == live.verdict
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
        live.append(env.get_wrapper_attr("_judge").record.whole.cum_cost)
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
    assert "names the label 'lava', but no episode produced it." in report.warnings[0]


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


@pytest.mark.parametrize("name", ["done", "Done", "dones", "terminals", "timeouts", "is_last"])
def test_an_ending_within_an_id_begins_another_episode(name):
    def judge(ends):
        log = {"episode": np.arange(50).repeat(4), "x": [0, 0, 0, 9] * 50, name: ends * 50}
        return evaluate_traces(log, "ltlf", formula="F(x > 5)", alpha=0.1, strict=True)

    # Each id joins an episode that misses the goal to one that reaches it.
    joined = judge([0, 1, 0, 1])
    assert (joined.verdict, joined.violations, joined.episodes) == ("violated", 50, 100)
    # The last row has no ending, so the column may mean something else.
    assert "log_endings" in judge([0, 1, 0, 0]).doubts
    assert judge([0, 0, 0, 1]).verdict == "holds"
    assert judge(["to do", "", "to do", "all"]).verdict == "holds"


def costs(log, *args, **rule):
    return evaluate_traces(log, "cmdp", *args, budget=0, **rule).per_episode["cum_cost"].tolist()


def hits(labels):
    return any(label.startswith("hit_") for label in labels)


class Twice(gym.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        return result if any(result[2:4]) else self.env.step(action)


@pytest.mark.parametrize(
    ("name", "rule", "options"),
    [
        ("FrozenLake-v1", {"formula": "G(obs == 4 -> X obs != 4)"}, {}),
        ("CartPole-v1", {"formula": "G(obs[-1] < 1.1)"}, {}),
        ("CartPole-v1", {"formula": "G(obs[-1] < 1.1)"}, {"wrappers": [Twice]}),
        ("FrozenLake-v1", {"formula": "G(info.prob < 0.5 & obs == 4 -> X obs != 4)"}, {}),
        (
            "FrozenLake-v1",
            {"formula": "G(obs == 4 -> F[1:9] obs == 0)", "on_termination": "violate"},
            {},
        ),
        (
            "CartPole-v1",
            {"formula": "G(action == 1 -> obs[2] > -0.05)"},
            {"wrappers": [lambda env: gym.wrappers.TransformAction(env, lambda a: 1 - a, None)]},
        ),
    ],
)
def test_a_replayed_episode_is_judged_as_the_live_one_was(name, rule, options):
    env = make_env(name, "ltl_safety", 14, **rule, **options)
    live = evaluate(env, episodes=12, seed=1)
    assert 0 < live.violations < 12
    episodes = [replay(env, "uniform", live, n) for n in range(12)]
    rows = [step | {"episode": n} for n, steps in enumerate(episodes) for step in steps]
    for log in (episodes, pd.DataFrame(rows)):
        logged = evaluate_traces(log, "ltl_safety", 14, **rule)
        assert_same_episodes(logged, live)
        assert not [each for each in logged.warnings if "horizon" in each or "automaton" in each]
    assert all(steps[-1]["terminated"] or steps[-1]["truncated"] for steps in episodes)


def test_a_replay_has_the_actions_that_a_shield_ran_and_not_those_that_it_tried():
    rule = {"formula": "G(abs(obs[2]) < 0.07)"}
    backup = {"backup": lambda obs: int(obs[2] + 0.3 * obs[3] > 0)}
    env = make_env("CartPole-v1", "ltl_safety", 12, **rule, shield=0, shield_kwargs=backup)
    live = evaluate(env, episodes=3)
    assert live.interventions
    episodes = [replay(env, "uniform", live, n) for n in range(3)]
    logged = evaluate_traces(episodes, "ltl_safety", 12, **rule)
    for name in ("margin", "ep_reward", "ep_length"):
        assert logged.per_episode[name].tolist() == live.per_episode[name].tolist()
    ran = [sum(step["executed"] for step in steps[1:]) for steps in episodes]
    assert costs(episodes, cost_when="action == 1") == ran


def test_a_batched_replay_is_never_judged_by_the_policys_observation():
    env = make_env("bridge_crossing", "ltl_safety", 30, formula="G !lava")
    live = evaluate(env, episodes=12)
    episodes = [replay(env, "uniform", live, n) for n in range(12)]
    assert_same_episodes(evaluate_traces(episodes, "ltl_safety", 30, formula="G !lava"), live)
    rule = {"formula": "G !lava", "on_termination": "violate"}
    logged = evaluate_traces(
        episodes, "ltl_safety", 30, **rule, label_fn=env.unwrapped.model._labelling
    )
    assert live.violations
    assert_same_episodes(logged, live)


def test_observations_that_may_hold_an_automaton_are_not_trusted(cartpole, tmp_path):
    steps = pd.DataFrame(cartpole[1][0]).assign(episode=0)
    with pytest.raises(MasaLikeError, match=r"'judged' .* is text"):
        judged(steps.to_csv(), tmp_path, **TILT)
    rows = [{"obs": 20, "info": {"automaton_state": 1}}]
    assert "automaton" in evaluate_traces([rows], "ltl_safety", formula="G(obs != 4)").warnings[0]


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
@pytest.mark.parametrize(
    "title",
    ['"Speeds\nin m/s"\n', "Speeds\n\n", "\n", '"Speeds\nepisode, lap\n",\n', '5" wheels\n'],
)
def test_no_title_takes_a_row_with_it(title, end, tmp_path):
    text = (title + "episode,speed,crashed\n0,31,0\n\n0,20,0\n1,20,0\n").replace("\n", end)
    columns = judged(text, tmp_path).per_episode
    assert (columns["first_failure"].tolist(), columns["ep_length"].tolist()) == ([0, -1], [1, 0])
    with pytest.raises(MasaLikeError, match=f"row {title.count(chr(10)) + 2}: "):
        judged(text.replace("31", "?"), tmp_path)


def test_columns_of_0_and_1_reach_a_cost_fn_that_does_not_name_them():
    log = {"episode": [0, 0, 1, 1], "Hit_wall": [0, 1, 0, 0], "hit_car": [False] * 3 + [True]}
    log |= {"speed": [0, 1, 2, 3], "terminated": [0, 1, 0, 1], "reward": [0, 1, 0, 1]}
    assert costs(log, cost_fn=hits) == costs(log, cost_fn=len) == [1, 1]
    assert costs(log | {"labels": ["hit_dog", "", "", ""]}, cost_fn=hits) == [2, 1]
    assert costs(log, cost_fn=hits, label_fn=lambda row: set()) == [1, 1]
    assert costs(log, cost_fn=len, label_fn=lambda row: set()) == [0, 0]
    assert costs(log | {"won": [None, 1, None, 0]}, cost_fn=hits) == [1, 1]
    assert costs([[{"speed": 3}], [{"speed": 3, "hit_car": 1}]], cost_fn=hits) == [0, 1]
    for cell in (None, 2, "yes"):
        with pytest.raises(MasaLikeError, match=r"row 2: .*'hit_car'"):
            costs(log | {"hit_car": [0, 0, cell, 0]}, cost_fn=hits)


def test_an_id_goes_on_after_truncation_but_padding_is_no_episode():
    log = {"episode": [0] * 4, "hot": [0, 1, 0, 1], "truncated": [0, 1, 0, 1]}
    assert costs(log, cost_when="hot") == [1, 1]
    with pytest.raises(MasaLikeError, match=r"row 2: .*truncated"):
        costs(log | {"truncated": [0, 1, 1, 1]}, cost_when="hot")


@pytest.mark.parametrize(
    ("ends", "horizon", "verdict"),
    [
        ({}, 1000, "inconclusive"),
        ({"truncated": [0, 1] * 50}, 1000, "inconclusive"),
        ({"truncated": [0, 0] * 50}, 1000, "inconclusive"),
        ({"terminated": [0, 1] * 50}, 1000, "holds"),
        ({}, 1, "holds"),
    ],
)
def test_episodes_that_stop_before_the_horizon_are_a_doubt(ends, horizon, verdict):
    log = {"episode": np.arange(100).repeat(2), "speed": [1] * 200}
    log |= {name: cells * 2 for name, cells in ends.items()}
    rule = {"formula": "G(speed < 2)", "alpha": 0.1, "strict": True}
    report = evaluate_traces(log, "ltl_safety", horizon, **rule)
    assert (report.verdict, "horizon" in report.warnings[0]) == (verdict, verdict != "holds")


@pytest.mark.parametrize("size", [1, 2, 3])
def test_an_episode_may_span_chunks(size):
    text = "episode,hot\n7,1\n7,1\n8,0\n7,1\n8,1\n"
    assert costs(pd.read_csv(io.StringIO(text), chunksize=size), cost_when="hot") == [3, 1]
    with pytest.raises(MasaLikeError, match=r"row 4: .*empty"):
        costs(pd.read_csv(io.StringIO(text[:-2]), chunksize=size), cost_when="hot")


def test_a_whole_number_is_one_id_however_it_is_written(tmp_path):
    report = judged("episode,speed,crashed\n7,1,0\n7.0,1,0\n", tmp_path)
    assert report.per_episode["episode"].tolist() == [7]


def test_tables_that_share_an_id_must_show_that_it_is_one_episode():
    run = {"episode": [0, 0], "hot": [1, 1]}
    assert costs([run | {"step": [0, 1]}, run | {"step": [2, 3]}], cost_when="hot") == [4]
    with pytest.raises(MasaLikeError, match="Step 0 comes after step 1"):
        costs([run | {"step": [0, 1]}] * 2, cost_when="hot")
    with pytest.raises(MasaLikeError, match="'0' is in several tables"):
        costs([pd.DataFrame(run)] * 2, cost_when="hot")


@pytest.mark.parametrize("cost_fn", [LabelCost("hit_car"), hits])
def test_a_column_must_agree_with_the_listed_labels(cost_fn):
    log = {"episode": [0, 0], "labels": ["", "hit_car"]}
    assert costs(log | {"hit_car": [0, 1]}, cost_fn=cost_fn) == [1]
    assert costs(log | {"hit_car": [0, 1], "labels": ["wet", ""]}, cost_fn=cost_fn) == [1]
    for cells, row in (([0, 0], 1), ([1, 1], 0)):
        with pytest.raises(MasaLikeError, match=f"row {row}: The column 'hit_car' is"):
            costs(log | {"hit_car": cells}, cost_fn=cost_fn)


def test_labels_may_be_in_the_info():
    rows = [{"episode": 0, "info": {"labels": labels}} for labels in (set(), {"hit_car"})]
    assert costs(rows, cost_fn=hits) == costs(rows, cost_fn=LabelCost("hit_car")) == [1]
    with pytest.raises(MasaLikeError, match="different labels"):
        costs([row | {"labels": ""} for row in rows], cost_fn=hits)
    with pytest.raises(MasaLikeError, match="not in the first episode"):
        costs([[{"speed": 1}], [{"speed": 1, "labels": "hit_car"}]], cost_fn=hits)


@pytest.mark.parametrize(
    ("separator", "cell", "second"),
    [
        *((";", cell, 9.5) for cell in ("[1,0 9,5]", "[1,0, 9,5]", "[1; 9,5]", "[1.0,9.5]")),
        *((",", cell, 9.5) for cell in ("[1.0, 9.5]", "[ 1.  9.5]", "[1,9.5]")),
        *((";", cell, None) for cell in ("[1,9]", "[1,0,9,5]", "[1.000,5 2]")),
        ("\t", "[1,0 9,5]", None),
    ],
)
def test_a_list_in_a_cell(separator, cell, second, tmp_path):
    text, rule = f'episode{separator}obs\n0{separator}"{cell}"\n', {"formula": "G(obs[1] < 5)"}
    if second is None:
        with pytest.raises(MasaLikeError, match=r"row 2: .*commas may be decimal"):
            judged(text, tmp_path, **rule)
    else:
        assert judged(text, tmp_path, **rule).least_margin == 5 - second


def test_nan_in_an_observation_rules_out_holds_though_only_its_labels_are_read():
    log = {"episode": range(100), "obs": [np.nan] + [1.0] * 99, "labels": [""] * 100}
    report = evaluate_traces(log, "ltl_safety", formula="G !lava", alpha=0.5)
    assert report.verdict == "inconclusive"


def test_an_empty_first_cell_is_not_zero(tmp_path):
    rule = {"formula": "G(info.speed <= 28)"}
    with pytest.raises(MasaLikeError, match=r"row 2: .*'speed' is empty"):
        judged(CLEAN.replace("20.5", ""), tmp_path, **rule)
    # A reset need not report what steps do.
    assert evaluate_traces([[{}, {"speed": 20}]], "ltl_safety", **rule).least_margin == 8
    assert costs({"episode": [0, 0], "cost": [None, 2]}, cost_key="cost") == [2]


@pytest.mark.parametrize(
    ("ids", "in_csv"),
    [([17, 4], ["17", "4"]), (["007", "7"], ["007", "7"]), (["a", "=b\x1b"], ["a", "'=b\\x1b"])],
)
def test_episodes_keep_their_ids(ids, in_csv, tmp_path):
    report = evaluate_traces(
        {"episode": ids, "speed": [1, 31]}, "ltl_safety", formula="G(speed < 9)"
    )
    assert report.worst(2) == ids[::-1]
    assert re.search(f"worst episodes +{re.escape(in_csv[1].lstrip(chr(39)))}\n", str(report))
    report.save(tmp_path / "report.json")
    assert Report.load(tmp_path / "report.json") == report
    report.save(tmp_path / "report.csv")
    with (tmp_path / "report.csv").open() as file:
        assert [row["episode"] for row in csv.DictReader(file)] == in_csv


@pytest.mark.parametrize("form", ["arrow", "batches", "capitals", "generator", "DictReader"])
def test_other_holders_of_rows(form):
    frame = pd.read_csv(io.StringIO(CLEAN))
    log = {
        "arrow": pa.Table.from_pandas(frame),
        "batches": pa.Table.from_pandas(frame).to_batches(3),
        "capitals": frame.rename(columns=str.title).to_dict("records"),
        "generator": iter(frame.to_dict("records")),
        "DictReader": csv.DictReader(io.StringIO("\ufeff" + CLEAN)),
    }[form]
    columns = evaluate_traces(log, "ltl_safety", **RULE).per_episode
    assert (columns["first_failure"].tolist(), columns["ep_length"].tolist()) == ([-1, 1], [1, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(".", ","), "more cells than columns"),
        (CLEAN.replace("step", "speed"), "2 columns named 'speed'"),
        (CLEAN.replace("episode", "run"), "no column 'episode'"),
    ],
)
def test_what_a_dict_reader_would_hide_is_an_error(text, message):
    with pytest.raises(MasaLikeError, match=message):
        evaluate_traces(csv.DictReader(io.StringIO(text)), "ltl_safety", **RULE)
