"""Routes come from plugins: an outsider's, and the built-in ones, each of which can be switched off."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from starlette.responses import Response
from starlette.routing import Mount, Route, WebSocketRoute

from kit import Folder, serving
from skillpin_plugins import a2a
from skillpin_plugins.server.routing import open_routes

TOKEN = {"Authorization": "Bearer open-sesame"}
PLUGINS = {
    "shop": """
import contextlib, skillpin
from starlette.responses import JSONResponse
from starlette.routing import Route

@skillpin.hookimpl(tryfirst=True)
@contextlib.asynccontextmanager
async def skillpin_routes(server):
    async def about(request):
        return JSONResponse([server.project.root.name, server.needs_token, list(await server.tools())])

    async def call(request):
        run = await server.call(request, request.path_params["tool"], await request.json())
        return JSONResponse([run.outputs, run.caller])

    yield [
        Route("/about", about),
        Route("/call/{tool}", call, methods=["POST"]),
        Route("/metrics", about),
        Route("/ui/session", about),
        Route("/ui/shop", about),
    ]
""",
    "broken": """
import skillpin

@skillpin.hookimpl
def skillpin_routes():
    raise ValueError("no routes today")
""",
}
BUILT_IN_PATHS = {"mcp": "/mcp", "a2a": "/a2a", "web": "/", "stats": "/metrics"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("routes") / "store")
    for name in ("echo", "hidden"):
        project.skill(name, "inputs: {v: integer}\noutputs: {v: integer}", "def main(v: int): return {'v': v}")
    for name, code in PLUGINS.items():
        project.write(f"site/{name}.py", code)
    project.write("site/acme-1.0.dist-info/METADATA", "Name: acme\nVersion: 1.0\n")
    project.write("site/acme-1.0.dist-info/entry_points.txt", "[skillpin.plugins]\nshop = shop\nbroken = broken\n")
    env = {"PYTHONPATH": str(project.root / "site"), "SKILLPIN_TOKEN": "open-sesame", "SKILLPIN_DISABLE_PLUGINS": "a2a"}
    with serving(project, "--expose", "demo/echo", env=env) as process:
        yield process


@pytest.fixture
def client(server):
    with httpx2.Client(base_url=server.url, verify=False) as client:
        yield client


def test_a_route_sees_the_project_and_calls_what_is_exposed(client):
    assert client.get("/about", headers=TOKEN).json() == ["store", True, ["demo__echo"]]
    assert client.post("/call/demo__echo", json={"v": 1}, headers=TOKEN).json() == [{"v": 1}, {"via": "http"}]


@pytest.mark.parametrize(("tool", "status", "code"), [("hidden", 404, "unknown-tool"), ("echo", 400, "bad-input")])
def test_a_refused_call_becomes_a_reply(client, tool, status, code):
    reply = client.post(f"/call/demo__{tool}", json={"v": "x"}, headers=TOKEN)
    assert reply.status_code == status
    assert reply.json()["error"]["code"] == code


@pytest.mark.parametrize(
    ("headers", "size", "status"),
    [({}, 0, 401), ({**TOKEN, "Host": "example.org"}, 0, 421), ({**TOKEN, "Origin": "http://example.org"}, 0, 403), (TOKEN, 4 * 2**20 + 1, 413)],
)  # fmt: skip
def test_a_route_stands_behind_the_guard(client, headers, size, status):
    assert client.post("/call/demo__echo", content=b" " * size, headers=headers).status_code == status


def test_signing_in_to_the_web_view_opens_no_other_route(client):
    assert client.put("/ui/session").status_code == 405
    assert client.post("/ui/session", json={"token": "open-sesame"}).status_code == 200
    assert client.get("/ui/summary").status_code == 200
    assert client.get("/ui/shop").status_code == 404
    assert client.get("/about").status_code == 401


def test_a_built_in_route_wins_and_the_clash_is_shown(server, client):
    assert "skillpin_running" in client.get("/metrics", headers=TOKEN).text
    assert "user" in client.get("/ui/session", headers=TOKEN).json()
    assert 'error[duplicate-route] shop adds the route "/metrics"' in server.log.read_text()
    assert 'error[duplicate-route] shop adds the route "/ui/session"' in server.log.read_text()


def test_a_failing_hook_is_shown(server):
    assert 'plugin "broken" of acme failed in skillpin_routes: ValueError: no routes today' in server.log.read_text()


@pytest.mark.parametrize("disabled", [["mcp", "stats"], ["a2a", "web"]])
def test_the_others_serve_when_built_ins_are_switched_off(project, disabled):
    with serving(project, env={"SKILLPIN_DISABLE_PLUGINS": ",".join(disabled)}) as server:
        with httpx2.Client(base_url=server.url, verify=False) as client:
            missing = [name for name, path in BUILT_IN_PATHS.items() if client.post(path).status_code == 404]
        assert missing == disabled
        assert "error[" not in server.log.read_text()


def test_stdio_is_refused_without_mcp(project):
    outcome = project("serve", env={"SKILLPIN_DISABLE_PLUGINS": "mcp"})
    assert outcome.code == 2
    assert 'error[missing-plugin] nothing can serve on stdio, because the plugin "mcp" is switched off' in outcome.err


def faults_of(*answers):
    async def serve():
        faults = []
        async with open_routes(answers, faults.append):
            pass
        return [fault.message for fault in faults]

    return asyncio.run(serve())


@asynccontextmanager
async def failing(when):
    if when == "opening":
        raise ValueError(when)
    yield []
    raise ValueError(when)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: failing("opening"), f"{__name__} failed in skillpin_routes: ValueError: opening"),
        (lambda: failing("closing"), f"{__name__} failed to close its routes: ValueError: closing"),
        (lambda: Route("/", Response()), "which is not a list of routes"),
        (lambda: [WebSocketRoute("/", Response())], "which is neither a Route nor a Mount"),
    ],
)
def test_a_broken_answer_is_a_fault(answer, message):
    (fault,) = faults_of(answer())
    assert message in fault


@pytest.mark.parametrize(
    ("first", "second", "is_shadowed"),
    [
        (Route("/a/{x:int}", Response()), Route("/a/{y:int}", Response()), True),
        (Route("/a/{x}", Response()), Route("/a/b", Response()), True),
        (Mount("/a", Response()), Route("/a/b", Response()), True),
        (Mount("/a", Response()), Mount("/a/b", Response()), True),
        (Route("/a/b", Response()), Route("/a/{x}", Response()), False),
        (Route("/", Response()), Mount("/", Response()), False),
    ],
)
def test_a_route_that_can_get_no_request_is_a_fault(first, second, is_shadowed):
    assert bool(faults_of([first], [second])) == is_shadowed


def test_the_agent_card_says_how_to_install_a_missing_extra(monkeypatch):
    monkeypatch.setattr(a2a, "find_spec", lambda name: None)
    (route,) = a2a.skillpin_routes(server=None)
    assert route.path == "/.well-known/agent-card.json"
    assert route.endpoint.status_code == 501
    assert b"pip install 'skillpin[a2a]'" in route.endpoint.body
