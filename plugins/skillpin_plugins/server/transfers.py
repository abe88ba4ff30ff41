"""The routes under /files, which stream a file of any size to the server or from it."""

import asyncio
import logging
import re
from collections.abc import Iterator
from typing import BinaryIO
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route

import skillpin
from skillpin_plugins.server.files import PATH, link_to, unreadable
from skillpin_plugins.server.guard import error_response
from skillpin_plugins.server.routing import allow
from skillpin_plugins.server.service import RefusalError, Service

_CHUNK_BYTES = 1024 * 1024
_UNKNOWN_TYPE = "application/octet-stream"
_SVG_TYPE = "image/svg+xml"
_UNSAID_TYPES = (_UNKNOWN_TYPE, "application/x-www-form-urlencoded")  # Programs send these when they are told none.
_PLAIN_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)
_ACTIVE_TYPE = re.compile(r"[/+]x?html|[/+]xml$|/xsl|script$|/css|/wasm|^multipart/", re.IGNORECASE)
# Anybody may have made the file. A browser must save it, and never run it as a page or a script of this server.
_DOWNLOAD_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LOG = logging.getLogger("skillpin.serve")


class Transfers:
    """The handlers of both routes."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[BaseRoute]:
        """Return the routes."""
        return [
            allow(Route(PATH, self._upload, methods=["POST"]), "caller"),
            allow(Route(PATH + "/{run_id}/{number:int}", self._download), "caller", "viewer"),
        ]

    async def _upload(self, request: Request) -> Response:
        """Take the body as a file, and reply with the `uri` by which a call can name it."""
        file = await receive_file(self._service.project, request)
        if isinstance(file, Response):
            return file
        try:
            link = await self._service.files.uploads.add(file, request.headers.get("idempotency-key"))
        except skillpin.SkillError as error:
            _LOG.error("An upload was not kept: %s", error.message)
            return error_response(507, "file-store", "the server cannot keep the file. Its log says why")
        return JSONResponse({"uri": link, "name": file.name, "media_type": file.media_type, "size": file.size}, 201)

    async def _download(self, request: Request) -> Response:
        """Send a file of a run's result."""
        link = link_to(None, request.path_params["run_id"], request.path_params["number"])
        file = await asyncio.to_thread(self._service.files.find, link, await self._service.tools())
        if not file:
            return error_response(404, "unknown-file", "there is no such file, or its run has been dropped")
        try:
            return await asyncio.to_thread(file_response, file, has_body=request.method != "HEAD")
        except RefusalError as error:
            return error_response(500, error.code, str(error))


async def receive_file(project: skillpin.Project, request: Request) -> skillpin.File | Response:
    """Return the body of a request as a file, or else the response that refuses it."""
    name = request.query_params.get("name")
    media_type = request.headers.get("content-type")
    if not name or (media_type or "").startswith("multipart/form-data"):
        usage = f"send the file's bytes as the body, and not as a form, to {PATH}?name=report.pdf"
        return error_response(400, "bad-request", usage)
    if media_type in _UNSAID_TYPES:
        media_type = None
    try:
        size = int(request.headers.get("content-length", 0))
        with project.files.writer(name=name, media_type=media_type, size=size) as writer:
            async for chunk in request.stream():
                await asyncio.to_thread(writer.write, chunk)
    except ValueError as error:
        return error_response(400, "bad-request", str(error))
    except skillpin.SkillError as error:
        return error_response(413, error.code, error.message)
    except OSError as error:
        return error_response(507, "file-store", f"the server cannot keep the file: {error.strerror}")
    except ClientDisconnect:
        return Response(status_code=400)
    return writer.file


def open_file(file: skillpin.File) -> BinaryIO:
    """Open a stored file. This blocks, and raises a `RefusalError` that does not say where the store is."""
    try:
        return file.open()
    except skillpin.SkillError as error:
        raise RefusalError(error.code, unreadable(file, error)) from None


def file_response(file: skillpin.File, *, has_body: bool = True, may_be_svg: bool = False) -> Response:
    """Return a file as a download. This blocks, and raises `RefusalError`.

    With `may_be_svg`, a drawing keeps its type, so that a page can show it as a picture. A picture runs no script.
    """
    stream = open_file(file)
    is_svg = may_be_svg and file.media_type.startswith(_SVG_TYPE)
    headers = {
        **_DOWNLOAD_HEADERS,
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='', errors='replace')}",
        "Content-Length": str(file.size),
        "Content-Type": _SVG_TYPE if is_svg else _harmless_type(file.media_type),
    }
    if not has_body:
        stream.close()
        return Response(headers=headers)
    return StreamingResponse(_chunks(file, stream), headers=headers)


def _chunks(file: skillpin.File, stream: BinaryIO) -> Iterator[bytes]:
    """Yield a file's bytes. The `File` is held meanwhile, since its path lasts only as long as it does."""
    with stream:
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk


def _harmless_type(media_type: str) -> str:
    """Return a media type without its parameters, unless a browser could run a file of that type."""
    plain = media_type.partition(";")[0].strip()
    return plain if _PLAIN_TYPE.fullmatch(plain) and not _ACTIVE_TYPE.search(plain) else _UNKNOWN_TYPE
