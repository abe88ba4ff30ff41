"""Picks recorded runs and calls, spread over a period, at a cost that follows the sample and not the journal."""

import heapq
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from skillpin.journal.interface import Journal
from skillpin.journal.rows import RunRow
from skillpin.journal.waiting import retry_blocking
from skillpin.replay.recording import is_finished_call, skill_name

_Item = TypeVar("_Item")


class Pick(NamedTuple):
    """A run, and the paths of the calls in it that are to be replayed. With no path, it is replayed as a whole."""

    run: RunRow
    paths: Sequence[str] = ()


def pick_runs(
    journal: Journal, flow: str, is_wanted: Callable[[RunRow], bool], *, since: float, limit: int
) -> list[Pick]:
    """Return up to `limit` wanted runs of a flow that succeeded or failed, the oldest first."""
    ended = (run for run in spread(journal, [flow], None, since) if run.status in ("succeeded", "failed"))
    return _by_age([Pick(run) for run in islice(filter(is_wanted, ended), limit)])


def pick_calls(
    journal: Journal, pin: str, *, flows: Collection[str], programs: Collection[str], since: float, limit: int
) -> list[Pick]:
    """Return up to `limit` finished calls of a pin, from as many runs as possible, the oldest first.

    Args:
        pin: Without a version, it stands for all its versions.
        flows: The flows that can reach it.
        programs: The hashes of the programs that can reach it.
    """
    found = (Pick(run, _calls_in(journal, run, pin, limit)) for run in spread(journal, flows, programs, since))
    picks = list(islice((pick for pick in found if pick.paths), limit))

    shares = []
    room = limit
    for index, pick in enumerate(sorted(picks, key=lambda pick: len(pick.paths))):  # What one leaves, the rest share.
        paths = _evenly(pick.paths, room // (len(picks) - index))
        shares.append(Pick(pick.run, paths))
        room -= len(paths)
    return _by_age(shares)


def spread(
    journal: Journal, flows: Collection[str], programs: Collection[str] | None, since: float
) -> Iterator[RunRow]:
    """Yield every such run, in an order of which any beginning is spread over the period.

    The newest and the oldest come first. Each further run is taken from the longest time in which none has been.
    """

    def between(*, after: str | None, before: str | None) -> RunRow | None:
        return retry_blocking(journal.get_middle_run, flows, programs=programs, after=after, before=before)

    newest = between(after=None, before=None)
    if not newest:
        return
    while later := between(after=newest.id, before=None):
        newest = later
    if newest.started < since:
        return
    yield newest

    oldest, too_old = newest, None
    while earlier := between(after=too_old, before=oldest.id):
        if earlier.started < since:
            too_old = earlier.id
        else:
            oldest = earlier
    if oldest is newest:
        return
    yield oldest

    gaps = [_gap(oldest, newest)]
    while gaps:
        *_, first, last = heapq.heappop(gaps)
        if middle := between(after=first.id, before=last.id):
            heapq.heappush(gaps, _gap(first, middle))
            heapq.heappush(gaps, _gap(middle, last))
            if middle.started >= since:  # The copy of an engine's run may have been added late.
                yield middle


def _gap(first: RunRow, last: RunRow) -> tuple[float, str, RunRow, RunRow]:
    """Return the gap between two runs, as a value that sorts the longest first."""
    return -abs(last.started - first.started), first.id, first, last


def _calls_in(journal: Journal, run: RunRow, pin: str, limit: int) -> list[str]:
    rows = retry_blocking(journal.list_steps, run.id, values=False)
    calls = [row for row in rows if pin in (row.uses, skill_name(row.uses)) and is_finished_call(row)]
    calls.sort(key=lambda row: row.started)
    return [row.path for row in _evenly(calls, limit)]


def _evenly(items: Sequence[_Item], count: int) -> Sequence[_Item]:
    """Return so many of the items, at even distances from the first to the last."""
    if len(items) <= count:
        return items
    return [items[index * (len(items) - 1) // max(count - 1, 1)] for index in range(count)]


def _by_age(picks: list[Pick]) -> list[Pick]:
    return sorted(picks, key=lambda pick: pick.run.started)
