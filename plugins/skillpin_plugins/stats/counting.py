"""What one run adds to the figures: its calls, checks, questions and tokens."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

import skillpin
from skillpin_plugins.stats.figures import Call, Figures

Json = dict[str, Any]
Span = tuple[float, float]

# What differs between the paths of the same step: an item's index, a take, and the fingerprint of a call's inputs.
_PARTICULAR = re.compile(r"\[\d+\]|(?<=\.)\d+/|-[^.]*")


def count_run(run: skillpin.Run, whole: list[Figures], of_skill: Callable[[str], list[Figures]]) -> None:
    """Add a run from `Project.scan` to each of `whole`, and its steps to the figures that their pins give."""
    rows = run.steps
    below: dict[str, list[str]] = defaultdict(list)
    for path in rows:
        for above in _above(path):
            below[above].append(path)
    spans = {path: [] if "total" in row else list(_spans(row["timeline"])) for path, row in rows.items()}

    def owners(path: str) -> list[Figures]:
        """A skill's figures cover all that happens below it."""
        # A model's turn names its skill itself, since the row above it may have moved on to another version.
        outer = _above(path)[: -1 if "role" in rows[path] else None]
        pins = {rows[each]["uses"] for each in (path, *outer) if each in rows}
        return [*whole, *(figures for pin in pins for figures in of_skill(pin))]

    is_retried = is_covered = False
    for path, row in rows.items():
        if "tokens" in row:
            for figures in owners(path):
                figures.add_tokens(row["tokens"], row.get("cost"))
        if "role" in row or "total" in row or row["status"] == "skipped":
            continue
        inner = below.get(path, [])
        for pin, call in _calls(row, [span for each in inner for span in spans[each]], _way(rows, inner, path)):
            is_retried, is_covered = is_retried or call.is_retried, is_covered or call.is_covered
            for figures in of_skill(pin):
                figures.add_call(call)
        for attempt in row["timeline"]:
            for figures in (*whole, *of_skill(attempt["uses"])) if "failed_checks" in attempt else ():
                figures.checks.update(attempt["failed_checks"])
    for asked in (*run.questions, *run.answers):
        row = rows.get(asked["step"], {})
        is_approval = "inputs" in asked or (row.get("error") or {}).get("code") == "rejected"
        for figures in owners(asked["step"]) if row else whole:
            figures.add_question("answer" in asked, is_approval and asked.get("answer") is False)
    if run.status in ("succeeded", "failed"):
        seconds = _length(span for each in spans.values() for span in each)
        call = Call(seconds, run.error["code"] if run.error else None, is_retried, is_covered, _way(rows, rows, ""))
        for figures in whole:
            figures.add_call(call)


def _above(path: str) -> list[str]:
    """The paths of the steps and items that it lies below, the nearest last."""
    return [path[: dot.start()] for dot in re.finditer(r"\.", path)]


def _calls(row: Json, inner: list[Span], way: int) -> Iterator[tuple[str, Call]]:
    """A call is the attempts of one version up to a result, or to giving up. A resume or a round makes another."""
    timeline, first, since = row["timeline"], 0, 0.0
    for index, last in enumerate(timeline, 1):
        following = timeline[index] if index < len(timeline) else None
        is_moved = following and following["uses"] != last["uses"]
        has_ended = last["status"] in ("succeeded", "failed") and (last["wait"] is None or is_moved)
        if has_ended:
            own = list(_spans(timeline[first:index]))
            # The work that it did before a pause or a crash shows only in the steps below it.
            spans, since = [*own, *(span for span in inner if since <= span[0] < own[-1][1])], own[-1][1]
            is_covered = not following and row["status"] == "degraded"
            error = (last["error"] or row["error"])["code"] if last["status"] == "failed" and not is_covered else None
            is_retried = any(each["wait"] is not None for each in timeline[first:index])
            yield last["uses"], Call(_length(spans), error, is_retried, is_covered, way)
        if has_ended or is_moved:
            first = index


def _spans(attempts: list[Json]) -> Iterator[Span]:
    for attempt in attempts:
        if attempt["seconds"] is not None:
            started = datetime.fromisoformat(attempt["started_at"]).timestamp()
            yield started, started + attempt["seconds"] + (attempt["wait"] or 0)


def _length(spans: Iterable[Span]) -> float:
    """How long at least one of them was under way."""
    total = reached = 0.0
    for started, ended in sorted(spans):
        total += max(ended - max(started, reached), 0)
        reached = max(reached, ended)
    return total


def _way(rows: dict[str, Json], paths: Iterable[str], prefix: str) -> int:
    """The same for the same steps and skills with the same ends, however many items and calls there were."""
    return hash(
        frozenset(
            (_PARTICULAR.sub("", path[len(prefix) :]), rows[path]["uses"].partition("@")[0], rows[path]["status"])
            for path in paths
            if "role" not in rows[path]
        )
    )
