"""What earlier releases stored opens whole, and means what it meant."""

import csv
import io
from pathlib import Path

import pytest

from masa_like import Report, compare, evaluate, replay
from masa_like.adapters.sb3 import load
from masa_like.reports import runs

FORMATS = Path(__file__).parent / "data" / "formats"


@pytest.mark.parametrize("run", ["run_v1_budget", "run_v1_formula", "run_v2_repeat"])
def test_a_run_folder_plays_the_episodes_of_its_report(run):
    folder = FORMATS / run / "seed-0"
    stored, (env, policy) = Report.load(folder / "report.json"), load(folder)
    again = evaluate(env, policy, episodes=stored.episodes, deterministic=False)
    assert again.per_episode == stored.per_episode
    assert len(replay(env, policy, stored, 3)) == 1 + stored.per_episode["ep_length"][3]


def test_run_folders_give_the_comparison_that_they_gave():
    stored = (FORMATS / "comparison_v1.csv").read_text()
    texts = stored, compare([FORMATS / "run_v1_budget"]).to_csv()
    (old,), (new,) = (csv.DictReader(io.StringIO(text)) for text in texts)
    assert old.items() <= new.items()


def test_a_report_gives_the_csv_that_it_gave(tmp_path):
    Report.load(FORMATS / "report_v2_own_labels.json").save(tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_text() == (FORMATS / "report_v1.csv").read_text()


def test_an_old_run_repeats_without_the_new_defaults():
    training = runs.Settings.load(FORMATS / "run_v1_budget" / "seed-0").training
    assert (training["action_repeat"], training["normalise"]) == (1, True)
