"""Tells an MCP client at which provider it gets a token for this server: protected-resource metadata, RFC 9728."""

from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from skillpin_plugins.server.accounts import Accounts, Policy

PATH = "/.well-known/oauth-protected-resource"
PATHS = (PATH, f"{PATH}/mcp")  # Of the whole server, and of /mcp.


def is_published(policy: Policy) -> bool:
    """Return whether the server takes a provider's bearer tokens."""
    return policy.provider is not None and "audience" in policy.provider.settings


def challenge(request: HTTPConnection, policy: Policy) -> str:
    """Return the header `WWW-Authenticate` for a request that has no valid token."""
    if not is_published(policy):
        return "Bearer"
    path = PATHS[1] if request.scope["path"] == "/mcp" else PATH
    error = 'error="invalid_token", ' if "authorization" in request.headers else ""
    return f'Bearer {error}resource_metadata="{_base_url(request)}{path}"'


def routes(accounts: Accounts) -> list[Route]:
    """Return the routes of the metadata."""

    async def respond(request: Request) -> Response:
        policy = accounts.policy
        if not policy.provider or not is_published(policy):
            return Response("Not Found", 404)
        metadata = {
            "resource": _base_url(request) + request.scope["path"].removeprefix(PATH),
            "authorization_servers": [policy.provider.settings["issuer"]],
            "bearer_methods_supported": ["header"],
            "scopes_supported": policy.provider.scopes,
        }
        return JSONResponse(metadata, headers={"Cache-Control": "no-cache"})

    return [Route(path, respond) for path in PATHS]


def _base_url(request: HTTPConnection) -> str:
    return str(request.base_url).rstrip("/")
