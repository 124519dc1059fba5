"""The one renderer of all maps."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from masa_like.envs._board import Board, Piece
from masa_like.envs._drawing.glyphs import cell_fill, cell_glyph, glyph
from masa_like.envs._drawing.style import Frame, frame_shape

_SMALLEST_RULED_CELL = 8
_SMALLEST_PIECE = 1 / 25  # Of the frame, so that the agent can be found on a large map.


def draw_frame(board: Board, pieces: Iterable[Piece], size: int) -> Frame:
    """Return a new array with the pieces over the board, in their order."""
    image = _background(board, size).copy()
    n_rows, n_columns = board.shape
    side = max(size // max(board.shape), round(size * _SMALLEST_PIECE), 1)
    for row, column, shape, _ in pieces:
        left = round((column + 0.5) * image.width / n_columns - side / 2)
        top = round((row + 0.5) * image.height / n_rows - side / 2)
        picture = glyph(shape, side)
        image.paste(picture, (left, top), picture)
    return np.array(image)


@lru_cache(maxsize=16)
def _background(board: Board, size: int) -> Image.Image:
    return draw_board(board, cell_fills(board), size)


def cell_fills(board: Board) -> NDArray[np.uint8]:
    """Return the colour of each cell, by row and column."""
    fills = [ImageColor.getrgb(cell_fill(*kind)) for kind in board.legend]
    return np.array(fills, np.uint8)[_kinds(board)]


def draw_board(board: Board, fills: NDArray[np.uint8], size: int) -> Image.Image:
    """Draw each cell's shape over its fill. Every pixel looks up its cell, so no cell is looped."""
    height, width = frame_shape(size, *board.shape)
    (rows, down), (columns, right) = map(_cells_along, board.shape, (height, width))
    cells = np.ix_(rows, columns)
    side = int(max(down.max(), right.max())) + 1
    shapes = np.stack([np.asarray(cell_glyph(*kind, side)) for kind in board.legend])
    pixels = fills[cells]
    if side >= _SMALLEST_RULED_CELL:
        ruled = (down == 0)[:, None] | (right == 0)
        pixels[ruled] -= pixels[ruled] // 8
    image = Image.fromarray(pixels)
    overlay = Image.fromarray(shapes[_kinds(board)[cells], down[:, None], right])
    image.paste(overlay, mask=overlay)
    return image


def _kinds(board: Board) -> NDArray[np.intp]:
    """Return each cell's index into the legend."""
    index = {character: number for number, (character, _) in enumerate(board.legend)}
    return np.fromiter(map(index.__getitem__, "".join(board.rows)), np.intp).reshape(board.shape)


def _cells_along(n_cells: int, n_pixels: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return, for each pixel along an axis, its cell and its distance from that cell's edge."""
    pixels = np.arange(n_pixels)
    cells = (2 * pixels + 1) * n_cells // (2 * n_pixels)
    return cells, pixels - np.searchsorted(cells, cells)
