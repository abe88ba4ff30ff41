"""Stores a rerun's offer: its own copy of what it may reuse, so that it needs nothing of the earlier run.

The offer is a blob of the new run, and the run's state has its hash. It is dropped once the run has succeeded.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypedDict

from pydantic_core import to_json

from skillpin.journal.blobs import referenced_hashes
from skillpin.journal.interface import Journal
from skillpin.journal.rows import QuestionRow
from skillpin.state import RunState, StepState
from skillpin.values import from_json


class Reusable(TypedDict):
    """The terms on which a finished step is reused. Its code is known to be the same, so only its inputs must be."""

    trusted: list[str]  # Inputs that are known to be the same, though the record cannot show it: masked ones, say.
    rechecks: bool  # Whether the step's checks must be made again.


class OfferJson(TypedDict):
    """An offer. Its paths are those that the steps would have in a new run."""

    run: str  # The id of the earlier run.
    steps: list[Sequence[Any]]  # Each a `StepRow`, in the order of their paths.
    blobs: list[str]  # The hashes that those refer to. The new run has these blobs too.
    questions: list[Sequence[Any]]  # Each a `QuestionRow` with its answer.
    reusable: dict[str, Reusable]
    effects: list[str]  # The `effect_key` of each step that may have had its effect, and must ask if `at_most_once`.
    begun: list[str]  # The places of the steps that have begun in any earlier run, for a rerun of this one.


def encode_offer(offer: OfferJson) -> tuple[str, bytes]:
    """Return the hash and the content of an offer's blob."""
    content = to_json(offer)
    return hashlib.sha256(content).hexdigest(), content


def read_offer(journal: Journal, run_id: str, state: RunState) -> OfferJson | None:
    """Return the offer of a run with this state. Return None if it is no rerun, or has succeeded."""
    content = journal.get_blob(run_id, state["rerun"]["offer"]) if "rerun" in state else None
    offer: OfferJson | None = from_json(content) if content else None
    return offer


def settle_offer(journal: Journal, run_id: str, state: RunState, *, has_succeeded: bool) -> None:
    """Give the steps that were reused their answers. Call it in the transaction in which the run ends.

    No answer is copied any earlier, so a step that runs again can never find one.
    """
    offer = read_offer(journal, run_id, state)
    if not offer:
        return
    if offer["questions"]:
        _copy_answers(journal, run_id, offer)
    if has_succeeded:
        _drop_offer(journal, run_id)


def _copy_answers(journal: Journal, run_id: str, offer: OfferJson) -> None:
    run = journal.get_run(run_id)
    assert run
    by_step = defaultdict(list)
    for question in (QuestionRow(*row) for row in offer["questions"]):
        by_step[question.step].append(question)
    asked = run.asked
    for step in journal.list_steps(run_id, values=False):
        state: StepState = from_json(step.state or "{}")
        if "copy_of" not in state or "reused_from" not in state:
            continue
        for question in by_step[state["copy_of"]]:
            key = step.path + question.key.removeprefix(question.step)
            if not journal.get_question(run_id, key):
                asked += 1
                journal.put_question(question._replace(run=run_id, key=key, id=f"q{asked}", step=step.path))
    journal.update_run(run_id, asked=asked)


def _drop_offer(journal: Journal, run_id: str) -> None:
    run = journal.get_run(run_id)
    assert run
    columns = [run.inputs, run.outputs]
    columns += [column for step in journal.list_steps(run_id) for column in (step.inputs, step.outputs)]
    journal.delete_blobs(run_id, keep=referenced_hashes(columns))
