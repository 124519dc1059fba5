"""What the renderer needs to know of a map."""

from typing import NamedTuple


class Board(NamedTuple):
    """The part of a picture that never changes: the map, and what its characters mean."""

    rows: tuple[str, ...]
    legend: tuple[tuple[str, str | None], ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])


class Piece(NamedTuple):
    """Something drawn over a cell: as a shape in a frame, and as a character in text."""

    row: int
    column: int
    shape: str
    character: str
