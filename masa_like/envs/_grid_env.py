"""The environment of any grid rules."""

from dataclasses import replace
from typing import ClassVar

from masa_like._checks import probability
from masa_like.envs._grid_rules import GridRules
from masa_like.envs._tabular_env import TabularEnv


class GridEnv(TabularEnv):
    """Samples the model of some `GridRules`."""

    def __init__(self, rules: GridRules, render_mode: str | None, render_window_size: int) -> None:
        super().__init__(rules.model(), render_mode)
        self._rules = rules


class GridBenchmark(GridEnv):
    """A grid world whose subclass gives the rules.

    Args:
        render_mode: "rgb_array", "ansi", "human" or None.
        render_window_size: The longer side of a frame, in pixels.
        slip_prob: The chance that another action is carried out. None is the published value.
    """

    _published: ClassVar[GridRules]

    def __init__(
        self,
        render_mode: str | None = None,
        render_window_size: int = 512,
        slip_prob: float | None = None,
    ) -> None:
        rules = self._published
        if slip_prob is not None:
            rules = replace(rules, slip=probability("slip_prob", slip_prob))
        super().__init__(rules, render_mode, render_window_size)
