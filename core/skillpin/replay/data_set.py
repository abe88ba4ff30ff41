"""Writes recorded cases as a data set for `eval`: JSON lines or a YAML list of examples, whose writes are mocked."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from skillpin.errors import CheckError, SkillError
from skillpin.execution.example_files import SAVED_FILES
from skillpin.faults import Fault
from skillpin.file_store.store import FileStore
from skillpin.files.file import File
from skillpin.files.finding import with_files
from skillpin.flows.flow import Flow
from skillpin.packs.effects import may_write
from skillpin.records import Json
from skillpin.replay.recording import (
    CALL,
    Outcome,
    Recording,
    is_finished_call,
    is_finished_step,
    own_outcome,
    skill_name,
)

_GENERATION = re.compile(r"(?:^|(?<=\.))\d+/")
_SAVED_STARTS = (b'{"name": ', b'- {"name": ')
_NOT_FOR_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")  # JSON leaves these as they are.


def example_of(recording: Recording, root: str, inputs: Json, outcome: Outcome) -> Json:
    """Return a case as an example that expects the recorded result. `root` is the path of its call, or "" for a run."""
    prefix = f"{root}." if root else ""
    example = {"name": f"{recording.run.id} {root}".strip(), "with": inputs, **_expectation(outcome)}
    if mocks := _mocks_below(recording, prefix):
        example["mock"] = mocks
    answers = [row for row in recording.answers if row.step == root or row.step.startswith(prefix)]
    latest = {row.key.partition(" approve ")[0]: row for row in answers}  # An approval may be asked again after a no.
    if latest:
        example["answers"] = _by_step_or_in_order(
            [(row.step.removeprefix(prefix), row.answer) for row in latest.values()]
        )
    return example


def with_other_writes(example: Json, flow: Flow) -> Json:
    """Return an example in which each write that was not recorded is mocked too, as an error."""
    unrecorded = {
        bound.skill.pin.name: {"error": "not-recorded"}
        for bound in flow.plan.bound
        if may_write(bound.effects) and not bound.plan and bound.skill is not flow.skill
    }
    return {**example, "mock": unrecorded | example.get("mock", {})} if unrecorded else example


def check_target(path: Path) -> None:
    """Refuse a file that `eval` would read as a table, or that holds something else. Raises `CheckError`."""
    if path.suffix.lower() in (".csv", ".tsv"):
        hint = "End the name in .jsonl or .yaml."
        raise CheckError(Fault("bad-value", "cases are not saved as a table", hint, str(path)))
    if not path.is_file():
        return
    with suppress(OSError), path.open("rb") as file:
        start = file.readline(100)
        if start and not start.startswith(_SAVED_STARTS):
            message = "the file holds something other than saved cases, which would be lost"
            raise CheckError(Fault("unwritable", message, "Name another file, or remove this one.", str(path)))


def save(examples: Iterable[Json], path: Path) -> None:
    """Write the file whole, or leave it as it was. Raises `CheckError`."""
    draft = path.with_name(f".{path.name}.tmp")
    bullet = "- " if path.suffix.lower() in (".yaml", ".yml") else ""
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.writelines(f"{bullet}{_as_line(example)}\n" for example in examples)
        draft.replace(path)
    except OSError as error:
        hint = "Name a file in a folder that you may write to."
        raise CheckError(Fault("unwritable", f"cannot write: {error.strerror}", hint, str(path))) from None
    finally:
        if draft.is_file():
            draft.unlink()


def save_files(examples: Iterable[Json], path: Path, store: FileStore) -> None:
    """Copy the files that the examples take to a folder beside the data set, which so outlasts their runs."""
    folder = path.parent / SAVED_FILES

    def copy(reference: Json) -> File:
        file = File({**reference, "name": reference["$file"]}, origin=store)
        if not (folder / file.sha256).exists() and store.has(file.sha256):
            file.save(folder)
        return file

    try:
        for example in examples:
            with_files([example["with"], example.get("mock")], copy)
    except (OSError, SkillError) as error:
        message = f"cannot save the files of the cases: {getattr(error, 'strerror', error)}"
        raise CheckError(Fault("unwritable", message, "Mend that, and replay again.", str(folder))) from None


def _as_line(example: Json) -> str:
    """Return an example as JSON that is also YAML."""
    return _NOT_FOR_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(example, ensure_ascii=False))


def _expectation(outcome: Outcome) -> Json:
    return {"error": outcome.error["code"]} if outcome.error else {"outputs": outcome.outputs}


def _mocks_below(recording: Recording, prefix: str) -> Json:
    """Return a mock for each recorded write: by its path.

    A call's path holds its pin and its inputs, so for other ones it is also mocked by the name of its skill.
    """
    mocks: Json = {}
    mocked = None  # The rows come by path, so those below a step follow it.
    for row in recording.rows_below(prefix):
        if not (is_finished_call(row) or is_finished_step(row)) or (mocked and row.path.startswith(mocked)):
            continue
        step = recording.step(row)
        if is_finished_step(row):
            if step.state_or_empty["effects"] != "none":
                mocks[step.state_or_empty["name"]] = _expectation(own_outcome(step))
        elif may_write(recording.program.code.effects_of(row.uses, row.digest)) or "starts" in step.state_or_empty:
            path = _GENERATION.sub("", row.path.removeprefix(prefix))
            mocks[path] = _expectation(own_outcome(step))
            if any(CALL.search(f".{part}") for part in path.split(".")):
                mocks[skill_name(row.uses)] = mocks[path]
            mocked = f"{row.path}."
    return mocks


def _by_step_or_in_order(answers: list[tuple[str, str | None]]) -> Json | list[object]:
    """Return answers by step if each is that of another declared step, and otherwise as a list."""
    by_step = {step: json.loads(answer or "null") for step, answer in answers}
    if len(by_step) == len(answers) and not any(CALL.search(f".{step}") for step in by_step):
        return by_step
    return [json.loads(answer or "null") for _, answer in answers]
