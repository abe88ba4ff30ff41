"""Files to and from `serve`: over MCP, over A2A, and as streams under /files."""

import asyncio
import base64
import hashlib
import json
import socket
import sys
import uuid
from pathlib import Path

import httpx2
import jsonschema_rs
import pytest
from mcp import Client, StdioServerParameters

import skillpin
from kit import ENVIRONMENT, Folder, serving, wait_for
from mcp_caller import HELLO, Caller
from skillpin_plugins.server.exposed import find_exposed_tools
from skillpin_plugins.server.files import ServedFiles

TOKEN = "a-token-for-the-tests"
MB = 2**20
PACK = """
import hashlib, skillpin
from typing import Any, NotRequired
from typing_extensions import TypedDict

class Mail(TypedDict):
    attachment: skillpin.File
    note: NotRequired[str]

@skillpin.skill
def make(names: list[str], size: int = 4, text: str = "a") -> list[skillpin.File]:
    return [skillpin.File.from_bytes(text.encode("latin-1") * size, name=name) for name in names]

@skillpin.skill
def read(doc: skillpin.File, question: str = "") -> str:
    with doc.open() as stream:
        return f"{doc.name} {doc.media_type} {hashlib.file_digest(stream, 'sha256').hexdigest()}{question}"

@skillpin.skill
def compare(old: skillpin.File, new: skillpin.File) -> str:
    return f"{old.read_bytes()} {new.read_bytes()}"

@skillpin.skill
def send(mail: Mail | None = None, more: list[skillpin.File] = []) -> list[str]:
    return [file.read_bytes().decode() for file in ([mail["attachment"]] if mail else []) + more]

@skillpin.skill
async def ask(ctx: skillpin.Context) -> Any:
    return await ctx.ask("Which?", {})
"""
SMUGGLERS = {
    "untyped": "inputs: {x: {}}\nsteps: {a: {uses: docs/read@0.1.0, with: {doc: '${{ inputs.x }}'}}}\n",
    "answered": "steps: {q: {uses: docs/ask@0.1.0}, a: {uses: docs/read@0.1.0, with: {doc: '${{ steps.q.outputs.result }}'}}}\n",
}


def add_skills(project):
    project.write("skill_packs/docs.py", PACK)
    for name, text in SMUGGLERS.items():
        project.flow(text + "outputs: {seen: '${{ steps.a.outputs.result }}'}", name)
    made = "steps: {a: {uses: docs/make@0.1.0, with: {names: [of-flow.txt]}}}\n"
    project.flow(made + "outputs: {files: '${{ steps.a.outputs.result }}'}", "made")
    project.flow("inputs: {x: {}}\n" + made + "outputs: {x: '${{ inputs.x }}'}", "echo")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("shop"))
    add_skills(project)
    with serving(project, env={"SKILLPIN_TOKEN": TOKEN}) as project.server:
        yield project
    assert "Traceback" not in project.server.log.read_text()


@pytest.fixture(scope="module")
def caller(shop):
    return Caller(shop.server, token=TOKEN, elicitation={})


def call(caller, tool, **inputs):
    return caller.ask("tools/call", name=tool, arguments=inputs)


def code_of(result):
    return result["_meta"]["skillpin/error"]["code"]


def links_in(result):
    return [line.rpartition(" ")[2] for line in result["content"][-1]["text"].splitlines()[1:]]


def sent(text, name="a.txt", **more):
    return {"name": name, "base64": base64.b64encode(text.encode()).decode(), **more}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def a2a(caller, skill, *parts):
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts, "metadata": {"skill": skill}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    reply = caller.http.post("/a2a", json=body, headers={"A2A-Version": "1.0"}).json()
    return reply["result"]["task"]["artifacts"][0]["parts"] if "result" in reply else reply["error"]


def raw(text, **fields):
    return {"raw": sent(text)["base64"], **fields}


def test_a_schema_shows_how_a_file_is_sent_at_any_depth_and_results_fit_theirs(caller):
    tools = {tool["name"]: tool for tool in caller.ask("tools/list")["tools"]}
    assert list(tools["docs__read"]["inputSchema"]["properties"]["doc"]["properties"]) == [
        "name",
        "media_type",
        "base64",
        "uri",
    ]
    assert "$file" not in json.dumps([tool["inputSchema"] for tool in tools.values()])
    inputs = {"mail": {"attachment": sent("one")}, "more": [sent("two", media_type="text/csv")]}
    assert jsonschema_rs.is_valid(tools["docs__send"]["inputSchema"], inputs)
    assert call(caller, "docs__send", **inputs)["structuredContent"] == {"result": ["one", "two"]}
    made = call(caller, "docs__make", names=["a.png"])
    assert jsonschema_rs.is_valid(tools["docs__make"]["outputSchema"], made["structuredContent"])


def test_a_strict_client_may_fill_a_file_with_nulls(caller):
    mail = {"attachment": sent("one", media_type=None, uri=None), "note": None}
    assert call(caller, "docs__send", mail=mail, more=None)["structuredContent"] == {"result": ["one"]}


def test_small_files_are_images_audio_and_resources_and_the_text_holds_no_bytes(caller):
    result = call(caller, "docs__make", names=["a.png", "a.wav", "a.csv", "a.pdf", "a.svg"])
    json_text, image, audio, text, blob, drawing, listing = result["content"]
    assert image == {"type": "image", "data": "YWFhYQ==", "mimeType": "image/png"}
    assert audio == {"type": "audio", "data": "YWFhYQ==", "mimeType": "audio/wav"}
    assert text["resource"] == {"uri": links_in(result)[2], "mimeType": "text/csv", "text": "aaaa"}
    assert (blob["resource"]["blob"], drawing["resource"]["text"]) == ("YWFhYQ==", "aaaa")
    assert "YWFhYQ" not in json_text["text"] + listing["text"]
    latin = call(caller, "docs__make", names=["a.txt"], text="é", size=1)["content"][1]
    assert base64.b64decode(latin["resource"]["blob"]) == b"\xe9"


def test_what_is_too_large_for_a_result_is_a_link_to_read_to_download_and_to_pass_on(caller):
    result = call(caller, "docs__make", names=["1.png", "2.png", "3.pdf"], size=500_000)
    assert [block["type"] for block in result["content"]] == ["text", "image", "resource_link", "resource_link", "text"]
    link = result["content"][3]
    assert (link["name"], link["size"], link["mimeType"]) == ("3.pdf", 500_000, "application/pdf")
    read = caller.ask("resources/read", uri=link["uri"])
    assert (base64.b64decode(read["contents"][0]["blob"]), read["cacheScope"]) == (b"a" * 500_000, "private")
    assert caller.http.get(link["uri"]).content == b"a" * 500_000
    passed_on = call(caller, "docs__read", doc={"uri": link["uri"]})
    assert passed_on["structuredContent"]["result"] == f"3.pdf application/pdf {sha256(b'a' * 500_000)}"
    assert caller.ask("resources/list")["resources"] == []


def test_a_client_from_before_audio_and_resource_links_gets_neither(shop, monkeypatch):
    monkeypatch.setitem(HELLO, "protocolVersion", "2024-11-05")
    old = Caller(shop.server, is_modern=False, token=TOKEN)
    assert call(old, "docs__make", names=["a.wav"])["content"][1]["type"] == "resource"
    large = call(old, "docs__make", names=["a.pdf"], size=100_000)
    assert ([block["type"] for block in large["content"]], len(links_in(large))) == (["text", "text"], 1)


def test_the_links_of_a_flow_work_too(caller):
    assert caller.http.get(links_in(call(caller, "flow__made"))[0]).content == b"aaaa"


@pytest.fixture(scope="module")
def secret(shop):
    """The owner's run, and its file."""
    run = shop.run("docs/make", names=["secret.txt"], text="secret")
    return run, dict(run.outputs["result"][0])


def test_a_caller_can_name_no_path_and_no_file_of_another_run(shop, caller, secret):
    run, file = secret
    path = str(shop.root / "skill_packs/docs.py")
    forms = [path, {"path": path}, {"name": path}, file, {**file, "path": path}, {**file, "base64": ""}]
    assert {code_of(call(caller, "docs__read", doc=form)) for form in forms} == {"bad-input"}
    own = links_in(call(caller, "docs__make", names=["own.txt"]))[0]
    links = [f"file://{path}", f"{shop.server.url}/files/{run.id}/1", f"skillpin://uploads/{file['$file'][:32]}"]
    links += [own[:-1] + "0", own[:-1] + "2", own[:-3] + "/1"]
    assert {code_of(call(caller, "docs__read", doc={"uri": link})) for link in links} == {"unknown-file"}
    assert {caller.ask("resources/read", uri=link)["code"] for link in links} == {-32602}
    assert {caller.http.get(link).status_code for link in links if link.startswith("http")} == {404}
    assert {a2a(caller, "docs__read", {"url": link})["code"] for link in links} == {-32602}


def test_the_json_of_another_runs_file_gets_nothing_through_an_untyped_input_or_an_answer(caller, secret):
    _, file = secret
    assert code_of(call(caller, "flow__untyped", x=file)) == "missing-file"
    assert [block["type"] for block in call(caller, "flow__echo", x=file)["content"]] == ["text"]
    asked = call(caller, "flow__answered")
    reply = {"q1": {"action": "accept", "content": {"answer": json.dumps(file)}}}
    answered = caller.ask("tools/call", name="flow__answered", requestState=asked["requestState"], inputResponses=reply)
    assert code_of(answered) == "missing-file"


def test_an_error_about_a_file_does_not_say_where_the_store_is(shop, caller, secret):
    assert str(shop.root) not in json.dumps(call(caller, "flow__untyped", x=secret[1]))


def test_a_file_past_the_limit_of_a_body_is_uploaded_and_its_bytes_stay_out_of_the_journal(shop, caller):
    piece = uuid.uuid4().hex.encode() * (MB // 32)
    reply = caller.http.post("/files", params={"name": "周报.pdf"}, content=iter([piece] * 5))
    assert (reply.status_code, reply.json()["size"]) == (201, 5 * MB)
    result = call(caller, "docs__read", doc={"uri": reply.json()["uri"]})
    assert result["structuredContent"]["result"] == f"周报.pdf application/pdf {sha256(piece * 5)}"
    inline = call(caller, "docs__read", doc=sent(piece[:999].decode()))
    assert not inline["isError"]
    journal = b"".join(path.read_bytes() for path in shop.root.glob(".skillpin/*.db*"))
    assert result["_meta"]["skillpin/run_id"].encode() in journal
    assert piece[:64] not in journal
    assert base64.b64encode(piece[:63]) not in journal


def test_only_the_same_key_and_file_give_an_upload_the_same_link(caller):
    def link(content, **headers):
        return caller.http.post("/files?name=a", content=content, headers=headers).json()["uri"]

    key = {"Idempotency-Key": "one"}
    assert link(b"a", **key) == link(b"a", **key)
    assert len({link(b"a"), link(b"a"), link(b"a", **key), link(b"b", **key)}) == 4


def test_a_wrong_upload_is_told_why_and_one_past_the_limit_is_refused_by_its_headers(shop, caller):
    assert caller.http.post("/files", content=b"a").status_code == 400
    assert "not as a form" in caller.http.post("/files?name=a", files={"file": b"a"}).text
    assert caller.http.post("/files?name=a", content=b"a", headers={"Content-Type": "nonsense"}).status_code == 400
    with socket.create_connection(("127.0.0.1", httpx2.URL(shop.server.url).port)) as connection:
        head = f"POST /files?name=a HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        connection.sendall(f"{head}Content-Length: {2**40}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_an_upload_that_breaks_off_leaves_nothing(shop):
    def drafts():
        return list(shop.root.glob(".skillpin/live/**/broken.bin"))

    with socket.create_connection(("127.0.0.1", httpx2.URL(shop.server.url).port)) as connection:
        head = f"POST /files?name=broken.bin HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        connection.sendall(f"{head}Content-Length: 100\r\n\r\nhalf".encode())
        wait_for(drafts)
    wait_for(lambda: not drafts())


@pytest.mark.parametrize(
    ("headers", "status"),
    [({"Authorization": ""}, 401), ({"Host": "example.test"}, 421), ({"Origin": "http://example.test"}, 403)],
)
def test_both_routes_are_guarded(caller, headers, status):
    link = links_in(call(caller, "docs__make", names=["a.txt"]))[0]
    assert caller.http.get(link, headers=headers).status_code == status
    assert caller.http.post("/files?name=a", content=b"a", headers=headers).status_code == status


def test_a_download_is_never_a_page_or_a_script(caller):
    names = ["a.html", "a.svg", "a.js", 'a"\r\nSet-Cookie: b.png', "a.xlsx"]
    headers = [caller.http.get(link).headers for link in links_in(call(caller, "docs__make", names=names))]
    assert [each["content-type"] for each in headers[:4]] == ["application/octet-stream"] * 3 + ["image/png"]
    assert headers[4]["content-type"].endswith("spreadsheetml.sheet")
    assert headers[3]["content-disposition"] == "attachment; filename*=UTF-8''a%22%0D%0ASet-Cookie%3A%20b.png"
    assert {(each["x-content-type-options"], each["content-security-policy"]) for each in headers} == {
        ("nosniff", "sandbox; default-src 'none'")
    }


def test_a_file_that_the_store_has_lost_is_a_clear_error(shop, caller):
    result = call(caller, "docs__make", names=["lost.txt"], text="lost")
    next(shop.root.glob(f".skillpin/files/*/content/*/{sha256(b'lost' * 4)}")).unlink()
    reply = caller.http.get(links_in(result)[0])
    assert (reply.status_code, reply.json()["error"]["code"]) == (500, "missing-file")
    assert caller.ask("resources/read", uri=links_in(result)[0])["message"].startswith("error[missing-file]")
    assert str(shop.root) not in reply.text


def test_a2a_file_parts_fill_the_inputs_that_they_are_meant_for(caller):
    def result(skill, *parts):
        return a2a(caller, skill, *parts)[0]["data"]["result"]

    read = result("docs__read", {"text": "?"}, raw("one", filename="a.txt", mediaType="text/csv"))
    assert read == f"a.txt text/csv {sha256(b'one')}?"
    assert result("docs__compare", raw("2", filename="new.txt"), raw("1", metadata={"input": "old"})) == "b'1' b'2'"
    assert result("docs__send", {"data": {"mail": {"attachment": sent("1")}}}, raw("2"), raw("3")) == ["1", "2", "3"]
    assert "Say which input" in a2a(caller, "docs__compare", raw("1"), raw("2"))["message"]
    assert "takes one file" in a2a(caller, "docs__read", raw("1"), raw("2"))["message"]


def test_a2a_gives_files_as_parts_with_their_bytes_or_their_links(caller):
    _, _, first, second = a2a(caller, "docs__make", {"data": {"names": ["1.png", "2.png"], "size": 500_000}})
    assert (first["filename"], first["mediaType"], base64.b64decode(first["raw"])) == (
        "1.png",
        "image/png",
        b"a" * 500_000,
    )
    assert caller.http.get(second["url"]).content == b"a" * 500_000
    assert a2a(caller, "docs__read", {"url": second["url"]})[0]["data"]["result"].startswith("2.png image/png")


def test_on_stdio_a_link_is_read_as_a_resource_and_lasts_as_long_as_its_tool_is_exposed(project):
    add_skills(project)

    async def use():
        command = StdioServerParameters(command=sys.executable, args=["-m", "skillpin", "serve"], env=ENVIRONMENT)
        async with Client(command, mode="legacy") as client:
            link = (await client.call_tool("docs__make", {"names": ["a.txt"], "size": 100_000})).content[1].uri
            return link, (await client.read_resource(link)).contents[0].text

    link, text = asyncio.run(use())
    assert (link.startswith("skillpin://files/"), text) == (True, "a" * 100_000)
    with skillpin.Project(project.root) as opened:
        files = ServedFiles(opened)
        assert files.find(link, find_exposed_tools(opened, ["docs/make"])).name == "a.txt"
        assert files.find(link, find_exposed_tools(opened, ["docs/read"])) is None


@pytest.mark.long
@pytest.mark.cold
def test_a_gigabyte_goes_up_and_down_in_little_memory(project):
    project.write(
        "skill_packs/big.py",
        "import skillpin\n@skillpin.skill\ndef same(doc: skillpin.File) -> skillpin.File: return doc",
    )
    with serving(project) as server:
        caller = Caller(server)
        link = caller.http.post("/files?name=big.bin", content=iter([bytes(MB)] * 1024)).json()["uri"]
        with caller.http.stream("GET", links_in(call(caller, "big__same", doc={"uri": link}))[0]) as reply:
            assert sum(map(len, reply.iter_bytes())) == 1024 * MB
        peak = next(line for line in Path(f"/proc/{server.pid}/status").read_text().splitlines() if "VmHWM" in line)
    assert int(peak.split()[1]) < 200 * 1024


def test_an_upload_that_an_engines_store_cannot_take_is_refused_without_saying_where_that_is(project):
    project.write("in-the-way", "")
    project.write("skillpin.yaml", "engine: {memory: {}}\nfiles: {url: in-the-way/store}")
    with serving(project) as server:
        refused = httpx2.post(f"{server.url}/files?name=a.txt", content=b"a", verify=False, timeout=60)
    assert (refused.status_code, refused.json()["error"]["code"]) == (507, "file-store")
    assert "in-the-way" not in refused.text
    assert "in-the-way" in server.log.read_text()
