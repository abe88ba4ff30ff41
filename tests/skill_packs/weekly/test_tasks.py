"""The tasks, from a local server that answers as GitHub does, and the chart."""

import json
import re
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

import pytest
import yaml

import test_docs
from kit import CHECKOUT, ended, open_with_pack
from scripted import ScriptedModel

PACK = CHECKOUT / "skill_packs/weekly"
WEEK = {"name": "2026-W50", "start": "2026-12-07T00:00:00+08:00", "end": "2026-12-13T23:59:59+08:00"}
BEFORE, FIRST, LAST, AFTER = (
    f"2026-12-{time}Z" for time in ("06T15:59:59", "06T16:00:00", "13T15:59:59", "13T16:00:00")
)


class GitHub(BaseHTTPRequestHandler):
    """Filters, sorts and pages the server's `issues`, with GitHub's defaults."""

    def do_GET(self):
        url = urlsplit(self.path)
        query = {"state": "open", "direction": "desc", "per_page": 30, "page": 1, **dict(parse_qsl(url.query))}
        self.server.pages.append(int(query["page"]))
        issues = [each for each in self.server.issues if each["updated_at"] > query.get("since", "")]
        issues = [each for each in issues if query["state"] in ("all", each["state"])]
        issues.sort(key=lambda each: each["created_at"], reverse=query["direction"] == "desc")
        end = int(query["page"]) * int(query["per_page"])
        self.send_response(200 if url.path == "/repos/madeup/kettle/issues" else 404)
        self.send_header("Content-Type", "application/json")
        if end < len(issues):
            self.send_header("Link", f'<{url.path}?page={int(query["page"]) + 1}>; rel="next"')
        self.end_headers()
        self.wfile.write(json.dumps(issues[end - int(query["per_page"]) : end]).encode())

    def log_message(self, *_):
        pass


def issue(number, opened, closed=None, **more):
    times = {"created_at": opened, "closed_at": closed, "updated_at": closed or opened}
    return {"number": number, "title": f"Task {number}", "state": "closed" if closed else "open", **times, **more}


@pytest.fixture(scope="module")
def github():
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def weekly(github, tmp_path_factory):
    settings = f"http: {{github: {{url: 'http://127.0.0.1:{github.server_port}'}}}}\n"
    with open_with_pack(tmp_path_factory.mktemp("tasks"), "weekly", settings) as project:
        yield project


@pytest.fixture
def tasks(github, weekly):
    """Gives the numbers in each list of tasks, or else the error."""

    def run(*issues, tracker="madeup/kettle"):
        github.issues, github.pages = issues, []
        run = ended(weekly.run("weekly/tasks@1.0.0", {"tracker": tracker, "week": WEEK}))
        return run.error or {name: [task["number"] for task in each] for name, each in run.outputs["tasks"].items()}

    return run


@pytest.fixture
def render(weekly):
    def run(*authors, **inputs):
        commits = [{"hash": "0" * 40, "author": author, "subject": "Boil"} for author in authors]
        inputs = {"week": WEEK, "commits": commits, "summaries": [], "failures": [], "notes": [], **inputs}
        return ended(weekly.run("weekly/render@2.0.0", inputs)).outputs

    return run


def texts(chart):
    return [node.text for node in ElementTree.fromstring(chart.read_bytes()).iterfind(".//{*}text") if node.text]


def test_the_tasks_are_those_from_the_weeks_first_second_to_its_last(tasks):
    issues = [
        issue(1, BEFORE, BEFORE),
        issue(2, BEFORE, FIRST),
        issue(3, FIRST, LAST),
        issue(4, LAST, AFTER),
        issue(5, AFTER),
    ]
    assert tasks(*issues) == {"opened": [3, 4], "done": [2, 3], "dropped": []}


def test_a_pull_request_is_no_task_and_a_dropped_task_is_not_done(tasks):
    dropped = [issue(2, BEFORE, LAST, state_reason="not_planned"), issue(3, BEFORE, LAST, state_reason="duplicate")]
    assert tasks(issue(1, FIRST, LAST, pull_request={}), *dropped) == {"opened": [], "done": [], "dropped": [2, 3]}


def test_every_page_of_the_week_is_read_and_no_later_one(tasks, github):
    issues = [issue(number, FIRST if number < 250 else AFTER) for number in range(900)]
    assert tasks(*issues)["opened"] == list(range(250))
    assert github.pages == [1, 2, 3]


def test_an_issue_on_two_pages_counts_once(tasks):
    assert tasks(*(issue(number, FIRST) for number in [*range(100), 99, 100]))["opened"] == list(range(101))


def test_an_unknown_repository_is_named(tasks):
    error = tasks(tracker="madeup/toaster")
    assert error["code"] == "BAD_TRACKER"
    assert error["message"].startswith("GitHub does not list madeup/toaster: there is no such repository")


def test_the_call_is_what_the_import_writes_from_the_description(project):
    assert project("import", "openapi", PACK / "github.json", "--pack", "github").code == 0
    shipped = PACK / "src/skillpin_weekly"
    assert project.read("skill_packs/github/list_issues/skill.yaml") == (shipped / "list_issues/skill.yaml").read_text()
    imported = yaml.safe_load(project.read("skill_packs/github/pack.yaml"))["types"]
    assert imported["Issue"] == yaml.safe_load((shipped / "pack.yaml").read_text())["types"]["Issue"]


def test_the_chart_has_the_authors_and_the_tasks(render):
    task = {"number": 7, "title": "<b>Lid</b>"}
    outputs = render(
        "固件组", "固件组", "固件组", "<i>\x1b&", tasks={"opened": [task] * 5, "done": [task] * 4, "dropped": []}
    )
    assert {"固件组", "3", "<i>&", "1", "Tasks opened", "5", "Tasks done", "4"} <= set(texts(outputs["chart"]))
    assert "0" not in texts(outputs["chart"])
    assert not re.search(rb"<script|<!--", outputs["chart"].read_bytes())
    assert "## Tasks done\n\n- `#7` \\<b\\>Lid\\</b\\>\n" in outputs["markdown"]


def test_the_same_week_gives_the_same_chart(render):
    assert render("Firmware")["chart"] == render("Firmware")["chart"]


def test_many_authors_are_drawn_in_short(render):
    assert {"Other authors", "19"} <= set(texts(render(*(f"Team {number}" for number in range(30)))["chart"]))


def test_an_empty_week_has_a_chart_that_says_so(render):
    assert "Nothing happened." in texts(render()["chart"])


def test_it_installs_and_runs_from_its_readme_in_english_and_chinese(project, env, request):
    shutil.copytree(PACK, project.root / "skill_packs/weekly")
    (env.folder / "venv/bin/mcp-server-git").symlink_to(Path(sys.executable).with_name("mcp-server-git"))
    with ScriptedModel() as model:
        model.script = lambda request: {"highlights": [{"text": "Warm.", "changes": [1]}]}
        readme = (PACK / "README.md").read_text().replace("http://localhost:11434/v1", model.url)
        ports = {port: str(test_docs.free_port()) for port in ("8001", "8002")}
        project.write("README.md", re.sub(r"\b800[12]\b", lambda port: ports[port[0]], readme))
        test_docs.test_examples(project.root / "README.md", project, env, request)
        model.shutdown()
    assert "新增保温模式" in model.said()
    assert "虚构水壶固件组" in project.read("周报/2026-W50.svg")
