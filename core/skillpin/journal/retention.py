"""Keeps the journal small: drops old runs and messages for `retention`, and steps' data for `record: summary`."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from skillpin.faults import Fault
from skillpin.journal.blobs import referenced_hashes
from skillpin.journal.interface import Journal
from skillpin.journal.reader import RunReader
from skillpin.journal.rows import RunRow, dumps
from skillpin.journal.waiting import retry_blocking
from skillpin.values import from_json

_ENDED_STATUSES = ("succeeded", "failed", "cancelled")
_RUNS_PER_TRANSACTION = 200  # Few enough that runs under way can get in between.


class Dropped(NamedTuple):
    """The runs that were dropped, each with when it started, and what was wrong with the archive."""

    runs: dict[str, float]
    warnings: list[Fault]


def drop_old_runs(journal: Journal, reader: RunReader, before: float, archive: Path | None) -> Dropped:
    """Drop the runs that ended before that time, and the messages from before it. This blocks.

    With an `archive`, each run is safely in that before any is dropped.
    """
    expired = retry_blocking(journal.list_ended_runs, _ENDED_STATUSES, before)
    warnings = []
    if archive and (expired or archive.exists()):
        from skillpin.journal.archive import add_to_archive

        warnings = add_to_archive(archive, expired, partial(retry_blocking, partial(reader.run, whole=True)))
    dropped: dict[str, float] = {}
    for start in range(0, len(expired), _RUNS_PER_TRANSACTION):
        dropped |= retry_blocking(_delete_expired, journal, expired[start : start + _RUNS_PER_TRANSACTION], before)
    retry_blocking(journal.prune, before)
    return Dropped(dropped, warnings)


def _delete_expired(journal: Journal, run_ids: list[str], before: float) -> dict[str, float]:
    """Delete these runs, except any that has been resumed meanwhile. Return when each deleted one had started."""
    with journal.transaction():
        expired = {run.id: run.started for run in map(journal.get_run, run_ids) if run and _is_expired(run, before)}
        for run_id in expired:
            journal.delete_run(run_id)
    return expired


def _is_expired(run: RunRow, before: float) -> bool:
    return run.status in _ENDED_STATUSES and run.ended is not None and run.ended < before


def summarise(journal: Journal, run_id: str) -> None:
    """Drop the data of a run's steps and approvals. Call it in a transaction.

    The run keeps its own inputs and outputs, and the blobs that those refer to.
    """
    run = journal.get_run(run_id)
    if not run:
        return
    steps = journal.list_steps(run_id, values=False)
    for index, step in enumerate(steps):
        if step.state:
            steps[index] = step._replace(state=_without(step.state, "failures", "logs"))
    journal.put_steps(run_id, steps)
    for question in journal.list_questions(run_id):
        journal.put_question(question._replace(question=_without(question.question, "inputs")))
    journal.delete_blobs(run_id, keep=referenced_hashes([run.inputs, run.outputs]))


def _without(column: str, *keys: str) -> str:
    """Return the JSON text of an object without these keys."""
    return dumps({key: value for key, value in from_json(column).items() if key not in keys})
