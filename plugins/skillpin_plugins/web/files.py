"""Serves the static files of the page, which hold nothing of the project."""

from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from skillpin_plugins.web.replies import HEADERS, refuse

_FOLDER = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@cache
def _files() -> dict[str, bytes]:
    """Return the files by name. They are read once, so that an upgrade under a running server cannot mix versions."""
    paths = (path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(_FOLDER).as_posix(): path.read_bytes() for path in paths}


def page(status: int = 200) -> Response:
    """Return the page itself."""
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return Response(_files()["index.html"], status, HEADERS | challenge, "text/html")


def respond(request: Request) -> Response:
    """Return the file that the request's path names."""
    name = request.path_params["name"]
    if name not in _files():
        return refuse(404, "unknown-file", "There is no such file.")
    return Response(_files()[name], 200, HEADERS, _MEDIA_TYPES[Path(name).suffix])
