"""Chooses the arms of a new run, and counts the runs in which a canary has failed.

Each canary has a topic in the journal, with one message for each such run. So to know whether it has halted costs one
short read, however many runs there are.
"""

import hashlib
import json
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from skillpin.flows.arms import Arm, PlannedCanary
from skillpin.flows.flow import Flow
from skillpin.journal.interface import Journal, JournalError
from skillpin.journal.rows import StepRow
from skillpin.journal.waiting import retry
from skillpin.state import RunWarning, StepState
from skillpin.values import from_json

# Messages are dated in the year 9999, so that `gc` never drops them: a canary must not start again by itself.
# There are few, since none is added once it has halted.
_NEVER_OLD = 253_370_764_800.0
# Failures that say nothing about the skill: a person's no, a check that could not be made, or the engine's own.
_NOT_THE_SKILLS = ("rejected", "expired", "cancelled", "check-error", "engine-error")
_STEP_ID = re.compile(r"(?:(?P<parent>.*)\.)?(?:\d+/)?(?P<id>[^.\[]+)(?:\[\d+\])?")

_log = logging.getLogger("skillpin.canary")


@dataclass(frozen=True)
class Canary:
    """How a step's canary stands. `Project.canaries` gives these.

    Attributes:
        flow: The name of the flow that has the step, or the pin of the `flow:` skill that does.
        step: The step's id.
        stable: The pin that the step `uses`.
        stable_digest: The digest of that pin's pack.
        uses: The canary's pin.
        digest: The digest of that pin's pack.
        share: The share of the runs that take it, from 0 to 1.
        halt: In how many runs it may fail.
        failed_runs: The ids of the runs in which it has failed, the oldest first.
    """

    flow: str
    step: str
    stable: str
    stable_digest: str
    uses: str
    digest: str
    share: float
    halt: int
    failed_runs: tuple[str, ...]

    @property
    def is_halted(self) -> bool:
        """Whether it has failed so often that new runs take the stable pin."""
        return len(self.failed_runs) >= self.halt

    def __str__(self) -> str:
        subject = f'the canary {self.uses} of step "{self.step}" in {self.flow}'
        count = len(self.failed_runs)
        failures = f"failed in {count} {'run' if count == 1 else 'runs'}"
        if self.is_halted:
            return f"{subject} has halted: it {failures}, last in {self.failed_runs[-1]}"
        return f"{subject} has {failures}, and halts at {self.halt}"


def standing(journal: Journal, flow: str, planned: PlannedCanary) -> Canary:
    """Return how a canary of the flow with that name stands. Raises `JournalError`."""
    owner = planned.owner or flow
    digest = planned.canary.skill.pack.digest
    topic = _topic(owner, planned.step, planned.canary.pin, digest)
    messages = journal.list_messages(topic) if journal.exists() else []
    return Canary(
        flow=owner,
        step=planned.step,
        stable=planned.stable.pin,
        stable_digest=planned.stable.skill.pack.digest,
        uses=planned.canary.pin,
        digest=digest,
        share=planned.share,
        halt=planned.halt,
        failed_runs=tuple(from_json(message.content) for message in messages),
    )


def drawn_by(flow: Flow, run_id: str) -> list[PlannedCanary]:
    """Return the canaries that fall to a run, unless they have halted.

    One number, made from the run's id, decides for all of them. So steps with the same share move together, as they
    will after their promotion.
    """
    draw = int.from_bytes(hashlib.sha256(run_id.encode()).digest()[:6]) / 2**48
    return [planned for planned in flow.canaries if draw < planned.share]


class ArmChooser:
    """Chooses the arms of one project's new runs."""

    def __init__(self) -> None:
        self._logged: set[Canary] = set()

    def choose(self, journal: Journal, flow: Flow, run_id: str) -> tuple[Flow, list[RunWarning]]:
        """Return the flow with a new run's arms, and a warning for each halted canary. Raises `JournalError`."""
        standings = {planned.name: standing(journal, flow.name, planned) for planned in flow.canaries}
        taken = [planned.name for planned in drawn_by(flow, run_id) if not standings[planned.name].is_halted]
        warnings: list[RunWarning] = []
        for canary in standings.values():
            if not canary.is_halted:
                continue
            message = f"{canary}. New runs take {canary.stable}"
            warnings.append({"step": None, "code": "canary-halted", "message": message})
            if canary not in self._logged:
                self._logged.add(canary)
                _log.warning("[canary-halted] %s", message)
        return flow.with_arms(taken), warnings


async def count_stopped_run(journal: Journal, run_id: str, flow: Flow) -> None:
    """Count the failures of a run that this process has driven. If that fails, the run's own result still stands."""
    arms = [canary.to_json() for canary in flow.canaries if canary.name in (flow.arms or ())]
    try:
        await retry(count_failures, journal, run_id, flow.name, arms)
    except JournalError as error:
        _log.warning("run %s was not counted against its canaries: %s", run_id, error)


def count_failures(journal: Journal, run_id: str, flow: str, arms: Iterable[Arm]) -> None:
    """Count a run against each of its canaries that has failed in it, at most once. Raises `JournalError`."""
    rows = {row.path: row for row in journal.list_steps(run_id, values=False)}
    troubled = [row for row in rows.values() if row.error or row.attempts > 1 or row.status == "degraded"]
    for arm in arms:
        if not any(_is_of(arm, row, rows) and _has_failed(arm, row) for row in troubled):
            continue
        owner = arm["owner"] or flow
        topic = _topic(owner, arm["step"], arm["uses"], arm["digest"])
        with journal.transaction():
            before = len(journal.list_messages(topic))
            journal.add_message(topic, run_id, _NEVER_OLD, json.dumps(run_id))
            has_halted = before < arm["halt"] <= len(journal.list_messages(topic))
        if has_halted:
            message = 'the canary %s of step "%s" in %s has halted, since it failed in run %s'
            _log.warning(message, arm["uses"], arm["step"], owner, run_id)


def _topic(flow: str, step: str, uses: str, digest: str) -> str:
    return f"skillpin canary {json.dumps([flow, step, uses, digest])}"


def _is_of(arm: Arm, row: StepRow, rows: Mapping[str, StepRow]) -> bool:
    """Return whether a row is that of the canary's step, or of one of its items."""
    parts = _STEP_ID.fullmatch(row.path)
    if not parts or parts["id"] != arm["step"]:
        return False
    parent = rows.get(parts["parent"])
    return arm["owner"] == (parent.uses if parent else "")


def _has_failed(arm: Arm, row: StepRow) -> bool:
    """Return whether the canary used up its attempts, whatever a fallback or a resume has made of the step since."""
    code = arm["uses"], arm["digest"]
    if row.error and not row.attempts and arm["narrows"] and (row.uses, row.digest) == code:
        return bool(from_json(row.error)["code"] == "bad-input")
    state: StepState = from_json(row.state or "{}")
    if "copy_of" in state:  # A rerun has copied it from the run in which it failed.
        return False
    for attempt in state.get("tries", ()):
        error = attempt["error"]
        is_given_up = attempt["wait"] is None and (attempt["uses"], attempt["digest"]) == code
        if is_given_up and error and error["code"] not in _NOT_THE_SKILLS:
            return True
    return False
