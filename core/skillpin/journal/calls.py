"""Splits a step's attempts into calls. `stats` counts these, and the filters of `runs` find them again."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from skillpin.state import StepReport


class EndedCall(NamedTuple):
    """The attempts of one version of a skill up to a result, or up to giving up. A resume or a round makes another.

    Attributes:
        attempts: Its entries of the step's `timeline`. The last says which code ran.
        error: The code that it failed with, or None if it succeeded or a fallback covered it.
        was_retried: Whether an attempt failed and was tried again.
        fell_back: Whether a fallback gave its result.
    """

    attempts: list[dict[str, Any]]
    error: str | None
    was_retried: bool
    fell_back: bool


def ended_calls(step: StepReport) -> Iterator[EndedCall]:
    """Yield the calls that a step or an item with a `timeline` has made to an end.

    A loop as a whole has none, nor has the work that a kind records, such as a model's turn.
    """
    if "total" in step or "role" in step or step["status"] == "skipped":
        return
    timeline = step["timeline"]
    attempts: list[dict[str, Any]] = []  # Of the current call.
    for number, attempt in enumerate(timeline, start=1):
        attempts.append(attempt)
        is_last = number == len(timeline)
        version_changes = not is_last and timeline[number]["uses"] != attempt["uses"]
        is_retried_next = attempt["wait"] is not None and not version_changes
        has_ended = attempt["status"] in ("succeeded", "failed") and not is_retried_next
        if has_ended:
            fell_back = is_last and step["status"] == "degraded"
            error = None
            if attempt["status"] == "failed" and not fell_back:
                error = attempt["error"] or step["error"]
            was_retried = any(made["wait"] is not None for made in attempts)
            yield EndedCall(attempts, error["code"] if error else None, was_retried, fell_back)
        if has_ended or version_changes:
            attempts = []
