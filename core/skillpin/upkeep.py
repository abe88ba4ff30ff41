"""The methods of `Project` that manage its versions, its generated files and its stored data.

Each imports what does its work, which a process that only runs flows never needs.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from skillpin.disk.state_folder import StateFolder
from skillpin.execution.blocking import run_blocking
from skillpin.faults import Fault
from skillpin.journal.retention import Dropped, drop_old_runs
from skillpin.journal.waiting import retry_blocking
from skillpin.packs.lock import LOCK_FILE, read_lock
from skillpin.packs.pack import Skill
from skillpin.queries import MAX_COPIED, RunQueries, start_of
from skillpin.versions.report import Report
from skillpin.workspace.leases import Lease, Leases
from skillpin.workspace.workspace import StrPath, Workspace

if TYPE_CHECKING:
    from skillpin.reload.reloader import Reloader


class Upkeep(RunQueries):
    """The part of `Project` that changes its lock, its flow files and its state folder."""

    root: Path
    _state_folder: StateFolder
    _leases: Leases
    _reloader: Reloader | None
    _engine_digests: set[str]

    def lock(self, *, force: bool = False, vendor: bool = False) -> Report:
        """Add, prune and refresh the lock's entries. `force` accepts a breaking change under a locked version."""
        from skillpin.versions import locking

        report = locking.lock(self._workspace, force, vendor)
        self._reload_lock()
        return report

    def sync(self, find_links: Sequence[str] = ()) -> Report:
        """Fill the store with what the lock names."""
        from skillpin.versions import syncing

        return syncing.sync(self._workspace, find_links)

    def diff(self, old: StrPath | Skill, new: StrPath | Skill) -> Report:
        """Compare two skills, pins, pack folders or wheels."""
        from skillpin.versions import diffing

        return diffing.diff(self._workspace, old, new)

    def upgrade(
        self,
        pack: str | None = None,
        *,
        flow: StrPath | None = None,
        dry_run: bool = False,
        canary: str | float | None = None,
        replay: str | None = None,
        ignore: Sequence[str] = (),
        on_progress: Callable[[int, int], object] | None = None,
        refresh: bool = True,
    ) -> Report:
        """Move the pins that can move safely: those of one pack or one flow, or all.

        Args:
            pack: Only the pins of this pack.
            flow: Only the pins of this flow file.
            dry_run: Report, and change nothing.
            canary: A share such as "10%". Each step then gets its new version as a canary, and keeps its pin. Without
                it, the canaries that have not halted are promoted.
            replay: A period such as "7d". A pin then moves only if the recorded runs of its flow give the same results.
            ignore: As for `replay`.
            on_progress: As for `replay`. It starts anew for each flow.
            refresh: With False, isolated packs stay as they are installed, and no index is asked for later releases.
        """
        from skillpin.versions import upgrading

        replay_flow = None
        if replay is not None:
            from skillpin.replay.replayer import Options, replay_blocking

            options = Options(start_of(replay), ignore=ignore, on_progress=on_progress)
            self._copy_latest_runs()
            replay_flow = partial(replay_blocking, options, self._runner, self._workspace)
        report = upgrading.upgrade(
            self._workspace,
            pack,
            flow,
            dry_run=dry_run,
            canary=canary,
            canaries_of=self.canaries,
            replay=replay_flow,
            refresh=refresh,
        )
        self._reload_lock()
        if report.data["applied"]:
            from skillpin.workspace.stubs import has_stubs, write_stubs

            if has_stubs(self._workspace):
                write_stubs(self._workspace.under(read_lock(self.root)))
        return report

    async def replay(
        self,
        target: StrPath,
        *,
        with_: StrPath | None = None,
        since: str | None = None,
        limit: int = 200,
        ignore: Sequence[str] = (),
        save: StrPath | None = None,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> Report:
        """Run recorded calls or runs on other code, and report what differs. Nothing is written or recorded.

        Args:
            target: A pin, whose recorded calls are replayed, or a flow file, whose recorded runs are.
            with_: The code to try: a pack's folder, a wheel or, for a pin, another pin. By default a pin is replayed
                on its newest version, and a flow on today's file.
            since: Only what is no older than this, such as "7d".
            limit: The most cases. They are spread over the period.
            ignore: The paths whose differences do not count, as for `compare`.
            save: A file to write the cases to, as a data set for `eval`.
            on_progress: Is given how many cases are done, and how many there are.
        """
        from skillpin.replay.replayer import Options, Replayer
        from skillpin.replay.targets import open_target

        options = Options(start_of(since), limit=limit, ignore=ignore, save=save, on_progress=on_progress)
        await self._wait_for_reload()
        if self._client:
            await self._client.refresh_latest(MAX_COPIED)
        with self._leased() as lease, open_target(lease.workspace, target, with_) as loaded:
            return await Replayer(loaded, options, self._runner, lease.workspace).run()

    def fix(self, *paths: StrPath) -> Report:
        """Write what the functions say to contracts.json and skill.yaml, in these packs or in all working ones.

        The report's data has the `files` that were written, and the `skills` that changed, each with its `bump`.
        """
        from skillpin.versions.fixing import fix

        report = fix(self._workspace, paths)
        if report.data["files"] and not self._reloader:
            self._leases.swap(self._workspace.choosing(self._workspace.chosen))
        return report

    def stubs(self) -> Report:
        """Write flows/pins.py, with which type checkers know the pins. The report has that `file`, and the `pins`."""
        from skillpin.workspace.stubs import write_stubs

        with self._leased() as lease:
            file, pins = write_stubs(lease.workspace)
        return Report({"file": str(file), "pins": pins}, [])

    def gc(self, archive: StrPath | None = None) -> Report:
        """Drop the ended runs that are past `retention`, old cached results, and unneeded snapshots and files.

        With `archive`, the runs are first added to that file, and their files to the folder `ARCHIVE.files`.
        This blocks, so a server calls it in a thread.
        """
        from skillpin.cache.store import CacheStore
        from skillpin.file_store.sweeping import Sweep, failing_as_fault
        from skillpin.holders import Holders

        journal = self._runner.journal
        with failing_as_fault(journal.files):
            sweep = Sweep(journal.files)
        forgotten: set[str] = set()
        if self._client:
            for run_id in sweep.runs_on_engine():
                run_blocking(self._client.refresh(run_id))
            forgotten = run_blocking(self._client.forgotten(sweep.owners_of_values()))

        dropped = self._drop_old_runs(Path(archive) if archive else None)
        snapshots = self._workspace.store.sweep(self._needed_digests)
        cache = CacheStore(self._state_folder).sweep(sweep.bytes_of_cached_results())
        retention = self._workspace.settings.retention
        holders = Holders(journal, dropped=dropped.runs, retention=retention, forgotten=forgotten)
        with failing_as_fault(journal.files):
            files = sweep.finish(holders.has_ended, Path(f"{os.fspath(archive)}.files") if archive else None)
        data = {"runs": len(dropped.runs), "snapshots": snapshots, "cache": cache, "files": files}
        return Report(data, dropped.warnings)

    @property
    def _workspace(self) -> Workspace:
        return self._leases.current

    @contextmanager
    def _leased(self) -> Iterator[Lease]:
        """Hold the current workspace, so that a reload closes none of its packs within the block."""
        lease = self._leases.take()
        try:
            yield lease
        finally:
            self._leases.give_back(lease)

    async def _wait_for_reload(self) -> None:
        """Wait until a pending reload of any pack has finished."""
        if self._reloader and self._reloader.is_busy:
            await self._reloader.caught_up(set())

    def _reload_lock(self) -> None:
        """Start to use the lock file that has just been written."""
        if self._reloader:
            self._reloader.notice(self.root / LOCK_FILE)
        else:
            self._leases.swap(self._workspace.under(read_lock(self.root), self._workspace.registry.is_strict))

    def _drop_old_runs(self, archive: Path | None) -> Dropped:
        retention = self._workspace.settings.retention
        journal = self._runner.journal
        if retention is None and archive:
            hint = "Set `retention`, such as 7d, in skillpin.yaml."
            warning = Fault("no-retention", "all runs are kept, so none is archived", hint, severity="warning")
            return Dropped({}, [warning])
        if retention is None or not journal.storage.exists():
            return Dropped({}, [])
        with self._state_folder.exclusively("gc"):
            return drop_old_runs(journal.storage, journal.reader, time.time() - retention, archive)

    def _sweep_superseded(self) -> None:
        """Drop the snapshots of edits that later edits have replaced."""
        superseded, self._leases.dropped = self._leases.dropped, set()
        if superseded:
            self._workspace.store.sweep(self._needed_digests, among=superseded)

    def _needed_digests(self) -> set[str]:
        """Return the digests of the snapshots that the store must keep."""
        from skillpin.versions import locking

        resumable = retry_blocking(self._runner.journal.reader.needed_digests)
        return locking.locked_digests(self._workspace) | resumable | self._engine_digests
