"""Connects HTTP to the handlers: it parses what was asked, and sends the reply or the refusal as JSON."""

import asyncio
import inspect
import json
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response

import skillpin
from skillpin_plugins.server.service import RefusalError, without_tracebacks
from skillpin_plugins.web.field_errors import FieldError, FormError

Json = dict[str, Any]  # An object for the page's scripts. No Python code depends on its keys.

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_STATUSES = {
    "not-allowed": 403,
    "other-approver": 403,
    "unknown-file": 404,
    "unknown-run": 404,
    "unknown-step": 404,
    "unknown-tool": 404,
    "busy": 503,
    "journal": 503,
}
_HINTS_FOR_THE_TERMINAL = ("bad-answer", "unknown-question")
_LOG = logging.getLogger("skillpin.serve")


def reply(document: Any, status: int = 200) -> Response:
    """Return a JSON response with the page's security headers."""
    return Response(json.dumps(document), status, HEADERS, "application/json")


def refuse(status: int, code: str, message: str, fields: Sequence[FieldError] = ()) -> Response:
    """Return the response to a request that is refused. `fields` are the errors of a form."""
    return reply({"error": {"code": code, "message": message, "fields": fields}}, status)


def refusal_of(error: skillpin.SkillpinError) -> RefusalError:
    """Return an error as a refusal. It keeps each fault's place and remedy, since the page is the owner's."""
    faults = [fault for fault in getattr(error, "faults", ()) if fault.severity == "error"]
    lines = []
    for fault in faults:
        place = f"{fault.file}:{fault.line}: " if fault.line else ""
        hint = "" if fault.code in _HINTS_FOR_THE_TERMINAL else fault.hint
        lines.append(f"{place}{fault.message}. {hint}".strip())
    code = faults[0].code if faults else "failed"
    return RefusalError(code, without_tracebacks("\n".join(lines) or str(error)))


def endpoint(project: skillpin.Project, handler: Callable[[Any], Any]) -> Callable[[Request], Awaitable[Response]]:
    """Return a Starlette endpoint that calls `handler`, and masks the project's secrets in what it returns.

    The handler's one parameter is annotated with a model of the query, or of a POST's body. A plain function runs in
    a thread. It returns JSON data, or a whole response.
    """
    (parameter,) = inspect.signature(handler).parameters.values()
    model: type[BaseModel] = parameter.annotation

    async def handle(request: Request) -> Any:
        if request.method == "POST":
            argument = model.model_validate_json(await request.body())
        else:
            argument = model.model_validate({name: text for name, text in request.query_params.items() if text})
        try:
            if inspect.iscoroutinefunction(handler):
                return await handler(argument)
            return await asyncio.to_thread(handler, argument)
        except skillpin.SkillpinError as error:
            raise refusal_of(error) from None

    async def respond(request: Request) -> Response:
        # No form of another site can send this type, even from a browser that sends no Origin.
        media_type = request.headers.get("content-type", "").split(";")[0]
        if request.method == "POST" and media_type != "application/json":
            return refuse(415, "bad-request", "The body must be sent as application/json.")
        try:
            document = await handle(request)
            if isinstance(document, Response):
                return document
            return await asyncio.to_thread(lambda: reply(project.mask(document)))
        except ValidationError as error:
            return refuse(400, "bad-request", _describe_invalid(error))
        except FormError as error:
            return refuse(400, error.code, project.mask(str(error)), project.mask(error.fields))
        except RefusalError as error:
            return refuse(_STATUSES.get(error.code, 400), error.code, project.mask(str(error)))
        except Exception:
            _LOG.exception("The web view could not answer %s.", request.url.path)
            return refuse(500, "internal", "Something went wrong in the server. Its log has the cause.")

    return respond


def _describe_invalid(error: ValidationError) -> str:
    problems = []
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"])) or "body"
        problems.append(f"{place}: {problem['msg']}")
    return "; ".join(problems)
