"""Recording a game, by showing it to `RecordVideo` as one environment."""

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from masa_like._checks import known_keywords
from masa_like._gym import Action, Env, Observation, ResetOptions, ResetResult, StepResult
from masa_like.constraints.monitor import Info
from masa_like.multiagent.referee import Referee
from masa_like.multiagent.stack import GameWrapper, game_in
from masa_like.video import RecordVideo
from masa_like.video.notes import Note, part_of


class RecordGame(GameWrapper):
    """Records each chosen game as one video.

    Args:
        env: A result of `make_marl_env`.
        settings: The keywords of `RecordVideo`.
    """

    def __init__(self, env: Env, settings: Mapping[str, Any]) -> None:
        known_keywords("video_kwargs", RecordVideo, settings)
        super().__init__(env)
        self._recorder = _Recorder(_AsOne(env), **settings)
        self._is_paused = False

    @property
    def video_paths(self) -> list[Path]:
        """The finished videos, oldest first."""
        return self._recorder.video_paths

    @property
    def recording(self) -> bool:
        """Whether a video is being recorded."""
        return self._recorder.recording

    def start_recording(self, video_name: str) -> None:
        """Finish any current video, and start one with the next state."""
        self._recorder.start_recording(video_name)

    def stop_recording(self) -> None:
        """Finish the current video, if there is one."""
        self._recorder.stop_recording()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Within the block, games are neither recorded nor counted."""
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> object:
        if self._is_paused:
            return self.env.reset(seed=seed, options=options)
        return self._recorder.reset(seed=seed, options=options)[0]

    def step(self, actions: Mapping[Hashable, Action]) -> object:
        return self.env.step(actions) if self._is_paused else self._recorder.step(actions)[0]

    def close(self) -> None:
        self._recorder.close()


class _AsOne(Env):
    """Its observation is all that the game returns, and its episode ends when the game does."""

    def __init__(self, game: Any) -> None:
        self.game, self.referee = game, game_in(game).referee
        self.metadata = getattr(game, "metadata", {})
        self.render_mode = getattr(game, "render_mode", None)
        if self.render_mode is None and "rgb_array" in self.metadata.get("render_modes", ()):
            self.render_mode = game.unwrapped.render_mode = "rgb_array"

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        return self.game.reset(seed=seed, options=options), {}

    def step(self, action: Action) -> StepResult:
        return self.game.step(action), 0.0, False, not self.referee.running, {}

    def render(self) -> Observation:
        return self.game.render()

    def close(self) -> None:
        self.game.close()


class _Recorder(RecordVideo):
    def _watch(self, env: Env) -> "_GameWatcher":
        return _GameWatcher(env.referee)  # type: ignore[attr-defined]


class _GameWatcher:
    """Tells the recorder what a single stack's watcher would, from the referee."""

    sees_verdicts = True

    def __init__(self, referee: Referee) -> None:
        self._referee = referee
        self.constraints = dict(referee.constraints)
        self.running = self.failed = False
        self._game = 0
        # The costs so far of each constraint and of each agent, now and one frame before.
        self._totals: dict[Hashable, float] = {}
        self._before: dict[Hashable, float] = {}

    def begin(self, info: Info) -> None:
        self.failed, self._game, self._totals = False, self._referee.started, {}
        self.advance(0.0, False, info)

    def advance(self, reward: object, ended: bool, info: Info) -> None:
        referee, self._before, self.running = self._referee, self._totals, not ended
        self._totals = {name: case.cum_cost for name, case in referee.cases.items()}
        self._totals |= {player: player.total for player in referee.players.values()}

    def was_reset_by_step(self, ended: bool) -> bool:
        return self._referee.started != self._game

    def is_harmless(self) -> bool:
        referee = self._referee
        spotless = referee.running and not any(self._totals.values())
        return (
            not self.failed
            and (referee.finished == referee.started or spotless)
            and all(case.outcome().satisfied for case in referee.cases.values())
        )

    def note(self, episode: int, info: Info) -> Note:
        referee = self._referee
        ended, parts = referee.finished == referee.started, {}
        for name, case in referee.cases.items():
            monitor, costs = case.constraint.monitor, self._costs(name)
            # A `prob` that has seen no state has no share of unsafe ones.
            is_shown = case.judge.started or isinstance(case.memory, int)
            cost, total = costs["cost"], costs["cum_cost"]
            part = part_of(monitor, case.memory, cost, total, False) if is_shown else costs
            judged = ended or case.judge.record is not None
            parts[name] = part | {"satisfied": case.outcome().satisfied if judged else None}
        here = [player for player in referee.players.values() if player.seen_at == referee.steps]
        agents = {
            str(agent): {
                **self._costs(player),
                "return": _finite(player.total_reward),
                "present": player.seen_at == referee.steps,
            }
            for agent, player in referee.players.items()
        }
        return {
            "episode": episode,
            "step": referee.steps,
            "return": _finite(sum(player.total_reward for player in referee.players.values())),
            "labels": sorted(frozenset[str]().union(*{player.labels for player in here})),
            "cost": math.fsum(agent["cost"] for agent in agents.values()),
            "cum_cost": math.fsum(agent["cum_cost"] for agent in agents.values()),
            "satisfied": all(part["satisfied"] for part in parts.values()) if ended else None,
            "constraints": parts,
            "agents": agents,
        }

    def _costs(self, key: Hashable) -> Note:
        total = self._totals[key]
        return {"cost": total - self._before.get(key, 0.0), "cum_cost": total}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
