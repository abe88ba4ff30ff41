"""Tells `gc` which holds on stored files have ended: those of dropped runs, results and histories, and old uploads."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from pydantic_core import to_json

from skillpin.cache.store import CacheStore
from skillpin.execution.project_journal import ProjectJournal
from skillpin.file_store.layout import ENGINE_SORTS, VALUE_GRACE, Hold, Holder
from skillpin.file_store.sweeping import GRACE
from skillpin.files.finding import hashes_in
from skillpin.journal.blobs import ValueDecoder
from skillpin.journal.step_tree import timestamp
from skillpin.journal.waiting import retry_blocking


class Holders:
    """Judges holds by a project's journal and cache. If in doubt, a hold stands.

    Args:
        journal: The project's.
        dropped: The runs that this `gc` has dropped: when each started, by its id.
        retention: The project's, in seconds.
        forgotten: The owners of values that the engine no longer keeps.
    """

    def __init__(
        self,
        journal: ProjectJournal,
        *,
        dropped: Mapping[str, float],
        retention: float | None,
        forgotten: Collection[str] = (),
    ) -> None:
        self._forgotten = forgotten
        self._journal = journal
        self._cache = CacheStore(journal.state_folder)
        self._dropped = {Holder.of_run(run_id, timestamp(started)) for run_id, started in dropped.items()}
        self._retention = retention
        # The holds of one run come one after the other.
        self._summary_hashes = lru_cache(1)(lambda run_id: retry_blocking(self._find_summary_hashes, run_id))
        self._run_of = lru_cache(1)(lambda run_id: retry_blocking(journal.storage.get_run, run_id))

    def has_ended(self, hold: Hold, age: float) -> bool:
        """Return whether nothing needs a hold any more. `age` is in seconds."""
        holder = hold.holder
        if holder.sort == "cache":  # If its result is just being written, that is a miss later.
            return not self._cache.has(holder.name)
        if holder.sort in ENGINE_SORTS:
            return age > VALUE_GRACE and (holder.sort == "reply" or holder.name in self._forgotten)
        if holder.sort != "run":
            return holder.sort == "upload" and age > GRACE

        if holder in self._dropped:
            return True
        run = self._run_of(holder.name)
        if run and Holder.of_run(run.id, timestamp(run.started)) == holder:
            kept = self._summary_hashes(run.id) if self._journal.summarises else None
            return kept is not None and hold.sha256 not in kept
        if hold.scope == self._journal.files.engine_scope:  # Another machine may still have its copy of the run.
            return self._retention is not None and age > self._retention + GRACE
        return age > GRACE

    def _find_summary_hashes(self, run_id: str) -> set[str] | None:
        """Return the hashes of a run's own files, if `record: summary` has dropped the data of its steps."""
        storage = self._journal.storage
        run = storage.get_run(run_id)
        if not run or run.status != "succeeded" or any(row.inputs or row.outputs for row in storage.list_steps(run_id)):
            return None
        decoder = ValueDecoder.for_run(storage, run_id)
        return set(hashes_in(to_json([decoder.decode(run.inputs), decoder.decode(run.outputs)])))
