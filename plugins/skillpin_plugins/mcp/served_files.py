"""Gives the files of a result as MCP content: as images, audio and embedded resources, or else as links."""

import asyncio
import base64
import json
from contextlib import suppress

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

import skillpin
from skillpin_plugins.server.files import MAX_INLINE_BYTES, base64_length, files_of, link_to, unreadable
from skillpin_plugins.server.service import Service

_MAX_EMBEDDED_BYTES = 64 * 1024  # Some clients show their model a resource's base64.
_MAX_READ_BYTES = 64 * 1024 * 1024
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # A model's provider refuses any other.
_TEXT_ENDINGS = ("json", "jsonl", "xml", "yaml", "toml")
_FIRST_WITH_AUDIO = "2025-03-26"
_FIRST_WITH_LINKS = "2025-06-18"


async def file_content(request: ServerRequestContext[object], run: skillpin.Run) -> list[types.ContentBlock]:
    """Return the content for the files of a run's result. Raise `MCPError` if the store has lost one."""
    files = files_of(run)
    if not files:
        return []
    base_url = str(request.request.base_url) if request.request else None
    links = {file: link_to(base_url, run.id, number) for number, file in enumerate(files, 1)}
    blocks = await asyncio.to_thread(_blocks, run.id, links, request.protocol_version)
    lines = [f"{json.dumps(file.name, ensure_ascii=False)}: {link}" for file, link in links.items()]
    listing = "\n".join(['The files of this result. To give one to a tool of this server, send {"uri": LINK}.', *lines])
    return [*blocks, types.TextContent(text=listing)]


async def read_resource(
    service: Service, request: ServerRequestContext[object], params: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    """Handle `resources/read` for the link to a file."""
    file = await asyncio.to_thread(service.files.find, params.uri, await service.tools())
    if not file:
        raise MCPError(types.INVALID_PARAMS, f"Unknown resource: {params.uri}", {"uri": params.uri})
    if file.size > _MAX_READ_BYTES:
        message = f"error[limit] the file is over {_MAX_READ_BYTES >> 20} MB. With `serve --http`, GET its link."
        raise MCPError(types.INVALID_PARAMS, message, {"uri": params.uri})
    try:
        contents = await asyncio.to_thread(_contents, file, params.uri)
    except skillpin.SkillError as error:
        raise MCPError(types.INTERNAL_ERROR, f"error[{error.code}] {unreadable(file, error)}") from None
    return types.ReadResourceResult(contents=[contents], cache_scope="private")


def _blocks(run_id: str, links: dict[skillpin.File, str], version: str) -> list[types.ContentBlock]:
    """Return a block for each file. The first files are in the result itself, for as long as they fit."""
    blocks: list[types.ContentBlock] = []
    room = MAX_INLINE_BYTES
    for file, link in links.items():
        try:
            block = _inline(file, link, version) if base64_length(file) <= room else None
        except skillpin.SkillError as error:
            message = f"error[{error.code}] the run has succeeded, so do not repeat it. But {unreadable(file, error)}"
            details = {"code": error.code, "run_id": run_id}
            raise MCPError(types.INTERNAL_ERROR, f"{message}\nrun: {run_id}", details) from None
        length = len(block.model_dump_json().encode()) if block else 0
        if block and length <= room:
            room -= length
            blocks.append(block)
        elif version >= _FIRST_WITH_LINKS:
            blocks.append(_link_block(file, link))
    return blocks


def _inline(file: skillpin.File, link: str, version: str) -> types.ContentBlock | None:
    """Return the block that holds a file's bytes, or None if it is better left to a link."""
    if _plain_type(file) in _IMAGES:
        return types.ImageContent(data=_base64(file.read_bytes()), mime_type=_plain_type(file))
    if _plain_type(file).startswith("audio/") and version >= _FIRST_WITH_AUDIO:
        return types.AudioContent(data=_base64(file.read_bytes()), mime_type=file.media_type)
    if file.size <= _MAX_EMBEDDED_BYTES:
        return types.EmbeddedResource(resource=_contents(file, link))
    return None


def _link_block(file: skillpin.File, link: str) -> types.ResourceLink:
    meta = {"skillpin/sha256": file.sha256}  # Tells a program which file of the structured content this is.
    return types.ResourceLink(uri=link, name=file.name, mime_type=file.media_type, size=file.size, _meta=meta)


def _contents(file: skillpin.File, link: str) -> types.TextResourceContents | types.BlobResourceContents:
    """Return a file as text if that gives the same bytes back, and otherwise as a blob."""
    data = file.read_bytes()
    if data and (_plain_type(file).startswith("text/") or _plain_type(file).endswith(_TEXT_ENDINGS)):
        with suppress(UnicodeDecodeError):
            return types.TextResourceContents(uri=link, mime_type=file.media_type, text=data.decode())
    return types.BlobResourceContents(uri=link, mime_type=file.media_type, blob=_base64(data))


def _plain_type(file: skillpin.File) -> str:
    return file.media_type.partition(";")[0].strip().lower()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
