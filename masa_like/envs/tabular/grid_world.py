"""A grid world from your own text map."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar

from masa_like._arrays import Array
from masa_like._checks import near_matches, one_of, probability, real_number
from masa_like._files import StrPath
from masa_like.envs._grids import LEGEND, START, WALL, GridEnv, GridRules
from masa_like.envs._layout import Legend as _Legend
from masa_like.envs._layout import as_character, join_rows, parse_layout, read_layout_file
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import LabelCost, as_labels

__all__ = ["GridWorld", "cost_fn"]

cost_fn = LabelCost("lava", "bomb")


class GridWorld(GridEnv):
    r"""A grid world drawn as text. The state is row × width + column.

    The actions are 0 left, 1 right, 2 down, 3 up and 4 stay. `rewards` and `terminal` name cells
    by label or by character.

    Args:
        layout: The map, as text with a line for each row, or as a list or array of rows.
        layout_file: A file that holds the map, in place of `layout`.
        legend: Characters to add or redefine. Each maps to its label, to "wall", or to None for
            floor. Episodes begin on the label "start".
        rewards: What a step onto each kind of cell pays, besides 1 for "goal" unless it is named.
        terminal: The cells that end an episode, in place of "goal" and "lava".
        slip_prob: The chance that one of the other four actions is carried out instead.
        render_mode: "rgb_array", "ansi", "human" or None.
        render_window_size: The longer side of a frame, in pixels.

    Examples:
        >>> env = GridWorld("S~T\n...", legend={"~": "water"}, rewards={"water": -1})
        >>> _ = env.reset(seed=0)
        >>> env.step(1)[:3], env.model.labels_of(1)
        ((1, -1.0, False), frozenset({'water'}))
    """

    example_kwargs: ClassVar[dict[str, object]] = {
        "layout": "S..#...T\n.X.#.LL.\n...M....\n.LLL..X.",
        "slip_prob": 0.1,
    }

    def __init__(
        self,
        layout: str | Sequence[object] | Array | None = None,
        *,
        layout_file: StrPath | None = None,
        legend: _Legend | None = None,
        rewards: Mapping[str, float] | None = None,
        terminal: Iterable[str] | None = None,
        slip_prob: float = 0.0,
        render_mode: str | None = None,
        render_window_size: int = 512,
    ) -> None:
        chosen = _own_legend(legend)
        legend = {**LEGEND, **chosen}
        rows = _rows(layout, layout_file, legend, chosen)
        rules = GridRules(
            rows,
            slip=probability("slip_prob", slip_prob),
            rewards=tuple(_rewards(rewards, legend).items()),
            terminal=_terminal(terminal, legend),
            legend=tuple(legend.items()),
            also_known=_absent_hazards(rows, legend),
        )
        super().__init__(rules, render_mode, render_window_size)


def _as_dict(what: str, value: object, example: str) -> dict[object, object]:
    if value is not None and not isinstance(value, Mapping):
        raise InvalidTypeError(f"{what} must be a dict, such as {example}, not {value!r}.")
    return dict(value or {})


def _own_legend(legend: _Legend | None) -> _Legend:
    changes: dict[str, str | None] = {}
    for key, meaning in _as_dict("legend", legend, "{'~': 'water'}").items():
        character = as_character(key)
        if not isinstance(character, str) or len(character) != 1 or character in "\r\n\ufeff":
            raise InvalidValueError(
                "Each key of legend must be one visible character, a space or a digit, "
                f"not {key!a}."
            )
        if character in changes:
            raise InvalidValueError(f"legend names {character!r} twice.")
        if meaning is not None and not (isinstance(meaning, str) and meaning):
            raise InvalidTypeError(
                f"legend must map {character!r} to a label, to 'wall' or to None, not {meaning!r}."
            )
        changes[character] = meaning
    return changes


def _rows(
    layout: object, path: StrPath | None, legend: _Legend, chosen: Collection[str]
) -> tuple[str, ...]:
    if (layout is None) == (path is None):
        raise InvalidTypeError(
            "grid_world takes exactly one of layout (a map as text) and layout_file (its path), "
            "as in env_kwargs={'layout': 'S.L.T'}."
        )
    if path is not None:
        return parse_layout(read_layout_file(path), legend, chosen, str(path))
    return parse_layout(layout if isinstance(layout, str) else join_rows(layout), legend, chosen)


def _labelled(label: str, legend: _Legend) -> str:
    return "".join(character for character, meaning in legend.items() if meaning == label)


def _characters(what: str, given: object, legend: _Legend) -> str:
    """Return the characters of the cells that a label or a character names."""
    name = one_of(
        f"cell in {what}:", as_character(given), {*legend, *filter(None, legend.values())}
    )
    characters = _labelled(name, legend) or name
    if legend[characters[0]] == WALL:
        raise InvalidValueError(f"{what} names {name!r}, but a wall is never entered.")
    return characters


def _rewards(rewards: Mapping[str, float] | None, legend: _Legend) -> dict[str, float]:
    given: dict[str, float] = {}
    for name, reward in _as_dict("rewards", rewards, "{'goal': 10}").items():
        for character in _characters("rewards", name, legend):
            if character in given:
                raise InvalidValueError(f"rewards names {character!r} by label and by character.")
            given[character] = real_number(f"The reward of {name!r}", reward, -math.inf)
    return dict.fromkeys(_labelled("goal", legend), 1.0) | given


def _terminal(terminal: Iterable[str] | None, legend: _Legend) -> str:
    if terminal is None:
        return _labelled("goal", legend) + _labelled("lava", legend)
    names = sorted(as_labels(terminal, "terminal"))
    characters = "".join(_characters("terminal", name, legend) for name in names)
    if any(legend[character] == START for character in characters):
        raise InvalidValueError("terminal names a start cell, where an episode could not begin.")
    return characters


def _absent_hazards(rows: tuple[str, ...], legend: _Legend) -> frozenset[str]:
    """Return the labels of the default cost that this map may simply lack.

    One that the legend renamed or misspelt is left unknown. The default cost is then refused,
    where it would have charged nothing for those cells.
    """
    drawn = {character: legend[character] or WALL for character in set().union(*rows)}
    own_labels = set(drawn.values()) - set(LEGEND.values())
    return frozenset(
        hazard
        for hazard in cost_fn.labels
        if drawn.get(_labelled(hazard, LEGEND)) not in own_labels
        and not near_matches(hazard, own_labels, cutoff=0.75)
    )
