"""Keeps a run's program true when the run is resumed with other settings, such as config or a lent resource.

A program has one hash of settings for each skill, and a rerun or a replay takes it for that of all the skill's steps.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from skillpin.journal.interface import Journal
from skillpin.journal.rows import RunRow
from skillpin.records import Json
from skillpin.values import from_json

_MIXED = "mixed"  # It equals no hash, so the skill's steps count as changed under any settings.
_SETTINGS = ("settings", "lent")  # The keys of a skill's facts that may differ when its code does not.


def note_settings(journal: Journal, run: RunRow, program_hash: str, facts: Mapping[str, Mapping[str, Any]]) -> None:
    """Record the settings that a run goes on with. Call it in the transaction that claims the run.

    Args:
        run: The run as it was before the claim.
        program_hash: The program that it goes on with, which is another after `resume --latest`.
        facts: What a program's `skills` would have today.
    """
    before = _read(journal, run.program).get("skills", {})
    known = [key for key in facts if key in before]
    changed = [(key, name) for key in known for name in _SETTINGS if before[key].get(name) != facts[key].get(name)]
    if not changed:
        return
    program = _read(journal, program_hash)
    with_results = _skills_with_results(journal, run)
    is_rerun = "rerun" in from_json(run.state or "{}")  # It may yet take results from the earlier run.
    for key, name in changed:
        program["skills"][key][name] = _MIXED if is_rerun or key in with_results else facts[key].get(name)
    content = json.dumps(program)
    new_hash = hashlib.sha256(content.encode()).hexdigest()
    journal.add_program(new_hash, content)
    journal.update_run(run.id, program=new_hash)


def _read(journal: Journal, program_hash: str) -> Json:
    program: Json = from_json(journal.get_program(program_hash) or "{}")
    return program


def _skills_with_results(journal: Journal, run: RunRow) -> set[str]:
    """Return the keys of the skills that have begun a step, leaving aside the one that failed and now runs anew."""
    failed = from_json(run.error or "{}").get("step")
    steps = journal.list_steps(run.id, values=False)
    begun = (step for step in steps if step.attempts or step.status in ("succeeded", "degraded"))
    return {f"{step.digest} {step.uses}" for step in begun if step.path != failed}
