"""The thread that waits for files to settle, reloads them, swaps the workspace, and reports it."""

import asyncio
import logging
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from skillpin.errors import SkillpinError
from skillpin.faults import Fault, in_order, listed, shown_path
from skillpin.flows.flow import Flow
from skillpin.packs.lock import LOCK_FILE
from skillpin.packs.source import PackSource
from skillpin.records import Event
from skillpin.reload.imports import SlowImports, in_background
from skillpin.reload.reload import Reload
from skillpin.reload.verdicts import Verdicts
from skillpin.reload.watcher import Areas, AreaType, Survey, Watcher, survey
from skillpin.state import EventData
from skillpin.workspace.checking import check_flows
from skillpin.workspace.leases import Leases
from skillpin.workspace.settings import SETTINGS_FILES
from skillpin.workspace.workspace import Workspace

_PAUSE = 0.002  # Even a plain save is several events.
_QUIET = 0.025  # A save in several writes, or a checkout of many files, is one change.
_GRACE = 0.5  # Editors and pip remove a thing before they put it back.
_MAX_WAIT = 5.0
_POLL = 1.0
_POLL_SHARE = 0.003  # Of one core.
_LOG = logging.getLogger("skillpin.reload")


class Reloader:
    """Keeps a project's current workspace up to date with its files.

    Args:
        emit: Is given an event for each reload.
        tidy: Removes the snapshots of superseded edits. It is called when nothing has changed for a while.

    Attributes:
        held: What stays at its last good state, with the faults of its newest.
    """

    def __init__(self, leases: Leases, emit: Callable[[Event], None], tidy: Callable[[], None]) -> None:
        self.held: dict[str, list[Fault]] = {}
        self._leases = leases
        self._emit = emit
        self._tidy = tidy
        self._watcher = Watcher()
        self._imports = SlowImports(self._wake, leases.discard)
        self._verdicts = Verdicts()
        self._is_due = False  # Whether what is held is to be tried again, although no file has changed.
        self._warned: list[Fault] = []
        self._other_flows: dict[Path, str] = {}
        self._areas: Areas = {}
        self._seen: Survey = {}
        self._swapped: Future[None] = Future()
        self._is_closed = False
        self._follow(leases.current)
        first = Reload(leases.current, (), self.held, self._imports, self._verdicts)
        first.read(has_installs=False, other_flows={})
        leases.swap(first.new)
        self._thread = threading.Thread(target=self._serve, name="skillpin-reload", daemon=True)
        self._thread.start()

    def track(self, flow: Path, text: str, helpers: Iterable[Path] = ()) -> None:
        """Follow a flow file that may lie outside the project's folders, and the helpers of a Python flow."""
        if flow not in self._other_flows and flow not in self._leases.current.contents:
            self._other_flows = {**self._other_flows, flow: text}
            self._watcher.notice([flow, *helpers])

    @property
    def is_busy(self) -> bool:
        """Whether a change has been noticed, and is not yet reloaded."""
        return bool(self._watcher.noticed)

    def faults(self) -> list[Fault]:
        """Return why edits have not gone live."""
        return [*(fault for held in self.held.values() for fault in held), *self._watcher.busy.faults()]

    def held_from(self, flow: Flow) -> list[Fault]:
        """Return the faults of the edits that are not live, and that may change what this flow does."""
        packs = {skill.pack.name for skill in flow.code if skill.pack.source.origin != "locked"}
        names = {*packs, str(flow.path), "skillpin.yaml", LOCK_FILE, "reload"}
        return [fault for name, faults in self.held.items() if name in names for fault in faults]

    def notice(self, area: Path) -> None:
        """Reload an area that this process has changed itself, without waiting for its event."""
        self._watcher.notice([area])

    async def caught_up(self, packs: set[str]) -> None:
        """Wait for the reload under way, unless it is only about other packs than these."""
        swapped, noticed = self._swapped, self._watcher.noticed
        loaded = self._leases.current.registry.loaded()
        others = {place for pack in loaded if pack.name not in packs for place in pack.source.places}
        is_about_others = packs and noticed <= others
        if noticed and not is_about_others:
            await asyncio.shield(asyncio.wrap_future(swapped))

    def close(self) -> None:
        """Stop watching, and wait for a reload that is under way."""
        self._is_closed = True
        self._watcher.activity.set()
        self._thread.join(_MAX_WAIT)
        self._watcher.close()

    def _wake(self) -> None:
        self._is_due = True
        self._watcher.activity.set()

    def _serve(self) -> None:
        """Reload on each event. When there is none, poll, as rarely as keeps the cost under `_POLL_SHARE`."""
        interval = _POLL
        while not self._is_closed:
            try:
                if not (self._watcher.noticed or self._is_due or self._watcher.activity.wait(interval)):
                    started = time.thread_time()
                    self._watcher.notice(self._watcher.changed_areas(self._seen, survey(self._areas)))
                    interval = max(_POLL, (time.thread_time() - started) / _POLL_SHARE)
                    self._poll_chores()
                self._watcher.activity.clear()
                if (self._watcher.noticed or self._is_due) and not self._is_closed:
                    self._reload()
            except Exception as error:
                _LOG.exception("A reload failed. The last good code keeps serving.")
                message = f"the last edit is not live: {type(error).__name__}: {error}"
                self.held = {**self.held, "reload": [Fault("reload-failed", message, "Save it again, or restart.")]}
                self._seen |= survey(self._areas)
                self._release(time.monotonic())

    def _poll_chores(self) -> None:
        """Do what no event calls for: tidy the store, retry after a full disk, reload busy files that settled."""
        with suppress(SkillpinError):  # On a full disk. `gc` removes what is left behind.
            self._tidy()
        if any(fault.code == "unwritable" for fault in self.faults()):
            self._is_due = True
        if settled := self._watcher.busy.settled_files():
            self._reload(settled)
            for path in settled:
                self._watcher.busy.went_live(path)

    def _reload(self, settled: Collection[Path] = ()) -> None:
        """Reload what has been noticed, and the packs of the busy files that have `settled`."""
        self._is_due = False
        started = time.monotonic()
        reload, found, since = self._read_when_quiet(started, settled)
        reload.check()
        self._seen |= found
        has_new_faults = self.held != reload.held or reload.is_refused
        self.held = reload.held
        summary = reload.summary()

        self._leases.swap(reload.new, set(reload.fresh) - self._imports.packs)
        self._imports.keep_only([pack for pack in reload.fresh if pack.name in self.held])
        self._release(since)
        summary["seconds"] = time.monotonic() - started
        self._follow(reload.new)

        warned, self._warned = self._warned, self._watcher.busy.faults()
        # A report on a busy file alone would change it again, if it is this process's own log.
        is_only_busy = bool(summary["files"]) and set(map(Path, summary["files"])) <= self._watcher.busy.paths
        has_changes = bool(summary["files"] or summary["packs"]) and not is_only_busy
        if has_new_faults or has_changes or warned != self._warned:
            self._report(reload.new, summary)

    def _read_when_quiet(self, started: float, settled: Collection[Path]) -> tuple[Reload, Survey, float]:
        """Read the changed files, again and again, until nothing changes for a moment afterwards.

        Reading starts at once, so that the work and the wait for quiet overlap.

        Returns:
            The reload, the fingerprints of what it read, and the time of the last event that it covers.
        """
        settled_areas = {area for path in settled for area in path.parents if area in self._areas}
        deadline = started + _MAX_WAIT
        pause = _PAUSE
        while True:
            while time.monotonic() < min(self._watcher.last_event + pause, deadline):
                time.sleep(_PAUSE / 2)
            since, noticed = self._watcher.last_event, self._watcher.noticed
            has_installs = any(self._areas.get(area) == "site" for area in noticed)
            areas = {area: area_type for area, area_type in self._areas.items() if has_installs or area in noticed}
            found = survey(areas)
            changed = {*noticed, *settled_areas, *self._watcher.changed_areas(self._seen, found)}

            busy = self._watcher.busy.paths
            reload = Reload(self._leases.current, changed, dict(self.held), self._imports, self._verdicts, busy)
            reload.read(has_installs=has_installs, other_flows=self._other_flows)
            quiet = _GRACE if reload.has_losses else _QUIET
            if not reload.has_losses and not has_installs:
                reload.store()
            if time.monotonic() > deadline or self._stays_quiet(since, quiet, areas, found):
                return reload, found, since
            self._leases.discard(set(reload.fresh) - self._imports.packs)
            pause = _QUIET

    def _stays_quiet(self, since: float, quiet: float, areas: Areas, found: Survey) -> bool:
        """Wait until `quiet` seconds after the event at `since`. Return whether nothing has changed meanwhile."""
        while (left := since + quiet - time.monotonic()) > 0 and self._watcher.last_event == since:
            self._watcher.activity.wait(left)
            self._watcher.activity.clear()
        if self._watcher.last_event == since and (
            _tool_is_at_work(areas) or self._watcher.changed_areas(found, survey(areas))
        ):
            self._watcher.notice(areas)
        return self._is_closed or self._watcher.last_event == since

    def _release(self, since: float) -> None:
        """Let the calls that wait for this reload continue."""
        self._watcher.forget(since)
        swapped, self._swapped = self._swapped, Future()
        swapped.set_result(None)

    def _follow(self, workspace: Workspace) -> None:
        """Watch what the new workspace consists of."""
        areas = _areas_of(workspace, self._other_flows)
        areas = {**areas, **_pack_areas(pack.source for pack in self._imports.packs)}
        working = [source.path for source in _sources(workspace) if source.origin == "working"]
        self._watcher.follow(areas, [*workspace.settings.packs, *workspace.settings.flows, *working])
        # What is new here was read before it was watched, so it is read once more.
        fresh = {area: area_type for area, area_type in areas.items() if area not in self._areas}
        self._seen = {area: self._seen[area] for area in areas if area not in fresh} | survey(fresh)
        if self._areas:
            self._watcher.notice(fresh)
        self._areas = areas

    def _report(self, workspace: Workspace, summary: EventData) -> None:
        """Emit the event of a reload, and log it, with every error that the project now has."""
        faults = self.faults()
        flows = in_background(lambda: list(check_flows(workspace, workspace.contents)))
        if flows.done():
            faults += [fault for fault in flows.result() if fault.severity == "error"]
        faults = in_order([*faults, *(fault for pack in workspace.registry.loaded() for fault in pack.errors())])
        self._emit(Event("reload", time.time(), run_id=None, step=None, pin=None, data={**summary, "faults": faults}))

        changed = listed(map(shown_path, summary["files"]), 5)
        kept = f" The last good {listed(map(shown_path, self.held))} keeps serving." if self.held else ""
        lines = "".join(f"\n{fault}" for fault in faults)
        level = logging.WARNING if faults else logging.INFO
        _LOG.log(level, "Reloaded in %.0f ms: %s.%s", summary["seconds"] * 1000, changed, kept + lines)


def _areas_of(workspace: Workspace, other_flows: Iterable[Path]) -> Areas:
    areas: dict[Path, AreaType] = {workspace.root / name: "file" for name in (*SETTINGS_FILES, LOCK_FILE)}
    for flow in other_flows:
        areas |= dict.fromkeys([flow, *workspace.helpers.get(flow, ())], "file")
    for flow in workspace.settings.flows:  # One that is named by itself has no watched folder around it.
        areas |= dict.fromkeys(workspace.helpers.get(flow, ()), "file")
    areas |= {Path(entry): "site" for entry in sys.path if entry.endswith("-packages")}
    areas |= {path: "file" if path.is_file() else "tree" for path in workspace.settings.flows}
    areas |= dict.fromkeys(workspace.settings.packs, "packs")
    return areas | _pack_areas(_sources(workspace))


def _pack_areas(sources: Iterable[PackSource]) -> dict[Path, AreaType]:
    return {place: "file" if source.module else "tree" for source in sources for place in source.places}


def _sources(workspace: Workspace) -> list[PackSource]:
    found = (lazy for same_name in workspace.registry.found.values() for lazy in same_name if not lazy.is_remote)
    return [lazy.source for lazy in found if lazy.source.folder.is_absolute()]


def _tool_is_at_work(areas: Areas) -> bool:
    """Return whether git or pip is half way through a change here, although it has paused."""
    marks = [mark for area, area_type in areas.items() if area_type == "site" for mark in area.glob("~*")]
    marks += [folder / ".git/index.lock" for area in areas for folder in (area, *area.parents)]
    for mark in marks:
        with suppress(OSError):
            if time.time() - mark.stat().st_ctime < _MAX_WAIT:
                return True
    return False
