"""Environments that are drawn as a map."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from masa_like._checks import flag, real_number
from masa_like.envs._board import Board, Piece
from masa_like.envs._tabular_env import TabularEnv
from masa_like.errors import InvalidTypeError, InvalidValueError

if TYPE_CHECKING:
    from PIL.Image import Image


class MapEnv(TabularEnv, ABC):
    """A `TabularEnv` whose picture is a fixed board with pieces on it."""

    _board: Board

    @abstractmethod
    def _pieces(self) -> list[Piece]:
        """Return what is on the board in the current state, lowest first."""

    def draw_values(
        self,
        values: ArrayLike,
        *,
        title: str = "",
        limits: tuple[float, float] | None = None,
        log: bool = False,
    ) -> "Image":
        """Draw a value per cell over the map, with a colour bar and a key to the shapes.

        Args:
            values: One number per cell, flat or by row and column. NaN leaves a cell grey.
            title: A line above the map.
            limits: The ends of the colour bar; by default, the least and the greatest value.
            log: Whether the colours follow the logarithm. Zero then takes the lowest colour.

        Returns:
            A Pillow image, which a notebook shows and `.save(path)` writes.

        Examples:
            >>> from masa_like import make_env
            >>> make_env("colour_grid_world").unwrapped.draw_values(range(81), title="State").mode
            'RGB'
        """
        from masa_like.envs._drawing.heat_map import draw_heat_map

        if limits is not None:
            limits = _checked_limits(limits, flag("log", log))
        by_cell = _by_cell(values, self._board.shape)
        return draw_heat_map(self._board, by_cell, title, limits, log, self.render_window_size)

    def _frame(self) -> NDArray[np.uint8]:
        from masa_like.envs._drawing.grid import draw_frame

        return draw_frame(self._board, self._pieces(), self.render_window_size)

    def _text(self) -> str:
        rows = list(self._board.rows)
        for row, column, _, character in self._pieces():
            rows[row] = rows[row][:column] + character + rows[row][column + 1 :]
        return "\n".join([*rows, super()._text()])


def _by_cell(values: ArrayLike, shape: tuple[int, int]) -> NDArray[np.float64]:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidTypeError(f"values must be an array of numbers: {error}") from error
    if numbers.shape not in (shape, (math.prod(shape),)):
        raise InvalidValueError(
            f"values must hold one number per cell, in the shape {shape} or ({math.prod(shape)},), "
            f"not {numbers.shape}. Where a cell has several states, choose or combine them first."
        )
    return numbers.reshape(shape)


def _checked_limits(limits: tuple[float, float], log: bool) -> tuple[float, float]:
    if np.shape(limits) != (2,):
        raise InvalidTypeError(f"limits must be a pair (low, high), not {limits!r}.")
    low, high = (real_number("Each of limits", end, -math.inf) for end in limits)
    if low >= high or (log and low <= 0):
        raise InvalidValueError(f"limits must rise, and with log=True be above 0, not {limits!r}.")
    return low, high
