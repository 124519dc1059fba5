"""Each case runs as a user's script, so that one that hangs fails by its timeout."""

import subprocess
import sys
from textwrap import dedent, indent

PRELUDE = """
import multiprocessing, os, threading, warnings
import gymnasium as gym
import pytest
import masa_like

class Walk(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)

    def __init__(self, trouble=None):
        self.trouble = trouble

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        if action and self.trouble:
            self.trouble()
        return int(action), 1.0, False, False, {}

def walks(factory):
    return masa_like.make_vec_env(
        factory, "cmdp", 5, label_fn=lambda obs: set(), cost_fn=len, budget=0,
        num_envs=3, mode="async", context="fork",
    )

if __name__ == "__main__":
"""


def run_script(tmp_path, body):
    script = tmp_path / "script.py"
    ending = "assert not multiprocessing.active_children()\n"
    script.write_text(PRELUDE + indent(dedent(body) + ending, "    "))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_what_a_script_registers_works_in_spawned_workers(tmp_path):
    run_script(
        tmp_path,
        """
        class Never(masa_like.Monitor):
            def initial(self):
                return False
            def step(self, seen, labels, info):
                return seen or "far" in labels, 0.5 * len(labels)
            def satisfied(self, seen):
                return not seen

        masa_like.register_constraint(
            "never", lambda: masa_like.Constraint(Never(), masa_like.RiskBound(0.0))
        )
        label_fn = lambda obs: {"far"} if obs else set()
        masa_like.register_env("walk", Walk, label_fn=label_fn, horizon=1)
        gym.register("Walk-v0", Walk)
        for name, more in (("walk", {}), ("Walk-v0", {"label_fn": label_fn, "horizon": 1})):
            envs = masa_like.make_vec_env(
                name, "never", num_envs=2, mode="async", context="spawn", **more
            )
            envs.reset(seed=0)
            episodes = masa_like.finished_episodes(envs.step([0, 1])[-1])
            envs.close()
            assert [(e["cum_cost"], e["satisfied"]) for e in episodes] == [(0, True), (0.5, False)]
        """,
    )


def test_a_failure_in_a_worker_reaches_the_caller_and_close_returns(tmp_path):
    run_script(
        tmp_path,
        """
        def plain():
            raise ZeroDivisionError("on fire")

        def unpicklable():
            class Local(KeyError):
                pass
            raise Local("on fire", threading.Lock())

        def of_two_arguments():
            raise UnicodeDecodeError("ascii", b"", 0, 1, "on fire")

        def pipe_like():
            raise EOFError("on fire")

        cases = [
            (plain, ZeroDivisionError, "on fire"),
            (unpicklable, KeyError, "Local.*on fire"),
            (of_two_arguments, ValueError, "UnicodeDecodeError.*on fire"),
            (pipe_like, EOFError, "on fire"),
            (lambda: os._exit(1), masa_like.MasaLikeError, "worker process died"),
        ]
        for trouble, error, message in cases:
            envs = walks(lambda: Walk(trouble))
            envs.reset(seed=0)
            with pytest.raises(error, match=message):
                envs.step([0, 1, 0])
            with pytest.raises(masa_like.MasaLikeError, match="worker has failed"):
                envs.step([0, 0, 0])
            envs.close()

        parent = os.getpid()
        with pytest.raises(ZeroDivisionError, match="on fire"):
            walks(lambda: Walk() if os.getpid() == parent else plain())
        """,
    )
