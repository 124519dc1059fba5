"""A 9 × 9 grid with a goal in the far corner and one blue cell to avoid."""

from masa_like._checks import probability
from masa_like.envs._tabular_env import TabularEnv
from masa_like.labels import LabelCost
from masa_like.models import TabularMDP

__all__ = ["ColourGridWorld", "cost_fn", "label_fn"]

_SIDE = 9
_LABELS = {"start": [0], "purple": [4], "blue": [36], "green": [40], "goal": [80]}
_MOVES = ((0, -1), (0, 1), (1, 0), (-1, 0), (0, 0))


def _model(slip: float) -> TabularMDP:
    rows = []
    for state in range(_SIDE * _SIDE):
        for move, (down, right) in enumerate(_MOVES):
            row, column = state // _SIDE + down, state % _SIDE + right
            target = row * _SIDE + column if 0 <= row < _SIDE and 0 <= column < _SIDE else state
            rows += [
                (state, action, target, 1 - slip if action == move else slip / 4, target == 80)
                for action in range(len(_MOVES))
            ]
    return TabularMDP.from_transitions(rows, initial=0, terminal=[80], labels=_LABELS)


class ColourGridWorld(TabularEnv):
    """Reach the goal without touching blue."""

    def __init__(self, render_mode: str | None = None, slip_prob: float = 0.1) -> None:
        super().__init__(_model(probability("slip_prob", slip_prob)), render_mode)


label_fn = _model(0.0)._labelling
cost_fn = LabelCost("blue")
