"""Reads a journal's runs in blocks, so that whoever sums them up can keep the sum of a block that has not changed."""

from collections.abc import Iterator

from skillpin.journal.interface import Journal
from skillpin.journal.reader import OLDER_RUNS_PASSED, RunReader
from skillpin.journal.rows import BlockRow
from skillpin.journal.waiting import retry_blocking
from skillpin.records import Run

_PAGE = 32  # Few enough that runs under way can get in between.


class RunBlock:
    """Some runs that were added one after another, from `Project.scan_blocks`. They are read only on request.

    Attributes:
        number: Its place in the journal. Later blocks have higher numbers.
        earliest: When the first of its runs started, in seconds since 1970. That may be before the period.
        latest: When the last did.
        stamp: It stays the same only as long as the block's settled runs do.
    """

    def __init__(self, journal: Journal, reader: RunReader, row: BlockRow, since: float) -> None:
        self.number = row.number
        self.earliest = row.earliest
        self.latest = row.latest
        self.stamp = row.stamp
        self._unsettled = row.unsettled
        self._journal = journal
        self._reader = reader
        self._since = since

    def settled_runs(self) -> Iterator[Run]:
        """Yield the runs of the period that `stamp` stands for, as `Project.scan` does."""
        for row in retry_blocking(self._journal.list_block, self.number):
            if row.started >= self._since and row.id not in self._unsettled:
                yield from self._reader.with_every_step(row)

    def unsettled_runs(self) -> Iterator[Run]:
        """Yield its other runs of the period: those that could change without a sign, as when they have not ended."""
        for run_id in self._unsettled:
            row = retry_blocking(self._journal.get_run, run_id)
            if row and row.started >= self._since:
                yield from self._reader.with_every_step(row)

    def has_changed(self) -> bool:
        """Return whether the block has changed since it was listed. If so, what was read may not match `stamp`."""
        rows = retry_blocking(self._journal.list_blocks, 1, before=self.number + 1)
        return not rows or rows[0].stamp != self.stamp


def scan_blocks(journal: Journal, reader: RunReader, since: float) -> list[RunBlock] | None:
    """Return the blocks with runs since that time, the last first, or None if the journal has no blocks."""
    page = retry_blocking(journal.list_blocks, _PAGE)
    if page is None:
        return None
    blocks = []
    older_runs = 0
    while page:
        for row in page:
            if row.latest >= since:
                blocks.append(RunBlock(journal, reader, row, since))
                older_runs = 0
            else:
                older_runs += row.runs
        if older_runs >= OLDER_RUNS_PASSED:
            break
        page = retry_blocking(journal.list_blocks, _PAGE, before=page[-1].number)
    return blocks
