"""An array's positions from a table, as a spreadsheet, a survey or a script saves one."""

import codecs
import csv
import itertools
import math
import re
from pathlib import Path

MAX_FILE_BYTES = 2**20
METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_WAVELENGTHS = ("wavelengths", "wavelength", "lambda", "λ")
_AXIS = re.compile(r"(?:pos(?:ition)?[\s_]*)?([xyz])(?:[\s_/(\[]+(\w+)[)\]]?)?")
_POLARISATION = re.compile(r"pol(?:ari[sz]ations?)?")
_COMMENT = re.compile(r"\s*((?i:sep)=|#(?!N/A|[A-Z/0]+[!?]|#+[,;\t]))")  # A spreadsheet's errors begin with # too.
_EXPECTED = "expected a row of x, y, z for each element, and perhaps its polarisation"

Position = tuple[float, float, float]
Row = tuple[int, list[str]]  # A line's number and its cells.


def read_positions(path: Path, in_metres: bool) -> tuple[list[Position], list[int] | None]:
    """Return the positions, in metres or in wavelengths, and the polarisations if the table has them."""
    try:
        return _parse(_rows(_text(path)), in_metres)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES} bytes; {_EXPECTED}")
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("it is not text; save the table as CSV")
    return text.replace("−", "-")


def _rows(text: str) -> list[Row]:
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(" \t,;")]
    table = [(number, line) for number, line in lines if not _COMMENT.match(line)]
    if not table:
        raise ValueError(f"it is empty; {_EXPECTED}")
    delimiter = next((mark for mark in "\t;," if mark in table[-1][1].strip()), None)

    def cells(line: str) -> list[str]:
        parts = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if delimiter else line.split()
        return [part.strip() for part in parts]

    # NumPy writes the names of the columns as a comment.
    comments = [(number, cells(line.lstrip(" #"))) for number, line in lines if number < table[0][0]]
    rows = [(number, cells(line)) for number, line in table]
    # A title may stand above the names of the columns.
    untitled = itertools.dropwhile(lambda row: not _is_header(row[1]) and sum(map(bool, row[1])) == 1, rows)
    if (below := list(untitled)) and _is_header(below[0][1]):
        rows = below
    names = [row for row in comments[-1:] if _is_header(row[1]) and not _is_header(rows[0][1])]
    return names + rows


def _is_header(cells: list[str]) -> bool:
    return sum(bool(_AXIS.fullmatch(cell.lower())) for cell in cells) >= min(len(cells), 2)


def _parse(rows: list[Row], in_metres: bool) -> tuple[list[Position], list[int] | None]:
    columns = len(rows[0][1])
    if _is_header(rows[0][1]):
        axes, polarisation = _named_columns(rows[0][1], in_metres)
        rows = rows[1:]
    else:
        axes, polarisation = _plain_columns(rows)
    width = 1 + max(polarisation or 0, *(column for column, _ in axes.values()))
    if len(rows) < 2:
        raise ValueError(f"it places fewer than two elements; {_EXPECTED}")
    positions = []
    for number, cells in rows:
        if len(cells) < width or any(cells[columns:]):  # Decimal commas between commas would give too many.
            raise ValueError(f"line {number} has {len(cells)} values, where the first has {columns}")
        x, y, z = (_number(cells[axes[axis][0]], number) * axes[axis][1] if axis in axes else 0.0 for axis in "xyz")
        positions.append((x, y, z))
    if polarisation is None:
        return positions, None
    labels = [cells[polarisation].upper() for _, cells in rows]
    kinds = list(dict.fromkeys(labels))
    if len(kinds) > 2:
        raise ValueError(f"an array has one or two polarisations, but column {polarisation + 1} holds {len(kinds)}")
    return positions, [kinds.index(label) for label in labels]


def _plain_columns(rows: list[Row]) -> tuple[dict[str, tuple[int, float]], int | None]:
    """Without names, two columns could be a level array or an upright one, and more could hold anything."""
    widths = {max(place for place, cell in enumerate(cells, 1) if cell or place == 1) for _, cells in rows}
    if widths not in ({3}, {4}):
        raise ValueError(f"{_EXPECTED}; name any other columns in a first row, such as y,z for an upright panel")
    if widths == {4} and len({cells[3] for _, cells in rows}) > 2:
        raise ValueError("its fourth column is not a polarisation; name the columns in a first row, such as n,x,y,z")
    if _may_be_numbered(rows):
        names = "n,x,y,z" if widths == {4} else "n,x,y or x,y,z"
        raise ValueError(f"its first column may number the rows; name the columns in a first row, such as {names}")
    return {axis: (column, 1.0) for column, axis in enumerate("xyz")}, 3 if widths == {4} else None


def _may_be_numbered(rows: list[Row]) -> bool:
    """Whether the first column counts from 0 or 1, in any order, and the others could place the elements alone."""
    firsts = sorted(_number(cells[0], line) for line, cells in rows)
    counts = any(firsts == list(range(start, start + len(rows))) for start in (0, 1))
    return counts and len({tuple(cells[1:]) for _, cells in rows}) > 1


def _named_columns(names: list[str], in_metres: bool) -> tuple[dict[str, tuple[int, float]], int | None]:
    """Return each axis's column and scale, and the column of the polarisations. An axis that is left out is 0."""
    axes: dict[str, tuple[int, float]] = {}
    polarisation = None
    for column, name in enumerate(name.lower() for name in names):
        if _POLARISATION.fullmatch(name):
            polarisation = column
        elif match := _AXIS.fullmatch(name):
            axis, unit = match.groups()
            if axis in axes:
                raise ValueError(f"two columns are named {axis}")
            if unit and unit not in (METRES_PER_UNIT if in_metres else _WAVELENGTHS):
                cure = "positions_m takes m, cm or mm, and positions_wavelengths takes wavelengths"
                raise ValueError(f"column {name!a:.40} is not in {'metres' if in_metres else 'wavelengths'}; {cure}")
            axes[axis] = column, METRES_PER_UNIT.get(unit, 1.0)
    return axes, polarisation


def _number(cell: str, line: int) -> float:
    try:
        value = float(cell.replace(",", "."))  # A comma that is left inside a cell marks decimals.
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"line {line}: expected a number, got {cell!a:.40}; columns are named x, y and z")
    return value
