"""Sums up the runs of a period, and reads only those that no stored summary stands for.

The journal's blocks are the leaves of a tree. A *span* of level 0 is one block, and one of the next level is four such
spans. A span that lies within one bucket is taken from the store, or else made from its parts and stored. So what is
read is the blocks that are new or have changed, those at an edge of the period or of a bucket, and the unsettled runs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from importlib.metadata import version
from itertools import groupby
from typing import NamedTuple

import skillpin
from skillpin.journal import RunBlock
from skillpin_plugins.stats.canaries import Comparisons
from skillpin_plugins.stats.period import Period
from skillpin_plugins.stats.scores import Scores
from skillpin_plugins.stats.store import SummaryStore
from skillpin_plugins.stats.summary import FORMAT, Summary

_PARTS = 4
_TOP_LEVEL = 4


class _Span(NamedTuple):
    """Neighbouring blocks. `number` is its place among the spans of its level."""

    level: int
    number: int
    blocks: list[RunBlock]

    def parts(self) -> Iterator["_Span"]:
        """Yield the spans of the level below."""
        return _spans_of(self.blocks, self.level - 1)


def _spans_of(blocks: list[RunBlock], level: int) -> Iterator[_Span]:
    width = _PARTS**level
    for number, members in groupby(blocks, key=lambda block: block.number // width):
        yield _Span(level, number, list(members))


class Summing:
    """Sums up the runs of one report. `by_bucket` has the result."""

    def __init__(self, period: Period, comparisons: Comparisons, scores: Scores) -> None:
        self.by_bucket: dict[int, Summary] = defaultdict(Summary)
        self._period = period
        self._comparisons = comparisons
        self._scores = scores
        # What a summary depends on, besides its runs. Another release may read the same runs differently.
        self._terms = repr((FORMAT, version("skillpin"), comparisons.arms, scores.outputs)).encode()
        self._changed: set[int] = set()  # The blocks that changed while they were read.

    def add_runs(self, runs: Iterable[skillpin.Run]) -> None:
        """Count runs one by one."""
        for run in runs:
            bucket = self._period.bucket_of(datetime.fromisoformat(run.started_at).timestamp())
            self.by_bucket[bucket].add(run, self._comparisons, self._scores)

    def add_blocks(self, blocks: list[RunBlock], store: SummaryStore) -> None:
        """Count the runs of all the period's blocks."""
        for block in blocks:
            self.add_runs(block.unsettled_runs())
        # A span with one of these may lack blocks that have yet to come, or that are before the period.
        ends = {block.number for block in blocks[:1] + blocks[-1:]}
        for span in _spans_of(blocks, _TOP_LEVEL):
            self._add_span(span, ends, store)

    def _add_span(self, span: _Span, ends: set[int], store: SummaryStore) -> None:
        blocks = span.blocks
        earliest = min(block.earliest for block in blocks)
        latest = max(block.latest for block in blocks)
        bucket = self._period.bucket_around(earliest, latest)
        if bucket is not None and ends.isdisjoint((blocks[0].number, blocks[-1].number)):
            self.by_bucket[bucket].merge(self._summary_of(span, store))
        elif span.level:
            for part in span.parts():
                self._add_span(part, ends, store)
        else:
            self.add_runs(blocks[0].settled_runs())

    def _summary_of(self, span: _Span, store: SummaryStore) -> Summary:
        """Return the summary of a span's settled runs."""
        stamp = b"\n".join([self._terms, *(block.stamp for block in span.blocks)])
        if content := store.get(span.level, span.number, stamp):
            return Summary.load(content)
        summary = Summary()
        if span.level:
            for part in span.parts():
                summary.merge(self._summary_of(part, store))
        else:
            (block,) = span.blocks
            for run in block.settled_runs():
                summary.add(run, self._comparisons, self._scores)
            if block.has_changed():
                self._changed.add(block.number)
        if self._changed.isdisjoint(block.number for block in span.blocks):
            store.put(span.level, span.number, stamp, summary.dump())
        return summary
