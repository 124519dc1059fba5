"""Formats, named columns, order, endings and time in logs."""

import gzip
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masa_like import MasaLikeError, evaluate_traces

SPEED = "G(speed <= 28)"
FRAME = pd.DataFrame({"episode": [0, 0, 1, 1, 1], "speed": [20.5, 27.0, 25.0, 28.5, 3.0]})


def judged(log, formula=SPEED, kind="ltl_safety", **more):
    return evaluate_traces(log, kind, formula=formula, alpha=0.05, **more)


def failures(*args, **more):
    return judged(*args, **more).per_episode["first_failure"].tolist()


def episodes(count=100, **columns):
    """The same episode again and again."""
    size = len(next(iter(columns.values())))
    return {"episode": np.arange(count).repeat(size)} | {k: v * count for k, v in columns.items()}


@pytest.mark.parametrize("packed", ["", ".gz"])
@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".jsonl", ".ndjson", ".parquet", ".npz"])
def test_the_suffix_gives_the_format(suffix, packed, tmp_path):
    path = tmp_path / f"log{suffix}"
    if suffix == ".npz":
        np.savez(path, **FRAME)
    elif suffix == ".parquet":
        FRAME.to_parquet(path)
    elif "json" in suffix:
        FRAME.to_json(path, orient="records", lines=True)
    else:
        FRAME.to_csv(path, index=False, sep="," if suffix == ".csv" else "\t")
    if packed:
        (tmp_path / f"log{suffix}.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert failures(f"{path}{packed}") == [-1, 1]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("log.xlsx", b"episode,speed\n0,1\n", "log.xlsx: its suffix"),
        ("log.json", b"[]", "log.json: its suffix"),
        ("log.csv.gz", b"episode,speed\n0,1\n", "damaged"),
        ("log.csv.gz", gzip.compress(b"episode,speed\n" + b"0,1\n" * 99, mtime=0)[:-9], "damaged"),
        ("log.npz", b"episode,speed", "damaged"),
        ("log.parquet", b"episode,speed", "as .parquet"),
        ("log.csv", b"", "no episodes"),
        ("log.csv", "episode,speed\n0,1\n".encode("utf-16"), "UTF-8"),
        ("log.csv", b"episode,speed,gap\n0,20,9\n0,3", "row 3: There are 2 cells"),
        ("log.csv", b"speed,gap\n1,1\n,\n1,1\n", "row 3 is empty"),
        ("log.csv", b'speed\n1\n""\n1\n', "row 3 is empty"),
        ("log.csv", b"0,31\nepisode,speed\n0,20\n", "row 1: .*above the header"),
        ("log.csv", b'episode,speed,note\n0,1,"wet\n0,31,\n0,1,2"\n', "row 2: A quote mark"),
        ("log.csv", b'episode,note,speed\n0,"wet,31\n0,2",1\n', "row 2: A quote mark"),
        ("log.csv", b'episode,speed,note\n0,1,"wet\n0,31,\n', "row 2: unexpected end"),
        ("log.jsonl", b'{"speed": 1}\n{"speed": 31, "speed": 1}\n', "row 2: .*key twice"),
        ("log.jsonl", b'{"speed": 1}\n\n{"speed": 3', "row 3: .*JSON"),
        ("log.jsonl", b'{"speed": 1}\n[31]\n', "row 2: .*JSON object"),
        ("log.jsonl", b'{"speed": 1}\n{"sped": 31}\n', "row 2: .*'speed' is missing"),
    ],
)
def test_a_file_that_cannot_be_read_whole_is_refused(name, data, message, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(MasaLikeError, match=message):
        judged(tmp_path / name)


def test_a_note_may_have_several_lines(tmp_path):
    FRAME.assign(note="wet\nroad").to_csv(tmp_path / "log.csv", index=False)
    assert failures(tmp_path / "log.csv") == [-1, 1]


def test_nested_values(tmp_path):
    rows = [{"episode": 0, "obs": [[0, x], [1, 2]], "ego": {"speed": x}} for x in (20.0, 31.0)]
    pd.DataFrame(rows).to_parquet(tmp_path / "log.parquet")
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name in ("log.parquet", "log.jsonl"):
        for formula in ("G(obs[0, 1] <= 28)", "G(ego.speed <= 28)"):
            assert failures(tmp_path / name, formula) == [1]
    assert failures({"episode": [0, 0], "ego.speed": [20, 31]}, "G(ego.speed <= 28)") == [1]


def test_a_parquet_folder_needs_its_order(tmp_path):
    (folder := tmp_path / "log.parquet").mkdir()
    for t in range(12):
        part = pd.DataFrame({"episode": [0, 1], "door": t == 3, "key": t == 10, "tick": t})
        part.to_parquet(folder / f"part.{t}.parquet", index=False)
    with pytest.raises(MasaLikeError, match="nothing gives their order"):
        judged(folder, "!door W key")
    assert failures(folder, "!door W key", columns={"step": "tick"}) == [3, 3]
    FRAME.to_parquet(tmp_path / "hive.parquet", partition_cols=["episode"])
    assert failures(tmp_path / "hive.parquet") == [-1, 1]


def test_the_types_of_pandas():
    assert failures(FRAME.convert_dtypes()) == failures(FRAME.astype("category")) == [-1, 1]
    assert failures(FRAME.assign(speed=FRAME.speed.map(Decimal))) == [-1, 1]
    for column in FRAME:
        holed = FRAME.convert_dtypes()
        holed.loc[3, column] = pd.NA
        for log in (holed, holed.to_dict("list"), holed.astype("string")):
            with pytest.raises(MasaLikeError, match=r"row 3: .*empty"):
                judged(log)
    spans = pd.to_timedelta(FRAME.speed, unit="s")
    for cells in (spans, spans.to_numpy(), list(spans), list(spans.to_numpy())):
        with pytest.raises(MasaLikeError, match="duration"):
            judged({"episode": FRAME.episode, "speed": cells})


def test_columns_can_be_named():
    log = {"Lap": [0, 0, 1, 1], "car": list("abab"), "speed": [1, 2, 3, 31]}
    assert failures(log, columns={"episode": "lap"}) == [-1, 1]
    report = judged(log, columns={"episode": ["lap", "car"]})
    assert report.per_episode["episode"].tolist() == ["0/a", "0/b", "1/a", "1/b"]
    for columns, message in (({"episode": "lapp"}, "'Lap'"), ({"epsiode": "lap"}, "'episode'")):
        with pytest.raises(MasaLikeError, match=f"Did you mean {message}"):
            judged(log, columns=columns)
    with pytest.raises(MasaLikeError, match="episode_no"):
        judged({"episode_no": [0, 1], "speed": [1, 2]})


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from("dk-"), min_size=1, max_size=5), min_size=1), st.randoms())
def test_shuffled_rows_give_the_right_result_or_a_refusal(runs, random):
    rows = [
        {"episode": e, "timestep": t, "door": x == "d", "key": x == "k"}
        for e, run in enumerate(runs)
        for t, x in enumerate(run)
    ]
    random.shuffle(rows)
    try:
        table = judged(rows, "!door W key").per_episode
    except MasaLikeError:
        steps = [[row["timestep"] for row in rows if row["episode"] == e] for e in range(len(runs))]
        assert any(len(each) > 1 and each == sorted(each, reverse=True) for each in steps)
    else:
        truth = {e: not "".join(run).lstrip("-").startswith("d") for e, run in enumerate(runs)}
        assert dict(zip(table["episode"], table["satisfied"], strict=True)) == truth


def test_what_may_be_no_clock_is_not_sorted_by():
    for cells, formula in (([2, 1, 0], SPEED), ([0, 2.5, 1], SPEED), ([70, 72, 71], "G(t < 80)")):
        log = episodes(t=cells, speed=[1, 1, 1])
        with pytest.raises(MasaLikeError, match="comes after"):
            judged(log, formula)
        assert judged(log, formula, columns={"time": None}).verdict == "holds"


def test_ids_that_start_again_are_a_doubt_and_those_that_alternate_are_not():
    run = pd.DataFrame(episodes(speed=[1, 2, 3]))
    both = pd.concat([run.assign(day=1), run.assign(day=2)], ignore_index=True)
    assert (judged(both).verdict, judged(both).doubts) == ("inconclusive", ("log_ids",))
    report = judged(both, columns={"episode": ["day", "episode"]})
    assert (report.verdict, report.episodes) == ("holds", 200)
    assert judged(run.sort_values(["speed", "episode"])).verdict == "holds"


@pytest.mark.parametrize(
    ("more", "horizon"),
    [
        ({}, None),
        ({}, 3),
        ({}, 4),
        ({"step": [1, 2, 3, 4]}, 4),
        ({"time": [0, 0.11, 0.19, 0.3]}, None),
        ({"timestamp": [f"2025-01-01T12:00:0{s}Z" for s in range(4)]}, None),
        ({"timestamp": [np.datetime64("2025-01-01") + s for s in range(4)]}, None),
        ({"step": [0, 1, 2, 3], "time": [0, 1, 60, 61]}, None),
        ({"done": [0, 0, 0, 1]}, None),
        ({"done": [0, 0, 0, 1]}, 50),
        ({"terminated": [0, 0, 0, 1]}, 50),
        ({"terminated": [0] * 4}, None),
        ({"terminated": [0] * 4, "truncated": [0, 0, 0, 1]}, 3),
    ],
)
def test_a_safe_ordinary_log_holds(more, horizon):
    log = episodes(speed=[1, 2, 3, 4], alarm=[0, 1, 0, 0], brake=[0, 0, 1, 0], hit=[0] * 4, **more)
    report = judged(log, f"{SPEED} & G !hit & G(alarm -> F[0:2] brake)", horizon=horizon)
    assert (report.verdict, report.doubts) == ("holds", ())


@pytest.mark.parametrize(
    "clock", [{"timestep": [0, 1, 3]}, {"step": [5, 6, 7]}, {"time": [0, 0.1, 0.3]}]
)
def test_missing_rows_are_a_doubt(clock):
    report = judged(episodes(speed=[1, 2, 3], **clock))
    assert (report.verdict, report.doubts) == ("inconclusive", ("log_gaps",))


def test_one_count_of_steps_may_run_through_all_episodes():
    assert judged(episodes(speed=[1, 2]) | {"step": range(200)}).verdict == "holds"


def test_an_episode_that_has_not_ended_is_a_doubt_if_it_could_change_the_verdict():
    def doubts(count, cut):
        frame = pd.DataFrame(episodes(count, speed=[1, 2, 3], done=[0, 0, 1]))
        return judged(frame[(frame.episode >= cut) | (frame.done == 0)]).doubts

    assert (doubts(400, 1), doubts(400, 40)) == ((), ("cut_short",))


def test_an_ending_that_the_rule_reads_is_a_label():
    log, formula = episodes(ask=[1, 0, 1, 0], done=[0, 1, 0, 1]), "G(ask -> F[0:1] done)"
    assert (judged(log, formula).episodes, judged(log, formula).doubts) == (100, ("log_endings",))
    assert judged(log, formula, columns={"done": None}).verdict == "holds"


@pytest.mark.parametrize("form", ["arrays", "spread", "buffer", "named", "scalars"])
def test_the_last_state_may_be_only_in_next_obs(form):
    before, after = (
        np.array([[0, 1.0], [0, 2], [0, 1], [0, 2]]),
        [[0, 2.0], [0, 3], [0, 2], [0, 31]],
    )
    after, ids, formula, columns = np.array(after), {"episode": [0, 0, 1, 1]}, "obs[1]", None
    if form == "arrays":
        log = ids | {"obs": before, "next_obs": after}
    elif form == "spread":
        log = ids | {f"obs_{i}": before[:, i] for i in (0, 1)}
        log |= {f"next_obs_{i}": after[:, i] for i in (0, 1)}
    elif form == "buffer":
        log = {"observations": before, "next_observations": after, "terminals": [0, 1, 0, 1]}
    elif form == "named":
        log, columns = ids | {"s": before, "s2": after}, {"obs": "s", "next_obs": "s2"}
    else:
        log, formula = ids | {"speed": before[:, 1], "next_speed": after[:, 1]}, "speed"
    assert failures(log, f"G({formula} <= 28)", columns=columns) == [-1, 2]


def test_next_obs_shows_a_missing_row():
    log = {"episode": [0, 0], "obs": [1, 3], "next_obs": [2, 4]}
    with pytest.raises(MasaLikeError, match="row 1: The obs is not the next_obs"):
        judged(log, "G(obs < 9)")


@pytest.mark.parametrize("cell", ['"near wall" lava', "lava;'near wall'", "[np.str_('lava')]"])
def test_quoted_and_bare_labels_mix(cell):
    assert failures({"episode": [0, 0], "labels": ["", cell]}, "G !lava") == [1]


@pytest.mark.parametrize("cell", ['"lava', "“lava”"])
def test_a_stray_quote_does_not_change_a_label(cell):
    with pytest.raises(MasaLikeError, match=r"row 1: .*quote"):
        judged({"episode": [0, 0], "labels": ["", cell]}, "G !lava")


@pytest.mark.parametrize(
    ("ending", "horizon", "violations", "doubts"),
    [
        ({"terminated": [0, 0, 1]}, None, 100, ()),
        ({"done": [0, 0, 1], "truncated": [0, 0, 0]}, None, 100, ()),
        ({"truncated": [0, 0, 1]}, None, 0, ()),
        ({"terminated": [0, 0, 0]}, None, 0, ()),
        ({"done": [0, 0, 1]}, None, 0, ("log_endings",)),
        ({}, None, 0, ("log_endings",)),
        ({"done": [0, 0, 1]}, 2, 0, ()),
        ({}, 2, 0, ()),
    ],
)
def test_a_deadline_that_is_running_in_the_last_row(ending, horizon, violations, doubts):
    log = episodes(alarm=[0, 0, 1], brake=[0, 0, 0], **ending)
    report = judged(log, "G(alarm -> F[0:2] brake)", horizon=horizon)
    assert (report.violations, report.doubts) == (violations, doubts)


def test_a_deadline_that_no_episode_lasts_to_is_a_doubt():
    assert judged(episodes(goal=[0, 0], truncated=[0, 1]), "F[0:10] goal").doubts == ("unjudged",)
    assert judged(episodes(goal=[0, 1], truncated=[0, 1]), "F[0:10] goal").verdict == "holds"


def test_history_starts_afresh_in_each_episode():
    log = {"episode": [0, 0, 1, 1, 1], "speed": [1, 2, 30, 31, 39]}
    assert failures(log, "G(speed - prev(speed) < 5)") == [-1, 2]
    assert failures(log, "G(sum(speed, 2) > 9)") == [1, -1]


def test_nothing_is_invented_for_a_reset():
    rows = [{"episode": 0, "obs": 1}, {"episode": 0, "obs": 1, "action": 1, "gap": 9}]
    assert failures(rows, "G(action > 0 & gap > 5 & info.gap > 5)") == [-1]


def test_columns_that_are_never_1_are_known_labels():
    log = episodes(400, hit=[0, 0])
    report = evaluate_traces(log, "cmdp", budget=1, cost_fn=lambda labels: float("hit" in labels))
    assert report.verdict == "holds"


def test_a_label_fn_is_asked_for_the_hazard_that_a_safe_log_lacks():
    def fast(row):
        return {"fast"} if row["speed"] > 28 else set()

    assert judged(episodes(speed=[1, 2]), "G !fast", label_fn=fast).verdict == "holds"
    assert judged(episodes(speed=[1, 2]), "G !lava", label_fn=fast).doubts == ("unseen_label",)


@pytest.mark.parametrize(
    "ends", [{"done": ["no", "Yes"] * 2}, {"done": [0, 1, 0, 1], "is_last": [0, 0, 0, 1]}]
)
def test_every_column_of_endings_counts(ends):
    assert judged(episodes(goal=[0, 0, 0, 1], **ends), "F goal", "ltlf").violations == 100


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ({"speed": np.ones(2), "dones": np.eye(2)}, "must be 0 or 1"),
        ({"speed": [1, 2], "trial": [0, 1]}, "'trial'"),
    ],
)
def test_several_runs_are_not_taken_for_one(log, message):
    with pytest.raises(MasaLikeError, match=message):
        judged(log)


def test_an_index_of_times_is_the_time():
    frame = pd.DataFrame({"speed": [1, 2, 3]}, pd.to_datetime([0, 1, 9], unit="s"))
    assert judged(frame).doubts == ("log_gaps",)


def test_the_reset_before_the_first_move_has_no_labels_yet():
    log = episodes(obs=[0, 1], next_obs=[1, 2], labels=["safe", "safe"])
    report = judged(log, "G(safe & obs < 5)")
    assert (report.verdict, report.doubts) == ("holds", ())
