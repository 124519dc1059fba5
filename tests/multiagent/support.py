"""A game whose every state is written down, and ways to play it."""

import gymnasium as gym
from pettingzoo import ParallelEnv

from masa_like import make_marl_env

PAIR = ["player_0", "player_1"]
CRASH, CALM = dict.fromkeys(PAIR, 1), dict.fromkeys(PAIR, 0)
WORDS = ["", "inside", "hot", "goal"]


class Scripted(ParallelEnv):
    """Each agent observes the digits of its text in turn, and is absent where that has a "-"."""

    metadata = {"name": "scripted"}  # noqa: RUF012
    render_mode = None

    def __init__(self, **scripts):
        self.scripts, self.possible_agents = scripts, list(scripts)
        self.spaces = gym.spaces.Discrete(len(WORDS)), gym.spaces.Discrete(2)

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def reset(self, seed=None, options=None):
        self.time = -1
        observations, *_, infos = self.step({})
        return observations, infos

    def step(self, actions):
        self.time = now = self.time + 1
        digits = {agent: text[now : now + 1] for agent, text in self.scripts.items()}
        seen = {agent: int(digit) for agent, digit in digits.items() if digit.isdigit()}
        done = {agent: now == len(self.scripts[agent]) - 1 for agent in seen}
        self.agents = [agent for agent in seen if not done[agent]]
        infos = {agent: {"heat": 0.5 * seen[agent]} for agent in seen}
        return seen, dict.fromkeys(seen, 1.0), done, dict.fromkeys(seen, False), infos


def words(obs):
    return {WORDS[obs]} - {""}


def scripted(constraint, horizon=20, options=None, **scripts):
    return make_marl_env(
        Scripted(**scripts), constraint, horizon, **{"label_fn": words} | (options or {})
    )


def play(env, action=0):
    """Return the infos of each state of one game, the reset's first."""
    history = [env.reset(seed=0)[1]]
    while env.agents:
        history.append(env.step(dict.fromkeys(env.agents, action))[4])
    return history


def game_of(env, action=0):
    return next(iter(play(env, action)[-1].values()))["game"]
