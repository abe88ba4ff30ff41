"""Takes files into and out of the code of a skill. Their bytes are stored before any record refers to them."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from pydantic_core import to_json

from skillpin.errors import CheckError, SkillError
from skillpin.faults import listed
from skillpin.file_store.run_files import RunFiles
from skillpin.files.content import CHUNK_BYTES
from skillpin.files.file import File
from skillpin.files.finding import MARK, files_in, hashes_in, is_reference, with_files
from skillpin.files.given import as_file
from skillpin.masking.secrets import Secrets
from skillpin.records import Json
from skillpin.schemas.fields import Fields
from skillpin.values import NotJsonError, Path, brief, dotted, freeze

__tracebackhide__ = True

# An attempt fails with this code if its skill has run to its end, and a file of its result could not be stored.
UNSTORED = "unstored-file"


class StepFiles:
    """The files of one attempt.

    Attributes:
        seen: The files that its code has made, or has the paths of. They last until the attempt is over.
    """

    def __init__(self, run_files: RunFiles, secrets: Secrets, warn: Callable[[str, str], None]) -> None:
        self._warn = warn
        self.run_files = run_files
        self.seen: dict[int, File] = {}
        self._secrets = secrets

    async def open_inputs(self, fields: Fields, inputs: Json) -> Json:
        """Return inputs with their files ready to read. So a lost one fails the attempt before its code runs."""
        opened = self.with_files(fields, inputs)
        await asyncio.to_thread(_fetch, [file for _, file in fields.places.find(opened)])
        return opened

    def with_files(self, fields: Fields, values: Json) -> Json:
        """Return valid inputs or outputs, with a `File` for the JSON of each."""
        return fields.replace_files(values, lambda value, _: self.run_files.file(value))

    def with_any_files(self, value: Any) -> Any:
        """Return a value that has no schema, with a `File` for whatever looks like one."""
        return with_files(value, self.run_files.file) if MARK in to_json(value) else value

    async def keep_outputs(self, fields: Fields | None, result: Any) -> Any:
        """Store the files in a result. With `fields`, only those in its declared outputs count."""
        if not isinstance(result, dict):
            return result
        declared = {name: result[name] for name in fields.names if name in result} if fields else result
        try:
            return result | await self._keep(fields, declared, "output")
        except SkillError as error:
            if error.code != "file-store":
                raise
            raise SkillError(f"it ran to its end, but skillpin {error.message}", UNSTORED, retry=False) from None

    async def keep_inputs(self, fields: Fields, inputs: Mapping[str, Any]) -> Json:
        """Store the files in the inputs of a call that the skill makes."""
        return await self._keep(fields, dict(inputs), "input")

    async def _keep(self, fields: Fields | None, values: Json, side: str) -> Json:
        if not (fields and fields.has_files) and MARK not in _text_of(values):
            return values
        try:
            return await asyncio.to_thread(self._keep_blocking, fields, values, side)
        except RecursionError:  # It holds itself, which the validation that follows says.
            return values
        except (OSError, CheckError) as error:
            cause = error.faults[0].message if isinstance(error, CheckError) else error.strerror
            raise SkillError(f"cannot write a file to this machine's disk: {cause}", "file-store") from None

    def _keep_blocking(self, fields: Fields | None, values: Json, side: str) -> Json:
        if fields:
            values = fields.replace_files(values, partial(self._as_file, side))
        try:
            data, text = freeze(values)
        except NotJsonError:  # The validation that follows says where.
            return values

        known = {file.sha256: file for file in list(self.seen.values())} | files_in(values)
        kept = {sha256: known[sha256] for sha256 in hashes_in(text) if sha256 in known}
        for file in kept.values():
            self._refuse_secrets(file)
            self.run_files.keep(file)
        declared = fields.places.find(data) if fields else []
        for path, value in declared:
            if not is_reference(value) or not self.run_files.has(value["$file"]):
                message = f'{side} "{dotted(path)}" is a file, but {brief(value)} is none of this run\'s files'
                raise SkillError(f"{message}. Give a skillpin.File, or bytes", f"bad-{side}", retry=False)

        if fields and side == "output":
            undeclared = kept.keys() - {value["$file"] for _, value in declared}
            if names := sorted(kept[sha256].name for sha256 in undeclared if not kept[sha256]._origin):
                message = f"it gave {listed(names, 5)} in an output that is no `file`, so its callers get only JSON"
                self._warn("undeclared-file", f"{message}. Annotate it as skillpin.File, or give it the type `file`")
        return values

    def _as_file(self, side: str, value: Any, path: Path) -> Any:
        try:
            return as_file(value, stem_of(path), self.run_files.store.drafts)
        except ValueError as error:
            raise SkillError(f'{side} "{dotted(path)}": {error}', f"bad-{side}", retry=False) from None

    def _refuse_secrets(self, file: File) -> None:
        """Raise `SkillError` if a new file holds a secret as plain text."""
        if not self._secrets.barred or file._origin:
            return
        overlap = max(map(len, self._secrets.barred))
        text = b""
        with file.open() as stream:
            while chunk := stream.read(CHUNK_BYTES):
                text = text[-overlap:] + chunk
                if self._secrets.are_in(text):
                    message = f'the file "{file.name}" holds a secret, which may not be recorded'
                    raise SkillError(message, "secret-in-result", retry=False)


def stem_of(path: Path) -> str:
    """Return a name for the bytes at a place: `pages-3` for `report.pages[2]`."""
    name = next((key for key in reversed(path) if isinstance(key, str)), "file")
    return f"{name}-{path[-1] + 1}" if path and isinstance(path[-1], int) else name


def _fetch(files: Iterable[File]) -> None:
    for file in files:
        file._fetched()


def _text_of(values: Json) -> bytes:
    try:
        return freeze(values)[1]
    except NotJsonError:
        return b""
