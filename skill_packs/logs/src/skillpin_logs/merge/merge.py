"""Adds up the counts of several files."""

from collections import Counter
from typing import TypedDict

from ..counts import MOST_UNPARSED, Counts
from ..timeline import coarsen


class Merged(TypedDict):
    counts: Counts


def merge(parts: list[Counts]) -> Merged:
    modules: Counter[str] = Counter()
    periods: Counter[str] = Counter()
    for part in parts:
        modules.update(part["by_module"])
        periods.update(part["by_time"])
    worst_first = sorted(parts, key=lambda part: part["parsed"] - part["lines"])
    counts: Counts = {
        "lines": sum(part["lines"] for part in parts),
        "parsed": sum(part["parsed"] for part in parts),
        "errors": sum(part["errors"] for part in parts),
        "by_module": dict(sorted(modules.items(), key=lambda item: (-item[1], item[0]))),
        "by_time": coarsen(periods),
        "unparsed": [line for part in worst_first for line in part["unparsed"]][:MOST_UNPARSED],
        "notes": sorted({note for part in parts for note in part["notes"]}),
    }
    return {"counts": counts}
