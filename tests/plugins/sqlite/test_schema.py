"""The tables of `runs.db` match the rows of the interface."""

import zipfile
from contextlib import closing

import pytest

from promises.stored import FIXTURES
from skillpin.journal import JournalError, QuestionRow, RunRow, StepRow
from skillpin_plugins.sqlite import schema

HOW_TO_ADD_A_COLUMN = """
A column is a field at the end of a row in core/skillpin/journal/rows.py, and the same at the end of its table in
plugins/skillpin_plugins/sqlite/schema.py. Journals that exist need it too: see "Adding a column" in docs/formats.md.
"""


def columns_of(connection):
    tables = ("runs", "steps", "questions")
    return {table: tuple(row[1] for row in connection.execute(f"PRAGMA table_info({table})")) for table in tables}


ROWS = {"runs": RunRow._fields, "steps": ("run", *StepRow._fields), "questions": QuestionRow._fields}
OPENERS = {"writable": lambda path: schema.connect(path, "normal"), "read-only": schema.connect_read_only}


def test_a_new_table_has_a_column_for_each_field_of_its_row(tmp_path):
    with closing(schema.connect(tmp_path / "runs.db", "normal")) as connection:
        assert columns_of(connection) == ROWS, HOW_TO_ADD_A_COLUMN


@pytest.mark.parametrize("disk", OPENERS)
@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*.zip")), ids=lambda path: path.stem)
def test_so_has_the_table_of_each_earlier_release(tmp_path, fixture, disk):
    with zipfile.ZipFile(fixture) as archive:
        archive.extractall(tmp_path)
    with closing(OPENERS[disk](next(tmp_path.rglob("runs.db")))) as connection:
        assert columns_of(connection) == ROWS, HOW_TO_ADD_A_COLUMN


@pytest.mark.parametrize("disk", OPENERS)
def test_a_newer_format_is_refused(tmp_path, disk):
    with closing(schema.connect(tmp_path / "runs.db", "normal")) as connection:
        connection.execute(f"PRAGMA user_version = {schema.FORMAT + 1}")
    with pytest.raises(JournalError) as refused:
        OPENERS[disk](tmp_path / "runs.db")
    assert refused.value.faults[0].code == "newer-format"
