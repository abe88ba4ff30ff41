"""The files that callers may name: those of their runs' results, and those that they have uploaded.

Each has a link. Without `access`, knowing the link is the right to the file. A file's hash is no such right.
"""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import skillpin
from skillpin_plugins.sdk.files import files_in
from skillpin_plugins.server.access import may_follow
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.uploads import OwnUploads, StoredUploads, Uploads

PATH = "/files"
MAX_INLINE_BYTES = 900_000  # Of a result's files together, as base64. Many MCP clients take no message over 1 MB.
STORE_CODES = ("missing-file", "changed-file", "file-store", "unstored-file")  # Their messages say where the store is.

_LINK = re.compile(rf"(?:skillpin:/|https?://[^?#]+){PATH}/(?P<run_id>[\w-]{{1,200}})/(?P<number>[0-9]{{1,9}})")
_LOG = logging.getLogger("skillpin.serve")


def files_of(run: skillpin.Run) -> list[skillpin.File]:
    """Return the files among a run's outputs, each once. A file's number is its place in this list, from 1."""
    return list(dict.fromkeys(file for _, file in files_in(run.outputs)))


def link_to(base_url: str | None, run_id: str, number: int) -> str:
    """Return the link to a file of a run's result. `base_url` is the server's, or None on stdio."""
    return f"{base_url.rstrip('/') if base_url else 'skillpin:/'}{PATH}/{run_id}/{number}"


def base64_length(file: skillpin.File) -> int:
    """Return how long a file's bytes are in base64."""
    return (file.size + 2) // 3 * 4


def unreadable(file: skillpin.File, error: skillpin.SkillError) -> str:
    """Log why a stored file cannot be read, and return what a caller may learn of that: not where the store is."""
    _LOG.error("A caller cannot be given a file: %s", error.message)
    return f'the server cannot read the stored file "{file.name}". Its log says why'


class ServedFiles:
    """Finds the file that a link stands for. No link is ever fetched."""

    def __init__(self, project: skillpin.Project) -> None:
        self._project = project
        self.uploads: Uploads = StoredUploads(project.files) if project.engine else OwnUploads()

    def find(self, link: str, tools: Mapping[str, ExposedTool]) -> skillpin.File | None:
        """Return the file of a result that a link stands for, if a caller may have it. This blocks."""
        parts = _LINK.fullmatch(link)
        if parts:
            with suppress(skillpin.CheckError):
                run = self._project.get_run(parts["run_id"], whole=False)
                if may_follow(run, tools):
                    return dict(enumerate(files_of(run), 1)).get(int(parts["number"]))
        return None

    def take_links(
        self, fields: skillpin.Fields, inputs: Mapping[str, Any], tools: Mapping[str, ExposedTool]
    ) -> dict[str, Any]:
        """Return inputs with a `File` for each `{uri}`. This blocks, and raises `CheckError`."""

        def take(value: Any, path: tuple[str | int, ...]) -> Any:
            if isinstance(value, skillpin.File) or (isinstance(value, dict) and "base64" in value):
                return value
            place = f'input "{".".join(map(str, path))}"'
            link = value.get("uri") if isinstance(value, dict) else None
            if not isinstance(link, str):
                message = f"{place} is a file. Send {{name, media_type, base64}}, or {{uri}} with a link of this server"
                raise skillpin.CheckError(skillpin.Fault("bad-input", message))
            file = self._find_upload(link) or self.find(link, tools)
            if not file:
                message = f"{place}: its `uri` is no link of this server, or has expired. No other address is fetched"
                raise skillpin.CheckError(skillpin.Fault("unknown-file", message))
            return file

        return fields.replace_files(inputs, take)

    def _find_upload(self, link: str) -> skillpin.File | None:
        try:
            return self.uploads.find(link)
        except skillpin.SkillError as error:
            raise skillpin.CheckError(skillpin.Fault(error.code, error.message)) from None
