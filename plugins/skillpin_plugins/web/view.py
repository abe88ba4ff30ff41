"""The routes of the web view. Those under /ui/ are private to the page."""

from collections import deque
from functools import partial
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

import skillpin
from skillpin_plugins.server.guard import Admitted
from skillpin_plugins.server.service import Service
from skillpin_plugins.web import files, runs
from skillpin_plugins.web.actions import Actions
from skillpin_plugins.web.overviews import Overviews
from skillpin_plugins.web.replies import endpoint
from skillpin_plugins.web.sessions import Sessions

_MOST_RELOADS = 20


class WebView:
    """It is also a plugin of the project that it shows, so that it hears of reloads."""

    def __init__(self, token: str | None, locked: bool) -> None:
        self._sessions = Sessions(token)
        self._has_token = bool(token)
        self._locked = locked
        self._reloads: deque[skillpin.Event] = deque(maxlen=_MOST_RELOADS)

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        if event.type == "reload":
            self._reloads.appendleft(event)

    def routes(self, service: Service) -> list[BaseRoute]:
        project, overviews = service.project, Overviews(service, self._reloads, self._has_token)
        actions = Actions(service, self._locked, overviews.forget_questions)
        handlers: dict[str, Any] = {
            "GET summary": overviews.summary,
            "GET inbox": overviews.inbox,
            "GET skills": overviews.skills,
            "GET health": overviews.health,
            "GET runs": partial(runs.listing, project),
            "GET run": partial(runs.one, project),
            "GET data": partial(runs.data, project),
            "GET offers": actions.offers,
            "POST start": actions.start,
            "POST answer": actions.answer,
            "POST resume": actions.resume,
            "POST cancel": actions.cancel,
            "POST feedback": actions.feedback,
        }
        return [
            Route("/", lambda request: files.page()),
            Route("/ui/static/{name:path}", files.respond),
            Route("/ui/session", self._sessions.respond, methods=["POST", "DELETE"]),
            *(
                Route(f"/ui/{key.split()[1]}", endpoint(project, handler), methods=key.split()[:1])
                for key, handler in handlers.items()
            ),
        ]

    def doorkeeper(self, request: HTTPConnection, refusal: Response) -> Response | Admitted:
        """Without the token, a browser gets what it takes to sign in, and after that the web view alone."""
        path = request.scope["path"]
        if path == "/ui/session" or path.startswith("/ui/static/"):
            return Admitted.STRANGER
        if (path == "/" or path.startswith("/ui/")) and self._sessions.admits(request):
            return Admitted.MEMBER
        return files.page(401) if path == "/" and request.scope["method"] == "GET" else refusal
