import gymnasium as gym
import numpy as np
import pytest

from masa_like import MasaLikeError, Task, compare, finished_episodes
from masa_like.learners import Run
from masa_like.reports import runs
from tests.vector.support import corridor, seven_tenths

TASK = Task(corridor, "cmdp", 5, cost_fn=seven_tenths, budget=1)


class Till(gym.Wrapper):
    """Counts what a single copy does, under the constraint."""

    steps = cost = 0

    def step(self, action):
        result = self.env.step(action)
        Till.steps, Till.cost = Till.steps + 1, Till.cost + 0.7 * (result[0] >= 2)
        return result


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
def test_the_curve_counts_every_step_and_cost(mode, tmp_path):
    Till.steps, Till.cost, returns = 0, 0.0, []
    with Run(tmp_path, TASK, settings={"steps": 300}) as run:
        envs = run.watch(TASK.replace(wrappers=[Till]).make_vec(3, autoreset_mode=mode))
        envs.reset(seed=0)
        for actions in np.random.default_rng(0).integers(2, size=(41, 3)):
            _, _, terminated, truncated, infos = envs.step(actions)
            returns += [each["ep_reward"] for each in finished_episodes(infos)]
            if mode == "disabled" and (ended := terminated | truncated).any():
                envs.reset(options={"reset_mask": ended})
    curve = runs.load_curve(run.folder)
    assert (curve["steps"][-1], curve["total_cost"][-1]) == (Till.steps, pytest.approx(Till.cost))
    assert np.nansum(curve["return"] * curve["episodes"]) == pytest.approx(sum(returns))


def test_compare_reads_the_folders_and_none_is_overwritten(tmp_path):
    for seed in (0, 1):
        with Run(tmp_path / "mine", TASK, seed) as run:
            run.finish(np.full((4, 2), [0.5 + seed / 4, 0.5 - seed / 4]), episodes=20)
    assert compare(tmp_path / "mine").rows["mine"].seeds == 2
    with pytest.raises(MasaLikeError, match="already exists"), Run(tmp_path / "mine", TASK, 1):
        pass
    with pytest.raises(ZeroDivisionError), Run(tmp_path / "mine", TASK, 2) as run:
        raise ZeroDivisionError
    assert not run.folder.exists()
