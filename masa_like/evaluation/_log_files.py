"""Reading a log from a CSV or Parquet file."""

import csv
import warnings
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from masa_like._files import StrPath
from masa_like._imports import require
from masa_like.errors import FileFormatError

EPISODE = "episode"
_MOST_TITLE_ROWS = 50
_SEPARATORS = ",;\t|"


def read_file(path: StrPath) -> tuple[Any, str]:
    """Return a data frame whose index is each row's number in the file, and its decimal mark."""
    pandas, file = require("pandas", "logs"), Path(path).expanduser()
    if file.suffix.lower() in (".parquet", ".pq"):
        require("pyarrow", "logs")
        try:
            frame = pandas.read_parquet(file)
        except ValueError as error:
            raise FileFormatError(f"{path} is not a Parquet file: {error}") from error
        frame = with_named_index(frame)
        return frame.set_axis(range(1, len(frame) + 1)), "."
    try:
        with file.open(encoding="utf-8-sig") as text, warnings.catch_warnings():
            # pandas goes on from the header, as its own count of rows to skip may differ.
            lines, separator, names = _read_header(text, file)
            decimal = "," if separator == ";" else "."
            # pandas would drop the cells that the header has no name for.
            warnings.simplefilter("error", pandas.errors.ParserWarning)
            frame = pandas.read_csv(
                text,
                sep=separator,
                decimal=decimal,
                names=range(len(names)),
                index_col=False,
                dtype={[name.lower() for name in names].index(EPISODE): str},
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                float_precision="round_trip",
                low_memory=False,
            )
    except UnicodeDecodeError as error:
        raise FileFormatError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (csv.Error, pandas.errors.ParserError, pandas.errors.ParserWarning) as error:
        raise FileFormatError(
            f"{path} has a row that does not fit its header: {str(error).strip()} If numbers have "
            "decimal commas, separate the cells by semicolons."
        ) from error
    frame.index += lines + 1
    return frame.set_axis(names, axis=1).dropna(how="all"), decimal


def with_named_index(frame: Any) -> Any:
    """Make columns of an index that has names, such as episode and step."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _read_header(text: TextIO, file: Path) -> tuple[int, str, list[str]]:
    """Read to the header's end. Return how many lines that took, its separator, and its names."""
    top, found = list(islice(text, _MOST_TITLE_ROWS)), []
    for separator in _SEPARATORS:
        rows = csv.reader(top, delimiter=separator, skipinitialspace=True)
        for cells in rows:
            names = [cell.strip() for cell in cells]
            if sum(map(bool, names)) > 1 and EPISODE in map(str.lower, names):
                found.append((rows.line_num, separator, names))
                break
    if found:
        header = min(found, key=lambda each: each[0])
        text.seek(0)
        for _ in range(header[0]):
            text.readline()
        return header
    raise FileFormatError(
        f"{file} has no header with a column {EPISODE!r} in its first {_MOST_TITLE_ROWS} lines. "
        "A log needs that column, and commas, semicolons or tabs between its cells."
    )
