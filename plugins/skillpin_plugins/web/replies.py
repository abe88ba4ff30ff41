"""Between HTTP and the handlers: what was asked, and the reply or the refusal as JSON."""

import asyncio
import inspect
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response

import skillpin
from skillpin_plugins.server.service import RefusalError, without_tracebacks

Json = dict[str, Any]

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
_STATUSES = {"unknown-run": 404, "unknown-step": 404, "unknown-tool": 404, "busy": 503, "journal": 503}
_LOG = logging.getLogger("skillpin.serve")


def reply(document: Any, status: int = 200) -> Response:
    return Response(json.dumps(document), status, HEADERS, "application/json")


def refuse(status: int, code: str, message: str) -> Response:
    return reply({"error": {"code": code, "message": message}}, status)


def refusal_of(error: skillpin.SkillpinError) -> RefusalError:
    """With each fault's place and remedy, since the page is the owner's."""
    faults = [fault for fault in getattr(error, "faults", ()) if fault.severity == "error"]
    lines = []
    for fault in faults:
        place = f"{fault.file}:{fault.line}: " if fault.line else ""
        hint = "" if fault.code in ("bad-answer", "unknown-question") else fault.hint  # Those are for the terminal.
        lines.append(f"{place}{fault.message}. {hint}".strip())
    return RefusalError(faults[0].code if faults else "failed", without_tracebacks("\n".join(lines) or str(error)))


def endpoint(project: skillpin.Project, handler: Callable[[Any], Any]) -> Callable[[Request], Awaitable[Response]]:
    """`handler` takes a model of the query or of the body, and gives JSON. A plain function runs in a thread."""
    (parameter,) = inspect.signature(handler).parameters.values()
    model: type[BaseModel] = parameter.annotation

    async def handle(request: Request) -> Any:
        if request.method == "POST":
            asked = model.model_validate_json(await request.body())
        else:
            asked = model.model_validate({name: text for name, text in request.query_params.items() if text})
        try:
            return await (handler(asked) if inspect.iscoroutinefunction(handler) else asyncio.to_thread(handler, asked))
        except skillpin.SkillpinError as error:
            raise refusal_of(error) from None

    async def respond(request: Request) -> Response:
        # No form of another site can send this type, even from a browser that tells no Origin.
        if request.method == "POST" and request.headers.get("content-type", "").split(";")[0] != "application/json":
            return refuse(415, "bad-request", "The body must be sent as application/json.")
        try:
            document = await handle(request)
            return await asyncio.to_thread(lambda: reply(project.mask(document)))
        except ValidationError as error:
            flaws = (f"{'.'.join(map(str, each['loc'])) or 'body'}: {each['msg']}" for each in error.errors())
            return refuse(400, "bad-request", "; ".join(flaws))
        except RefusalError as error:
            return refuse(_STATUSES.get(error.code, 400), error.code, project.mask(str(error)))
        except Exception:
            _LOG.exception("The web view could not answer %s.", request.url.path)
            return refuse(500, "internal", "Something went wrong in the server. Its log has the cause.")

    return respond
