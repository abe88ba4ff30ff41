"""Who may do what: every route and every tool, with every role and with none."""

import asyncio
import json
import uuid
from contextlib import ExitStack
from functools import cache

import pytest
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher

import skillpin
from filekit import add_docs
from followkit import add_lasting_skills
from kit import Folder, add_work, serving, wait_for, work
from mcp_caller import Caller, message
from oidckit import identity_provider
from promptkit import add_prompt
from skillpin_plugins.mcp.server import McpServer
from skillpin_plugins.server.api import Server
from skillpin_plugins.server.health import Health
from skillpin_plugins.server.options import Address, Options
from skillpin_plugins.server.routing import open_routes
from skillpin_plugins.server.service import Service
from webkit import Page

ROLES = {"carl": "caller", "cleo": "caller", "vera": "viewer", "rita": "reviewer", "ada": "admin"}
TOKENS = {name: {"token": f"the-token-of-{name}", "role": role} for name, role in ROLES.items()}
TOKENS["nora"] = {"token": "the-token-of-nora", "role": "caller", "expose": ["docs/*"]}

# carl is the caller who has started the run, and cleo is another. zoe is known to the provider, and has no role.
ANYONE = {None, "zoe", *ROLES}
ANY_ROLE = set(ROLES)
STARTERS = {"carl", "cleo", "ada"}
READERS = {"vera", "rita", "ada"}
REVIEWERS = {"rita", "ada"}
FOLLOWERS = {"carl", *READERS}
ANSWERERS = {"carl", *REVIEWERS}
CANCELLERS = {"carl", "ada"}

# Who gets past each route's door. What they may do behind it is in ACTIONS.
ROUTES = {
    "GET /": READERS,
    "GET /ui/static/{name}": ANYONE,
    "GET /ui/session": ANYONE,
    "POST /ui/session": ANYONE,
    "DELETE /ui/session": ANYONE,
    "POST /ui/login": ANYONE,
    "GET /ui/callback": ANYONE,
    **{f"GET /ui/{name}": READERS for name in "summary inbox skills upgrades health schedules runs run offers".split()},
    **{f"GET /ui/{name}": READERS for name in "question data file text".split()},
    **{f"POST /ui/{name}": READERS for name in ("start", "answer", "cancel")},
    "POST /ui/feedback": REVIEWERS,
    **{f"POST /ui/{name}": {"ada"} for name in ("resume", "rerun", "rerun-warnings", "replay", "stop-replay")},
    "POST /ui/upload": STARTERS,
    "GET /healthz": ANYONE,
    "GET /readyz": ANYONE,
    "GET /metrics": READERS,
    "POST /mcp": ANY_ROLE,
    "POST /a2a": ANY_ROLE,
    "POST /a2a/ring": ANY_ROLE,
    "GET /.well-known/agent-card.json": ANY_ROLE,
    "GET /.well-known/agent.json": ANY_ROLE,
    "GET /.well-known/oauth-protected-resource": ANYONE,
    "GET /.well-known/oauth-protected-resource/mcp": ANYONE,
    "POST /files": STARTERS,
    "GET /files/{run_id}/{number}": ANY_ROLE,
    "GET /plugin/plain": {"ada"},
    "POST /plugin/call": ANY_ROLE,
}
PLUGIN = """
import skillpin
from starlette.responses import JSONResponse
from starlette.routing import Route

@skillpin.hookimpl
def skillpin_routes(server):
    async def call(request):
        run = await server.call(request, "demo__work", {})
        return JSONResponse([server.user(request), run.caller["user"]])
    plain = Route("/plugin/plain", lambda request: JSONResponse({}))
    return [plain, server.allow(Route("/plugin/call", call, methods=["POST"]), "caller", "viewer")]
"""
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}, "elicitation": {}}


class Site:
    """The server, with a client for each person."""

    def __init__(self, server, project, provider, stack):
        self.server, self.project = server, project
        self.tokens = {
            None: None,
            "zoe": provider.token("zoe"),
            **{name: each["token"] for name, each in TOKENS.items()},
        }
        self.opened = stack.enter_context(skillpin.Project(project.root))
        self.caller = cache(self._caller)
        self._stack = stack

    def _caller(self, who, **capabilities):
        caller = Caller(self.server, token=self.tokens[who], **(TASKS if capabilities else {}))
        self._stack.callback(caller.http.close)
        return caller

    def http(self, who, method, path, **options):
        return self.caller(who).http.request(method, path, **options)

    def mcp(self, who, method, *, tasks=False, **params):
        """The result, or None if it was refused."""
        response = (self.caller(who, tasks=True) if tasks else self.caller(who)).open(method, **params)
        text = response.read().decode()
        result = json.loads(text[text.index("{") :]).get("result")
        code = (result or {}).get("_meta", {}).get("skillpin/error", {}).get("code")
        return None if code in ("not-allowed", "unknown-run", "unknown-tool", "unknown-file") else result

    def tool(self, who, tool, /, **inputs):
        return self.mcp(who, "tools/call", name=tool, arguments=inputs)

    def a2a(self, who, method, **params):
        reply = self.http(who, "POST", "/a2a", json=message(method, 1, **params), headers={"A2A-Version": "1.0"})
        return reply.json().get("result")

    def send(self, who, data, **fields):
        sent = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"data": data}], **fields}
        return self.a2a(who, "SendMessage", message=sent)

    def web(self, who, name, /, **body):
        return self.http(who, "POST", f"/ui/{name}", json=body).is_success

    def paused(self, via, tool, who="carl", **inputs):
        """The id of a run that waits for its first question."""
        if via == "a2a":
            return self.send(who, {"skill": tool, "inputs": inputs})["task"]["id"]
        run_id = self.tool(who, tool, **inputs)["_meta"]["skillpin/run_id"]
        wait_for(lambda: self.run(run_id).status == "paused")
        return run_id

    def run(self, run_id):
        return self.opened.get_run(run_id)

    def link(self):
        """The link to a file that carl has made."""
        return self.tool("carl", "docs__make", text="Mine.")["content"][-1]["text"].split()[-1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("access"))
    add_lasting_skills(project)
    add_docs(project)
    add_prompt(project, "outputs: {text: string}")
    project.flow("steps:\n" + work("wire", "approve: Sure?, approver: other"), "wire")
    project.write(".plugins/acme.py", PLUGIN)
    project.write(".plugins/acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    project.write(".plugins/acme-1.dist-info/entry_points.txt", "[skillpin.plugins]\nacme = acme\n")
    with ExitStack() as stack:
        provider = stack.enter_context(identity_provider())
        access = {"tokens": TOKENS, "oidc": provider.settings()}
        project.write("skillpin.yaml", json.dumps({"durability": "normal", "access": access}))
        env = {"PYTHONPATH": str(project.root / ".plugins")}
        server = stack.enter_context(serving(project, "--wait", "20s", "--catalog", env=env))
        yield Site(server, project, provider, stack)


def reading(via, read):
    return via, "demo__ask", lambda site, who, run_id: read(site, who, run_id)


def changing(via, tool, act, has_changed):
    """An action on a run of carl's, which counts as allowed if the journal shows it."""

    def attempt(site, who, run_id):
        act(site, who, run_id)
        return has_changed(site.run(run_id), who)

    return via, tool, attempt


def answered(run, who):
    assert [answer["by"] for answer in run.answers] in ([], [who])
    return run.answers


def cancelled(run, who):
    return run.status == "cancelled"


def accept(value):
    return {"q1": {"action": "accept", "content": {"answer": value}}}


def answering(via, tool, value):
    """The ways to answer a run of that tool."""
    filled = json.dumps(value)
    ways = {
        "run_result": lambda site, who, id: site.tool(who, "run_result", run_id=id, question="q1", answer=value),
        "tasks/update": lambda site, who, id: site.mcp(who, "tasks/update", tasks=True, taskId=id, inputResponses=accept(value)),
        "SendMessage": lambda site, who, id: site.send(who, value, taskId=id),
        "web": lambda site, who, id: site.web(who, "answer", id=id, question="q1", filled=filled, by="mallory"),
    }  # fmt: skip
    return changing("a2a" if via == "SendMessage" else "mcp", tool, ways[via], answered)


def alone(attempt):
    return None, None, lambda site, who, run_id: attempt(site, who)


def started_by(site, who, run_id):
    return run_id and site.run(run_id).caller["user"] == who


def by_mcp(site, who, *call, **inputs):
    result = site.tool(who, *call, **inputs)
    return started_by(site, who, result and result["_meta"]["skillpin/run_id"])


def lists_task(site, who, run_id):
    listed = site.a2a(who, "ListTasks", pageSize=100) or {}
    return run_id in [task["id"] for task in listed.get("tasks", ())]


def streams(site, who, method, **params):
    request = {"json": message(method, 1, **params), "headers": {"A2A-Version": "1.0"}}
    with site.caller(who).http.stream("POST", "/a2a", **request) as reply:
        return '"result"' in next(reply.iter_lines())


def cancel_task(site, who, run_id):
    if site.mcp(who, "tasks/cancel", tasks=True, taskId=run_id):
        wait_for(lambda: site.run(run_id).status == "cancelled")


def uses_upload(site, who):
    link = site.http("carl", "POST", "/files?name=a.txt", content=b"Mine.").json()["uri"]
    return site.tool(who, "docs__read", doc={"uri": link})


WORK = {"skill": "demo__work", "inputs": {}}
SKILL_MD = "skill://demo/it/SKILL.md"
# By the method or the tool, and after a colon what it is tried on: who may, and how.
ACTIONS = {
    "tools/list": (ANY_ROLE, alone(lambda site, who: site.mcp(who, "tools/list"))),
    "tools/call": (STARTERS, alone(lambda site, who: by_mcp(site, who, "demo__work"))),
    "tools/call: with carl's upload": ({"carl"}, alone(uses_upload)),
    "tools/call: with carl's result": (CANCELLERS, alone(lambda site, who: site.tool(who, "docs__read", doc={"uri": site.link()}))),
    "search": (ANY_ROLE, alone(lambda site, who: site.tool(who, "search"))),
    "describe": (ANY_ROLE, alone(lambda site, who: site.tool(who, "describe", name="demo__work"))),
    "call": (STARTERS, alone(lambda site, who: by_mcp(site, who, "call", name="demo__work"))),
    "prompts/list": (ANY_ROLE, alone(lambda site, who: site.mcp(who, "prompts/list"))),
    "prompts/get": (ANY_ROLE, alone(lambda site, who: site.mcp(who, "prompts/get", name="demo__it"))),
    "skills/list": (ANY_ROLE, alone(lambda site, who: site.mcp(who, "skills/list"))),
    "skills/get": (ANY_ROLE, alone(lambda site, who: site.mcp(who, "skills/get", uri=SKILL_MD))),
    "resources/list": (ANY_ROLE, alone(lambda site, who: site.mcp(who, "resources/list"))),
    "resources/directory/read": (ANY_ROLE, alone(lambda site, who: site.mcp(who, "resources/directory/read", uri="skill://demo/it"))),
    "resources/read: a skill": (ANY_ROLE, alone(lambda site, who: site.mcp(who, "resources/read", uri=SKILL_MD))),
    "resources/read: a file": (FOLLOWERS, alone(lambda site, who: site.mcp(who, "resources/read", uri=site.link()))),
    "download": (FOLLOWERS, alone(lambda site, who: site.http(who, "GET", site.link()).is_success)),
    "tasks/get": (FOLLOWERS, reading("mcp", lambda site, who, id: site.mcp(who, "tasks/get", tasks=True, taskId=id))),
    "run_result: a question": (ANSWERERS, answering("run_result", "demo__ask", 1)),
    "run_result: an approval": (REVIEWERS, answering("run_result", "flow__pay", True)),
    "tasks/update: a question": (ANSWERERS, answering("tasks/update", "demo__ask", 1)),
    "tasks/update: an approval": (REVIEWERS, answering("tasks/update", "flow__pay", True)),
    "run_cancel": (CANCELLERS, changing("mcp", "demo__ask", lambda site, who, id: site.tool(who, "run_cancel", run_id=id), cancelled)),
    "tasks/cancel": (CANCELLERS, changing("mcp", "demo__ask", cancel_task, cancelled)),
    "SendMessage": (STARTERS, alone(lambda site, who: started_by(site, who, (site.send(who, WORK) or {}).get("task", {}).get("id")))),
    "SendMessage: a question": (ANSWERERS, answering("SendMessage", "demo__ask", 1)),
    "SendMessage: an approval": (REVIEWERS, answering("SendMessage", "flow__pay", True)),
    "SendStreamingMessage": (STARTERS, alone(lambda site, who: streams(site, who, "SendStreamingMessage", message={"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"data": WORK}]}))),
    "GetTask": (FOLLOWERS, reading("a2a", lambda site, who, id: site.a2a(who, "GetTask", id=id))),
    "ListTasks": (FOLLOWERS, reading("a2a", lists_task)),
    "SubscribeToTask": (FOLLOWERS, reading("a2a", lambda site, who, id: streams(site, who, "SubscribeToTask", id=id))),
    "CancelTask": (CANCELLERS, changing("a2a", "demo__ask", lambda site, who, id: site.a2a(who, "CancelTask", id=id), cancelled)),
    "web: start": ({"ada"}, alone(lambda site, who: site.web(who, "start", name="demo__work", filled={}))),
    "web: a question": (REVIEWERS, answering("web", "demo__ask", 1)),
    "web: an approval": (REVIEWERS, answering("web", "flow__pay", True)),
    "web: cancel": ({"ada"}, changing("mcp", "demo__ask", lambda site, who, id: site.web(who, "cancel", id=id) and wait_for(lambda: site.run(id).status == "cancelled"), cancelled)),
    "a plugin's call": (STARTERS, alone(lambda site, who: site.http(who, "POST", "/plugin/call").json() == [who, who])),
}  # fmt: skip
TRIED_ELSEWHERE = {"tasks/result"}  # It needs a session, and has a test of its own.
REVEAL_NOTHING = {"ping", "server/discover", "subscriptions/listen", "resources/templates/list"}
ALWAYS_REFUSED = {
    name for name in JsonRpcDispatcher.METHOD_TO_MODEL if "PushNotification" in name or "Extended" in name
}


def test_the_tables_miss_no_route_method_or_tool(site):
    plugin = type(json)("acme")
    exec(PLUGIN, vars(plugin))
    flags = dict.fromkeys(Options.__dataclass_fields__) | {"expose": [], "catalog": True, "wait": 1}
    options = Options(**flags | {"address": Address("127.0.0.1", 0, [], None)})

    async def offered(opened):
        server = Server(Service(opened, [], caller_approves=False), options)
        answers = opened.plugins.call_built_ins_first("skillpin_routes", server=server)
        async with open_routes([Health(opened, server.service.drain).routes, *answers], pytest.fail) as groups:
            await server.service.close()
            routes = [route for group in groups for route in group._routes]
        methods = McpServer(server.service, options)._server._request_handlers
        return {f"{method} {route.path_format}" for route in routes for method in route.methods or ["POST"] if method != "HEAD"}, set(methods)  # fmt: skip

    with skillpin.Project(site.project.root, plugins=[plugin], home=site.project.root / ".other") as opened:
        routes, methods = asyncio.run(offered(opened))
    assert routes == set(ROUTES)
    tools = {tool["name"] for tool in site.mcp("ada", "tools/list")["tools"]}
    tried = {name.partition(":")[0] for name in ACTIONS}
    offered_actions = methods | tools | set(JsonRpcDispatcher.METHOD_TO_MODEL)
    assert offered_actions - tried - TRIED_ELSEWHERE - REVEAL_NOTHING - ALWAYS_REFUSED == set()
    assert not any(site.a2a("ada", method) for method in ALWAYS_REFUSED)


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_lets_in_only_its_roles(site, route):
    method, path = route.format(name="app.js", run_id="none", number=1).split()
    replies = {who: site.http(who, method, path, json={"token": TOKENS["ada"]["token"]}) for who in ANYONE}
    for who in ANYONE:
        site.caller(who).http.cookies.clear()
    behind_the_door = STARTERS if path == "/plugin/call" else ANYONE
    let_in = {who for who, reply in replies.items() if reply.status_code not in (401, 403)}
    assert let_in == ROUTES[route] & behind_the_door
    assert None in ROUTES[route] or replies[None].status_code == 401
    assert not any(reply.is_server_error for reply in replies.values())


@pytest.mark.parametrize("action", ACTIONS)
def test_an_action_is_open_only_to_its_roles(site, action):
    expected, (via, tool, attempt) = ACTIONS[action]
    inputs = {"name": "bill"} if tool == "flow__pay" else {}
    allowed = set()
    run_id = None
    for who in ANYONE:
        if via and (not run_id or site.run(run_id).answers or site.run(run_id).status != "paused"):
            run_id = (
                site.paused(via, tool, **inputs) if tool != "flow__pay" or via == "a2a" else as_task(site, tool, inputs)
            )
        if attempt(site, who, run_id):
            allowed.add(who)
    assert allowed == expected


def as_task(site, tool, inputs, who="carl"):
    """The id of a paused run. The call of a task does not wait for an approval."""
    run_id = site.mcp(who, "tools/call", tasks=True, name=tool, arguments=inputs)["taskId"]
    wait_for(lambda: site.run(run_id).status == "paused")
    return run_id


def test_a_token_sees_and_starts_only_what_is_exposed_to_it(site):
    found = site.tool("nora", "search", limit=100)["structuredContent"]["results"]
    assert {each["name"].partition("__")[0] for each in found} == {"docs"}
    card = site.http("nora", "GET", "/.well-known/agent-card.json").json()
    assert {skill["id"] for skill in card["skills"]} == {each["name"] for each in found}
    assert site.mcp("carl", "prompts/list")["prompts"]
    assert site.mcp("nora", "prompts/list")["prompts"] == site.mcp("nora", "skills/list")["skills"] == []
    assert not site.mcp("nora", "prompts/get", name="demo__it")
    assert not site.mcp("nora", "resources/read", uri=SKILL_MD)
    assert not site.mcp("nora", "resources/directory/read", uri="skill://demo/it")
    assert not site.tool("nora", "demo__work")
    assert not site.tool("nora", "call", name="demo/work@1.0.0")
    assert not site.send("nora", WORK)
    assert site.http("nora", "POST", "/plugin/call").status_code == 404
    assert by_mcp(site, "nora", "docs__make", text="Hers.")


@pytest.mark.parametrize("way", ["run_result", "tasks/update", "SendMessage", "web"])
def test_not_even_an_admin_can_be_the_other_approver_of_their_own_run(site, way):
    via, _, attempt = answering(way, "flow__wire", True)
    run_id = site.paused(via, "flow__wire", "ada") if via == "a2a" else as_task(site, "flow__wire", {}, "ada")
    assert not attempt(site, "ada", run_id)
    assert attempt(site, "rita", run_id)


def test_a_session_and_a_request_state_serve_only_their_own_user(site):
    carls = Caller(site.server, is_modern=False, token=site.tokens["carl"])
    task_id = carls.ask("tools/call", name="demo__work", arguments={}, task={})["task"]["taskId"]
    assert carls.ask("tasks/result", taskId=task_id)["structuredContent"]
    cleos = Caller(site.server, is_modern=False, token=site.tokens["cleo"])
    assert cleos.ask("tasks/result", taskId=task_id)["data"]["code"] == "unknown-run"
    carls.http.headers["Authorization"] = cleos.http.headers["Authorization"]
    assert carls.open("tools/list").status_code == 404

    carl, cleo = (Caller(site.server, token=site.tokens[who], elicitation={}) for who in ("carl", "cleo"))
    state = carl.ask("tools/call", name="demo__ask")["requestState"]
    again = {"name": "demo__ask", "requestState": state, "inputResponses": accept(1)}
    assert "not that of a call" in cleo.ask("tools/call", **again)["message"]
    assert carl.ask("tools/call", **again)["structuredContent"] == {"counts": [1]}


def test_a_message_is_one_for_each_sender_and_answers_only_once(site):
    tasks = {who: site.send(who, {"skill": "demo__ask", "inputs": {"times": 2}}, messageId="1")["task"]["id"] for who in ("carl", "cleo")}  # fmt: skip
    assert tasks["carl"] != tasks["cleo"]
    for _ in range(2):
        site.send("carl", 5, taskId=tasks["carl"], messageId="2")
    assert [answer["by"] for answer in site.run(tasks["carl"]).answers] == ["carl"]


def test_the_web_view_knows_who_has_signed_in_and_records_that_name(site):
    run_id = as_task(site, "flow__pay", {"name": "bill"})
    with Page(site.server.url) as page:
        assert page.read("session")["user"] is None
        refusal = page.post("/ui/session", json={"token": site.tokens["carl"]})
        assert (refusal.status_code, dict(page.cookies)) == (403, {})
        page.act("session", token=site.tokens["rita"])
        user = page.read("session")["user"]
        assert user["name"] == "rita"
        assert {what for what, may in user["may"].items() if may} == {"read", "answer", "feedback"}
        assert page.post("/ui/cancel", json={"id": run_id}).status_code == 403
        page.act("answer", id=run_id, question="q1", filled="false", reason="Too much.")
        shown = page.until(run_id, "failed")
        assert shown["user"] == "carl"
        assert [(answer["by"], answer["reason"]) for answer in shown["answers"]] == [("rita", "Too much.")]
        page.act("feedback", id=run_id, step="pay", tag="wrong", by="mallory")
        assert page.read("run", id=run_id, step="pay")["step"]["verdicts"][0]["by"] == "rita"


def settings(**tokens):
    return json.dumps(
        {"access": {"tokens": {name: {"token": token, "role": "viewer"} for name, token in tokens.items()}}}
    )


def test_an_edit_takes_effect_at_once_and_none_opens_the_server(project):
    project.write("skillpin.yaml", settings(a="the-first-token"))
    owners = "the-owners-token"
    with (
        serving(project, "--allow-host", "skills.test", env={"SKILLPIN_TOKEN": owners}) as server,
        Page(server.url) as page,
    ):

        def admitted():
            tokens = ["", "the-first-token", "the-second-token", owners]
            return {token for token in tokens if page.get("/metrics", headers={"Authorization": f"Bearer {token}".strip()}).is_success}  # fmt: skip

        def edit(text, expected):
            project.write("skillpin.yaml", text)
            wait_for(lambda: admitted() == expected, pause=0.05)

        page.act("session", token="the-first-token")
        edit(settings(a="the-second-token"), {"the-second-token", owners})
        assert page.get("/ui/runs").status_code == 401
        project.write("skillpin.yaml", settings(a="the-first-token").replace("viewer", "veiwer"))
        wait_for(lambda: "veiwer" in server.log.read_text())
        assert admitted() == {"the-second-token", owners}
        project.write("skillpin.yaml", "access: {tokens: {a: {token: the-third-secret role: admin}}}")
        viewer = {"Authorization": "Bearer the-second-token"}
        wait_for(lambda: "yaml-syntax" in page.get("/ui/skills", headers=viewer).text, pause=0.05)
        assert "the-third-secret" not in page.get("/ui/skills", headers=viewer).text
        edit(settings(a="the-first-token", b="the-second-token", c="the-second-token"), {"the-first-token", owners})
        edit("{}", {owners})
    assert "-token" not in server.log.read_text()


def test_the_long_session_of_a_server_without_access_ends_when_that_is_added(project):
    with serving(project, env={"SKILLPIN_TOKEN": "the-owners-token"}) as server, Page(server.url) as page:
        page.act("session", token="the-owners-token")
        project.write("skillpin.yaml", settings(a="the-first-token"))
        wait_for(lambda: page.get("/ui/runs").status_code == 401, pause=0.05)


def test_access_alone_lets_other_machines_in_and_stays_shut_once_it_is_gone(project):
    project.write("skillpin.yaml", settings(a="the-first-token"))
    with serving(project, "--allow-host", "skills.test") as server, Page(server.url) as page:
        page.act("session", token="the-first-token")
        (project.root / "skillpin.yaml").unlink()
        wait_for(lambda: page.get("/ui/runs").status_code == 401, pause=0.05)
        assert page.get("/metrics").status_code == 401


@pytest.mark.parametrize(
    ("access", "words"),
    [
        ("tokens: {a: {token: short, role: admin}}", "under 8 characters"),
        ("tokens: {a: {token: the-owners-token, role: caller}}", "SKILLPIN_TOKEN and a have the same value"),
        ("tokens: {a: {token: a-long-token, role: viewer, expose: demo}}", "reads every run"),
        ("tokens: {SKILLPIN_TOKEN: {token: a-long-token, role: viewer}}", "empty or taken"),
        ("oidc: {issuer: 'http://id.test', audience: a}", "no TLS"),
        ("oidc: {issuer: 'https://id.test'}", "lets nobody in"),
    ],
)
def test_a_server_does_not_start_on_a_doubtful_section(project, access, words):
    project.write("skillpin.yaml", f"access: {{{access}}}")
    outcome = project("serve", "--http", 0, env={"SKILLPIN_TOKEN": "the-owners-token"})
    assert outcome.code != 0
    assert "bad-access" in outcome.err
    assert words in outcome.err


@pytest.mark.parametrize("secret", ["written-in-the-file", "from-the-environment", "that-of-the-client"])
def test_no_token_and_no_client_secret_is_recorded(project, monkeypatch, secret):
    monkeypatch.setenv("TOKEN", "from-the-environment\n")
    tokens = "{a: {token: written-in-the-file, role: admin}, b: {token: '${{ env.TOKEN }}', role: admin}}"
    oidc = "{issuer: 'https://id.test', client_id: a, client_secret: that-of-the-client}"
    project.write("skillpin.yaml", f"access: {{tokens: {tokens}, oidc: {oidc}}}")
    add_work(project)
    project.skill("leak", "outputs: {text: string}", f"def main(): return {secret[::-1]!r}[::-1]")
    run = project.run("demo/leak")
    assert run.status == "failed"
    assert secret not in json.dumps(run.to_json())


@pytest.mark.parametrize(
    "access",
    [
        "tokens: {a: {token: 1234567890123456789, role: admin}}",
        "tokens: {a: {token: '1234567890123456789', role: boss}}",
        "tokens: {a: {tokne: '1234567890123456789', role: admin}}",
        "tokens: {a: '${{ env.TOKEN }}'}",
        "tokens: ['${{ env.TOKEN }}']",
        "token: '1234567890123456789'",
        "oidc: {issuer: 'https://id.test', secret: '1234567890123456789'}",
    ],
)
def test_a_fault_does_not_show_a_token_even_in_the_wrong_place(project, monkeypatch, access):
    monkeypatch.setenv("TOKEN", "1234567890123456789")
    project.write("skillpin.yaml", f"access: {{{access}}}")
    with pytest.raises(skillpin.CheckError) as raised:
        skillpin.Project(project.root)
    assert "123456789" not in "".join(f"{fault} {fault.excerpt}" for fault in raised.value.faults)


def test_a_fault_names_the_variable_of_a_token_that_is_not_set(project):
    project.write(
        "skillpin.yaml", "access: {tokens: {1: {token: '${{ env.TOKEN_OF_THE_REVIEWERS }}', role: reviewer}}}"
    )
    with pytest.raises(skillpin.CheckError, match="variable TOKEN_OF_THE_REVIEWERS is not set"):
        skillpin.Project(project.root)
