"""The SQL of each operation of the journal. The columns are named by the fields of the rows."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from functools import cache
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import Any

from skillpin.journal import BlockRow, Journal, JournalError, MessageRow, QuestionRow, RunRow, StateFolder, StepRow
from skillpin_plugins.sqlite.blocks import read_blocks, rowids_of
from skillpin_plugins.sqlite.database import Database, Row


def _placeholders(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def _columns(fields: Sequence[str], *, values: bool = True) -> str:
    """Return a list of columns. Without `values`, NULL stands for the inputs and the outputs."""
    left_out = () if values else ("inputs", "outputs")
    return ", ".join("NULL" if name in left_out else name for name in fields)


_RUN = _columns(RunRow._fields)
_RUN_WITHOUT_VALUES = _columns(RunRow._fields, values=False)
_STEP = _columns(StepRow._fields)
_STEP_WITHOUT_VALUES = _columns(StepRow._fields, values=False)
_QUESTION = _columns(QuestionRow._fields)

_ADD_RUN = f"INSERT INTO runs ({_RUN}) VALUES ({_placeholders(RunRow._fields)}) ON CONFLICT (id) DO NOTHING"
_PUT_STEP = f"INSERT OR REPLACE INTO steps (run, {_STEP}) VALUES (?, {_placeholders(StepRow._fields)})"
# Python takes ten times as long to bind a None as a text. So the usual step, which has three, has its own statement.
_PLAIN_STEP = [name for name in StepRow._fields if name not in ("error", "warnings", "state")]
_PUT_PLAIN_STEP = (
    f"INSERT OR REPLACE INTO steps (run, {_columns(_PLAIN_STEP)}) VALUES (?, {_placeholders(_PLAIN_STEP)})"
)
_plain_values = itemgetter(*map(StepRow._fields.index, _PLAIN_STEP))
_PUT_QUESTION = f"INSERT OR REPLACE INTO questions ({_QUESTION}) VALUES ({_placeholders(QuestionRow._fields)})"

# The steps of run ?1 whose paths start with ?2, as a range of the key. char(1114111) is the last code point.
_UNDER_PREFIX = "run = ?1 AND path >= ?2 AND path < ?2 || char(1114111)"
_REST_OF_PATH = "substr(path, length(?2) + 1)"
_ITEMS = f"{_UNDER_PREFIX} AND NOT instr({_REST_OF_PATH}, '.')"

# Each name in turn, by the index: DISTINCT would read all of it.
_FLOWS = """
WITH RECURSIVE names(name) AS (
    SELECT min(flow) FROM runs
    UNION ALL SELECT (SELECT min(flow) FROM runs WHERE flow > name) FROM names WHERE name NOTNULL
) SELECT name FROM names WHERE name NOTNULL
"""
# The rowids between which lie the runs after ?1 and before ?2.
_BOUNDS = """
SELECT CASE WHEN ?1 ISNULL THEN 0 ELSE (SELECT rowid FROM runs WHERE id = ?1) END,
       CASE WHEN ?2 ISNULL THEN (SELECT max(rowid) + 1 FROM runs) ELSE (SELECT rowid FROM runs WHERE id = ?2) END
"""
_FIRST_RUNS = "SELECT rowid, program FROM runs WHERE flow = ? AND rowid >= ? AND rowid < ? ORDER BY rowid"
_LAST_RUNS = "SELECT rowid, program FROM runs WHERE flow = ? AND rowid > ? AND rowid < ? ORDER BY rowid DESC"
_RUN_BY_ROWID = f"SELECT {_RUN_WITHOUT_VALUES} FROM runs WHERE rowid = ?"
_RESUMABLE_PROGRAMS = """
SELECT content FROM programs
WHERE hash IN (SELECT program FROM runs WHERE status != 'succeeded' AND status != 'cancelled')
"""
_VERDICTS = """
SELECT content FROM verdicts
WHERE (?1 ISNULL OR uses = ?1 OR instr(uses, ?1 || '@') = 1) AND (?2 ISNULL OR run = ?2)
ORDER BY rowid
"""
_MESSAGES = """
SELECT position, at, content FROM messages
WHERE topic = ?1 AND position > coalesce((SELECT position FROM readers WHERE topic = ?1 AND name = ?2), 0)
ORDER BY position LIMIT ?3
"""
# Only the words about 'succeeded' let SQLite use the index `runs_by_status`.
_DUE_RUNS = """
SELECT id FROM runs WHERE status = 'paused' AND status != 'succeeded' AND owner IS NOT 'engine'
AND json_extract(state, '$.wakes') <= ? ORDER BY +rowid
"""
_ACKNOWLEDGE = """
INSERT INTO readers VALUES (?, ?, ?)
ON CONFLICT (topic, name) DO UPDATE SET position = max(position, excluded.position)
"""


class SQLiteJournal(Journal):
    """The journal in `runs.db`, which the processes of one machine share. The first write creates the file."""

    def __init__(self, state_folder: StateFolder) -> None:
        self._database = Database(state_folder)

    def transaction(self) -> AbstractContextManager[object]:
        """Hold the file's write lock for a block."""
        return self._database.transaction()

    def configure(self, *, durability: str, on_loss: Callable[[JournalError], None]) -> None:
        """Take the project's options."""
        self._database.configure(durability, on_loss)

    def exists(self) -> bool:
        """Return whether the file exists."""
        return self._database.exists()

    def prune(self, before: float) -> None:
        """Delete old messages and unused programs, and shrink the file if much of it is free."""
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM messages WHERE at < ?", (before,))
            connection.execute("DELETE FROM programs WHERE hash NOT IN (SELECT program FROM runs)")
            (free_pages,) = connection.execute("PRAGMA freelist_count").fetchone()
            (pages,) = connection.execute("PRAGMA page_count").fetchone()
            is_in_use = connection.execute("SELECT 1 FROM runs WHERE status = 'running' LIMIT 1").fetchall()
        # Free pages are used again in any case. Giving them back locks the journal, so it waits for an idle moment.
        if free_pages > pages / 4 and not is_in_use:
            self._database.compact()

    def close(self) -> None:
        """Close the file."""
        self._database.close()

    def add_run(self, run: RunRow) -> bool:
        """Add a run, unless its id is taken."""
        return bool(self._database.write(_ADD_RUN, run))

    def get_run(self, run_id: str) -> RunRow | None:
        """Return a run."""
        rows = self._database.select(f"SELECT {_RUN} FROM runs WHERE id = ?", run_id)
        return RunRow._make(rows[0]) if rows else None

    def update_run(self, run_id: str, /, **fields: Any) -> None:
        """Set some fields of a run."""
        self._database.write(_update_run_statement(*fields), (*fields.values(), run_id))

    def delete_run(self, run_id: str) -> None:
        """Delete a run and what belongs to it."""
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM runs WHERE id = ?", (run_id,))
            for table in ("steps", "blobs", "questions"):
                connection.execute(f"DELETE FROM {table} WHERE run = ?", (run_id,))

    def list_runs(
        self,
        limit: int,
        *,
        flows: Collection[str] | None = None,
        statuses: Collection[str] | None = None,
        before: str | None = None,
    ) -> list[RunRow]:
        """Return runs, the last added first.

        An index is in the order of the runs only within one flow and one status. So each pair gets a query of its
        own, and those are merged as far as they are needed.
        """
        if flows is None and statuses is not None and any(status != "succeeded" for status in statuses):
            flows = self.list_flows()
        each_flow: Collection[str | None] = [None] if flows is None else flows
        each_status: Collection[str | None] = [None] if statuses is None else statuses

        def fetch(connection: sqlite3.Connection) -> list[Row]:
            cursors = [_select_runs(connection, flow, status, before) for flow in each_flow for status in each_status]
            try:
                return list(islice(merge(*cursors, key=lambda row: -row[0]), limit))
            finally:
                for cursor in cursors:  # An unfinished one would hold its read transaction open.
                    cursor.close()

        return [RunRow._make(row[1:]) for row in self._database.read(fetch)]

    def get_middle_run(
        self, flows: Collection[str], *, programs: Collection[str] | None, after: str | None, before: str | None
    ) -> RunRow | None:
        """Return the run that is nearest to the middle rowid between two runs. The index finds it in each flow."""

        def fetch(connection: sqlite3.Connection) -> list[Row]:
            low, high = connection.execute(_BOUNDS, (after, before)).fetchone()
            if low is None or high is None:
                return []
            middle = (low + high + 1) // 2
            for query, start, end in ((_FIRST_RUNS, middle, high), (_LAST_RUNS, low, middle)):
                found = (_first_match(connection, query, (flow, start, end), programs) for flow in flows)
                if nearest := min(filter(None, found), key=lambda row: abs(row[0] - middle), default=None):
                    return connection.execute(_RUN_BY_ROWID, nearest[:1]).fetchall()
            return []

        rows = self._database.read(fetch)
        return RunRow._make(rows[0]) if rows else None

    def list_due_runs(self, now: float) -> list[str]:
        """Return the ids of the paused runs whose time has come."""
        return [run_id for (run_id,) in self._database.select(_DUE_RUNS, now)]

    def list_blocks(self, limit: int, *, before: int | None = None) -> list[BlockRow]:
        """Return blocks, the last first."""
        return self._database.read(lambda connection: read_blocks(connection, limit, before))

    def list_block(self, number: int) -> list[RunRow]:
        """Return the runs of a block."""
        query = f"SELECT {_RUN_WITHOUT_VALUES} FROM runs WHERE rowid >= ? AND rowid < ?"
        return list(map(RunRow._make, self._database.select(query, *rowids_of(number))))

    def list_flows(self) -> list[str]:
        """Return the names of the flows that have runs."""
        return [name for (name,) in self._database.select(_FLOWS)]

    def list_ended_runs(self, statuses: Collection[str], before: float) -> list[str]:
        """Return the ids of the runs that ended before that time."""
        query = f"SELECT id FROM runs WHERE status IN ({_placeholders(statuses)}) AND ended < ? ORDER BY rowid"
        return [run_id for (run_id,) in self._database.select(query, *statuses, before)]

    def add_program(self, program_hash: str, content: str) -> None:
        """Add a program."""
        self._database.write("INSERT OR IGNORE INTO programs VALUES (?, ?)", (program_hash, content))

    def get_program(self, program_hash: str) -> str | None:
        """Return a program."""
        rows = self._database.select("SELECT content FROM programs WHERE hash = ?", program_hash)
        return rows[0][0] if rows else None

    def find_programs(self, text: str) -> dict[str, str]:
        """Return the programs that contain a text."""
        return dict(self._database.select("SELECT hash, content FROM programs WHERE instr(content, ?)", text))

    def list_resumable_programs(self) -> list[str]:
        """Return the programs of the runs that can be resumed."""
        return [content for (content,) in self._database.select(_RESUMABLE_PROGRAMS)]

    def put_steps(self, run_id: str, steps: Sequence[StepRow]) -> None:
        """Add or replace steps."""
        if all(map(_is_plain, steps)):
            statement, rows = _PUT_PLAIN_STEP, [(run_id, *_plain_values(step)) for step in steps]
        else:
            statement, rows = _PUT_STEP, [(run_id, *step) for step in steps]
        if len(rows) == 1:
            self._database.write(statement, rows[0], confirm=False)  # The end of the run confirms it.
            return
        with self._database.transaction() as connection:
            connection.executemany(statement, rows)

    def get_step(self, run_id: str, path: str) -> StepRow | None:
        """Return a step."""
        rows = self._database.select(f"SELECT {_STEP} FROM steps WHERE run = ? AND path = ?", run_id, path)
        return StepRow._make(rows[0]) if rows else None

    def list_steps(self, run_id: str, prefix: str = "", *, stop_at: str = "", values: bool = True) -> list[StepRow]:
        """Return the steps under a prefix."""
        columns = _STEP if values else _STEP_WITHOUT_VALUES
        exclusions = f" AND NOT instr({_REST_OF_PATH}, ?)" * len(stop_at)
        query = f"SELECT {columns} FROM steps WHERE {_UNDER_PREFIX}{exclusions} ORDER BY path"
        return list(map(StepRow._make, self._database.select(query, run_id, prefix, *stop_at)))

    def list_states(self, run_id: str, containing: str) -> list[str]:
        """Return the states in which a text occurs."""
        query = "SELECT state FROM steps WHERE run = ? AND instr(state, ?) ORDER BY path"
        return [state for (state,) in self._database.select(query, run_id, containing)]

    def list_items(self, run_id: str, loop: str, *, status: str | None, limit: int, offset: int) -> list[StepRow]:
        """Return a page of a loop's items."""
        query = (
            f"SELECT {_STEP_WITHOUT_VALUES} FROM steps WHERE {_ITEMS} AND (?3 ISNULL OR status = ?3) "
            "ORDER BY length(path), path LIMIT ?4 OFFSET ?5"
        )
        parameters = run_id, f"{loop}[", status, limit, offset
        return list(map(StepRow._make, self._database.select(query, *parameters)))

    def count_items(self, run_id: str, loop: str) -> dict[str, int]:
        """Count a loop's items by status."""
        query = f"SELECT status, count(*) FROM steps WHERE {_ITEMS} GROUP BY status ORDER BY min(path)"
        return dict(self._database.select(query, run_id, f"{loop}["))

    def replace_step_status(self, run_id: str, old: Collection[str], new: str) -> None:
        """Change the status of some steps."""
        statement = f"UPDATE steps SET status = ? WHERE run = ? AND status IN ({_placeholders(old)})"
        self._database.write(statement, (new, run_id, *old))

    def add_blobs(self, run_id: str, blobs: Mapping[str, bytes]) -> None:
        """Add blobs."""
        with self._database.transaction() as connection:
            for blob_hash, content in blobs.items():
                key = run_id, blob_hash
                # Not INSERT OR IGNORE, for which SQLite would copy the content even when it has it.
                if not connection.execute("SELECT 1 FROM blobs WHERE run = ? AND hash = ?", key).fetchone():
                    connection.execute("INSERT INTO blobs VALUES (?, ?, ?)", (*key, content))

    def get_blob(self, run_id: str, blob_hash: str) -> bytes | None:
        """Return a blob."""
        rows = self._database.select("SELECT content FROM blobs WHERE run = ? AND hash = ?", run_id, blob_hash)
        return rows[0][0] if rows else None

    def delete_blobs(self, run_id: str, *, keep: Collection[str]) -> None:
        """Delete all but some of a run's blobs."""
        with self._database.transaction() as connection:
            stored = connection.execute("SELECT hash FROM blobs WHERE run = ?", (run_id,)).fetchall()
            unwanted = [(run_id, blob_hash) for (blob_hash,) in stored if blob_hash not in keep]
            connection.executemany("DELETE FROM blobs WHERE run = ? AND hash = ?", unwanted)

    def put_question(self, question: QuestionRow) -> None:
        """Add or replace a question."""
        self._database.write(_PUT_QUESTION, question)

    def get_question(self, run_id: str, key: str) -> QuestionRow | None:
        """Return a question."""
        rows = self._database.select(f"SELECT {_QUESTION} FROM questions WHERE run = ? AND key = ?", run_id, key)
        return QuestionRow._make(rows[0]) if rows else None

    def list_questions(self, run_id: str) -> list[QuestionRow]:
        """Return a run's questions."""
        query = f"SELECT {_QUESTION} FROM questions WHERE run = ? ORDER BY key"
        return list(map(QuestionRow._make, self._database.select(query, run_id)))

    def count_answers(self, run_id: str) -> int:
        """Count a run's answered questions."""
        rows = self._database.select("SELECT count(answered) FROM questions WHERE run = ?", run_id)
        return rows[0][0] if rows else 0

    def delete_questions(self, run_id: str, keys: Iterable[str]) -> None:
        """Delete some questions."""
        with self._database.transaction() as connection:
            connection.executemany("DELETE FROM questions WHERE run = ? AND key = ?", [(run_id, key) for key in keys])

    def add_verdict(self, run_id: str, uses: str, content: str) -> None:
        """Add a verdict."""
        self._database.write("INSERT INTO verdicts VALUES (?, ?, ?)", (run_id, uses, content))

    def list_verdicts(self, *, pin: str | None = None, run_id: str | None = None) -> list[str]:
        """Return verdicts, oldest first."""
        return [content for (content,) in self._database.select(_VERDICTS, pin, run_id)]

    def add_message(self, topic: str, key: str, at: float, content: str) -> None:
        """Add a message, unless its key is taken."""
        self._database.write("INSERT OR IGNORE INTO messages VALUES (NULL, ?, ?, ?, ?)", (topic, key, at, content))

    def list_messages(self, topic: str, *, reader: str | None = None, limit: int | None = None) -> list[MessageRow]:
        """Return a topic's messages, oldest first."""
        rows = self._database.select(_MESSAGES, topic, reader, -1 if limit is None else limit)
        return list(map(MessageRow._make, rows))

    def acknowledge(self, topic: str, reader: str, position: int) -> None:
        """Move a reader forward."""
        self._database.write(_ACKNOWLEDGE, (topic, reader, position))

    def get_position(self, topic: str, reader: str) -> int | None:
        """Return a reader's position."""
        rows = self._database.select("SELECT position FROM readers WHERE topic = ? AND name = ?", topic, reader)
        return rows[0][0] if rows else None


@cache
def _update_run_statement(*names: str) -> str:
    unknown = set(names).difference(RunRow._fields)
    if unknown:
        raise ValueError(f"a run has no fields {sorted(unknown)}")
    assignments = ", ".join(f"{name} = ?" for name in names)
    return f"UPDATE runs SET {assignments} WHERE id = ?"


def _first_match(
    connection: sqlite3.Connection, query: str, parameters: tuple[object, ...], programs: Collection[str] | None
) -> Row | None:
    """Return the first rowid and program that a query gives, among those with one of these programs."""
    with closing(connection.execute(query, parameters)) as cursor:
        return next((row for row in cursor if programs is None or row[1] in programs), None)


def _select_runs(
    connection: sqlite3.Connection, flow: str | None, status: str | None, before: str | None
) -> sqlite3.Cursor:
    """Return a cursor over runs, newest first, each with its rowid in front."""
    conditions = ["true"]
    if before is not None:
        conditions.append("rowid < coalesce((SELECT rowid FROM runs WHERE id = :before), 0)")
    if flow is not None:
        conditions.append("flow = :flow")
    if status is not None:
        conditions.append("status = :status")
    if status not in (None, "succeeded"):
        conditions.append("status != 'succeeded'")  # Only these very words let SQLite use the index `runs_by_status`.
    query = f"SELECT rowid, {_RUN_WITHOUT_VALUES} FROM runs WHERE {' AND '.join(conditions)} ORDER BY rowid DESC"
    return connection.execute(query, {"before": before, "flow": flow, "status": status})


def _is_plain(step: StepRow) -> bool:
    return step.error is None and step.warnings is None and step.state is None
