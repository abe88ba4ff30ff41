"""File parts, when serving: those of a caller's message become inputs, and a result's files become parts."""

import base64
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from a2a.types import Part
from a2a.utils.errors import ContentTypeNotSupportedError

import skillpin
from skillpin_plugins.a2a.parts import INPUT, file_fields, is_file_part
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.files import MAX_INLINE_BYTES, base64_length, files_of, link_to, unreadable
from skillpin_plugins.server.service import RefusalError

Json = dict[str, Any]


def with_file_parts(inputs: Json, parts: Sequence[Part], tool: ExposedTool) -> Json:
    """Return the inputs with a message's files, each as the input that it is meant for."""
    files = [part for part in parts if is_file_part(part)]
    if not files:
        return inputs
    is_list = file_fields(tool.source.inputs)
    if not is_list:
        raise ContentTypeNotSupportedError(f"No input of {tool.name} is a file, or a list of files.")
    unfilled = [name for name in is_list if inputs.get(name) is None]
    taken: dict[str, list[Json]] = {}
    for part in files:
        name = _input_for(part, unfilled)
        taken.setdefault(name, []).append(_as_sent(part, name))
        if len(taken[name]) > 1 and not is_list[name]:
            raise RefusalError("bad-input", f'The input "{name}" takes one file, and the message has several for it.')
    return {**inputs, **{name: sent if is_list[name] else sent[0] for name, sent in taken.items()}}


def file_parts(run: skillpin.Run, base_url: str) -> list[Part]:
    """Return a part for each file of a run's result: with its bytes while they fit, or else its link. This blocks."""
    parts = []
    room = MAX_INLINE_BYTES
    for number, file in enumerate(files_of(run), 1):
        link = link_to(base_url, run.id, number)
        part = Part(url=link, filename=file.name, media_type=file.media_type, metadata={"uri": link})
        if base64_length(file) <= room:
            room -= base64_length(file)
            try:
                part.raw = file.read_bytes()
            except skillpin.SkillError as error:
                raise RefusalError(error.code, f"the task has succeeded, but {unreadable(file, error)}") from None
        parts.append(part)
    return parts


def _input_for(part: Part, names: list[str]) -> str:
    """Return the input that a part names in its metadata, or else the only one, or the one that its file is called."""
    name: object = names[0] if len(names) == 1 else PurePosixPath(part.filename).stem
    if INPUT in part.metadata:
        name = part.metadata[INPUT]
    if name not in names:
        left = ", ".join(names) or "none"
        message = f'Say which input the file "{part.filename:.200}" is, under "{INPUT}" in its metadata. Left: {left}.'
        raise RefusalError("bad-input", message)
    return str(name)


def _as_sent(part: Part, input_name: str) -> Json:
    if part.HasField("url"):
        return {"uri": part.url}
    sent = {"name": part.filename or input_name, "base64": base64.b64encode(part.raw).decode()}
    return {**sent, "media_type": part.media_type} if part.media_type else sent
