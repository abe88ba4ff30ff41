"""The web view of `serve --http`. Start at `view.WebView`; the page itself is in `static/`, from `app.js`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

    from skillpin_plugins.server import Server


@skillpin.hookimpl(optionalhook=True)
def skillpin_routes(server: Server) -> list[BaseRoute] | None:
    """Return the routes of the web view, unless `--no-web` was given."""
    if server.options.no_web:
        return None
    from skillpin_plugins.web.view import UPLOAD_PATH, WebView

    view = WebView(server)
    routes = view.routes()
    server.observers.append(view.observe)
    server.exempt(routes, view.authenticate)
    server.upload_paths.add(UPLOAD_PATH)
    server.advertised["/"] = "the web view"
    return routes
