"""Tells `gc` which holds on stored files have ended: those of dropped runs, of dropped results, and of old uploads."""

from collections.abc import Mapping
from functools import lru_cache

from pydantic_core import to_json

from skillpin.cache.store import CacheStore
from skillpin.execution.project_journal import ProjectJournal
from skillpin.file_store.layout import Hold, Holder
from skillpin.file_store.sweeping import GRACE
from skillpin.files.finding import hashes_in
from skillpin.journal.blobs import ValueDecoder
from skillpin.journal.rows import RunRow
from skillpin.journal.step_tree import timestamp
from skillpin.journal.waiting import retry_blocking


class Holders:
    """Judges holds by a project's journal and cache. If in doubt, a hold stands.

    Args:
        journal: The project's.
        dropped: The runs that this `gc` has dropped: when each started, by its id.
        retention: The project's, in seconds.
    """

    def __init__(self, journal: ProjectJournal, *, dropped: Mapping[str, float], retention: float | None) -> None:
        self._journal = journal
        self._cache = CacheStore(journal.state_folder)
        self._dropped = {Holder.of_run(run_id, timestamp(started)) for run_id, started in dropped.items()}
        self._retention = retention
        self._run_of = lru_cache(1024)(lambda run_id: retry_blocking(journal.storage.get_run, run_id))

    def has_ended(self, hold: Hold, age: float) -> bool:
        """Return whether nothing needs a hold any more. `age` is in seconds."""
        holder = hold.holder
        if holder.sort == "cache":  # If its result is just being written, that is a miss later.
            return not self._cache.has(holder.name)
        if holder.sort != "run":
            return holder.sort == "upload" and age > GRACE

        if holder in self._dropped:
            return True
        run = self._run_of(holder.name)
        if run and Holder.of_run(run.id, timestamp(run.started)) == holder:
            return self._journal.summarises and retry_blocking(self._is_summarised_away, run, hold.sha256)
        if hold.scope == self._journal.files.engine_scope:  # Another machine may still have its copy of the run.
            return self._retention is not None and age > self._retention + GRACE
        return age > GRACE

    def _is_summarised_away(self, run: RunRow, sha256: str) -> bool:
        """Return whether only the data of a run's steps had this file, and `record: summary` has dropped that."""
        storage = self._journal.storage
        decoder = ValueDecoder.for_run(storage, run.id)
        if run.status != "succeeded" or sha256 in hashes_in(to_json([*map(decoder.decode, (run.inputs, run.outputs))])):
            return False
        return not any(step.inputs or step.outputs for step in storage.list_steps(run.id))
