"""Notices that files have changed. Events are only hints: a slow poll runs behind them, and digests decide."""

import logging
import os
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from skillpin.errors import CheckError
from skillpin.packs.discovery import pack_folders
from skillpin.packs.snapshot import is_ignored, pack_files
from skillpin.reload.busy import BusyFiles

# What an area is: every file below a folder, one file, the packs that a folder holds, or what is installed in one.
Sort = Literal["tree", "file", "packs", "site"]
Areas = Mapping[Path, Sort]
Survey = dict[Path, object]


def survey(areas: Areas) -> Survey:
    """A cheap fingerprint of each area."""
    return {path: _fingerprint(path, sort) for path, sort in areas.items()}


def changed_files(area: Path, before: object, after: object) -> list[Path]:
    """The files in which two fingerprints of an area differ, or else the area itself if they differ."""
    if before == after:
        return []
    if isinstance(before, dict) and isinstance(after, dict):
        return [area / name for name in before.keys() | after.keys() if before.get(name) != after.get(name)]
    return [area]


def _fingerprint(path: Path, sort: Sort) -> object:
    def stamp(status: os.stat_result) -> tuple[int, ...]:
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino

    try:
        if sort == "tree":
            # One broken link must not hide the edits beside it.
            return {name: stamp(status) for name, _, status in pack_files(path, is_lenient=True)}
        if sort == "packs":
            return list(pack_folders([path]))
        if sort == "site":
            return {entry.name: stamp(entry.stat()) for entry in os.scandir(path) if _marks_install(entry.name)}
        return stamp(path.stat())
    except (OSError, CheckError):
        return None


def _marks_install(name: str) -> bool:
    return name.endswith((".dist-info", ".egg-info", ".egg-link", ".pth"))


class Watcher:
    """Gathers in `noticed` the areas that events were about, and sets `stirred` at each."""

    def __init__(self) -> None:
        self.stirred = threading.Event()
        self.noticed: frozenset[Path] = frozenset()
        self.last_event = 0.0
        self.busy = BusyFiles()
        self._areas: Areas = {}
        self._lock = threading.Lock()
        self._observer: Any = None
        self._watches: dict[tuple[Path, bool, int], Any] = {}

    def follow(self, areas: Areas, trees: Iterable[Path]) -> None:
        """Watch these areas from now on.

        Only `trees` are watched at every depth: an installed pack changes with its site.
        """
        from watchdog import events
        from watchdog.observers import Observer

        self._areas = areas
        deep = {tree for tree in trees if tree.is_dir()}
        shallow = {path if sort == "site" else path.parent for path, sort in areas.items() if sort in ("site", "file")}
        wanted = set()
        for folder in deep | shallow:
            with suppress(
                OSError
            ):  # A folder that is replaced ends its watch silently, so its inode is part of the key.
                if deep.isdisjoint(folder.parents):
                    wanted.add((folder, folder in deep, folder.stat().st_ino))
        # Without a filter our own reading would be an event.
        kinds = [
            getattr(events, f"{what}{how}Event") for what in ("File", "Dir") for how in ("Created", "Deleted", "Moved")
        ]
        kinds += [events.FileModifiedEvent, events.EventsLostEvent]
        for key in self._watches.keys() - wanted:
            with suppress(Exception):
                self._observer.unschedule(self._watches.pop(key))
        for key in wanted - self._watches.keys():
            try:
                if not self._observer:
                    self._observer = Observer()
                    self._observer.start()
                self._watches[key] = self._observer.schedule(self, str(key[0]), recursive=key[1], event_filter=kinds)
            except (OSError, RuntimeError) as error:
                self._watches[key] = None
                logging.getLogger("skillpin").warning(
                    "Cannot watch %s (%s), so edits there are found by polling.", key[0], error
                )

    def dispatch(self, event: Any) -> None:
        """Called by watchdog, on its thread."""
        areas = self._areas
        if event.event_type == "events_lost":
            self.notice(areas)
        for path in (Path(each) for each in (event.src_path, event.dest_path) if each):
            holder = next((each for each in (path, *path.parents) if each in areas), None)
            if holder and path not in self.busy.paths and self._counts(path, holder, areas[holder]):
                if path != holder and not event.is_directory:
                    self.busy.note(path)
                self.notice([holder])
            if event.is_directory:
                self.notice(area for area in areas if path in area.parents)

    @staticmethod
    def _counts(path: Path, area: Path, sort: Sort) -> bool:
        below = path.relative_to(area).parts
        return not below or (_marks_install(below[0]) if sort == "site" else not any(map(is_ignored, below)))

    def differing(self, before: Survey, after: Survey) -> list[Path]:
        """The areas of `after` that have changed, in other files than busy ones."""
        areas = []
        for area, fingerprint in after.items():
            files = set(changed_files(area, before.get(area), fingerprint))
            for file in files - {area}:
                self.busy.note(file)
            if files - self.busy.paths:
                areas.append(area)
        return areas

    def notice(self, areas: Iterable[Path]) -> None:
        if fresh := frozenset(areas):
            with self._lock:
                self.noticed |= fresh
                self.last_event = time.monotonic()
            self.stirred.set()

    def forget(self, since: float) -> None:
        """Empty `noticed`, unless there has been an event after `since`."""
        with self._lock:
            if self.last_event <= since:
                self.noticed = frozenset()

    def close(self) -> None:
        if self._observer:
            with suppress(RuntimeError):
                self._observer.stop()
                self._observer.join()
