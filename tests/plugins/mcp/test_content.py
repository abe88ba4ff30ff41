"""The files, links and data in the results of remote tools, and files as their inputs."""

import asyncio
import base64
import hashlib

import pytest
from mcp import types
from mcp.server.lowlevel import Server

import skillpin
import tool_server
from kit import Folder, serving
from mcpkit import by_hand, configure, imported, listening, run

PNG = b"\x89PNG\r\n\x1a\n\x00\xff"
ENCODED = base64.b64encode(PNG).decode()
IMAGE = types.ImageContent(data=ENCODED, mime_type="image/png")
LINK = types.ResourceLink(uri="https://example.org/a.pdf", name="a")
NAMED = {"$file": hashlib.sha256(PNG).hexdigest(), "name": "big.png", "media_type": "image/png", "size": len(PNG)}


def result(*content, data=None):
    return types.CallToolResult(content=list(content), structured_content=data)


def resource(uri, mime_type, **content):
    kind = types.TextResourceContents if "text" in content else types.BlobResourceContents
    return types.EmbeddedResource(resource=kind(uri=uri, mime_type=mime_type, **content))


RESULTS = {
    "image": result(IMAGE),
    "audio": result(types.AudioContent(data=ENCODED, mime_type="audio/mpeg")),
    "blob": result(resource("file:///../a%20b.pdf?key=1", "application/pdf", blob=ENCODED)),
    "page": result(resource("notes://today.md", "not a type", text="Größe")),
    "link": result(LINK),
    "data": result(data={"n": 1}),
    "mirrored": result(types.TextContent(text='{"n": 1}'), data={"n": 1}),
    "both": result(types.TextContent(text="One."), data={"n": 1}),
    "two": result(IMAGE, types.TextContent(text="Look."), IMAGE),
    "broken": result(types.ImageContent(data="not base64!", mime_type="image/png")),
    "typed": result(IMAGE, data={"files": 3}),
    "linked": result(
        types.ResourceLink(uri="files://1", name="big.png", _meta={"skillpin/sha256": NAMED["$file"]}),
        data={"picture": NAMED},
    ),
    "unsent": result(data={"picture": NAMED}),
}
PICTURE = tool_server.obj(picture=tool_server.obj(**{key: {} for key in NAMED}))
SCHEMAS = {"typed": tool_server.obj(files=tool_server.NUMBER), "linked": PICTURE, "unsent": PICTURE}


class Gallery(tool_server.Tools):
    def __init__(self):
        super().__init__()
        self.schemas = {name: (tool_server.obj(), SCHEMAS.get(name)) for name in RESULTS}
        self.server = Server("gallery", on_list_tools=self.list, on_call_tool=self.call, on_read_resource=self.read)

    async def call(self, request, params):
        self.log.append(params.name)
        return RESULTS[params.name]

    async def read(self, request, params):
        return types.ReadResourceResult(contents=[types.BlobResourceContents(uri=params.uri, blob=ENCODED)])


@pytest.fixture(scope="module")
def web():
    with listening(tools=Gallery()) as server:
        yield server


def readable(opened, value):
    """Outputs with `(name, media type, bytes)` for each file."""
    if isinstance(value, dict) and "$file" in value:
        return value["name"], value["media_type"], opened.files.get(value).read_bytes()
    if isinstance(value, dict):
        return {key: readable(opened, part) for key, part in value.items()}
    return [readable(opened, part) for part in value] if isinstance(value, list) else value


@pytest.fixture(scope="module")
def opened(web, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        project = Folder(tmp_path_factory.mktemp("imported"))
        patch.chdir(project.root)
        imported(project, url=f"{web.url}/mcp")
    with skillpin.Project(project.root) as opened:
        yield opened


@pytest.mark.parametrize(
    ("tool", "outputs"),
    [
        ("image", {"text": "", "files": [("image.png", "image/png", PNG)]}),
        ("audio", {"text": "", "files": [("audio.mp3", "audio/mpeg", PNG)]}),
        ("blob", {"text": "", "files": [("a b.pdf", "application/pdf", PNG)]}),
        ("page", {"text": "Größe", "files": [("today.md", "text/markdown", "Größe".encode())]}),
        ("link", {"text": "", "links": [{"type": "resource_link", "uri": LINK.uri, "name": "a"}]}),
        ("data", {"text": '{"n": 1}', "data": {"n": 1}}),
        ("both", {"text": "One.", "data": {"n": 1}}),
        ("two", {"text": "Look.", "files": [("two-1.png", "image/png", PNG), ("two-2.png", "image/png", PNG)]}),
        ("typed", {"files": 3, "content_files": [("typed.png", "image/png", PNG)]}),
        ("linked", {"picture": ("big.png", "image/png", PNG)}),
    ],
)
def test_an_imported_skill_has_all_of_a_result(opened, tool, outputs):
    ended = run(opened, f"t/{tool}")
    assert readable(opened, ended.outputs) == outputs
    assert ended.warnings == []


@pytest.mark.parametrize(("tool", "cause"), [("broken", "not valid base64"), ("unsent", "whose bytes it did not send")])
def test_a_file_without_its_bytes_fails_the_step(opened, tool, cause):
    error = run(opened, f"t/{tool}").error
    assert (error["code"], cause in error["message"]) == ("bad-output", True)


@pytest.mark.parametrize(
    ("tool", "text", "dropped"),
    [
        ("image", "", "a file (image/png)"),
        ("two", "Look.", "a file (image/png) 2 times"),
        ("link", "", "a link"),
        ("both", "One.", "structured content"),
        ("data", '{"n": 1}', None),
        ("mirrored", '{"n": 1}', None),
        ("page", "Größe", None),
    ],
)
def test_a_skill_with_only_the_output_text_still_runs_and_names_what_it_drops(project, web, tool, text, dropped):
    configure(project, url=f"{web.url}/mcp")
    by_hand(project, tool)
    ended = project.run(f"t/{tool}")
    assert ended.outputs == {"text": text}
    warnings = [(each["code"], each["message"].partition(", for which")[0]) for each in ended.warnings]
    assert warnings == ([("dropped-content", f'server "t" also gave {dropped}')] if dropped else [])


def write_skill(project, web, tool, rest):
    configure(project, url=f"{web.url}/mcp")
    by_hand(project)
    project.write("skill_packs/t/it/skill.yaml", f"name: it\nversion: 1.0.0\nmcp: {{server: t, tool: {tool}}}\n{rest}")


def test_a_lone_file_output_takes_the_first_picture_and_warns_of_the_second(project, web):
    write_skill(project, web, "two", "outputs: {picture: file}")
    ended = project.run("t/it")
    assert ended.outputs["picture"]["name"] == "it-1.png"
    assert [each["code"] for each in ended.warnings] == ["dropped-content"]


@pytest.mark.parametrize(("output", "code"), [("other", "unknown-output"), ("text", "type-mismatch")])
def test_content_must_name_an_output_that_fits(project, web, output, code):
    write_skill(project, web, f"image, content: {{files: {output}}}", "outputs: {text: string}")
    assert [fault.code for fault in project.check()] == [code]


def test_a_recorded_picture_is_played_back_without_the_server(project, web):
    write_skill(project, web, "image", "outputs: {picture: file}")
    project.skill("size", "inputs: {of: file}\noutputs: {size: integer}", "def main(of): return len(of.read_bytes())")
    project.flow(f"""
    steps:
      draw: {{uses: t/it@1.0.0}}
      size: {{uses: demo/size@1.0.0, with: {{of: "${{{{ steps.draw.outputs.picture }}}}"}}}}
    outputs: {{size: "${{{{ steps.size.outputs.size }}}}"}}
    examples: [{{outputs: {{size: {len(PNG)}}}}}]
    """)
    assert project("test", "--record", "--allow-writes").code == 0
    calls = len(web.log)
    assert project("test", "--json", env={"SKILLPIN_HOME": str(project.root / "fresh")}).json["passed"] == 1
    assert "image" not in web.log[calls:]


def test_files_go_to_another_skillpin_and_come_back(project, tmp_path):
    other = Folder(tmp_path / "other")
    contract = "inputs: {pages: 'file[]', cover: {type: file, optional: true}}\noutputs: {book: file, copies: 'file[]'}"
    code = """
    import skillpin
    def main(pages, cover=None):
        book = skillpin.File.from_bytes(b"".join(page.read_bytes() for page in pages), name="book.bin")
        return {"book": book, "copies": pages}
    """
    other.skill("bind", contract, code)
    text = b"a\r\n" * 30_000  # It comes back as a link.
    pages = [skillpin.File.from_bytes(PNG, name="1.png"), skillpin.File.from_bytes(text, name="2.txt")]
    with serving(other) as server:
        imported(project, url=f"{server.url}/mcp")
        with skillpin.Project() as opened:
            assert opened.check() == []
            ended = asyncio.run(opened.run("t/demo__bind", {"pages": pages}))
            assert readable(opened, ended.outputs) == {
                "book": ("book.bin", "application/octet-stream", PNG + text),
                "copies": [("1.png", "image/png", PNG), ("2.txt", "text/plain", text)],
            }
            too_large = run(opened, "t/demo__bind", pages=[bytes(5 * 2**20)])
    assert ended.warnings == []
    assert "HTTP 413" in too_large.error["message"]
