"""Reads runs back from the journal."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

from pydantic_core import from_json

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.runs.blobs import fetch
from skillpin.runs.journal import Journal
from skillpin.runs.records import Json, Run

STATUSES = ("running", "paused", "succeeded", "failed", "cancelled", "interrupted")
_RUN = "SELECT id, flow, status, owner, folder, started, ended, error, warnings, caller, {} FROM runs"
_STEP = "SELECT path, status, uses, digest, attempts, started, ended, error, warnings, state{} FROM steps WHERE run = ?"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Stored:
    """What it takes to go on with a run."""

    id: str
    flow: str
    status: str
    folder: str
    started: float
    program: Json
    inputs: Json
    caller: Json | None


class History:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def runs(self, limit: int, flow: str | None, status: str | None, since: float) -> list[Run]:
        """The newest first, without their inputs, outputs and steps."""
        if not self._journal.exists():
            return []
        # A run whose process has died is still stored as running.
        where = (
            "started >= ?1 AND (?2 IS NULL OR flow = ?2 OR instr(flow, ?2 || '@') = 1) AND (?3 IS NULL OR status "
            "IN (?3, 'running'))"
        )
        with self._journal.reading() as database:
            rows = database.execute(
                f"{_RUN.format('NULL, NULL')} WHERE {where} ORDER BY started DESC", (since, flow, status)
            )
            found = (self._run(database, row, dict) for row in rows)
            return list(islice((run for run in found if status in (None, run.status)), limit))

    def run(self, run_id: str, *, whole: bool, planned: dict[str, Json] | None = None) -> Run:
        """Unless `whole`, the steps come without their inputs, outputs, timelines and items."""
        if self._journal.exists():
            with self._journal.reading() as database:
                row = database.execute(_RUN.format("inputs, outputs, program") + " WHERE id = ?", (run_id,)).fetchone()
                if row:
                    steps = partial(
                        _tree, _rows(database, run_id, whole), planned or _program(database, row[-1])["steps"]
                    )
                    return self._run(database, row[:-1], steps)
        raise unknown_run(run_id)

    def stored(self, run_id: str) -> Stored | None:
        if not self._journal.exists():
            return None
        with self._journal.open() as database:
            query = "SELECT flow, status, folder, started, program, inputs, caller FROM runs WHERE id = ?"
            if not (row := database.execute(query, (run_id,)).fetchone()):
                return None
            flow, status, folder, started, program, *columns = row
            inputs, caller = (fetch(database, run_id, column) for column in columns)
            return Stored(run_id, flow, status, folder, started, _program(database, program), inputs, caller)

    def needed_digests(self) -> set[str]:
        """The snapshots of the runs that can still go on."""
        if not self._journal.exists():
            return set()
        unfinished = "SELECT program FROM runs WHERE status NOT IN ('succeeded', 'cancelled')"
        with self._journal.open() as database:
            rows = database.execute(f"SELECT content FROM programs WHERE hash IN ({unfinished})").fetchall()
        return {digest for (content,) in rows for digest in from_json(content)["lock"]["snapshots"]}

    def _run(self, database: sqlite3.Connection, row: tuple[Any, ...], steps: Callable[[], dict[str, Json]]) -> Run:
        run_id, flow, status, owner, folder, started, ended, *columns = row
        if status == "running" and not self._journal.is_owned(run_id, owner):
            status = "interrupted"
        error, warnings, caller, inputs, outputs = (fetch(database, run_id, column) for column in columns)
        questions, answers = [], []
        query = "SELECT id, step, question, answer, answered, who FROM questions WHERE run = ? ORDER BY asked"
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


def _rows(database: sqlite3.Connection, run_id: str, whole: bool) -> list[tuple[Any, ...]]:
    if not whole:
        return database.execute(_STEP.format("") + " AND NOT instr(path, '[')", (run_id,)).fetchall()
    rows = database.execute(_STEP.format(", inputs, outputs"), (run_id,))
    return [(*row[:-2], fetch(database, run_id, row[-2]), fetch(database, run_id, row[-1])) for row in rows]


def _tree(rows: list[tuple[Any, ...]], planned: dict[str, Json]) -> dict[str, Json]:
    """The steps and calls below a step are under its `steps`, and a loop's items under its `items`."""
    by_path = {row[0]: _step(row) for row in sorted(rows, key=lambda row: (row[5], len(row[0])))}
    top = {name: by_path.get(name) or {"status": "pending", **step, "attempts": 0} for name, step in planned.items()}
    for path, step in by_path.items():
        if path.endswith("]"):
            loop, _, index = path[:-1].rpartition("[")
            by_path.get(loop, {}).setdefault("items", []).append(step)
            step["index"] = int(index)
        elif "." in path:
            flow, _, name = path.rpartition(".")
            by_path.get(flow, {}).setdefault("steps", {})[name] = step
        else:
            top[path] = step
    for step in by_path.values():
        if "total" in step and "outputs" in step:  # A loop's outputs are stored once, with its items.
            step.setdefault("items", []).sort(key=lambda item: item["index"])
            results = [item["outputs"] for item in step["items"] if item["outputs"] is not None]
            if step["status"] in ("succeeded", "degraded") and len(results) == step["succeeded"]:
                step["outputs"] = results
    return top


def _step(row: tuple[Any, ...]) -> Json:
    _, status, uses, digest, attempts, started, ended, error, warnings, stored, *values = row
    step = {
        "status": status,
        "uses": uses,
        "digest": digest,
        "attempts": attempts,
        "started_at": timestamp(started),
        "seconds": ended and round(ended - started, 6),
        "error": error and from_json(error),
        "warnings": from_json(warnings) if warnings else [],
    }
    state = from_json(stored) if stored else {}
    shown = ("total", "succeeded", "failed", "role", "model", "tokens", "cost")
    step |= {key: state[key] for key in shown if key in state}
    if values:
        step["inputs"], step["outputs"] = values
        tries = state.get("tries", [])
        if attempts > state.get("closed", 0) and not (state.get("doubt") and status != "running"):
            facts = {"uses": uses, "digest": digest, "status": status, "error": None, "wait": None}
            tries = [*tries, {"attempt": attempts, "started": state.get("began", started), "ended": ended, **facts}]
        step["timeline"] = [_attempt(dict(each)) for each in tries]
    return step


def _attempt(facts: Json) -> Json:
    started, ended = facts.pop("started"), facts.pop("ended")
    return {**facts, "started_at": timestamp(started), "seconds": ended and round(ended - started, 6)}
