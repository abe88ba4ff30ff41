"""Notices that files have changed. Events are only hints: a slow poll runs behind them, and digests decide."""

import logging
import os
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from skillpin.errors import CheckError
from skillpin.packs.discovery import pack_folders
from skillpin.packs.snapshot import is_ignored, pack_files
from skillpin.reload.busy import BusyFiles

# What an area is: every file below a folder, one file, the packs that a folder holds, or what is installed in one.
AreaType = Literal["tree", "file", "packs", "site"]
Areas = Mapping[Path, AreaType]
Survey = dict[Path, object]


def survey(areas: Areas) -> Survey:
    """Return a cheap fingerprint of each area."""
    return {path: _fingerprint(path, area_type) for path, area_type in areas.items()}


def changed_files(area: Path, before: object, after: object) -> list[Path]:
    """Return the files in which two fingerprints of an area differ, or the area itself if they name no files."""
    if before == after:
        return []
    if isinstance(before, dict) and isinstance(after, dict):
        return [area / name for name in before.keys() | after.keys() if before.get(name) != after.get(name)]
    return [area]


def _fingerprint(path: Path, area_type: AreaType) -> object:
    def stamp(status: os.stat_result) -> tuple[int, ...]:
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino

    try:
        if area_type == "tree":
            # One broken link must not hide the edits beside it.
            return {name: stamp(status) for name, _, status in pack_files(path, is_lenient=True)}
        if area_type == "packs":
            return list(pack_folders([path]))
        if area_type == "site":
            return {entry.name: stamp(entry.stat()) for entry in os.scandir(path) if _marks_install(entry.name)}
        return stamp(path.stat())
    except (OSError, CheckError):
        return None


def _marks_install(name: str) -> bool:
    return name.endswith((".dist-info", ".egg-info", ".egg-link", ".pth"))


class _Watch(NamedTuple):
    """A watched folder. One that is replaced ends its watch in silence, so its inode is part of its identity."""

    folder: Path
    is_recursive: bool
    inode: int


class Watcher:
    """Watches areas of the file system.

    Attributes:
        noticed: The areas that events were about, since the last `forget`.
        activity: Is set at each event.
        last_event: When the last event came, by the monotonic clock.
    """

    def __init__(self) -> None:
        self.activity = threading.Event()
        self.noticed: frozenset[Path] = frozenset()
        self.last_event = 0.0
        self.busy = BusyFiles()
        self._areas: Areas = {}
        self._lock = threading.Lock()
        self._observer: Any = None
        self._watches: dict[_Watch, Any] = {}

    def follow(self, areas: Areas, trees: Iterable[Path]) -> None:
        """Watch these areas from now on.

        Only `trees` are watched at every depth: an installed pack changes together with its site-packages folder.
        """
        self._areas = areas
        deep = {tree for tree in trees if tree.is_dir()}
        shallow = {path for path, area_type in areas.items() if area_type == "site"}
        shallow |= {path.parent for path, area_type in areas.items() if area_type == "file"}
        wanted = set()
        for folder in deep | shallow:
            if deep.isdisjoint(folder.parents):
                with suppress(OSError):
                    wanted.add(_Watch(folder, is_recursive=folder in deep, inode=folder.stat().st_ino))

        for watch in self._watches.keys() - wanted:
            with suppress(Exception):
                self._observer.unschedule(self._watches.pop(watch))
        for watch in wanted - self._watches.keys():
            self._watches[watch] = self._schedule(watch)

    def _schedule(self, watch: _Watch) -> Any:
        """Start one watch, and return watchdog's handle. If the system refuses, warn and return None."""
        from watchdog import events
        from watchdog.observers import Observer

        # Without a filter our own reading would be an event.
        event_types = [
            getattr(events, f"{what}{how}Event") for what in ("File", "Dir") for how in ("Created", "Deleted", "Moved")
        ]
        event_types += [events.FileModifiedEvent, events.EventsLostEvent]
        try:
            if not self._observer:
                self._observer = Observer()
                self._observer.start()
            folder = str(watch.folder)
            return self._observer.schedule(self, folder, recursive=watch.is_recursive, event_filter=event_types)
        except (OSError, RuntimeError) as error:
            message = "Cannot watch %s (%s), so edits there are found by polling."
            logging.getLogger("skillpin").warning(message, watch.folder, error)
            return None

    def dispatch(self, event: Any) -> None:
        """Note one event. watchdog calls this, on its own thread."""
        areas = self._areas
        if event.event_type == "events_lost":
            self.notice(areas)
        for path in (Path(name) for name in (event.src_path, event.dest_path) if name):
            holder = next((area for area in (path, *path.parents) if area in areas), None)
            if holder and path not in self.busy.paths and self._counts(path, holder, areas[holder]):
                if path != holder and not event.is_directory:
                    self.busy.note(path)
                self.notice([holder])
            if event.is_directory:
                self.notice(area for area in areas if path in area.parents)

    @staticmethod
    def _counts(path: Path, area: Path, area_type: AreaType) -> bool:
        """Return whether a change at `path` can matter to its area."""
        below = path.relative_to(area).parts
        if not below:
            return True
        if area_type == "site":
            return _marks_install(below[0])
        return not any(map(is_ignored, below))

    def changed_areas(self, before: Survey, after: Survey) -> list[Path]:
        """Return the areas of `after` that have changed, in other files than busy ones."""
        areas = []
        for area, fingerprint in after.items():
            files = set(changed_files(area, before.get(area), fingerprint))
            for file in files - {area}:
                self.busy.note(file)
            if files - self.busy.paths:
                areas.append(area)
        return areas

    def notice(self, areas: Iterable[Path]) -> None:
        """Mark these areas as changed."""
        if fresh := frozenset(areas):
            with self._lock:
                self.noticed |= fresh
                self.last_event = time.monotonic()
            self.activity.set()

    def forget(self, since: float) -> None:
        """Empty `noticed`, unless there has been an event after `since`."""
        with self._lock:
            if self.last_event <= since:
                self.noticed = frozenset()

    def close(self) -> None:
        """Stop watching."""
        if self._observer:
            with suppress(RuntimeError):
                self._observer.stop()
                self._observer.join()
