"""The web view's routes and their guards. The page itself is in services/web."""

import runpy
import sqlite3
import zipfile

import httpx2
import pytest
from starlette.requests import HTTPConnection

import skillpin
from filekit import add_docs
from flowkit import add_shop, python_flow
from kit import CHECKOUT, Folder, add_flow_skill, add_work, build_wheel, finish, serving, wait_for, work
from skillpin_plugins.server.access import OWNER
from skillpin_plugins.server.accounts import Accounts, Token
from skillpin_plugins.web import previews, questions, run_list, sessions
from webkit import Page

TOKEN = "a-long-random-text"
READS = ["summary", "inbox", "skills", "health", "runs", "run", "data", "offers", "question", "file", "text"]
ACTS = ["start", "answer", "resume", "rerun", "rerun-warnings", "cancel", "feedback", "replay", "stop-replay"]
ROUTES = [*(("GET", f"/ui/{name}") for name in READS), *(("POST", f"/ui/{name}") for name in ACTS)]
STATIC = CHECKOUT / "plugins/skillpin_plugins/web/static"
CHAT = """
import pathlib, skillpin
def main(ctx: skillpin.Context):
    ctx.log.info("Hello")
    return pathlib.Path("here").read_text()
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("web"))
    project.write("skillpin.yaml", "{}")
    add_work(project)
    add_docs(project)
    project.skill("chat", "outputs: {text: string}", CHAT)
    project.skill("crash", "", "def main():\n    raise ValueError('it broke')")
    add_flow_skill(project, "inner", "steps:\n" + work("x") + work("y", "needs: x", fails=1))
    project.flow("inputs: {n: {type: integer, minimum: 1}}\nsteps:\n" + work("a"), "open")
    project.flow("steps:\n" + work("a"), "hidden")
    project.flow("steps:\n  a: {uses: demo/chat@1.0.0, approve: 'Go?'}", "ask")
    project.flow("steps:\n" + work("a") + work("b", "needs: a", gate="go"), "slow")
    project.flow("steps:\n  never: {uses: demo/inner@1.0.0, if: 'false'}\n  nest: {uses: demo/inner@1.0.0}", "nested")
    exposed = ["--expose", "open", "--expose", "demo/work", "--expose", "demo/crash", "--expose", "docs/same"]
    with serving(project, *exposed, env={"SKILLPIN_TOKEN": TOKEN}) as process:
        process.project = project
        yield process


@pytest.fixture
def stranger(server):
    with httpx2.Client(base_url=server.url, verify=False) as client:
        yield client


@pytest.fixture
def page(server):
    """It has signed in."""
    with Page(server.url) as client:
        client.act("session", token=TOKEN)
        yield client


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def started_in(server, folder, flow):
    """The id of a run that another process has taken as far as it goes."""
    return server.project("run", server.project.root / f"flows/{flow}.yaml", "--json", cwd=folder).json["id"]


def test_without_the_token_there_is_only_the_page_to_sign_in_on(stranger):
    assert {refusal(stranger.request(*route)) for route in ROUTES} == {(401, "bad-token")}
    front = stranger.get("/")
    assert (front.status_code, front.content) == (401, (STATIC / "index.html").read_bytes())
    assert stranger.get("/ui/static/app.js").headers["Content-Type"].startswith("text/javascript")
    assert stranger.get("/ui/runs", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


@pytest.mark.parametrize("body", [{"token": f"{TOKEN}x"}, {"token": ""}, {"token": "é"}, {"token": 1}, []])
def test_a_wrong_token_gets_no_cookie(stranger, body):
    assert (refusal(stranger.post("/ui/session", json=body)), dict(stranger.cookies)) == ((401, "bad-token"), {})


def test_the_cookie_opens_the_web_view_alone_until_its_holder_signs_out(stranger):
    cookie = stranger.post("/ui/session", json={"token": f" {TOKEN}\n"}).headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=strict"} <= set(cookie.split("; "))
    assert TOKEN not in cookie
    paths = ["/", "/ui/runs", "/mcp", "/a2a", "/metrics"]
    assert [stranger.get(path).status_code for path in paths] == [200, 200, 401, 401, 401]
    stranger.delete("/ui/session")
    assert stranger.get("/ui/runs").status_code == 401


def test_a_cookie_ends_with_its_time_or_its_token(page, project):
    ((name, value),) = dict(page.cookies).items()

    def admits(token, cookie):
        headers = [(b"host", page.base_url.netloc), (b"cookie", f"{name}={cookie}".encode())]
        request = HTTPConnection({"type": "http", "path": "/", "headers": headers})
        with skillpin.Project() as opened:
            return sessions.Sessions(Accounts(opened, token)).user_of(request)

    assert admits(TOKEN, value)
    assert not admits(f"{TOKEN}2", value)
    assert not any(admits(TOKEN, cookie) for cookie in ("", "é.é", f"9{value}", TOKEN))
    token = Token("SKILLPIN_TOKEN", TOKEN, OWNER)
    assert admits(TOKEN, sessions.seal({"token": token.name, "jti": "1"}, token, "session", 60))
    assert not admits(TOKEN, sessions.seal({"token": token.name, "jti": "1"}, token, "session", -1))


@pytest.mark.parametrize(
    ("headers", "status"),
    [({"Host": "example.test"}, 421), ({"Origin": "http://example.test"}, 403), ({"Origin": "null"}, 403)],
)
def test_a_cookie_does_not_lift_the_checks_of_host_and_origin(page, headers, status):
    routes = [*ROUTES, ("GET", "/"), ("GET", "/ui/static/app.js"), ("POST", "/ui/session")]
    assert {page.request(*route, headers=headers).status_code for route in routes} == {status}


def test_an_action_takes_only_a_small_post_of_json(page):
    assert {page.get(f"/ui/{name}").status_code for name in ACTS} == {405}
    assert {refusal(page.post(f"/ui/{name}", data={"id": "x"})) for name in ACTS} == {(415, "bad-request")}
    assert {refusal(page.post(f"/ui/{name}", json=[])) for name in ACTS} == {(400, "bad-request")}
    assert page.post("/ui/start", json="x" * 4 * 2**20).status_code == 413


def test_the_page_may_load_only_its_own_files(page):
    for path in ("/", "/ui/runs", "/ui/static/icon.svg"):
        policy = page.get(path).headers["Content-Security-Policy"].split("; ")
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy)
    assert refusal(page.get("/ui/static/..%2Fview.py")) == (404, "unknown-file")


def test_no_web_leaves_it_out(project):
    with serving(project, "--no-web") as server, Page(server.url) as client:
        assert {client.request(*route).status_code for route in [*ROUTES, ("GET", "/")]} == {404}
        assert client.get("/metrics").status_code == 200


def test_every_page_of_an_empty_project_answers(project):
    with serving(project) as server, Page(server.url) as client:
        assert client.read("runs") == {"runs": [], "more": False, "names": []}
        assert client.read("inbox") == {"total": 0, "questions": []}
        assert client.read("offers") == {"offers": [], "name": None, "form": None, "again": None}
        assert client.read("schedules")["schedules"] == []
        assert client.read("health")["subject"]["calls"] == 0
        assert client.read("skills")["faults"] == []


def test_only_what_is_exposed_can_be_started(page):
    assert sorted(each["title"] for each in page.read("offers")["offers"]) == [
        "demo/crash@1.0.0",
        "demo/work@1.0.0",
        "docs/same@0.1.0",
        "open",
    ]
    for name in ("flow__hidden", "hidden", "flows/hidden.yaml", "std__glob", "std/glob@1.0.0", "demo__chat"):
        assert refusal(page.post("/ui/start", json={"name": name, "filled": {}})) == (404, "unknown-tool")
    run = page.until(page.act("start", name="flow__open", filled={"n": "2"})["id"], "succeeded")
    assert (run["via"], run["inputs"]["value"]) == ("web", {"n": 2})


@pytest.mark.parametrize(
    ("filled", "code"),
    [
        ({}, "bad-input"),
        ({"n": "0"}, "bad-input"),
        ({"n": "1", "m": "1"}, "bad-request"),
        ({"n": 1}, "bad-request"),
    ],
)
def test_a_form_that_does_not_fit_starts_nothing(page, filled, code):
    before = page.read("runs", flow="open")
    assert refusal(page.post("/ui/start", json={"name": "flow__open", "filled": filled})) == (400, code)
    assert page.read("runs", flow="open")["runs"] == before["runs"]


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("run?id=none", (404, "unknown-run")),
        ("run", (400, "bad-request")),
        ("run?id=none&offset=-1", (400, "bad-request")),
        ("data?id=none&part=caller", (400, "bad-request")),
        ("runs?status=odd", (400, "bad-value")),
        ("runs?had=luck", (400, "bad-value")),
        ("runs?since=soon", (400, "bad-duration")),
        ("health?since=9y", (400, "bad-request")),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(page, address, expected):
    assert refusal(page.get(f"/ui/{address}")) == expected


def test_an_exception_is_shown_without_its_traceback(page):
    run_id = page.act("start", name="demo__crash", filled={})["id"]
    assert "it broke" in page.until(run_id, "failed")["step"]["error"]["message"]
    for address in (f"run?id={run_id}", f"data?id={run_id}&part=error", f"data?id={run_id}&step=crash&part=error"):
        assert "code.py" not in page.get(f"/ui/{address}").text


def test_a_long_value_is_cut_and_can_be_fetched_whole(page):
    text = "é" * (previews.MAX_CHARACTERS + 1)
    run_id = page.act("start", name="demo__work", filled={"name": text})["id"]
    shown = page.until(run_id, "succeeded", step="work")["step"]["outputs"]
    assert shown["cuts"] == [["name"]]
    assert len(str(shown["value"])) < len(text) + 200
    assert page.read("data", id=run_id, step="work", part="outputs")["name"] == text


def test_a_failure_in_a_nested_flow_opens_there(server, page):
    run = page.read("run", id=started_in(server, server.project.root, "nested"))
    assert (run["inside"], run["step"]["path"], run["cause"]["uses"]) == ("nest", "nest.y", "demo/work@1.0.0")
    assert [(node["path"], node["status"]) for node in run["nodes"]] == [("nest.x", "succeeded"), ("nest.y", "failed")]


def test_a_nested_flow_that_was_skipped_has_nothing_to_open(server, page):
    run_id = started_in(server, server.project.root, "nested")
    assert [page.read("run", id=run_id, step=name)["step"]["is_flow"] for name in ("nest", "never")] == [True, False]


def test_an_answer_goes_on_in_the_folder_where_the_run_began_and_counts_once(server, page):
    run_id = started_in(server, server.project.write("far/here", "Far.").parent, "ask")
    (question,) = page.read("run", id=run_id)["questions"]
    answer = {"id": run_id, "question": question["id"], "filled": "true", "by": "Ada"}
    assert refusal(page.post("/ui/answer", json={**answer, "filled": '"maybe"'})) == (400, "bad-input")
    assert refusal(page.post("/ui/answer", json={**answer, "by": " "})) == (400, "bad-request")
    page.act("answer", **answer)
    run = page.until(run_id, "succeeded", step="a")
    assert (run["step"]["outputs"]["value"], run["answers"][0]["by"]) == ({"text": "Far."}, "web:Ada")
    assert [line["message"] for line in run["step"]["logs"]] == ["Hello"]
    assert refusal(page.post("/ui/answer", json=answer)) == (400, "unknown-question")


def test_a_rerun_goes_back_to_the_folder_where_the_run_began(server, page):
    folder = server.project.write("elsewhere/here", "").parent
    run_id = started_in(server, folder, "hidden")
    (warning,) = page.act("rerun-warnings", id=run_id, step="a")["warnings"]
    assert (warning["code"], server.project.lines("elsewhere/log")) == ("writes-again", ["a"])
    again = page.until(page.act("rerun", id=run_id, step="a")["id"], "succeeded")
    assert (again["id"] != run_id, again["via"], server.project.lines("elsewhere/log")) == (True, "web", ["a", "a"])


def test_a_file_of_any_size_is_uploaded_and_opens_only_through_a_value_that_holds_it(page):
    content = b"x" * 5 * 2**20
    assert refusal(page.post("/ui/upload?name=a.html", content=b"x")) == (400, "bad-request")
    file = page.post("/ui/upload?name=a.html", content=content, headers={"X-Skillpin-Upload": "1"}).json()
    run_id = page.until(page.act("start", name="docs__same", filled={"doc": file})["id"], "succeeded")["id"]
    place = {"part": "outputs", "sha256": file["$file"], "name": "a.html"}
    sent = page.get("/ui/file", params={"id": run_id, **place})
    assert (sent.content, sent.headers["Content-Type"]) == (content, "application/octet-stream")
    assert sent.headers["Content-Disposition"].startswith("attachment")
    other = page.until(page.act("start", name="demo__work", filled={})["id"], "succeeded")["id"]
    assert refusal(page.get("/ui/file", params={"id": other, **place})) == (404, "unknown-file")
    unknown = {"doc": {**file, "$file": "0" * 64}}
    assert "Choose it again" in page.post("/ui/start", json={"name": "docs__same", "filled": unknown}).text


def test_a_run_whose_folder_is_gone_can_only_be_cancelled(server, page):
    (folder := server.project.root / "gone").mkdir()
    run_id = started_in(server, folder, "ask")
    folder.rmdir()
    assert refusal(page.post("/ui/resume", json={"id": run_id})) == (400, "missing-folder")
    page.act("cancel", id=run_id)
    page.until(run_id, "cancelled")


def test_a_run_can_be_resumed_once_its_process_has_died_and_not_before(server, page):
    process = server.project.start("run", "flows/slow.yaml", "--id", "slow")
    try:
        wait_for(lambda: "b" in server.project.lines())
        assert refusal(page.post("/ui/resume", json={"id": "slow"})) == (400, "run-busy")
        process.kill()
        page.until("slow", "interrupted")
    finally:
        process.kill()
        finish(process)
    server.project.write("go", "")
    page.act("resume", id="slow")
    page.until("slow", "succeeded")


def test_the_list_and_the_inbox_cost_the_same_however_many_runs_there_are(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / "benchmarks")
    benchmark, connect, instructions = runpy.run_path(CHECKOUT / "benchmarks/run_list.py"), sqlite3.connect, []

    def counting(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_progress_handler(lambda: instructions.append(None), 1)
        return database

    def cost(work, *arguments):
        """In instructions of SQLite."""
        instructions.clear()
        work(*arguments)
        return len(instructions)

    every = [
        *benchmark["FILTERS"],
        {"before": "run-000500"},
        {"status": "interrupted"},
        {"flow": "failing", "status": "paused"},
    ]
    costs = []
    for size in (1000, 20_000):
        benchmark["write_journal"](tmp_path / str(size), size)
        with monkeypatch.context() as patch, skillpin.Project(tmp_path / str(size)) as project:
            patch.setattr(sqlite3, "connect", counting)
            assert run_list.list_runs(project, run_list.RunsQuery())["runs"][0]["id"] == f"run-{size - 1:06}"
            lists = [cost(run_list.list_runs, project, run_list.RunsQuery(**filters)) for filters in every]
            costs.append([*lists, cost(questions.open_questions, project)])
    assert all(costs[0])
    assert costs[1] == costs[0]


def test_the_wheel_holds_the_page_and_the_licence_of_what_it_borrows(tmp_path):
    prefix = "skillpin_plugins/web/static/"
    with zipfile.ZipFile(build_wheel(CHECKOUT, tmp_path)) as wheel:
        held = {name.removeprefix(prefix) for name in wheel.namelist() if name.startswith(prefix)}
    assert held == {path.relative_to(STATIC).as_posix() for path in STATIC.rglob("*") if path.is_file()}
    assert {"index.html", "vendor/dagre.esm.js", "vendor/dagre.LICENSE", "vendor/markdown-it.LICENSE"} <= held


def test_a_mistyped_object_in_a_form_is_refused_with_its_place(server, page):
    verdict = {"id": "any", "step": "a", "tag": "wrong", "by": "Ada", "fix": "{a:1}"}
    assert refusal(page.post("/ui/feedback", json=verdict)) == (400, "bad-input")


def test_each_call_and_step_of_a_python_flow_can_be_rerun_from(project):
    add_shop(project)
    python_flow(project, 'await save(what="x")\nawait ctx.step("roll", lambda: 4)', signature="ctx: skillpin.Context")
    run_id = project("run", "flows/main.py", "--json").json["id"]
    with serving(project) as server, Page(server.url) as page:
        paths = [node["path"] for node in page.read("run", id=run_id)["nodes"]]
        reruns = [page.until(page.act("rerun", id=run_id, step=path)["id"], "succeeded") for path in paths]
    assert [[node.get("reused_from") for node in run["nodes"]] for run in reruns] == [[None, None], [run_id, None]]
