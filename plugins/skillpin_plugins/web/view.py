"""The routes of the web view, and who may reach them. Those under /ui/ are private to the page."""

from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

import skillpin
from skillpin_plugins.server import Server
from skillpin_plugins.server.access import STRANGER, Role, User
from skillpin_plugins.server.routing import allow, allow_anyone
from skillpin_plugins.web import data, files
from skillpin_plugins.web.actions import Actions
from skillpin_plugins.web.figures import Figures
from skillpin_plugins.web.offers import list_offers
from skillpin_plugins.web.overviews import Overviews
from skillpin_plugins.web.questions import Cards
from skillpin_plugins.web.reloads import Reloads
from skillpin_plugins.web.replies import endpoint
from skillpin_plugins.web.run_list import list_runs
from skillpin_plugins.web.run_page import show_run
from skillpin_plugins.web.sessions import Sessions
from skillpin_plugins.web.signing_in import SigningIn
from skillpin_plugins.web.upgrades import Upgrades

UPLOAD_PATH = "/ui/upload"
_SIGN_IN_PATHS = ("/ui/session", "/ui/login", "/ui/callback")


class WebView:
    """The web view of one server."""

    def __init__(self, server: Server) -> None:
        self._server = server
        assert server.accounts
        self._sessions = Sessions(server.accounts)
        self._signing_in = SigningIn(server.accounts, self._sessions)
        self._reloads = Reloads(server.project.root)

    def observe(self, event: skillpin.Event) -> None:
        """Remember the latest reloads, which the page lists."""
        self._reloads.observe(event)

    def routes(self) -> list[BaseRoute]:
        """Return the routes of the page, its files, signing in, and the JSON that the page asks for.

        The web view is for viewers, who read everything. So all its users can share the cached overviews.
        """
        server = self._server
        project = server.project
        cards = Cards(server.service)
        figures = Figures(server.service)
        overviews = Overviews(server.service, cards, self._reloads, figures, has_token=lambda: server.needs_token)
        upgrades = Upgrades(server.service, self._reloads, figures)
        actions = Actions(server.service, on_change=overviews.invalidate_questions)

        def json_route(method: str, name: str, handler: Callable[[Any], Any], role: Role = "viewer") -> Route:
            return allow(Route(f"/ui/{name}", endpoint(project, handler), methods=[method]), role)

        return [
            allow(Route("/", lambda request: files.page()), "viewer"),
            allow_anyone(Route("/ui/static/{name:path}", files.respond)),
            allow_anyone(Route("/ui/session", self._signing_in.session, methods=["GET", "POST", "DELETE"])),
            allow_anyone(Route("/ui/login", self._signing_in.login, methods=["POST"])),
            allow_anyone(Route("/ui/callback", self._signing_in.callback)),
            json_route("GET", "summary", overviews.summary),
            json_route("GET", "inbox", overviews.inbox),
            json_route("GET", "skills", overviews.skills),
            json_route("GET", "health", figures.health),
            json_route("GET", "upgrades", upgrades.show),
            json_route("GET", "schedules", overviews.schedules),
            json_route("GET", "runs", partial(list_runs, project)),
            json_route("GET", "run", partial(show_run, project, cards)),
            json_route("GET", "question", cards.outcome),
            json_route("GET", "data", partial(data.whole_data, project)),
            json_route("GET", "file", partial(data.download, project)),
            json_route("GET", "text", partial(data.start_of_text, project)),
            json_route("GET", "offers", partial(list_offers, server.service)),
            allow(Route(UPLOAD_PATH, partial(data.upload, project), methods=["POST"]), "caller"),
            json_route("POST", "rerun-warnings", actions.rerun_warnings, "admin"),
            json_route("POST", "rerun", actions.rerun, "admin"),
            json_route("POST", "resume", actions.resume, "admin"),
            json_route("POST", "replay", upgrades.replay, "admin"),
            json_route("POST", "stop-replay", upgrades.stop_replay, "admin"),
            json_route("POST", "feedback", actions.feedback, "reviewer"),
            # Who may do these depends on the tool or the run. They ask `server.access`, as MCP and A2A do.
            json_route("POST", "start", actions.start),
            json_route("POST", "answer", actions.answer),
            json_route("POST", "cancel", actions.cancel),
        ]

    def authenticate(self, request: HTTPConnection, refusal: Response) -> Response | User:
        """Let a browser without the token have what it takes to sign in, and after that the whole web view."""
        path = request.scope["path"]
        is_web_view = path == "/" or path.startswith("/ui/")
        user = self._sessions.user_of(request) if is_web_view else None
        if user and user.has("viewer"):
            return user
        if path in _SIGN_IN_PATHS or path.startswith("/ui/static/"):
            return STRANGER
        if path == "/" and request.scope["method"] == "GET":
            return files.page(401)  # The page then offers the ways to sign in.
        return refusal
