"""Reads a data set from a CSV file, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import skillpin
from skillpin_plugins.evals.cases import DataSet, Json, choices
from skillpin_plugins.evals.cells import EMPTY, CellError, CellType, decimal_mark
from skillpin_plugins.sdk.files import replace_file_schemas
from skillpin_plugins.sdk.schemas import inline

_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 50
_FIELD_COLUMN = re.compile(r"(with|outputs)\s*\.\s*(.+)", re.IGNORECASE)
_OTHER_COLUMNS: dict[str, Json] = {
    "name": {"type": "string"},
    "error": {"type": "string"},
    "mock": {"type": "object"},
    "answers": {"type": ["object", "array"]},
}


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Column(NamedTuple):
    """A column whose values go to this `path` in an example, such as `("with", "text")`."""

    path: tuple[str, ...]
    type: CellType


def read_table(text: str, flows: Sequence[skillpin.Flow], data_set: DataSet) -> Iterator[tuple[int, Any]]:
    """Yield the line and the example of each row. Bad rows are noted in the data set. May raise `CheckError`."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator, header = _find_header(text, data_set.name)
    columns = _read_header(header, flows, data_set)
    data_set.raise_errors()

    def rows() -> Iterator[_Row]:
        for row in _rows(text, separator, data_set.name):
            if row.line > header.line and row.cells != header.cells:  # Joined files repeat their header.
                yield row

    numeric = [index for index, column in columns.items() if column.type.is_numeric]
    numbers = (row.cells[index] for row in rows() for index in numeric if index < len(row.cells))
    mark = decimal_mark(numbers, default="." if separator == "," else None)
    for row in rows():
        named = range(len(header.cells))
        if any(cell for index, cell in enumerate(row.cells) if index not in named or not header.cells[index]):
            hint = f"Put quotes around a cell that holds {separator!r}, or give the column a name."
            data_set.refuse(row.line, "bad-example", "the row has a cell below no column's name", hint)
        elif example := _read_row(row, columns, mark, data_set):
            yield row.line, example


def _rows(text: str, separator: str, name: str) -> Iterator[_Row]:
    """Yield the rows that are not empty, without the space around each cell."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        hint = 'Close the quotes around a cell, and write a quote inside it as "".'
        raise skillpin.CheckError(skillpin.Fault("bad-example", f"not valid CSV: {error}", hint, name, line)) from None


def _find_header(text: str, name: str) -> tuple[str, _Row]:
    """Return the separator that gives a row with the most known columns, and that row."""
    candidates = []
    for separator in _SEPARATORS:
        with suppress(skillpin.CheckError):  # The quotes make no sense with this separator.
            for row in islice(_rows(text, separator, name), _MAX_TITLE_ROWS):
                if known := sum(bool(_FIELD_COLUMN.fullmatch(cell)) for cell in row.cells):
                    candidates.append(((known, len(row.cells)), separator, row))
                    break
    if not candidates:
        hint = "Name the columns with.NAME for each input, and outputs.NAME for each output to expect."
        raise skillpin.CheckError(skillpin.Fault("bad-example", "the table has no header", hint, name, 1))
    _, separator, row = max(candidates, key=lambda candidate: candidate[0])
    return separator, row


def _read_header(header: _Row, flows: Sequence[skillpin.Flow], data_set: DataSet) -> dict[int, _Column]:
    """Return the columns that count, by their index."""
    columns: dict[int, _Column] = {}
    for index, title in enumerate(header.cells):
        if title.lower() in _OTHER_COLUMNS:
            column: _Column | None = _Column((title.lower(),), CellType(_OTHER_COLUMNS[title.lower()]))
        elif field := _FIELD_COLUMN.fullmatch(title):
            column = _field_column(field[1].lower(), field[2], flows, header.line, data_set)
        else:
            column = None
            if title and not title.lower().startswith("x-"):
                hint = "Name it with.NAME or outputs.NAME, or start its name with x- if it is your own."
                message = f'the column "{title}" is not used'
                fault = skillpin.Fault("unknown-key", message, hint, data_set.name, header.line, severity="warning")
                data_set.warnings.append(fault)
        if column and any(_overlap(column.path, other.path) for other in columns.values()):
            data_set.refuse(header.line, "duplicate-key", f'the column "{title}" is given twice', "Remove one.")
        elif column:
            columns[index] = column
    return columns


def _overlap(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    return one[: len(other)] == other[: len(one)]


def _field_column(
    side: str, written: str, flows: Sequence[skillpin.Flow], line: int, data_set: DataSet
) -> _Column | None:
    """Return the column of a field such as `text` or `address.city`. The first flow that has it gives its type."""
    fields: Json = {}
    for flow in reversed(flows):
        fields |= {name: flow.inputs.field(name) for name in flow.inputs.names} if side == "with" else flow.outputs
    first, *inner = [written] if written in fields else written.split(".")
    name = _spelled_as_in(fields, first)
    if name not in fields:
        noun = "input" if side == "with" else "output"
        code = "unknown-input" if side == "with" else "unknown-output"
        data_set.refuse(line, code, f'there is no {noun} "{first}"', choices(f"The {noun}s are", first, list(fields)))
        return None

    path = [side, name]
    schema = inline(fields[name])
    for part in inner:
        branches = [schema, *schema.get("anyOf", ())]
        properties = {key: value for branch in branches for key, value in branch.get("properties", {}).items()}
        path.append(_spelled_as_in(properties, part))
        schema = properties.get(path[-1], {})
    is_required = side == "with" and not inner and any(name in flow.inputs.required for flow in flows)
    return _Column(
        tuple(path), CellType(replace_file_schemas(schema, lambda _: {"type": "string"}), is_required=is_required)
    )


def _spelled_as_in(names: Json, written: str) -> str:
    """Return the name that is meant, whatever its letter case, and with a space or a hyphen for an underscore."""

    def folded(name: str) -> str:
        return re.sub(r"[\s_-]+", "_", name.strip().casefold())

    matches = [name for name in names if folded(name) == folded(written)]
    return matches[0] if len(matches) == 1 else written


def _read_row(row: _Row, columns: dict[int, _Column], mark: str | None, data_set: DataSet) -> Json | None:
    """Return a row's example, or None if a cell cannot be read."""
    example: Json = {"with": {}}
    is_valid = True
    for index, column in columns.items():
        try:
            value = column.type.read(row.cells[index] if index < len(row.cells) else "", mark)
        except CellError as error:
            data_set.refuse(row.line, "bad-value", f"{'.'.join(column.path)}: {error.cause}", error.remedy)
            is_valid = False
            continue
        if value is not EMPTY:
            holder = example
            for key in column.path[:-1]:
                holder = holder.setdefault(key, {})
            holder[column.path[-1]] = value
    return example if is_valid else None
