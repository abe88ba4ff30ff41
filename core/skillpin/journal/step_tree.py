"""The rows of a run's steps, as callers see them."""

import sqlite3
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from skillpin.journal.blobs import BlobReader
from skillpin.records import Json
from skillpin.values import from_json

_STEP = (
    "SELECT path, status, uses, digest, attempts, started, ended, error, warnings, state{} FROM steps WHERE run = ?1"
)
_AT = " AND path = ?2"
# What lies directly below a step: not in a loop there. And a loop's own items.
_INNER = " AND path > ?2 || '.' AND path < ?2 || '/' AND NOT instr(substr(path, length(?2) + 1), '[')"
_ITEMS = " AND path > ?2 || '[' AND path < ?2 || '\\' AND NOT instr(substr(path, length(?2) + 1), '.')"
_PAGE = " AND (?3 IS NULL OR status = ?3) ORDER BY length(path), path LIMIT ?4 OFFSET ?5"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def rows_of(database: sqlite3.Connection, run_id: str, whole: bool) -> list[tuple[Any, ...]]:
    if whole:
        return _with_values(database, "", run_id)
    return database.execute(_STEP.format("") + " AND NOT instr(path, '[')", (run_id,)).fetchall()


def _with_values(database: sqlite3.Connection, condition: str, run_id: str, *more: str) -> list[tuple[Any, ...]]:
    rows = database.execute(_STEP.format(", inputs, outputs") + condition, (run_id, *more))
    blobs = BlobReader(run_id)
    return [(*row[:-2], blobs.fetch(database, row[-2]), blobs.fetch(database, row[-1])) for row in rows]


def one_step(
    database: sqlite3.Connection, run_id: str, path: str, status: str | None, limit: int, offset: int
) -> Json | None:
    """Its own data, and without theirs the steps below it and a page of its items."""
    if not (own := _with_values(database, _AT, run_id, path)):
        return None
    top = tree([*own, *database.execute(_STEP.format("") + _INNER, (run_id, path))], {}, path)
    step = top[path]
    if "total" in step:
        page = database.execute(_STEP.format("") + _ITEMS + _PAGE, (run_id, path, status, limit, offset))
        step["items"] = [{**_step(row), "index": int(row[0][len(path) + 1 : -1])} for row in page]
        statuses = database.execute(f"SELECT status FROM steps WHERE run = ?1{_ITEMS}", (run_id, path))
        step["counts"] = dict(Counter(each for (each,) in statuses))
    return step


def flat(database: sqlite3.Connection, run_id: str) -> dict[str, Json]:
    """Every step, item and call by its path, with its timeline and without its data."""
    return {row[0]: _step(row, has_timeline=True) for row in database.execute(_STEP.format(""), (run_id,))}


def tree(rows: list[tuple[Any, ...]], planned: dict[str, Json], root: str | None = None) -> dict[str, Json]:
    """The steps and calls below a step are under its `steps`, and a loop's items under its `items`."""
    by_path = {row[0]: _step(row) for row in sorted(rows, key=lambda row: (row[5], len(row[0])))}
    top = {name: by_path.get(name) or {"status": "pending", **step, "attempts": 0} for name, step in planned.items()}
    for path, step in by_path.items():
        if path == root:
            top[path] = step
        elif path.endswith("]"):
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


def _step(row: tuple[Any, ...], has_timeline: bool = False) -> Json:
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
        step["logs"] = [{**line, "at": timestamp(line["at"])} for line in state.get("logs", ())]
    if values or has_timeline:
        tries = state.get("tries", [])
        if attempts > state.get("closed", 0) and not (state.get("doubt") and status != "running"):
            facts = {"uses": uses, "digest": digest, "status": status, "error": None, "wait": None}
            facts |= {key: state[key] for key in ("failed_checks",) if key in state}
            tries = [*tries, {"attempt": attempts, "started": state.get("began", started), "ended": ended, **facts}]
        step["timeline"] = [_attempt(dict(each)) for each in tries]
    return step


def _attempt(facts: Json) -> Json:
    started, ended = facts.pop("started"), facts.pop("ended")
    return {**facts, "started_at": timestamp(started), "seconds": ended and round(ended - started, 6)}
