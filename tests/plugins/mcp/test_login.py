"""`login`, `logout` and the runs between them, against an authorisation server and an MCP server made with the SDK."""

import asyncio
import json
import secrets
import stat
import sys
import threading
import time
import webbrowser

import httpx2
import pytest
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    ProviderTokenVerifier,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

import skillpin
import tool_server
from kit import finish, wait_for
from mcpkit import by_hand, configure, listening, run
from skillpin_plugins.mcp import oauth
from skillpin_plugins.mcp.kind import McpKind


class Guarded(tool_server.Tools):
    """A server that is also its own authorisation server. A refresh token works once, as with strict providers."""

    def __init__(self, lets_register=True):
        super().__init__()
        self.lets_register, self.declines, self.before_refresh = lets_register, False, None
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.refreshes, self.seen = [], [], []
        self.required_scopes = ["read"]

    def app(self):
        auth = AuthSettings(
            issuer_url=self.url,
            resource_server_url=f"{self.url}/mcp",
            validate_token_resource=True,
            required_scopes=self.required_scopes,
            client_registration_options=ClientRegistrationOptions(
                enabled=self.lets_register, default_scopes=["read", "write"]
            ),
            revocation_options=RevocationOptions(enabled=True),
        )
        verifier = ProviderTokenVerifier(self)
        inner = self.server.streamable_http_app(auth=auth, token_verifier=verifier, auth_server_provider=self)

        async def app(scope, receive, send):
            self.seen.append((scope.get("path"), dict(scope.get("headers", ())).get(b"authorization")))
            await inner(scope, receive, send)

        return app

    async def call(self, request, params):
        if params.name in ("say", "fail"):  # They give the caller's token away.
            return tool_server.words(f"You are {get_access_token().token}.", is_error=params.name == "fail")
        return await super().call(request, params)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        if self.declines:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        code = secrets.token_hex(16)
        fields = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 600, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, grant):
        access, refresh = secrets.token_hex(20), secrets.token_hex(20)
        fields = {"client_id": client.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **fields)
        self.refresh[refresh] = RefreshToken(token=refresh, **fields)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(grant.scopes))

    async def load_refresh_token(self, client, token):
        self.refreshes.append(token)
        if self.before_refresh:
            await asyncio.to_thread(wait_for, self.before_refresh, 120)
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        return await self.exchange_authorization_code(client, self.refresh.pop(token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


def visit(address):
    threading.Thread(target=httpx2.get, args=[address], kwargs={"follow_redirects": True}).start()


@pytest.fixture
def user(project, tmp_path, monkeypatch):
    """The variables of a user with a folder of their own, and a browser that consents."""
    variables = {"XDG_CONFIG_HOME": str(tmp_path / "user"), "HOME": str(tmp_path / "user")}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(webbrowser, "open", visit)
    by_hand(project, "count", "say", "fail")
    return variables


@pytest.fixture
def web(project, user):
    with listening(tools=Guarded()) as server:
        configure(project, url=f"{server.url}/mcp")
        yield server


def sign_in():
    with skillpin.Project() as opened:
        return asyncio.run(oauth.sign_in(McpKind(opened.root, opened.settings).remote("t")))


def asks_for_login(ended):
    return ended.error["code"] == "login-required" and "`skillpin login t`" in ended.error["message"]


def test_a_user_signs_in_runs_and_signs_out(project, user, web):
    with skillpin.Project() as opened:  # It stays open, as a server does.
        assert asks_for_login(run(opened, "t/count"))
        assert not oauth.logins_folder().exists()

        login = project.start("login", "t", "--json", env={**user, "BROWSER": f"{sys.executable} -c pass %s"})
        visit(login.stderr.readline().split()[-1])
        assert finish(login).json == {"server": "t", "scopes": ["read"], "faults": []}
        assert run(opened, "t/count").outputs == {"text": "done"}
        files = [path for path in oauth.logins_folder().rglob("*") if path.is_file()]
        assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600]

        assert project("logout", "t", "--json", env=user).json["revoked"]
        assert web.refresh == {}
        assert asks_for_login(run(opened, "t/count"))
    assert not any(token.encode() in files[0].read_bytes() for token in web.issued)
    assert web.log.count("count") == 1


def test_a_token_is_refreshed_during_a_run_and_a_refused_one_asks_for_a_login(project, web, monkeypatch):
    sign_in()
    monkeypatch.setattr(webbrowser, "open", pytest.fail)
    with skillpin.Project() as opened:
        assert run(opened, "t/count").status == "succeeded"
        web.access.clear()
        assert run(opened, "t/count").status == "succeeded"
        assert (len(web.refreshes), web.log.count("count")) == (1, 2)
        web.access.clear()
        web.refresh.clear()
        assert asks_for_login(run(opened, "t/count"))
    assert "`skillpin login t`" in project.check()[0].message
    assert [path for path, _ in web.seen].count("/authorize") == 1


def test_two_processes_that_refresh_at_once_keep_the_sign_in(project, user, web):
    sign_in()
    web.access.clear()
    stale = ("/mcp", f"Bearer {web.issued[0]}".encode())
    web.before_refresh = lambda: web.seen.count(stale) >= 2  # Both have been refused.
    processes = [project.start("run", "t/count", env=user) for _ in range(2)]
    assert [finish(process).code for process in processes] == [0, 0]
    assert len(web.refreshes) == 1
    assert project.run("t/count").status == "succeeded"


def test_a_token_that_the_server_echoes_stays_out_of_the_project(project, web):
    sign_in()
    web.access.clear()
    assert "You are ***." in project.run("t/fail").error["message"]
    assert project.run("t/say").status == "failed"
    stored = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert b"You are" in stored
    assert [token for token in web.issued if token.encode() in stored] == []


def test_a_token_never_goes_to_another_address_under_the_same_name(project, web):
    sign_in()
    with listening(tools=Guarded()) as other:
        configure(project, url=f"{other.url}/mcp")
        assert asks_for_login(project.run("t/count"))
    assert {token for _, token in other.seen} == {None}


def test_a_missing_scope_is_named_and_can_be_asked_for(project, web):
    configure(project, url=f"{web.url}/mcp", oauth={"scopes": ["write"]})
    assert sign_in() == ["write"]
    assert "Add read to its `oauth: {scopes: [...]}`" in project.run("t/count").error["message"]
    configure(project, url=f"{web.url}/mcp", oauth={"scopes": ["write", "read"]})
    sign_in()
    assert project.run("t/count").status == "succeeded"


def test_a_declined_sign_in_says_so(web):
    web.declines = True
    with pytest.raises(skillpin.CheckError, match=r"login-failed.*access_denied"):
        sign_in()


def test_a_server_without_registration_takes_a_client_from_the_settings(project, user):
    with listening() as free:
        redirect = f"{free.url}/callback"
    with listening(tools=Guarded(lets_register=False)) as web:
        configure(project, url=f"{web.url}/mcp")
        with pytest.raises(skillpin.CheckError, match="client_id: ID"):
            sign_in()
        client = {"client_id": "ours", "client_secret": "a-long-secret"}
        web.clients["ours"] = OAuthClientInformationFull(
            **client, redirect_uris=[redirect], scope="read", token_endpoint_auth_method="client_secret_post"
        )
        configure(project, url=f"{web.url}/mcp", oauth={**client, "issuer": web.url, "redirect_uri": redirect})
        sign_in()
        web.access.clear()
        assert project.run("t/count").status == "succeeded"


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"command": "x"}, "has no `url`"),
        ({"url": "http://127.0.0.1:0", "headers": {"authorization": "x"}}, "a token would never be sent"),
        ({"url": "http://127.0.0.1:0", "oauth": {"client_id": "x"}}, "issuer"),
    ],
)
def test_login_refuses_what_cannot_work(project, user, server, words):
    configure(project, **server)
    assert words in json.dumps(project("login", "t", "--json", env=user).json["faults"], ensure_ascii=False)
