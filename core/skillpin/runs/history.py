"""Reads runs back from the journal."""

import sqlite3
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.runs.journal import Journal
from skillpin.runs.records import Json, Run

_RUN = "SELECT id, flow, status, owner, started, ended, error, warnings, {} FROM runs"
_STEP = "SELECT path, status, uses, digest, attempts, started, ended, error, warnings, state{} FROM steps WHERE run = ?"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


class History:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def runs(self, limit: int) -> list[Run]:
        """The newest first, without their inputs, outputs and steps."""
        if not self._journal.exists():
            return []
        with self._journal.open() as database:
            rows = database.execute(_RUN.format("NULL, NULL") + " ORDER BY started DESC LIMIT ?", (limit,)).fetchall()
        return [self._run(row, {}) for row in rows]

    def run(self, run_id: str, *, whole: bool, planned: dict[str, Json] | None = None) -> Run:
        """Unless `whole`, the steps come without their inputs, outputs and items."""
        if self._journal.exists():
            with self._journal.open() as database:
                row = database.execute(_RUN.format("inputs, outputs, program") + " WHERE id = ?", (run_id,)).fetchone()
                if row:
                    return self._run(row[:-1], _steps(database, run_id, whole, planned or _planned(database, row[-1])))
        raise CheckError(
            Fault("unknown-run", f'there is no run "{run_id}"', "`skillpin runs` lists this project's runs.")
        )

    def needed_digests(self) -> set[str]:
        """The snapshots of the runs that can still go on."""
        if not self._journal.exists():
            return set()
        unfinished = "SELECT program FROM runs WHERE status NOT IN ('succeeded', 'cancelled')"
        with self._journal.open() as database:
            rows = database.execute(f"SELECT content FROM programs WHERE hash IN ({unfinished})").fetchall()
        return {digest for (content,) in rows for digest in from_json(content)["lock"]["snapshots"]}

    def _run(self, row: tuple[Any, ...], steps: dict[str, Json]) -> Run:
        run_id, flow, status, owner, started, ended, error, warnings, inputs, outputs = row
        if status == "running" and not self._journal.home.is_alive(owner):
            status = "interrupted"
        times = timestamp(started), ended and timestamp(ended)
        return Run(
            run_id, flow, status, *times, _load(inputs), _load(outputs), _load(error), _load(warnings) or [], [], steps
        )


def _planned(database: sqlite3.Connection, program: str) -> dict[str, Json]:
    (content,) = database.execute("SELECT content FROM programs WHERE hash = ?", (program,)).fetchone()
    return from_json(content)["steps"]  # type: ignore[no-any-return]


def _steps(database: sqlite3.Connection, run_id: str, whole: bool, planned: dict[str, Json]) -> dict[str, Json]:
    """A tree: a nested flow's steps are under its `steps`, and a loop's items under its `items`."""
    query = _STEP.format(", inputs, outputs") if whole else _STEP.format("") + " AND NOT instr(path, '[')"
    rows = sorted(database.execute(query, (run_id,)), key=lambda row: (row[5], len(row[0])))
    by_path = {row[0]: _step(row) for row in rows}
    top = {name: by_path.get(name) or {"status": "pending", **step, "attempts": 0} for name, step in planned.items()}
    for path, step in by_path.items():
        if path.endswith("]"):
            loop, _, index = path[:-1].rpartition("[")
            by_path.get(loop, {}).setdefault("items", []).append(step)
            step["index"] = int(index)
        elif "." in path:
            flow, _, name = path.rpartition(".")
            by_path.get(flow, {}).setdefault("steps", {})[name] = step
    for step in by_path.values() if whole else ():
        if "total" in step:  # A loop's outputs are stored once, with its items.
            step.setdefault("items", []).sort(key=lambda item: item["index"])
            if step["status"] in ("succeeded", "degraded"):
                step["outputs"] = [item["outputs"] for item in step["items"] if item["outputs"] is not None]
    return top


def _step(row: tuple[Any, ...]) -> Json:
    _, status, uses, digest, attempts, started, ended, error, warnings, state, *values = row
    step = {
        "status": status,
        "uses": uses,
        "digest": digest,
        "attempts": attempts,
        "started_at": timestamp(started),
        "seconds": ended and round(ended - started, 6),
        "error": _load(error),
        "warnings": _load(warnings) or [],
    }
    if state:
        step |= from_json(state)
    if values:
        step["inputs"], step["outputs"] = map(_load, values)
    return step


def _load(text: str | None) -> Any:
    return None if text is None else from_json(text)
