"""Turns the answers of the hook `skillpin_routes` into one application. A broken answer becomes a fault.

A route is for admins only, unless `allow` has opened it to other roles.
"""

import re
import traceback
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.datastructures import URLPath
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match, Mount, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

import skillpin
from skillpin_plugins.server.access import ROLES, Role, describe_refusal, user_of
from skillpin_plugins.server.guard import error_response
from skillpin_plugins.server.service import RefusalError

AnyRoute = TypeVar("AnyRoute", bound=BaseRoute)
Report = Callable[[skillpin.Fault], None]

_REFUSAL_STATUSES = {"unknown-tool": 404, "not-allowed": 403, "busy": 503}
_BROKEN_HINT = "Upgrade, reinstall or uninstall that plugin."
_ALLOWED = "skillpin_allowed"  # The attribute of a route that holds its roles, or None if it is for anyone.


def allow(route: AnyRoute, *roles: Role) -> AnyRoute:
    """Open a route to those who have one of these roles, and return it."""
    unknown = set(roles).difference(ROLES)
    if unknown:
        raise ValueError(f"{unknown.pop()!r} is none of the roles {', '.join(ROLES)}")
    setattr(route, _ALLOWED, roles or ("admin",))
    return route


def allow_anyone(route: AnyRoute) -> AnyRoute:
    """Open a route to whoever the guard lets by, even without a role, and return it."""
    setattr(route, _ALLOWED, None)
    return route


def guarded(routes: Iterable[BaseRoute]) -> BaseRoute:
    """Return routes as one, which refuses those who lack the role for a route."""
    return _PluginRoutes(_validate(routes))


def application(routes: Sequence[BaseRoute]) -> ASGIApp:
    """Return an application of these routes, which replies to an uncaught `RefusalError` with its JSON."""
    return Starlette(routes=routes, exception_handlers={RefusalError: _reply_to_refusal})


@asynccontextmanager
async def open_routes(answers: Iterable[Any], report: Report) -> AsyncIterator[list[BaseRoute]]:
    """Give the routes of the plugins' answers, and keep the answers that are context managers open meanwhile.

    An earlier answer wins a clash. `report` is given a fault for each shadowed route and each answer that fails.
    """
    groups: list[_PluginRoutes] = []
    async with AsyncExitStack() as stack:
        for answer in answers:
            try:
                given = answer
                if isinstance(answer, AbstractAsyncContextManager):
                    given = await answer.__aenter__()
                    stack.push_async_exit(partial(_close, answer, report))
                routes = _validate(given)
            except (Exception, SystemExit) as error:
                report(_broken(error, "failed in skillpin_routes"))
                continue
            for route in routes:
                if any(group.shadows(route) for group in groups):
                    report(_shadowed(route))
            groups.append(_PluginRoutes(routes))
        yield list(groups)


class _PluginRoutes(BaseRoute):
    """One plugin's routes. They own their paths for every method, so that no later plugin can take a part of one."""

    def __init__(self, routes: list[Route | Mount]) -> None:
        self._routes = routes
        self._router = Router(routes)

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """Match any request for a path of these routes."""
        has_path = any(route.matches(scope)[0] is not Match.NONE for route in self._routes)
        return Match.FULL if has_path else Match.NONE, {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Hand the request to the route that takes its method, or refuse it with 403 or 405."""
        roles: tuple[Role, ...] | None = getattr(self._route_for(scope), _ALLOWED, ("admin",))
        if roles is None or any(map(user_of(scope).has, roles)):
            await self._router(scope, receive, send)
        else:
            await error_response(403, "not-allowed", describe_refusal("do that", *roles))(scope, receive, send)

    def _route_for(self, scope: Scope) -> BaseRoute:
        """Return the route that the router will choose: the first that takes the method, or else has the path."""
        return max(self._routes, key=lambda route: route.matches(scope)[0].value)

    def url_path_for(self, name: str, /, **path_params: Any) -> URLPath:
        """Return the path of a route by its name."""
        return self._router.url_path_for(name, **path_params)

    def shadows(self, later: Route | Mount) -> bool:
        """Return whether these routes take the requests that are meant for a later one."""
        if any(_pattern(route) == _pattern(later) for route in self._routes):
            return True
        match, _ = self.matches({"type": "http", "method": "GET", "path": later.path_format})
        return match is Match.FULL


def _pattern(route: Route | Mount) -> str:
    """Return the regular expression of a route's path, without the names of its parameters."""
    return re.sub(r"\?P<\w+>", "", route.path_regex.pattern)


def _validate(given: Any) -> list[Route | Mount]:
    """Return what a plugin gave as a list of routes, or raise `TypeError`."""
    if not isinstance(given, Iterable):
        raise TypeError(f"it gave {given!r:.200}, which is not a list of routes")
    routes = list(given)
    for route in routes:
        if not isinstance(route, Route | Mount):
            raise TypeError(f"it gave {route!r:.200}, which is neither a Route nor a Mount of Starlette")
    return routes


async def _close(manager: AbstractAsyncContextManager[Any], report: Report, *exception: Any) -> bool:
    """Leave a plugin's context manager. It can neither swallow nor replace the reason why the server ends."""
    try:
        await manager.__aexit__(*exception)
    except (Exception, SystemExit) as error:
        report(_broken(error, "failed to close its routes"))
    return False


def _broken(error: BaseException, what: str) -> skillpin.Fault:
    """Return the fault for a plugin's failure. The traceback says which module it was, if its own code raised."""
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    culprit = next((name for name in modules if name not in (__name__, "contextlib")), "a plugin")
    return skillpin.Fault("broken-plugin", f"{culprit} {what}: {type(error).__name__}: {error}", _BROKEN_HINT)


def _shadowed(route: Route | Mount) -> skillpin.Fault:
    handler = route.endpoint if isinstance(route, Route) else route.app
    module = getattr(handler, "__module__", "a plugin")
    message = f'{module} adds the route "{route.path or "/"}", but another plugin has that path'
    return skillpin.Fault("duplicate-route", message, "It gets no requests. Move it, or switch one plugin off.")


async def _reply_to_refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, RefusalError)
    return error_response(_REFUSAL_STATUSES.get(error.code, 400), error.code, str(error))
