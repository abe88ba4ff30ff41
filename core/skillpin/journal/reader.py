"""Reads runs back from the journal."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from heapq import merge
from itertools import islice, takewhile
from typing import Any

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices
from skillpin.journal.blobs import fetch
from skillpin.journal.journal import Journal
from skillpin.journal.step_tree import flat, one_step, rows_of, timestamp, tree
from skillpin.records import Json, Run
from skillpin.values import from_json

STATUSES = ("running", "paused", "succeeded", "failed", "cancelled", "interrupted")
_RUN = "SELECT id, flow, status, owner, folder, started, ended, error, warnings, caller, {} FROM runs"
_LISTED = _RUN.format("NULL, NULL, rowid")
# Each name in turn, by the index: DISTINCT would read all of it.
_NAMES = """
WITH RECURSIVE names(name) AS (
    SELECT min(flow) FROM runs
    UNION ALL SELECT (SELECT min(flow) FROM runs WHERE flow > name) FROM names WHERE name NOTNULL
) SELECT name FROM names WHERE name NOTNULL
"""
_PAGE = 100


@dataclass(frozen=True)
class StoredRun:
    """What it takes to go on with a run."""

    id: str
    flow: str
    status: str
    folder: str
    started: float
    program: Json
    inputs: Json
    caller: Json | None


class RunReader:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def runs(self, limit: int, flow: str | None, status: str | None, since: float, before: str | None) -> list[Run]:
        """The newest first, without their inputs, outputs and steps. The cost is that of the runs listed."""
        if not self._journal.exists():
            return []
        where = "rowid < coalesce((SELECT rowid FROM runs WHERE id = :before), 0)" if before else "true"
        is_indexed = status not in (None, "succeeded")
        if status:
            where += " AND status = :status" + (" AND status != 'succeeded'" if is_indexed else "")
        names: list[str | None] = [None]
        if flow or is_indexed:  # An index is in order only within one name and one status.
            where += " AND flow = :flow"
            names = [name for name in self.names() if not flow or flow in (name, name.rpartition("@")[0])]
        # A run whose process has died is still stored as running.
        stored = ("running", status) if status == "interrupted" else (status,)
        with self._journal.reading() as database:
            query = f"{_LISTED} WHERE {where} ORDER BY rowid DESC"
            given = [{"before": before, "status": each, "flow": name} for name in names for each in stored]
            rows = merge(*(database.execute(query, each) for each in given), key=lambda row: -row[-1])
            found = (self._run(database, row[:-1], dict) for row in takewhile(lambda row: row[5] >= since, rows))
            return list(islice((run for run in found if status in (None, run.status)), limit))

    def names(self) -> list[str]:
        """Of the flows and the skills that have been run."""
        if not self._journal.exists():
            return []
        with self._journal.reading() as database:
            return [name for (name,) in database.execute(_NAMES)]

    def scan(self, since: float) -> Iterator[Run]:
        """As `runs`, each with its steps by path. The journal is held only for a moment at a time."""
        before = None
        while page := self.runs(_PAGE, None, None, since, before):
            for run in page:
                with self._journal.reading() as database:
                    steps = flat(database, run.id)
                yield replace(run, _steps=steps.copy)
            before = page[-1].id

    def step(self, run_id: str, path: str, status: str | None, limit: int, offset: int) -> Json:
        if self._journal.exists():
            with self._journal.reading() as database:
                if step := one_step(database, run_id, path, status, limit, offset):
                    return step
        hint = choices("It has", path, self.run(run_id, whole=False).steps) + " Below one, write a.b or a[3]."
        raise CheckError(Fault("unknown-step", f'run {run_id} has no record of a step "{path}"', hint))

    def run(self, run_id: str, *, whole: bool, planned: dict[str, Json] | None = None) -> Run:
        """Unless `whole`, the steps come without their inputs, outputs, timelines and items."""
        if self._journal.exists():
            with self._journal.reading() as database:
                row = database.execute(_RUN.format("inputs, outputs, program") + " WHERE id = ?", (run_id,)).fetchone()
                if row:
                    steps = partial(
                        tree, rows_of(database, run_id, whole), planned or _program(database, row[-1])["steps"]
                    )
                    return self._run(database, row[:-1], steps)
        raise unknown_run(run_id)

    def stored(self, run_id: str) -> StoredRun | None:
        if not self._journal.exists():
            return None
        with self._journal.open() as database:
            query = "SELECT flow, status, folder, started, program, inputs, caller FROM runs WHERE id = ?"
            if not (row := database.execute(query, (run_id,)).fetchone()):
                return None
            flow, status, folder, started, program, *columns = row
            inputs, caller = (fetch(database, run_id, column) for column in columns)
            return StoredRun(run_id, flow, status, folder, started, _program(database, program), inputs, caller)

    def needed_digests(self) -> set[str]:
        """The snapshots of the runs that can still go on."""
        if not self._journal.exists():
            return set()
        unfinished = "SELECT program FROM runs WHERE status != 'succeeded' AND status != 'cancelled'"
        with self._journal.open() as database:
            rows = database.execute(f"SELECT content FROM programs WHERE hash IN ({unfinished})").fetchall()
        return {digest for (content,) in rows for digest in from_json(content)["lock"]["snapshots"]}

    def _run(self, database: sqlite3.Connection, row: tuple[Any, ...], steps: Callable[[], dict[str, Json]]) -> Run:
        run_id, flow, status, owner, folder, started, ended, *columns = row
        if status == "running" and not self._journal.is_owned(run_id, owner):
            status = "interrupted"
        error, warnings, caller, inputs, outputs = (fetch(database, run_id, column) for column in columns)
        questions, answers = [], []
        query = "SELECT id, step, question, answer, answered, who FROM questions WHERE run = ? ORDER BY length(id), id"
        for name, step, question, answer, answered, who in database.execute(query, (run_id,)):
            asked = {"id": name, "step": step, **from_json(question)}
            if answered:
                answers.append({**asked, "answer": from_json(answer), "by": who, "at": timestamp(answered)})
            else:
                questions.append(asked)
        times = timestamp(started), ended and timestamp(ended)
        return Run(
            run_id,
            flow,
            status,
            folder,
            caller,
            *times,
            inputs,
            outputs,
            error,
            warnings or [],
            questions,
            answers,
            steps,
        )


def unknown_run(run_id: str) -> CheckError:
    return CheckError(Fault("unknown-run", f'there is no run "{run_id}"', "`skillpin runs` lists this project's runs."))


def _program(database: sqlite3.Connection, hashed: str) -> Json:
    (content,) = database.execute("SELECT content FROM programs WHERE hash = ?", (hashed,)).fetchone()
    return from_json(content)  # type: ignore[no-any-return]
