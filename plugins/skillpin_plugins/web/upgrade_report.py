"""Says what `skillpin upgrade --dry-run` would do, pin by pin. It imports new code, so a child process runs it."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib.metadata import distributions
from typing import Any, NamedTuple, TypedDict

import skillpin
from skillpin_plugins.sdk.replay_report import group_by_field, group_reasons
from skillpin_plugins.web.catalog import describe_fault
from skillpin_plugins.web.replies import Json

_LOCK = "skillpin.lock"
_MAX_FIELDS = 50
_MAX_EXAMPLES = 5
_VALUE_LENGTH = 300


class _Move(NamedTuple):
    """A pin and its new version. With none, it keeps its version, and may get other code or other libraries."""

    pin: str
    to: str | None


class _Place(TypedDict):
    """Where a pin is written, whether it can move there, and what else there is to say, such as why not."""

    file: str
    line: int | None
    can_move: bool
    notes: list[str]


def report_upgrade(
    project: skillpin.Project, pack: str | None, replay: str | None, on_progress: Callable[[int, int], object]
) -> Json:
    """Return the moves of one pack or of all, the libraries' drift and, for the period `replay`, the replays."""
    fingerprint = _fingerprint(project)
    report = project.upgrade(pack, dry_run=True, replay=replay, on_progress=on_progress, refresh=False)
    data = report.data
    places: dict[_Move, list[_Place]] = defaultdict(list)
    for move, place in (*_places_in_flows(data), *_places_in_lock(data)):
        places[move].append(place)
    return {
        "fingerprint": fingerprint,
        "has_lock": (project.root / _LOCK).exists(),
        "is_refused": any(fault.severity == "error" for fault in report.faults),
        "faults": [describe_fault(fault) for fault in report.faults],
        "moves": [
            {**move._asdict(), "places": at, "changes": _changes(project, move, data)} for move, at in places.items()
        ],
        "libraries": [library for library in data["libraries"] if library["from"]],
        "replays": [_describe_replay(each) for each in data.get("replays", ())],
    }


def _places_in_flows(data: Json) -> Iterator[tuple[_Move, _Place]]:
    for flow in data["flows"]:
        for row in (*flow["moves"], *flow["blocked"]):
            can_move = "reasons" not in row
            notes = [
                f"line {reason['line']}: {reason['message']}" if reason["line"] else reason["message"]
                for reason in row.get("reasons", ())
            ]
            if can_move and row["to"] in flow["promoted"]:
                notes.append("This promotes its canary.")
            place = _Place(file=row.get("file", flow["file"]), line=row["line"], can_move=can_move, notes=notes)
            yield _Move(row["pin"], row["to"]), place


def _places_in_lock(data: Json) -> Iterator[tuple[_Move, _Place]]:
    for row in data["relocked"]:
        notes = (
            [f"It gets the code of pack version {row['to']}, for {row['from']}."] if row["from"] != row["to"] else []
        )
        if "libraries" in row:
            notes.append("It gets the installed libraries.")
        yield _Move(row["pin"], None), _Place(file=_LOCK, line=None, can_move=True, notes=notes)
    for row in data["held"]:
        yield _Move(row["pin"], None), _Place(file=_LOCK, line=None, can_move=False, notes=[row["reason"]])


def _changes(project: skillpin.Project, move: _Move, data: Json) -> list[Json] | None:
    """Return how the contract and the code change, or None if that is not known."""
    if move.to:
        try:
            changes: list[Json] = project.diff(move.pin, move.to).data["changes"]
        except skillpin.CheckError:  # The move is then blocked, with that reason.
            return None
        return changes
    if all(row["pin"] != move.pin for row in data["relocked"]):
        return None
    return [{"bump": "patch", "message": row["message"]} for row in data["changed"] if row["pin"] == move.pin]


def _describe_replay(replay: Json) -> Json:
    """Return a flow's counts, its differences by field, and its cases by reason."""
    fields = group_by_field(replay, examples=_MAX_EXAMPLES, length=_VALUE_LENGTH)
    return {
        **{key: replay[key] for key in ("target", "same", "different", "failed", "skipped")},
        "more_fields": len(fields[_MAX_FIELDS:]),
        "fields": [
            {
                "path": field.path,
                "cases": field.cases,
                "examples": [{"old": each.old, "new": each.new, "run": each.case["run_id"]} for each in field.examples],
            }
            for field in fields[:_MAX_FIELDS]
        ],
        "sections": [
            {"title": title, "reasons": [_describe_reason(reason.text, reason.found) for reason in reasons]}
            for title, reasons in group_reasons(replay)
        ],
    }


def _describe_reason(text: str, cases: list[Mapping[str, Any]]) -> Json:
    return {"text": text[:4000], "cases": len(cases), "runs": [case["run_id"] for case in cases[:_MAX_EXAMPLES]]}


def _fingerprint(project: skillpin.Project) -> str:
    """Return a hash of the code, the flows, the settings and the libraries. A replay holds while it is the same."""
    flows = project.flows()
    files = [*flows, *project.root.glob("skillpin.y*ml"), project.root / _LOCK]
    for path in flows:
        with suppress(skillpin.CheckError):
            files += project.flow(path, check=False).helpers
    parts = [pack.digest for pack in project.packs()]
    parts += [f"{library.name} {library.version}" for library in distributions()]
    for file in files:
        with suppress(OSError):
            parts.append(f"{os.path.relpath(file, project.root)} {hashlib.sha256(file.read_bytes()).hexdigest()}")
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()
