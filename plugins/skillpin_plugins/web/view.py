"""The routes of the web view, and who may reach them. Those under /ui/ are private to the page."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

import skillpin
from skillpin_plugins.server import Server
from skillpin_plugins.server.guard import Access
from skillpin_plugins.web import files, runs
from skillpin_plugins.web.actions import Actions
from skillpin_plugins.web.overviews import Overviews
from skillpin_plugins.web.replies import endpoint
from skillpin_plugins.web.sessions import Sessions

_MAX_RELOADS = 20


class WebView:
    """The web view of one server."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._sessions = Sessions(server.token)
        self._reloads: deque[skillpin.Event] = deque(maxlen=_MAX_RELOADS)  # The latest is first.

    def observe(self, event: skillpin.Event) -> None:
        """Remember the latest reloads, which the page lists."""
        if event.type == "reload":
            self._reloads.appendleft(event)

    def routes(self) -> list[BaseRoute]:
        """Return the routes of the page, its files, signing in, and the JSON that the page asks for."""
        server = self._server
        project = server.project
        overviews = Overviews(server.service, self._reloads, has_token=server.needs_token)
        actions = Actions(server.service, locked=server.options.locked, on_change=overviews.invalidate_questions)

        def json_route(method: str, name: str, handler: Callable[[Any], Any]) -> Route:
            return Route(f"/ui/{name}", endpoint(project, handler), methods=[method])

        return [
            Route("/", lambda request: files.page()),
            Route("/ui/static/{name:path}", files.respond),
            Route("/ui/session", self._sessions.respond, methods=["POST", "DELETE"]),
            json_route("GET", "summary", overviews.summary),
            json_route("GET", "inbox", overviews.inbox),
            json_route("GET", "skills", overviews.skills),
            json_route("GET", "health", overviews.health),
            json_route("GET", "runs", partial(runs.list_runs, project)),
            json_route("GET", "run", partial(runs.show_run, project)),
            json_route("GET", "data", partial(runs.whole_data, project)),
            json_route("GET", "offers", actions.tools),
            json_route("POST", "start", actions.start),
            json_route("POST", "answer", actions.answer),
            json_route("POST", "resume", actions.resume),
            json_route("POST", "cancel", actions.cancel),
            json_route("POST", "feedback", actions.feedback),
        ]

    def authenticate(self, request: HTTPConnection, refusal: Response) -> Response | Access:
        """Let a browser without the token have what it takes to sign in, and after that the whole web view."""
        path = request.scope["path"]
        if path == "/ui/session" or path.startswith("/ui/static/"):
            return Access.ANONYMOUS
        is_web_view = path == "/" or path.startswith("/ui/")
        if is_web_view and self._sessions.is_signed_in(request):
            return Access.AUTHENTICATED
        if path == "/" and request.scope["method"] == "GET":
            return files.page(401)  # The page then asks for the token.
        return refusal
