"""Turns the rows of a run's steps into the JSON that callers see."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Final, NamedTuple

from skillpin.journal.blobs import ValueDecoder
from skillpin.journal.rows import StepRow
from skillpin.records import Json
from skillpin.state import AttemptRecord, StepReport, StepState
from skillpin.values import from_json

# The keys of a step's state that are shown as they are.
_SHOWN_STATE: Final = ("total", "succeeded", "failed", "role", "model", "tokens", "cost", "reused_from", "name")


class StepValues(NamedTuple):
    """A step's inputs and outputs, decoded."""

    inputs: Any
    outputs: Any


class LoadedStep(NamedTuple):
    """A step's row, with its values if they were asked for."""

    row: StepRow
    values: StepValues | None = None


@lru_cache(maxsize=256)  # A run needs the text of its start several times.
def timestamp(seconds: float) -> str:
    """Return a time, given in seconds since 1970, as ISO 8601 in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def load_values(row: StepRow, decoder: ValueDecoder) -> LoadedStep:
    """Return a step with its inputs and outputs decoded."""
    return LoadedStep(row, StepValues(decoder.decode(row.inputs), decoder.decode(row.outputs)))


def item_index(path: str) -> int:
    """Return the index of a loop's item: 3 for `each[3]`."""
    return int(path[:-1].rpartition("[")[2])


def build_tree(steps: Iterable[LoadedStep], planned: dict[str, Json], root: str | None = None) -> dict[str, StepReport]:
    """Return the top steps by name. Inner steps and calls are under `steps`, and a loop's items under `items`.

    Args:
        planned: The flow's steps, in order. Those that have no row are shown as pending.
        root: The path of an inner step that is to be at the top.
    """
    in_order = sorted(steps, key=lambda step: (step.row.started, len(step.row.path)))
    by_path = {step.row.path: describe_step(step.row, step.values) for step in in_order}
    top = {name: by_path.get(name) or _pending(step) for name, step in planned.items()}
    for path, step in by_path.items():
        if path == root:
            top[path] = step
        elif path.endswith("]"):
            loop = by_path.get(path.rpartition("[")[0], {})
            loop.setdefault("items", []).append(step)
            step["index"] = item_index(path)
        elif "." in path:
            parent, _, name = path.rpartition(".")
            by_path.get(parent, {}).setdefault("steps", {})[name] = step
        else:
            top[path] = step
    for step in by_path.values():
        if "total" in step and "outputs" in step:
            _gather_outputs(step)
    return top


def build_outline(rows: list[StepRow], planned: dict[str, Json]) -> dict[str, StepReport]:
    """Return the tree of steps whose values were not read."""
    return build_tree(map(LoadedStep, rows), planned)


def _pending(planned: Json) -> StepReport:
    return {"status": "pending", "uses": planned["uses"], "digest": planned["digest"], "attempts": 0}


def _gather_outputs(loop: StepReport) -> None:
    """Sort a loop's items, and give it their outputs. Those are stored only once, with the items."""
    items = loop.setdefault("items", [])
    items.sort(key=lambda item: item["index"])
    outputs = [item["outputs"] for item in items if item["outputs"] is not None]
    if loop["status"] in ("succeeded", "degraded") and len(outputs) == loop["succeeded"]:
        loop["outputs"] = outputs


def describe_step(row: StepRow, values: StepValues | None = None, *, with_timeline: bool = False) -> StepReport:
    """Return one step. With `values` it has its inputs, outputs, logs and timeline."""
    step: StepReport = {
        "status": row.status,
        "uses": row.uses,
        "digest": row.digest,
        "attempts": row.attempts,
        "started_at": timestamp(row.started),
        "seconds": _duration(row.started, row.ended),
        "error": from_json(row.error) if row.error else None,
        "warnings": from_json(row.warnings) if row.warnings else [],
    }
    state: StepState = from_json(row.state) if row.state else {}
    for key in _SHOWN_STATE:
        if key in state:
            step[key] = state[key]
    if values:
        step["inputs"] = values.inputs
        step["outputs"] = values.outputs
        step["logs"] = [{**line, "at": timestamp(line["at"])} for line in state.get("logs", ())]
    if values or with_timeline:
        step["timeline"] = [_describe_attempt(attempt) for attempt in attempts_of(row, state)]
    return step


def attempts_of(row: StepRow, state: StepState) -> list[AttemptRecord]:
    """Return a step's attempts. The state lists those that failed or were cut off, and the row stands for the last."""
    if "copy_of" in state:  # Its attempts are those of an earlier run, and are counted there.
        return []
    attempts = list(state.get("tries", ()))
    is_listed_as_cut_off = state.get("doubt") and row.status != "running"
    if row.attempts > state.get("closed", 0) and not is_listed_as_cut_off:
        last: AttemptRecord = {
            "attempt": row.attempts,
            "started": state.get("began", row.started),
            "ended": row.ended,
            "uses": row.uses,
            "digest": row.digest,
            "status": row.status,
            "error": None,
            "wait": None,
        }
        if "failed_checks" in state:
            last["failed_checks"] = state["failed_checks"]
        attempts.append(last)
    return attempts


def _describe_attempt(attempt: AttemptRecord) -> Json:
    shown = {key: value for key, value in attempt.items() if key not in ("started", "ended")}
    shown["started_at"] = timestamp(attempt["started"])
    shown["seconds"] = _duration(attempt["started"], attempt["ended"])
    return shown


def _duration(started: float, ended: float | None) -> float | None:
    return None if ended is None else round(ended - started, 6)
