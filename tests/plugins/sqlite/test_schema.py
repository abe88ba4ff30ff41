"""The tables of `runs.db` match the rows of the interface."""

import sqlite3
from contextlib import closing

import pytest

from skillpin.journal import QuestionRow, RunRow, StepRow
from skillpin_plugins.sqlite import schema

HOW_TO_ADD_A_COLUMN = """
A column is a field at the end of a row in core/skillpin/journal/rows.py, and the same at the end of its table in
plugins/skillpin_plugins/sqlite/schema.py. Journals that exist need it too: see "Adding a column" in docs/formats.md.
"""


@pytest.mark.parametrize(
    ("table", "fields"),
    [("runs", RunRow._fields), ("steps", ("run", *StepRow._fields)), ("questions", QuestionRow._fields)],
)
def test_a_table_has_a_column_for_each_field_of_its_row(tmp_path, table, fields):
    with closing(schema.connect(tmp_path / "runs.db", "normal")) as connection:
        connection.row_factory = sqlite3.Row
        columns = tuple(column["name"] for column in connection.execute(f"PRAGMA table_info({table})"))
    assert columns == fields, HOW_TO_ADD_A_COLUMN
