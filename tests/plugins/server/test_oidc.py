"""An identity provider's bearer tokens, and signing in to the web view at it."""

import asyncio
import json
import socket
import time
from contextlib import ExitStack

import httpx2
import jwt
import pytest

from kit import Folder, add_work, serving
from mcp_caller import Caller
from oidckit import AUDIENCE, CLIENT_ID, Provider, identity_provider
from skillpin_plugins.server import oidc
from webkit import Page

TOKEN = "the-token-of-ci"


@pytest.fixture(scope="module")
def provider():
    with identity_provider() as running:
        yield running


@pytest.fixture(scope="module")
def replicas(provider, tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("oidc"))
    add_work(project)
    add_work(project, name="other")
    access = {"tokens": {"ci": {"token": TOKEN, "role": "viewer"}}, "oidc": provider.settings(expose="demo/work")}
    project.write("skillpin.yaml", json.dumps({"access": access}))
    with ExitStack() as stack:
        yield [stack.enter_context(serving(project, "--allow-host", "skills.test")) for _ in range(2)]


@pytest.fixture
def page(replicas):
    with Page(replicas[0].url) as client:
        yield client


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(oidc, "_MIN_REFRESH_SECONDS", 0)


def verify(provider, token, **settings):
    verifier = oidc.Provider(provider.settings(**settings), ["ci"])
    return asyncio.run(verifier.verify_bearer_token(token.encode()))


def forged(provider, key, algorithm):
    claims = jwt.decode(provider.token("ann", "admin"), options={"verify_signature": False})
    return jwt.encode(claims, key, algorithm, {"kid": provider.key_id})


BAD_TOKENS = {
    "another issuer": lambda provider: provider.token("ann", iss="https://other.test"),
    "another audience": lambda provider: provider.token("ann", aud=CLIENT_ID),
    "no audience": lambda provider: provider.token("ann", aud=None),
    "expired": lambda provider: provider.token("ann", exp=time.time() - 60),
    "no expiry": lambda provider: provider.token("ann", exp=None),
    "not yet valid": lambda provider: provider.token("ann", nbf=time.time() + 600),
    "no name": lambda provider: provider.token(None),
    "a name of two lines": lambda provider: provider.token("ann\nbo"),
    "the name of a token": lambda provider: provider.token("CI"),
    "unsigned": lambda provider: forged(provider, None, "none"),
    "a shared secret": lambda provider: forged(provider, "x" * 32, "HS256"),
    "another key": lambda provider: forged(provider, Provider().key, "ES256"),
    "another algorithm": lambda provider: ".".join([jwt.utils.base64url_encode(b'{"alg":"RS256"}').decode(), *provider.token("ann").split(".")[1:]]),
    "garbage": lambda provider: "é.b.c",
}  # fmt: skip


@pytest.mark.parametrize("flaw", BAD_TOKENS)
def test_a_token_with_a_flaw_is_refused(provider, flaw):
    with pytest.raises(oidc.CredentialError):
        verify(provider, BAD_TOKENS[flaw](provider))


@pytest.mark.parametrize(
    ("claims", "settings", "roles"),
    [
        ({"roles": ["reviewer", "chef", {}, "caller"], "aud": ["other", AUDIENCE]}, {}, ("caller", "reviewer")),
        ({"roles": None}, {}, ()),
        ({"roles": "administrator"}, {}, ()),
        ({"scope": "openid viewer"}, {"roles_claim": "scope"}, ("viewer",)),
        ({"realm_access": {"roles": ["admin"]}}, {"roles_claim": "realm_access.roles"}, ("admin",)),
        ({"https://a.test/roles": ["admin"]}, {"roles_claim": "https://a.test/roles"}, ("admin",)),
        ({"roles": ["admin", "finance"]}, {"roles": {"finance": "reviewer"}}, ("reviewer",)),
    ],
)
def test_the_roles_come_from_a_claim(provider, claims, settings, roles):
    assert verify(provider, provider.token("ann", **claims), **settings).roles == roles


def test_an_email_address_is_a_name_unless_it_is_not_verified(provider):
    assert verify(provider, provider.token("1", email="ann@a.test"), name_claim="email").name == "ann@a.test"
    with pytest.raises(oidc.CredentialError, match="not verified"):
        verify(provider, provider.token("1", email="ann@a.test", email_verified=False), name_claim="email")


def test_keys_are_fetched_once_follow_a_rotation_and_outlast_an_outage_for_a_while(monkeypatch):
    async def story(provider):
        check = oidc.Provider(provider.settings(), []).verify_bearer_token
        old = provider.token("ann").encode()
        await asyncio.gather(*(check(old) for _ in range(20)))
        assert provider.key_fetches == 1

        provider.rotate()
        new = provider.token("ann").encode()
        assert await check(new)
        with pytest.raises(oidc.CredentialError):
            await check(old)

        provider.is_down = True
        monkeypatch.setattr(oidc, "_REFRESH_SECONDS", 0)
        assert await check(new)
        monkeypatch.setattr(oidc, "_MAX_KEY_SECONDS", 0)
        with pytest.raises(oidc.ProviderError):
            await check(new)
        provider.is_down = False
        assert await check(new)

    with identity_provider() as provider:
        asyncio.run(story(provider))


def test_a_provider_that_hangs_lets_nobody_in_and_holds_up_nobody_else(project, provider):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        issuer = f"http://127.0.0.1:{silent.getsockname()[1]}"
        access = {"tokens": {"ci": {"token": TOKEN, "role": "viewer"}}, "oidc": provider.settings(issuer=issuer)}
        project.write("skillpin.yaml", json.dumps({"access": access}))

        async def story(url):
            async with httpx2.AsyncClient(base_url=url, verify=False, timeout=60) as client:
                bearer = {"Authorization": f"Bearer {provider.token('ann', 'admin', iss=issuer)}"}
                waiting = asyncio.create_task(client.get("/metrics", headers=bearer))
                with (await asyncio.to_thread(silent.accept))[0]:
                    assert (await client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"})).is_success
                assert (await waiting).status_code == 503

        with serving(project) as server:
            asyncio.run(story(server.url))


def test_a_client_is_told_where_to_get_a_token_and_calls_with_it(provider, replicas, page):
    proxied = {"Host": "skills.test", "X-Forwarded-Proto": "https"}
    address = "https://skills.test/.well-known/oauth-protected-resource/mcp"
    assert page.post("/mcp", headers=proxied).headers["WWW-Authenticate"] == f'Bearer resource_metadata="{address}"'
    metadata = page.get(httpx2.URL(address).path, headers=proxied).json()
    assert metadata["resource"] == "https://skills.test/mcp"
    assert metadata["authorization_servers"] == [provider.url]
    assert metadata["scopes_supported"] == ["openid", "profile", "email"]

    caller = Caller(replicas[0], token=provider.token("ann", "caller"))
    assert [tool["name"] for tool in caller.ask("tools/list")["tools"]] == ["demo__work"]
    run_id = caller.ask("tools/call", name="demo__work")["_meta"]["skillpin/run_id"]
    page.act("session", token=TOKEN)
    assert page.read("run", id=run_id)["user"] == "ann"


def test_somebody_with_two_roles_has_the_rights_of_each_and_no_more(provider, replicas):
    caller = Caller(replicas[0], token=provider.token("ann", "caller", "viewer"))
    assert {tool["name"] for tool in caller.ask("tools/list")["tools"]} == {"demo__work", "demo__other"}
    assert caller.ask("tools/call", name="demo__work")["_meta"]["skillpin/run_id"]
    assert caller.ask("tools/call", name="demo__other")["_meta"]["skillpin/error"]["code"] == "not-allowed"


def test_keys_are_not_taken_from_an_address_without_tls(provider, monkeypatch, caplog):
    monkeypatch.setattr(oidc, "is_protected", lambda url: not url.endswith("/keys"))
    with pytest.raises(oidc.ProviderError):
        verify(provider, provider.token("ann"))
    assert "its jwks_uri is" in caplog.text


def test_a_sign_in_ends_on_another_replica_behind_tls_and_signing_out_ends_it_on_one(provider, replicas):
    with Page(replicas[0].url) as first, Page(replicas[1].url) as second:

        def cookie_of(response):
            (cookie,) = (each for each in response.headers.get_list("Set-Cookie") if "Max-Age=0" not in each)
            assert {"Secure", "HttpOnly"} <= set(cookie.split("; "))
            return cookie

        def get(client, path, cookie, method="GET"):
            return client.request(method, path, headers={"Cookie": cookie.partition(";")[0]})

        cookies = []
        first.headers["Host"] = second.headers["Host"] = "skills.test"
        first.event_hooks["response"] = [lambda response: response.url.path == "/ui/login" and cookies.append(cookie_of(response))]  # fmt: skip
        back = provider.visit(first, "rita", "reviewer", origin="https://skills.test")
        assert back.startswith("https://skills.test/ui/callback?")
        path = back.removeprefix("https://skills.test")
        ended = get(second, path, cookies[0])
        assert ended.headers["Location"] == "https://skills.test/#/inbox"
        session = cookie_of(ended)
        assert "Max-Age=3600" in session
        assert get(second, path, cookies[0]).headers["Location"].endswith("refused=failed")

        assert [get(each, "/ui/session", session).json()["user"]["name"] for each in (first, second)] == ["rita"] * 2
        assert get(first, "/mcp", session).status_code == 401
        assert get(first, "/ui/runs", cookies[0].replace("skillpin_login", "skillpin-0")).status_code == 401
        get(first, "/ui/session", session, "DELETE")
        assert [get(each, "/ui/runs", session).status_code for each in (first, second)] == [401, 200]


def test_a_cookie_opens_a_replica_on_another_port(provider, replicas, page):
    assert provider.sign_in(page, "vera", "viewer").endswith("/#/inbox")
    assert page.get(f"{replicas[1].url}/ui/runs").status_code == 200


@pytest.mark.parametrize(
    ("name", "roles", "claims", "cause"),
    [
        (None, [], {}, "declined"),
        ("carl", ["caller"], {}, "role"),
        ("ci", ["admin"], {}, "failed"),
        ("ann", ["admin"], {"nonce": "another"}, "failed"),
        ("ann", ["admin"], {"aud": AUDIENCE}, "failed"),
    ],
)
def test_a_sign_in_that_proves_too_little_is_refused(provider, page, name, roles, claims, cause):
    assert provider.sign_in(page, name, *roles, **claims) == f"../#/?refused={cause}"
    assert page.get("/ui/runs").status_code == 401


def test_a_browser_finishes_only_the_sign_in_that_it_began(provider, replicas, page):
    with Page(replicas[0].url) as other:
        back = provider.visit(other, "ann", "admin")
    assert page.get(back).headers["Location"].endswith("refused=stale")
    provider.visit(page, "bo", "viewer")
    assert page.get(back).headers["Location"].endswith("refused=stale")
    elsewhere = page.post("/ui/login", json={"page": "https://other.test/"}, headers={"Origin": replicas[0].url})
    assert elsewhere.status_code == 400
