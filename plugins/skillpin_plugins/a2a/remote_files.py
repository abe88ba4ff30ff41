"""Files, when calling an agent: a skill's inputs go out as parts, and the parts of the reply fill its outputs."""

import asyncio
import base64
import json
import mimetypes
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

from a2a.types import Part

import skillpin
from skillpin_plugins.a2a.agent import Agent
from skillpin_plugins.a2a.parts import INPUT, file_fields
from skillpin_plugins.sdk.files import files_in, replace_files
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.kind import find_option
from skillpin_plugins.sdk.remote.settings import Json

_MAX_INLINE_BYTES = 1024 * 1024  # For another skillpin, which takes the rest as uploads.
_MAX_SENT_BYTES = 128 * 1024 * 1024
_MAX_NAME = 200
_HASH = re.compile(r'"\$file": "([0-9a-f]{64})"')
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}( *;[ -~]{0,255})?", re.ASCII)


async def for_skillpin(agent: Agent, arguments: Json, message_id: str) -> Json:
    """Return arguments with their files as another skillpin takes them. Those that do not fit are uploaded first."""
    forms: dict[skillpin.File, Json] = {}
    room = _MAX_INLINE_BYTES
    uses = Counter(file for _, file in files_in(arguments))
    for file, count in uses.items():
        if file.size * count <= room:
            room -= file.size * count
            forms[file] = await asyncio.to_thread(_inline, file)
        else:  # The key makes a message that is sent again the same message.
            forms[file] = {"uri": await agent.upload(file, key=message_id)}
    sent: Json = replace_files(arguments, forms.__getitem__)
    return sent


def for_other_agent(exchange: Exchange, arguments: Json) -> tuple[Json, list[Part]]:
    """Return the arguments that are no files, and a part for each file. One deeper in stays there, as base64.

    This blocks.
    """
    if sum(file.size for _, file in files_in(arguments)) > _MAX_SENT_BYTES:
        message = f"the files for {exchange.remote} are over {_MAX_SENT_BYTES >> 20} MB, the most for one message"
        raise skillpin.SkillError(message, "limit", retry=False)
    names = {exchange.names[name] for name in file_fields(exchange.skill.inputs)}
    rest: Json = {}
    parts = []
    for name, value in arguments.items():
        files = value if isinstance(value, list) else [value]
        if name in names and all(isinstance(file, skillpin.File) for file in files):
            parts += [_part(file, name) for file in files]
        elif name not in names or value is not None:
            rest[name] = replace_files(value, _inline)
    return rest, parts


async def receive(agent: Agent, part: Part) -> skillpin.File:
    """Return the file that a part holds, or names by its address."""
    name = (part.filename or unquote(re.split("[?#]", part.url)[0].rpartition("/")[2]) or "file")[:_MAX_NAME]
    media_type = part.media_type if _MEDIA_TYPE.fullmatch(part.media_type) else None
    if media_type and not part.filename and "." not in name:
        name += mimetypes.guess_extension(media_type.partition(";")[0]) or ""
    if part.HasField("url"):
        return await agent.download(part.url, name, media_type)
    return await asyncio.to_thread(skillpin.File.from_bytes, part.raw, name=name, media_type=media_type)


def open_outputs(exchange: Exchange, data: object) -> dict[str, bool]:
    """Return the outputs for files that neither the reply's data nor `result` fills, each with whether it is a list."""
    fields = file_fields(exchange.skill.outputs)
    if exchange.is_mapped:
        mapped = find_option(exchange.skill, "result").value
        return {name: is_list for name, is_list in fields.items() if name not in mapped}
    filled = data if isinstance(data, dict) else {}
    return {name: is_list for name, is_list in fields.items() if exchange.names[name] not in filled}


def place_files(files: Sequence[Json], data: object, is_list: dict[str, bool]) -> tuple[Json, int]:
    """Return these outputs as the files fill them, and how many files are left over.

    A file goes to the output that it is called like, or else to the only one, or else to the only list. Another
    skillpin has given each its place in the data, by its hash.
    """
    named = set(_HASH.findall(json.dumps(data)))
    lists = [name for name in is_list if is_list[name]]
    candidates = list(is_list) if len(is_list) == 1 else lists
    default = candidates[0] if len(candidates) == 1 else ""
    outputs: Json = {name: [] for name in lists}
    left_over = 0
    for file in files:
        if file["$file"] in named:
            continue
        stem = PurePosixPath(file["name"]).stem
        name = stem if stem in is_list else default
        if name in lists:
            outputs[name].append(file)
        elif name and name not in outputs:
            outputs[name] = file
        else:
            left_over += 1
    return outputs, left_over


def _inline(file: skillpin.File) -> Json:
    return {"name": file.name, "media_type": file.media_type, "base64": base64.b64encode(file.read_bytes()).decode()}


def _part(file: skillpin.File, input_name: str) -> Part:
    return Part(raw=file.read_bytes(), filename=file.name, media_type=file.media_type, metadata={INPUT: input_name})
