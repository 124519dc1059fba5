import numpy as np
import pytest

from masa_like import make_constraint, make_env
from masa_like.shields import ActionFilter
from masa_like.video import read_sidecar
from masa_like.video._overlay import captions
from tests.support import rollout
from tests.video.filming import cost_fn, decode, filmed


def texts(env):
    """Return the words of the overlay on each frame of the first video."""
    return [
        " | ".join(
            f"{line.left} {line.right}".strip()
            for line in captions(note, env._watcher.constraints, "shield" in note)
        )
        for note in read_sidecar(env.video_paths[0])["frames"]
    ]


def is_striped(frame):
    """Return whether the top edge goes between light and dark, also without its colour."""
    grey = frame[2].mean(axis=1)
    return np.count_nonzero(np.diff(grey > 120)) > 10


@pytest.mark.parametrize("shape", [(1, 1), (7, 5), (500, 9), (9, 501), (720, 1281)])
def test_frames_with_a_cost_are_striped_at_any_size(tmp_path, shape):
    env = filmed(tmp_path, 3, overlay=True, paint=lambda t: np.zeros(shape))
    rollout(env, [0, 1, 0])
    frames, about = decode(env.video_paths[0])
    assert [is_striped(frame) for frame in frames] == [False, False, True, False]
    assert about["size"][0] >= 384
    assert about["pix_fmt"].startswith("yuv420p(")


def test_the_picture_stays_whole_and_the_strip_follows_the_episode(tmp_path):
    picture = np.full((400, 400, 3), [0, 0, 255], np.uint8)
    env = filmed(tmp_path, 2, overlay=True, paint=lambda t: picture)
    rollout(env, [1, 0])
    frames = np.array(decode(env.video_paths[0])[0], int)
    for frame in frames:
        assert np.count_nonzero(frame[..., 2] - frame[..., 0] > 120) == 400 * 400
    strips = frames[:, 412:]
    assert (strips.min(axis=3) > 150).sum(axis=(1, 2)).min() > 500  # Pixels of white text.
    assert (np.abs(np.diff(strips, axis=0)).max(axis=(1, 2, 3)) > 150).all()
    assert (picture == [0, 0, 255]).all()


def test_a_budget(tmp_path):
    env = filmed(tmp_path, 3, budget=1.5, overlay=True)
    rollout(env, [1, 1, 0])
    assert texts(env) == [
        "no verdict yet | episode 0, step 0 return 0 | cmdp cost 0 of budget 1.5 | labels: {}",
        "VIOLATION: cost 1 no verdict yet | episode 0, step 1 return 1 | "
        "cmdp cost 1 of budget 1.5 | labels: {bad}",
        "VIOLATION: cost 1 no verdict yet | episode 0, step 2 return 2 | "
        "cmdp cost 2 OVER budget 1.5 | labels: {bad}",
        "UNSATISFIED | episode 0, step 3 return 3 | cmdp cost 2 OVER budget 1.5 | labels: {}",
    ]


@pytest.mark.parametrize(("steps", "green"), [(2, [False, False, True]), (1, [False, False])])
def test_only_the_end_of_a_whole_episode_shows_as_satisfied(tmp_path, steps, green):
    env = filmed(tmp_path, 2, overlay=True)
    rollout(env, [0] * steps)
    env.close()
    frames = np.array(decode(env.video_paths[0])[0], int)
    assert ((frames[..., 1] - frames[..., 0] > 60).mean(axis=(1, 2)) > 0.02).tolist() == green
    assert ["SATISFIED" in text for text in texts(env)] == green


def test_named_constraints_with_names_that_do_not_fit_the_font_or_the_line(tmp_path):
    several = {
        "often": make_constraint("prob", cost_fn=cost_fn, alpha=0.25),
        "trip": make_constraint("reach_avoid", reach_label="goal", avoid_label="bad", alpha=0.1),
        "x\n危" * 40: make_constraint("cmdp", cost_fn=cost_fn, budget=5),
    }
    env = filmed(tmp_path, 1, constraint=several, overlay=True)
    rollout(env, [1])
    assert len(decode(env.video_paths[0])[0]) == 2
    assert {
        "often FAILED: unsafe share 0.5, limit 0.25",
        "trip FAILED: cost 1, risk bound 0.1",
        "automaton of trip state 2",
    } <= set(texts(env)[-1].split(" | "))


def test_shield_interventions_on_frozen_lake(tmp_path):
    env = make_env(
        "FrozenLake-v1",
        make_constraint("reach_avoid", reach_label="goal", avoid_label="hole", alpha=0.3),
        label_fn=lambda cell: {{"H": "hole", "G": "goal"}.get("SFFFFHFHFFFHHFFG"[cell], "ice")},
        shield=True,
        record_video=True,
        video_folder=tmp_path,
        video_kwargs={"overlay": True},
    )
    reports = [info["shield"] for info in rollout(env, [1, 2] * 5)]
    env.close()
    intervened = [report["intervened"] for report in reports]
    assert 0 < sum(intervened) < len(reports) - 1
    assert ["SHIELD" in text for text in texts(env)] == intervened
    last = read_sidecar(env.video_paths[0])["frames"][-1]
    assert last["shield"] == reports[-1] | {"interventions": sum(intervened)}
    bottom_rows = np.array(decode(env.video_paths[0])[0], int)[:, -2]
    assert (bottom_rows[..., 2].mean(axis=1) > 150).tolist() == intervened


def test_continuous_actions_are_stored_and_shown(tmp_path):
    pytest.importorskip("pygame")
    env = make_env(
        "Pendulum-v1",
        "cmdp",
        2,
        label_fn=lambda obs: set(),
        cost_fn=cost_fn,
        budget=0,
        shield=ActionFilter(lambda obs, action: action.clip(-0.5, 0.5)),
        record_video=True,
        video_folder=tmp_path,
        video_kwargs={"overlay": True},
    )
    rollout(env, [[0.25], [2.0]])
    env.close()
    shields = [frame["shield"] for frame in read_sidecar(env.video_paths[0])["frames"]]
    assert [each["executed"] for each in shields] == [[0.0], [0.25], [0.5]]
    assert texts(env)[-1].endswith("SHIELD: [2] -> [0.5] 1 so far, not certified")


def test_of_many_constraints_the_failing_ones_are_shown(tmp_path):
    budgets = {f"rule{n}": 0 if n == 11 else 5 for n in range(12)}
    rules = {n: make_constraint("cmdp", cost_fn=cost_fn, budget=b) for n, b in budgets.items()}
    env = filmed(tmp_path, 1, constraint=rules, overlay=True)
    rollout(env, [1])
    first, last = texts(env)
    assert first.count("|") == last.count("|")
    assert "rule11 cost 1 OVER" in last
    assert "and 5 more" in last
