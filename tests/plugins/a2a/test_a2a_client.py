"""`a2a:` skills, against an agent written with the SDK and against skillpin itself."""

import asyncio
import json
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from a2a.types import Part

import skillpin
from kit import Folder, add_work, finish, serving, wait_for, work
from plain_agent import plain_agent
from skillpin_plugins.a2a.extension import CHAIN, identity

TEXT = "inputs: {text: string}\noutputs: {text: string}\n"
SECRET = "hunter2-hunter2"


@pytest.fixture(scope="module")
def agent():
    with plain_agent() as agent:
        yield agent


def connect(project, url, contract=TEXT, skill="Forecast", version="1.4.0", **settings):
    project.write("skillpin.yaml", json.dumps({"a2a": {"far": {"url": url, **settings}}}))
    project.write("skill_packs/far/pack.yaml", "name: far\nversion: 1.0.0\n")
    spec = json.dumps({"agent": "far", "skill": skill, **({"version": version} if version else {})})
    project.write("skill_packs/far/ask/skill.yaml", f"name: ask\nversion: 1.0.0\na2a: {spec}\n{contract}")
    return "far/ask@1.0.0"


def faults(project):
    return [(fault.severity, fault.code, fault.message.rpartition('"far": ')[2]) for fault in project.check()]


def has_journaled_the_task(project):
    with skillpin.Project(project.root) as opened:
        steps = [
            step for run in opened.runs() for step in opened.get_run(run.id).steps["ask"].get("steps", {}).values()
        ]
    return any((step["role"], step["status"]) == ("send", "succeeded") for step in steps)


@pytest.mark.parametrize(("text", "reply"), [("hi", "Done: hi"), ("chat", "Just a message."), ("slow", "Done: slow")])
def test_a_task_or_a_message_fills_the_only_output_however_long_it_takes(project, agent, text, reply):
    assert project.run(connect(project, agent.url), text=text).outputs == {"text": reply}


def test_data_fills_outputs_by_name_with_its_integers(project, agent):
    fields = "{rows: 'integer[]', share: number}"
    run = project.run(
        connect(project, agent.url, f"inputs: {fields}\noutputs: {fields}", "echo"), rows=[1, 2], share=1.0
    )
    assert json.dumps(run.outputs, sort_keys=True) == '{"rows": [1, 2], "share": 1.0}'


def test_a_call_carries_its_chain(project, agent):
    project.do("run", connect(project, f"{agent.url}/rpc"), {"text": "hi"}, caller={"chain": ["first"]})
    assert list(agent.metadata[-1][CHAIN]) == ["first", identity(project.root)]
    assert str(project.root.parent.name) not in identity(project.root)


@pytest.mark.parametrize(("streaming", "protocol"), [(True, "1.0"), (False, "1.0"), (True, "0.3")])
def test_questions_pause_the_run_and_answers_go_to_the_same_task(project, streaming, protocol):
    with plain_agent(streaming, protocol) as agent:
        run = project.run(connect(project, agent.url), text="weather")
        for answer in ("again", "Oslo"):
            assert (run.status, [each["question"] for each in run.questions]) == ("paused", ["Which city?"])
            run = project.do("answer", run.id, answer)
        assert (run.outputs, agent.started, agent.cancelled) == ({"text": "Sunny in Oslo."}, ["weather"], [])


def test_a_retry_after_a_failed_task_starts_a_new_one(project, agent):
    run = project.run(connect(project, agent.url, retry={"attempts": 2, "backoff": 0}), text="flaky")
    assert (run.outputs, agent.started.count("flaky")) == ({"text": "Done: flaky"}, 2)
    assert run.steps["ask"]["timeline"][0]["error"]["message"] == 'agent "far" failed: Not now.'


@pytest.mark.parametrize(
    ("text", "cause"), [("no", "rejected the task"), ("login", "wants an authorisation that its `headers` do not give")]
)
def test_a_refusal_is_not_retried(project, agent, text, cause):
    run = project.run(connect(project, agent.url, retry=3), text=text)
    assert (run.error["message"], agent.started.count(text)) == (f'agent "far" {cause}: Not now.', 1)


def test_a_retry_waits_as_long_as_the_agent_asks_and_not_at_all_if_that_is_too_long(project):
    with plain_agent() as agent:
        pin = connect(project, agent.url, retry={"attempts": 2, "backoff": 0})
        agent.refuses = lambda scope: scope["method"] == "POST"
        agent.retry_after = "0.3"
        assert [attempt["wait"] for attempt in project.run(pin, text="hi").steps["ask"]["timeline"]] == [0.3, None]
        agent.retry_after = "3600"
        run = project.run(pin, text="hi")
    assert (run.error["code"], run.steps["ask"]["attempts"]) == ("http-429", 1)
    assert run.error["message"].endswith("asks for a wait of 3,600 s, which is too long for a retry")


def test_a_stream_that_is_refused_with_retry_after_holds_up_the_next_poll(project):
    refused = []

    def refuses(scope):
        if (b"accept", b"text/event-stream") not in scope["headers"] or refused:
            return False
        refused.append(len(agent.times))
        agent.released.add("hold on")
        return True

    with plain_agent() as agent:
        agent.refuses, agent.retry_after = refuses, "0.6"
        assert project.run(connect(project, agent.url), text="hold on").outputs == {"text": "Done: hold on"}
    assert agent.times[refused[0]] - agent.times[refused[0] - 1] >= 0.6


def test_a_task_is_taken_up_again_once_the_agent_is_back_and_replaced_if_it_is_lost(project):
    with plain_agent() as agent:
        first, second = (project.run(connect(project, agent.url), text="weather") for _ in range(2))
        agent.is_down = True
        assert project.do("answer", first.id, "Oslo").error["message"].endswith("answered HTTP 503")
        agent.is_down = False
        assert (project.do("resume", first.id).outputs, len(agent.started)) == ({"text": "Sunny in Oslo."}, 2)
    with plain_agent() as agent:
        connect(project, agent.url)
        assert project.do("answer", second.id, "Oslo").error["message"] == 'agent "far" no longer knows the task'
        assert (project.do("resume", second.id).status, agent.started) == ("paused", ["weather"])


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_goes_on_with_the_same_task(project, agent, stop):
    text = f"hold {stop}"
    process = project.start("run", connect(project, agent.url), "-i", f"text={text}", "--id", "one")
    wait_for(lambda: text in agent.started and has_journaled_the_task(project))
    process.send_signal(stop)
    finish(process)
    agent.released.add(text)
    assert project.do("resume", "one").outputs == {"text": f"Done: {text}"}
    assert (agent.started.count(text), text in agent.cancelled) == (1, False)


def test_cancelling_the_run_cancels_the_task(project, agent):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.do, "run", connect(project, agent.url), {"text": "hold it"}, id="one")
        wait_for(lambda: "hold it" in agent.started and has_journaled_the_task(project))
        project.do("cancel", "one")
        assert (running.result().status, agent.cancelled.count("hold it")) == ("cancelled", 1)


def test_a_timeout_cancels_the_task_and_the_retry_starts_another(project, agent):
    run = project.run(connect(project, agent.url, timeout="2s", retry={"attempts": 2, "backoff": 0}), text="hold on")
    assert (run.error["code"], agent.started.count("hold on"), agent.cancelled.count("hold on")) == ("timeout", 2, 2)


@pytest.mark.parametrize(
    ("version", "severity"),
    [
        ("1.4.0", None),
        ("v1.4", None),
        (None, None),
        ("1.2.0", "warning"),
        ("1.4.7", "warning"),
        ("spring", "warning"),
        ("1.5.0", "error"),
        ("2.0.0", "error"),
        ("0.4.0", "error"),
    ],
)
def test_the_version_of_the_card_is_compared(project, agent, version, severity):
    connect(project, agent.url, version=version)
    assert faults(project) == (
        [(severity, "remote-drift", f"it is at version 1.4.0, and this was written for {version}")] if severity else []
    )


def test_a_skill_that_is_gone_is_refused_before_the_run(project, agent):
    with pytest.raises(skillpin.CheckError, match=r'it has no skill "Nowcast"\. It has: Forecast, echo'):
        project.run(connect(project, agent.url, skill="Nowcast"), text="never")
    assert "never" not in agent.started


def test_an_agent_that_is_down_is_a_warning_and_then_the_failure_of_the_step(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = project.run(
            connect(project, f"http://me:{SECRET}@127.0.0.1:{closed.getsockname()[1]}/{SECRET}"), text="hi"
        )
        assert [fault[:2] for fault in faults(project)] == [("warning", "remote-down")]
    assert run.error["code"] == "connection"
    assert run.error["message"].startswith('cannot reach agent "far" at 127.0.0.1:')
    assert SECRET not in json.dumps(run.to_json())


def test_headers_stay_with_the_origin_that_they_were_given_for(project, agent):
    with plain_agent() as front:
        front.card.supported_interfaces[0].url = f"{agent.url}/rpc"
        agent.headers.clear()
        run = project.run(
            connect(project, front.url, headers={"Authorization": f"Bearer {SECRET}", "X-Key": SECRET}), text="hi"
        )
    assert (run.outputs, [each["code"] for each in run.warnings]) == ({"text": "Done: hi"}, ["other-origin"])
    assert (front.headers[0]["x-key"], bool(agent.headers), SECRET in str(agent.headers)) == (SECRET, True, False)


def test_a_missing_extra_gives_the_install_command(project, agent, monkeypatch):
    connect(project, agent.url)
    monkeypatch.setitem(sys.modules, "a2a", None)
    assert [(fault.code, fault.hint) for fault in project.check()] == [("missing-extra", "pip install 'skillpin[a2a]'")]


def test_import_writes_skills_for_text_and_for_data(project, agent):
    project.write("skillpin.yaml", f"a2a: {{far: {{url: '{agent.url}'}}}}")
    assert [each["pin"] for each in project("import", "a2a", "far", "--json").json["skills"]] == [
        "far/forecast@1.4.0",
        "far/echo@1.4.0",
    ]
    assert project.faults() == []
    assert project.run("far/forecast@1.4.0", text="hi").outputs == {"text": "Done: hi"}
    assert project.run("far/echo@1.4.0", data={"n": 1}).outputs == {"result": {"n": 1}}


@pytest.mark.parametrize("protocol", ["1.0", "0.3"])
def test_import_adds_files_where_the_card_has_their_types_and_they_travel_as_parts(project, protocol):
    with plain_agent(protocol=protocol) as agent:
        agent.card.skills[0].input_modes.extend(["text/plain", "application/pdf"])
        agent.card.skills[0].output_modes.extend(["text/plain", "image/png"])
        agent.card.skills[1].input_modes[:] = agent.card.skills[1].output_modes[:] = ["image/*"]
        project.write("skillpin.yaml", f"a2a: {{far: {{url: '{agent.url}'}}}}")
        assert project("import", "a2a", "far").code == 0
        assert project.run("far/forecast", text="hi").outputs == {"text": "Done: hi", "files": []}

        agent.reply = [Part(raw=b"drawn", media_type="image/png"), Part(url=f"{agent.url}/file", filename="b.txt")]
        sent = skillpin.File.from_bytes(b"%PDF-", name="a.pdf")
        for run in (project.run("far/forecast", text="draw", files=[sent]), project.run("far/echo", files=[sent])):
            got = [(file.name, file.media_type, file.read_bytes()) for file in run.outputs["files"]]
            assert got == [("file.png", "image/png", b"drawn"), ("b.txt", "text/plain", b"fetched")]
            assert "ZHJhd24" not in json.dumps(run.to_json())
    (text, file), (only,) = agent.parts[1:]
    assert (text.text, file.raw, file.filename, file.media_type) == ("draw", b"%PDF-", "a.pdf", "application/pdf")
    assert only == file


@pytest.mark.parametrize(
    ("outputs", "expected", "dropped"),
    [
        ("{text: string}", {}, "2 files"),
        ("{text: string, picture: file}", {"picture": "chart.png"}, "1 file"),
        ("{text: string, table: file, chart: file}", {"chart": "chart.png", "table": "table.csv"}, None),
    ],
)
def test_a_file_goes_to_the_output_for_it_and_one_without_any_is_warned_of(
    project, agent, monkeypatch, outputs, expected, dropped
):
    reply = [Part(text="Here."), Part(raw=b"1", filename="chart.png"), Part(raw=b"2", filename="table.csv")]
    monkeypatch.setattr(agent, "reply", reply)
    run = project.run(connect(project, agent.url, f"inputs: {{text: string}}\noutputs: {outputs}"), text="hi")
    assert {name: getattr(value, "name", value) for name, value in run.outputs.items()} == {"text": "Here.", **expected}
    warnings = [(each["code"], each["message"].partition(",")[0]) for each in run.warnings]
    assert warnings == ([("dropped-content", f'agent "far" also gave {dropped}')] if dropped else [])


@pytest.mark.parametrize("is_redirected", [False, True])
def test_a_file_elsewhere_is_fetched_only_once_that_is_allowed_without_headers_or_a_second_task(
    project, agent, is_redirected
):
    contract, headers = "inputs: {text: string}\noutputs: {doc: file}", {"X-Key": SECRET}
    with plain_agent() as far:
        far.reply = [Part(url=f"{far.url}/to?{agent.url}/file" if is_redirected else f"{agent.url}/file")]
        requests = len(agent.headers)
        run = project.run(connect(project, far.url, contract, headers=headers, retry=3), text="hi")
        assert (run.error["code"], len(agent.headers)) == ("other-origin", requests)
        assert f"gave a file at {agent.url}, which is not fetched" in run.error["message"]
        connect(project, far.url, contract, headers=headers, file_origins=[agent.url])
        assert project.do("resume", run.id).outputs["doc"].read_bytes() == b"fetched"
    assert (far.started, "x-key" in agent.headers[-1]) == (["hi"], False)


COPY = """
import skillpin
def main(docs: dict[str, skillpin.File]) -> list[skillpin.File]:
    return [skillpin.File.from_bytes(doc.read_bytes().upper(), name=doc.name) for doc in docs.values()]
"""
ORDER = """
import skillpin
async def main(ctx: skillpin.Context, item, serial=0):
    if item == "gold":
        raise skillpin.SkillError("There is none.", "SOLD_OUT", {"left": 0})
    return {"count": await ctx.ask(f"How many of {item}?", {"type": "integer", "minimum": 1}), "serial": serial}
"""
ORDERING = "inputs: {item: string, serial: {type: integer, default: 0}}\noutputs: {count: integer, serial: integer}\n"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Folder(tmp_path_factory.mktemp("far") / "shop")
    shop.skill("order", ORDERING, ORDER, version="2.1.0")
    shop.skill("copy", "inputs: {docs: {type: object, additionalProperties: file}}\noutputs: {copies: 'file[]'}", COPY)
    add_work(shop)
    shop.flow(
        "name: pay\nsteps:\n"
        + work("paid", "approve: 'Pay it?'")
        + "outputs: {name: '${{ steps.paid.outputs.name }}'}",
        "pay",
    )
    with serving(shop, env={"SKILLPIN_TOKEN": SECRET}) as server:
        shop.url, shop.headers = server.url, {"Authorization": f"Bearer {SECRET}"}
        yield shop


def test_skillpin_imports_skillpin_and_goes_through_a_typed_question(project, shop):
    project.write("skillpin.yaml", json.dumps({"a2a": {"shop": {"url": shop.url, "headers": shop.headers}}}))
    assert project("import", "a2a", "shop").code == 0
    assert project.faults() == []
    run = project.run("shop/demo__order@2.1.0", item="tea", serial=2**60 + 1)
    assert [(each["question"], each["schema"]) for each in run.questions] == [
        ("How many of tea?", {"type": "integer", "minimum": 1})
    ]
    assert project("answer", run.id, "3", "--json").json["outputs"] == {"count": 3, "serial": 2**60 + 1}
    error = project.run("shop/demo__order@2.1.0", item="gold").error
    assert (error["code"], error["message"], error["data"]["data"]) == (
        "SOLD_OUT",
        'agent "shop" failed: There is none.',
        {"left": 0},
    )


@pytest.mark.parametrize(
    ("contract", "version", "found"),
    [
        (ORDERING, "2.1.0", None),
        (ORDERING, "1.0.0", "it is at version 2.1.0, and this was written for 1.0.0"),
        (
            ORDERING.replace("item: string", "item: integer"),
            "2.1.0",
            'input "item" is an integer here, but a string there',
        ),
        (ORDERING.replace("count:", "total:"), "2.1.0", 'it gives no output "total"'),
    ],
)
def test_the_version_and_the_schemas_of_a_skill_are_compared(project, shop, contract, version, found):
    connect(project, shop.url, contract, "demo__order", version, headers=shop.headers)
    assert faults(project) == ([("error", "remote-drift", found)] if found else [])


def test_files_of_any_size_go_to_another_skillpin_and_come_back(project, shop):
    project.write("skillpin.yaml", json.dumps({"a2a": {"shop": {"url": shop.url, "headers": shop.headers}}}))
    assert (project("import", "a2a", "shop").code, project.faults()) == (0, [])
    contents = {"small.txt": b"small", "大.txt": b"large" * 2**20}
    docs = {name: skillpin.File.from_bytes(data, name=name) for name, data in contents.items()}
    run = project.run("shop/demo__copy", docs=docs)
    assert {file.name: file.read_bytes().lower() for file in run.outputs["copies"]} == contents
    assert (run.outputs["copies"][0].read_bytes()[0] < ord("a"), run.warnings) == (True, [])


def test_a_wrong_token_is_named(project, shop):
    run = project.run(connect(project, shop.url, ORDERING, "demo__order"), item="tea")
    assert run.error["message"].endswith("answered HTTP 401. Check its `headers` in skillpin.yaml")


def test_a_step_waits_for_the_approval_of_the_remote_owner(project, shop):
    pin, heard = connect(project, shop.url, "outputs: {name: string}", "flow__pay", None, headers=shop.headers), []

    async def run():
        async with skillpin.Project(project.root) as opened:
            with opened.following(lambda event: heard.append(event.data.get("message", ""))):
                return await opened.run(pin)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(asyncio.run, run())
        *_, task, _ = wait_for(lambda: [each for each in heard if "skillpin answer" in each])[0].split()
        assert shop("answer", task, "yes").code == 0
        assert running.result().outputs == {"name": "paid"}


def test_a_call_that_comes_back_is_refused_with_its_chain(tmp_path):
    one, two = Folder(tmp_path / "one"), Folder(tmp_path / "two")
    one.skill("ask", TEXT, "def main(text) -> str:\n    return text", pack="near")
    with serving(one) as first:
        connect(two, first.url, skill="near__ask", version=None)
        with serving(two) as second:
            connect(one, second.url, skill="far__ask", version=None, retry=3)
            run = one.run("far/ask@1.0.0", text="hi")
    assert (run.error["code"], run.steps["ask"]["attempts"]) == ("call-cycle", 1)
    assert run.error["message"].endswith(" → ".join(identity(each.root) for each in (one, two, one)))
