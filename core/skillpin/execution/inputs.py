"""Validates a run's inputs against its flow, and takes in the files among them."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from skillpin.errors import CheckError, SkillError
from skillpin.execution.step_files import stem_of
from skillpin.faults import Fault, choices
from skillpin.file_store.run_files import RunFiles
from skillpin.file_store.store import FileStore
from skillpin.files.file import File
from skillpin.files.finding import files_in
from skillpin.files.given import as_file
from skillpin.flows.flow import Flow
from skillpin.records import Json
from skillpin.schemas.fields import in_words
from skillpin.schemas.validation import Problem, problems
from skillpin.values import NotJsonError, Path, dotted, freeze

_MAX_FAULTS = 50
_GIVE_A_FILE = (
    "Send {name, media_type, base64}. In Python, give a skillpin.File, bytes or a Path; "
    "`project.files.get` makes a File of the JSON of a stored one."
)


async def take_run_files(flow: Flow, given: Mapping[str, Any], store: FileStore) -> Mapping[str, Any]:
    """Return a run's inputs with a `File` for each file. Raises `CheckError`.

    JSON can neither name a path nor a stored file, since it may come from anybody.
    """
    if not flow.inputs.has_files:
        return given
    return await asyncio.to_thread(flow.inputs.replace_files, given, partial(_take_file, store))


async def keep_run_files(given: Mapping[str, Any], files: RunFiles) -> None:
    """Store the files among a run's inputs, as the run's own. Raises `CheckError`."""

    def keep() -> None:
        for file in files_in(dict(given)).values():
            files.keep(file)

    try:
        await asyncio.to_thread(keep)
    except SkillError as error:
        raise CheckError(Fault(error.code, error.message, "The run has not started.")) from None


def _take_file(store: FileStore, value: Any, path: Path) -> File:
    where = f'input "{dotted(path)}"'
    try:
        file = as_file(value, stem_of(path), store.drafts)
    except SkillError as error:
        raise CheckError(Fault(error.code, f"{where}: {error.message}", "The run has not started.")) from None
    except (ValueError, OSError) as error:
        raise CheckError(Fault("bad-input", f"{where}: {error}", _GIVE_A_FILE)) from None
    if not isinstance(file, File):
        raise CheckError(Fault("bad-input", f"{where} is a file, which cannot be given by a name", _GIVE_A_FILE))
    return file


def validate_run_inputs(flow: Flow, given: Mapping[str, Any]) -> tuple[Json, bytes]:
    """Return a run's inputs with their defaults, as data and as JSON text.

    Raises:
        CheckError: With all that is wrong with them.
    """
    try:
        inputs, text = freeze({**flow.inputs.defaults, **given})
    except NotJsonError as error:
        raise CheckError(Fault("bad-input", f"the inputs are not JSON: {error}", "Pass plain data.")) from None
    if flow.inputs.validator.is_valid(inputs):
        return inputs, text
    raise CheckError(_fault(flow, inputs, problem) for problem in problems(flow.inputs.validator, inputs, _MAX_FAULTS))


def _fault(flow: Flow, inputs: Json, problem: Problem) -> Fault:
    name = str(problem.path[0])
    if name not in flow.inputs.names:
        hint = choices("It takes", name, flow.inputs.names)
        return Fault("unknown-input", f'{flow.name} has no input "{name}"', hint)
    code = "bad-input" if name in inputs else "missing-input"
    place = flow.plan.definition.node.descend(("inputs",)).key(name)
    return place.fault(code, in_words("input", problem), f"Give {flow.inputs.describe(name)}, as in -i {name}=VALUE.")
