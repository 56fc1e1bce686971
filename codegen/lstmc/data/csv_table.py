"""Reads the numbers of a CSV file, with a row for each time step. What is ambiguous is refused."""

import csv
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lstmc.graph import Array, refusal

# How spreadsheets, R, pandas and loggers write a sample that they lack.
_MISSING = re.compile(r"|<?NA>?|#?N/A|#[A-Z/0]+[!?]|null|none|[-?]+", re.IGNORECASE)
# Digits and no word, as in 1 234, 1,234.5 or 12%: a sample, and no column's name.
_NUMERAL = re.compile(r"\W*\d[\W\d]*(e\W?\d+)?", re.IGNORECASE)
_INTEGER = re.compile(r"[+-]?\d+")
_PERHAPS_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class _Row:
    """A blank line has no cells."""

    line: int
    cells: list[str]

    @property
    def is_missing(self) -> bool:
        return all(_MISSING.fullmatch(cell) for cell in self.cells)


def read_table(path: Path) -> Array:
    """[rows, columns]. Titles and headers are the lines before the data that hold no number."""
    # Python's own csv module ends lines with \r\r\n on Windows, unless it is told not to.
    lines = re.split(r"\r*\n|\r", path.read_bytes().decode("utf-8-sig", "replace"))
    last = next((line for line in reversed(lines) if line.strip()), "")
    delimiter = next((mark for mark in ";\t" if mark in last), ",")
    header, rows = _header_and_data(_rows(lines, delimiter))
    for row in rows:
        _check_cells(row, columns=len(rows[0].cells))
    if header is None:
        _check_first_row_is_data(rows)
    elif len(header.cells) == 1 and _any_number(header.cells[0].split()):
        message = f"line {header.line}, {header.cells[0]!r:.40}, is read as a header, not a sample"
        warnings.warn(message, stacklevel=2)
    _check_decimal_mark(rows, delimiter)
    return np.array([[_number(cell) for cell in row.cells] for row in rows])


def _rows(lines: list[str], delimiter: str) -> list[_Row]:
    reader, rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), []
    try:
        for written in reader:
            cells = [cell.strip() for cell in written]
            if not lines[reader.line_num - 1].strip(" "):
                cells = []
            elif len(cells) > 1 and not cells[-1]:
                # Loggers end each line with a delimiter.
                cells.pop()
            rows.append(_Row(reader.line_num, cells))
    except csv.Error as error:
        raise refusal(f"not a CSV file: {error}") from None
    return rows


def _header_and_data(rows: list[_Row]) -> tuple[_Row | None, list[_Row]]:
    """The line that names the columns, if one does, and every row that stands for a time step."""
    first = next((index for index, row in enumerate(rows) if _any_number(row.cells)), None)
    if first is None:
        remedy = "Save it as UTF-8, with commas, semicolons or tabs between the columns."
        raise refusal("found no line of numbers", remedy)
    columns, start = len(rows[first].cells), first
    while start and _is_step(rows[start - 1], columns):
        start -= 1
    end = max(index for index, row in enumerate(rows) if any(row.cells)) + 1
    if empty := [row for row in rows[end:] if row.cells]:
        message = f"the rows from line {empty[0].line} on are empty, and are left out"
        warnings.warn(message, stacklevel=2)
    has_header = start > 0 and len(rows[start - 1].cells) == columns
    # Only in a single column can a blank line be a missing sample.
    data = [row for row in rows[start:end] if row.cells or columns == 1]
    return rows[start - 1] if has_header else None, data


def _is_step(row: _Row, columns: int) -> bool:
    """Whether a line without a number, just above the data, may be part of it."""
    if not any(row.cells):
        return True
    are_samples = all(_MISSING.fullmatch(c) or _NUMERAL.fullmatch(c) for c in row.cells)
    return are_samples and len(row.cells) == columns


def _check_cells(row: _Row, columns: int) -> None:
    if row.is_missing:
        raise refusal(
            f"line {row.line} has no sample, and leaving it out would shift all that follow",
            "Fill in its values or, if it is no time step, remove the line.",
        )
    if wrong := [cell for cell in row.cells if _number(cell) is None]:
        raise refusal(
            f"line {row.line}: expected only numbers, found {wrong[0]!r:.40}",
            "Keep only the model's columns, with a plain number in every cell.",
        )
    if len(row.cells) != columns:
        raise refusal(f"line {row.line}: expected {columns} columns, found {len(row.cells)}")


def _check_first_row_is_data(rows: list[_Row]) -> None:
    """pandas numbers the columns that have no names from 0, and people do so from 1."""
    first, *others = rows
    columns = len(first.cells)
    from_zero = first.cells == [str(number) for number in range(columns)]
    from_one = first.cells == [str(number + 1) for number in range(columns)]
    stands_out = others and not any(_INTEGER.fullmatch(c) for row in others for c in row.cells)
    if from_zero or (from_one and stands_out and columns > 1):
        raise refusal(
            f"line {first.line} counts the columns from {first.cells[0]}, "
            "and may be a header or data",
            "Remove it or, if it is data, put a line with the columns' names above it.",
        )


def _check_decimal_mark(rows: list[_Row], delimiter: str) -> None:
    """A file has one decimal mark, and something in it must show that it groups no thousands."""
    cells = [(row.line, cell) for row in rows for cell in row.cells]
    points = [(line, cell) for line, cell in cells if "." in cell]
    commas = [(line, cell) for line, cell in cells if "," in cell]
    if points and commas:
        raise refusal(
            f"found both {points[0][1]!r} on line {points[0][0]} and {commas[0][1]!r} on line "
            f"{commas[0][0]}, so one of the marks may group thousands",
            "Save it with one decimal mark, and no grouping.",
        )
    marked = points or commas
    if not marked or not all(_PERHAPS_GROUPED.fullmatch(cell) for _, cell in marked):
        return
    among_integers = len(marked) < len(cells)
    if points:
        # Where commas part the columns, a point is the decimal mark.
        is_ambiguous = among_integers and (delimiter != "," or len(rows[0].cells) == 1)
    else:
        is_ambiguous = among_integers or delimiter != ";"
    if is_ambiguous:
        line, cell = marked[0]
        raise refusal(
            f"line {line}: the mark in {cell!r} may group thousands, or start the decimals",
            f"Save it with no grouping or, if these are decimals, write this one as {cell}0.",
        )


def _any_number(texts: list[str]) -> bool:
    return any(_number(text) is not None for text in texts)


def _number(cell: str) -> float | None:
    """A comma within a cell is a decimal one."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
