"""The whole of a value that a page previews, and the stored files in it."""

import asyncio
from typing import Any, Literal

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

import skillpin
from skillpin_plugins.server import transfers
from skillpin_plugins.server.service import RefusalError, without_tracebacks
from skillpin_plugins.web.replies import Json, refuse, reply

MAX_TEXT_BYTES = 20_000  # Of a file's preview.


class DataQuery(BaseModel):
    """A part of a run or of a step, or the inputs or the answer of a question."""

    id: str
    step: str | None = None
    question: str | None = None
    part: Literal["inputs", "outputs", "error", "answer"]


class FileQuery(DataQuery):
    """The file with this hash and this name in such a value."""

    sha256: str
    name: str


def whole_data(project: skillpin.Project, query: DataQuery) -> Any:
    """Return the whole of what a preview has cut."""
    run = project.get_run(query.id, whole=False)  # On an engine, this also brings the copy of its steps up to date.
    if query.step:
        value = project.get_step(query.id, query.step, limit=0).get(query.part)
    else:
        value = _of_question(run, query) if query.question else getattr(run, query.part, None)
    return without_tracebacks(value) if query.part == "error" else value


def download(project: skillpin.Project, query: FileQuery) -> Response:
    """Return a file, which a browser saves or shows as a picture, and never runs."""
    return transfers.file_response(_find_file(project, query), may_be_svg=True)


def start_of_text(project: skillpin.Project, query: FileQuery) -> Json:
    """Return the start of a file as `text`, and whether it `is_cut`."""
    file = _find_file(project, query)
    with transfers.open_file(file) as stream:
        start = stream.read(MAX_TEXT_BYTES)
    return {"text": start.decode("utf-8-sig", "replace"), "is_cut": file.size > len(start)}


async def upload(project: skillpin.Project, request: Request) -> Response:
    """Store the body as a file, and reply with its JSON. Every replica finds it by that, for a day."""
    if request.headers.get("x-skillpin-upload") is None:  # No form of another site can send a header.
        return refuse(400, "bad-request", "Upload from this server's own page, or to /files.")
    file = await transfers.receive_file(project, request)
    if isinstance(file, Response):
        return file
    try:
        await asyncio.to_thread(project.files.add, file)
    except skillpin.SkillError as error:
        return refuse(507, error.code, project.mask(error.message))
    return reply(file, 201)


def _of_question(run: skillpin.Run, query: DataQuery) -> Any:
    for question in (*run.questions, *run.answers):
        if question["id"] == query.question:
            return question.get(query.part)
    raise RefusalError("unknown-question", "That question is no longer open.")


def _find_file(project: skillpin.Project, query: FileQuery) -> skillpin.File:
    """Return a file of the value that the query names. A hash alone opens none, since projects may share a store."""
    pending = [whole_data(project, query)]
    while pending:
        part = pending.pop()
        if isinstance(part, dict) and (part.get("$file"), part.get("name")) == (query.sha256, query.name):
            try:
                return project.files.get(part)
            except skillpin.SkillError as error:
                raise RefusalError("unknown-file", error.message) from None
        if isinstance(part, dict | list):
            pending += part.values() if isinstance(part, dict) else part
    raise RefusalError("unknown-file", "That value has no such file.")
