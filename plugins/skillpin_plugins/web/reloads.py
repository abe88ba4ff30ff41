"""The latest reloads of this server, as changes that each are live or are held back."""

import os
from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import skillpin
from skillpin_plugins.web.catalog import describe_fault
from skillpin_plugins.web.replies import Json

_MAX_CHANGES = 20


class Reloads:
    """Remembers what the latest reloads have changed.

    Attributes:
        changes: The latest first. A reload makes two if only some of its files have gone live.
        count: How many reloads there have been.
    """

    def __init__(self, root: Path) -> None:
        self.changes: deque[Json] = deque(maxlen=_MAX_CHANGES)
        self.count = 0
        self._root = f"{root}{os.sep}"
        self._held: list[str] = []

    def observe(self, event: skillpin.Event) -> None:
        """Take note of an event, if it is a reload."""
        if event.type != "reload":
            return
        data = event.data
        held_files = data["held_files"]
        live_files = [file for file in data["files"] if file not in held_files]
        has_live_part = bool(live_files or data["packs"] or not data["held"])
        if has_live_part:  # A flow that is held counts as changed in each later reload too.
            held_files = [file for file in held_files if file not in self._held]
        newly_held = [name for name in data["held"] if name not in self._held]
        self._held = data["held"]

        if held_files or newly_held or not has_live_part:
            faults = _faults_in(held_files, data["faults"]) or data["faults"]
            self._add(event, "held", held_files, faults, {"held": self._shown(newly_held or data["held"])})
        if has_live_part:
            faults = _faults_in(live_files, data["faults"])
            state = "broken" if any(fault.severity == "error" for fault in faults) else "live"
            self._add(event, state, live_files, faults, {"added": data["added"], "removed": data["removed"]})
        self.count += 1

    def _add(
        self, event: skillpin.Event, state: str, files: list[str], faults: list[skillpin.Fault], more: Json
    ) -> None:
        change = {
            "at": datetime.fromtimestamp(event.time, UTC).isoformat(timespec="milliseconds"),
            "seconds": event.data["seconds"],
            "state": state,
            "files": self._shown(files),
            "faults": [describe_fault(fault) for fault in faults],
        }
        self.changes.appendleft(change | more)

    def _shown(self, paths: Iterable[str]) -> list[str]:
        return [path.removeprefix(self._root) for path in paths]


def _faults_in(files: list[str], faults: Iterable[skillpin.Fault]) -> list[skillpin.Fault]:
    return [fault for fault in faults if fault.file and os.path.abspath(fault.file) in files]
