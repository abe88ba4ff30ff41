"""Converts between a run's rows in a journal and the bundles of JSON that an engine carries."""

from collections.abc import Collection, Iterable
from typing import Any

from skillpin.engines.messages import FORMAT, RunBundle, StepBundle, Termination, WireRow
from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.journal.blobs import referenced_hashes
from skillpin.journal.interface import Journal
from skillpin.journal.offers import read_offer
from skillpin.journal.reader import unknown_run
from skillpin.journal.rows import QuestionRow, RunRow, StepRow, dumps
from skillpin.state import Error, RunState
from skillpin.values import from_json

# The owner of a run in the journal of its driver, which nobody else can claim it from.
DRIVER_OWNER = "ledger"


def step_rows(bundle: StepBundle) -> list[StepRow]:
    """Return the steps of a bundle as rows."""
    return [StepRow(*step) for step in bundle["steps"]]


def export_steps(journal: Journal, run_id: str, paths: Iterable[str]) -> StepBundle:
    """Return the steps at these paths, each once."""
    steps = (journal.get_step(run_id, path) for path in dict.fromkeys(paths))
    return _step_bundle(journal, run_id, [step for step in steps if step])


def export_steps_below(journal: Journal, run_id: str, prefix: str) -> StepBundle:
    """Return the steps whose paths start with `prefix`."""
    return _step_bundle(journal, run_id, journal.list_steps(run_id, prefix))


def export_run(journal: Journal, run_id: str, changed: Collection[str] | None = None) -> RunBundle:
    """Return a whole run. For a receiver that has most of it, give the paths of the steps that have `changed`."""
    run = journal.get_run(run_id)
    if not run:
        raise unknown_run(run_id)
    programs: list[WireRow] = []
    if changed is None:
        steps = export_steps_below(journal, run_id, "")
        steps["blobs"] |= export_blobs(journal, run_id, _hashes_of_offer(journal, run))
        programs.append([run.program, journal.get_program(run.program)])
    else:
        steps = export_steps(journal, run_id, changed)
    steps["blobs"] |= export_blobs(journal, run_id, referenced_hashes([run.inputs, run.outputs]))
    questions: list[WireRow] = [list(question) for question in journal.list_questions(run_id)]
    return RunBundle(
        format=FORMAT,
        steps=steps["steps"],
        blobs=steps["blobs"],
        run=run._asdict(),
        questions=questions,
        programs=programs,
    )


def import_steps(journal: Journal, run_id: str, bundle: StepBundle) -> None:
    """Write a bundle's steps over those that the journal has."""
    require_known_format(run_id, bundle)
    if bundle["steps"]:
        with journal.transaction():
            _import_steps(journal, run_id, bundle)


def import_run(journal: Journal, run_id: str, bundle: RunBundle, **overrides: Any) -> None:
    """Write a run over what the journal has of it. `overrides` replace fields of the run's own row."""
    require_known_format(run_id, bundle)
    run = RunRow(**bundle["run"] | overrides)
    with journal.transaction():
        _import_steps(journal, run_id, bundle)
        if not journal.add_run(run):
            journal.update_run(run_id, **run._asdict())
        for program_hash, content in bundle["programs"]:
            journal.add_program(program_hash, content)
        journal.delete_questions(run_id, [question.key for question in journal.list_questions(run_id)])
        for question in bundle["questions"]:
            journal.put_question(QuestionRow(*question))


def as_terminated(bundle: RunBundle, termination: Termination) -> RunBundle:
    """Return a run whose driver was ended from outside as one that has failed. Its steps stay in doubt."""
    message = f"the engine has ended the run: {termination['reason']}"
    error: Error = {"code": "terminated", "message": message, "data": None, "step": None}
    run = bundle["run"] | {"status": "failed", "ended": termination["at"], "error": dumps(error)}
    answered = [row for row in bundle["questions"] if QuestionRow(*row).answered is not None]
    return {**bundle, "run": run, "questions": answered}


def _step_bundle(journal: Journal, run_id: str, steps: list[StepRow]) -> StepBundle:
    columns = (column for step in steps for column in (step.inputs, step.outputs))
    blobs = export_blobs(journal, run_id, referenced_hashes(columns))
    return {"format": FORMAT, "steps": [list(step) for step in steps], "blobs": blobs}


def _hashes_of_offer(journal: Journal, run: RunRow) -> list[str]:
    state: RunState = from_json(run.state or "{}")
    offer = read_offer(journal, run.id, state)
    return [state["rerun"]["offer"], *offer["blobs"]] if offer else []


def export_blobs(journal: Journal, run_id: str, hashes: Iterable[str]) -> dict[str, str]:
    """Return the blobs with these hashes, as text."""
    blobs = {}
    for blob_hash in hashes:
        content = journal.get_blob(run_id, blob_hash)
        if content is not None:  # A user's own data may look like a reference.
            blobs[blob_hash] = content.decode()
    return blobs


def _import_steps(journal: Journal, run_id: str, bundle: StepBundle) -> None:
    journal.put_steps(run_id, step_rows(bundle))
    journal.add_blobs(run_id, {blob_hash: text.encode() for blob_hash, text in bundle["blobs"].items()})


def require_known_format(run_id: str, bundle: StepBundle) -> None:
    """Raise `CheckError` if a newer skillpin made the bundle."""
    if bundle["format"] > FORMAT:
        message = f"run {run_id} has format {bundle['format']}, and this skillpin reads up to format {FORMAT}"
        raise CheckError(Fault("newer-format", message, "Upgrade skillpin."))
