"""The files of the page, which hold nothing of the project."""

from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from skillpin_plugins.web.replies import HEADERS, refuse

_FOLDER = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@cache
def _files() -> dict[str, bytes]:
    """Read once, so that an upgrade under a running server cannot mix two versions."""
    paths = (path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
    return {path.relative_to(_FOLDER).as_posix(): path.read_bytes() for path in paths}


def page(status: int = 200) -> Response:
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return Response(_files()["index.html"], status, HEADERS | challenge, "text/html")


def respond(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _files():
        return refuse(404, "unknown-file", "There is no such file.")
    return Response(_files()[name], 200, HEADERS, _TYPES[Path(name).suffix])
