"""Files and bytes in the annotations of a function, in this process and in a worker."""

import json

import pytest

from filekit import PNG, stored
from skillpin import File

PACK = """
import dataclasses, datetime, tempfile, threading, pathlib
from typing import Annotated, TypedDict
import pydantic, skillpin
from skillpin import File

PNG = {png!r}

class Mail(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, frozen=True)
    day: datetime.date
    body: bytes
    attached: list[File] = []

class Sent(pydantic.BaseModel):
    day: Annotated[datetime.date, pydantic.PlainSerializer(lambda day: f"day {{day.day}}", str, when_used="json")]
    picture: bytes = pydantic.Field(serialization_alias="chart")
    mail: Mail

@dataclasses.dataclass(frozen=True)
class Pages:
    pages: list[bytes]
    cover: File | None

@skillpin.skill(isolation={isolation!r})
def draw() -> bytes:
    return PNG

@skillpin.skill(isolation={isolation!r})
def measure(data: bytes, more: list[bytes] = [], maybe: File | None = None) -> list[int]:
    return [len(data), *map(len, more), maybe.size if maybe else -1]

@skillpin.skill(isolation={isolation!r})
def send(mail: Mail) -> Sent:
    assert isinstance(mail.body, bytes) and isinstance(mail.attached[0], File)
    return Sent(day=mail.day, picture=PNG, mail=mail)

@skillpin.skill(isolation={isolation!r})
def split(doc: File) -> Pages:
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "cover.txt").write_text(doc.path.suffix)
        covers = []
        thread = threading.Thread(target=lambda: covers.append(File.from_path(f"{{folder}}/cover.txt")))
        thread.start()
        thread.join()
    return Pages(doc.read_bytes().split(), covers[0])

@skillpin.skill(isolation={isolation!r}, requires=["kit/split@0.1.0"])
async def relay(ctx: skillpin.Context) -> str:
    made = await ctx.step("make", lambda: File.from_bytes(b"a b", name="x.md"), effects="none")
    outputs = await ctx.call("kit/split", {{"doc": File.from_bytes(made.read_bytes() + b" c", name=made.name)}})
    return repr([file.read_bytes() for file in (*outputs["pages"], outputs["cover"])])
"""


@pytest.fixture(params=[None, "process"])
def kit(project, request):
    text = PACK.format(png=PNG, isolation=request.param).replace("isolation=None, ", "").replace("(isolation=None)", "")
    project.write("skill_packs/kit.py", text)
    return project


def test_bytes_make_a_file_output_that_is_named_for_its_field(kit):
    file = kit.run("kit/draw").outputs["result"]
    assert (file.name, file.media_type, file.read_bytes()) == ("result.png", "image/png", PNG)


def test_a_file_arrives_as_its_annotation_says(kit):
    assert kit.run("kit/measure", data=PNG, more=[b"ab", b""]).outputs == {"result": [len(PNG), 2, 0, -1]}
    assert kit.run("kit/measure", data=b"", maybe=b"abc").outputs == {"result": [0, 3]}


def test_a_model_keeps_its_rules_beside_its_files(kit):
    mail = {"day": "2026-01-02", "body": b"text", "attached": [File.from_bytes(b"\xff", name="a.bin")]}
    run = kit.run("kit/send", mail=mail)
    assert run.error is None
    outputs = run.outputs
    assert outputs["day"] == "day 2"
    assert outputs["chart"].read_bytes() == PNG
    assert outputs["mail"]["body"].read_bytes() == b"text"
    assert outputs["mail"]["attached"] == mail["attached"]


def test_a_dataclass_gives_files_that_were_made_on_any_thread(kit):
    outputs = kit.run("kit/split", doc=File.from_bytes(b"a b", name="../x.md")).outputs
    assert [(page.name, page.read_bytes()) for page in outputs["pages"]] == [("pages-1", b"a"), ("pages-2", b"b")]
    assert outputs["cover"].read_bytes() == b".md"


def test_files_go_into_and_out_of_calls_and_steps(kit):
    assert kit.run("kit/relay").outputs == {"result": "[b'a', b'b', b'c', b'.md']"}


def test_the_written_contract_names_the_type(project):
    project.write(
        "skill_packs/kit.py", "import skillpin\n@skillpin.skill\ndef it(a: bytes, b: list[skillpin.File]) -> bytes: ..."
    )
    assert project("check", "--fix").code == 0
    contract = json.loads(project.read("skill_packs/kit.contracts.json"))["skills"]["it"]
    file = {"type": "skillpin.File"}
    assert contract == {"inputs": {"a": file, "b": {"type": "array", "items": file}}, "outputs": {"result": file}}
    assert project.faults() == []


def test_bytes_stay_text_where_the_contract_says_string(project):
    code = "def main(doc: bytes, word: bytes): return {'doc': doc + word, 'word': word.upper()}"
    project.skill("it", "inputs: {doc: file, word: string}\noutputs: {doc: file, word: string}", code)
    assert project.faults() == []
    outputs = project.run("demo/it", doc=b"\xff", word="a").outputs
    assert (outputs["doc"].read_bytes(), outputs["word"]) == (b"\xffa", "A")


def test_a_file_that_is_no_output_is_not_stored(project):
    code = "import skillpin\ndef main(): return {'n': 1, 'extra': skillpin.File.from_bytes(b'x', name='a')}"
    project.skill("it", "outputs: {n: integer}", code)
    assert project.run("demo/it").outputs == {"n": 1}
    assert stored(project) == []


@pytest.mark.parametrize(
    ("contract", "signature", "message"),
    [
        ("inputs: {doc: file}", "(doc: str)", 'input "doc" is a file, but a string'),
        ("inputs: {doc: string}", "(doc: skillpin.File)", 'input "doc" is a string, but a file'),
        ("outputs: {doc: string}", "() -> skillpin.File", 'output "doc" is a string, but a file'),
    ],
)
def test_the_definition_check_tells_a_file_from_a_text(project, contract, signature, message):
    project.skill("it", contract, f"import skillpin\ndef main{signature}: ...")
    (fault,) = project.check()
    assert fault.code == "type-mismatch"
    assert message in fault.message
    assert fault.hint.endswith("doc: file" if "File" in signature else "doc: string")


@pytest.mark.parametrize("isolation", ["", "isolation: process"])
def test_a_path_fills_a_file_output_and_a_file_in_any_other_is_a_warning(project, isolation):
    project.write("a.txt", "on disk")
    code = "import pathlib, skillpin\ndef main(): return {'doc': pathlib.Path('a.txt'), 'any': skillpin.File.from_bytes(b'x', name='b')}"
    project.skill("it", "outputs: {doc: file, any: {}}\n" + isolation, code)
    run = project.run("demo/it")
    assert run.outputs["doc"].read_bytes() == b"on disk"
    assert [warning["code"] for warning in run.warnings] == ["undeclared-file"]
    assert stored(project) == [b"on disk", b"x"]


def test_a_file_keeps_its_description(project):
    parameter = "doc: typing.Annotated[skillpin.File, pydantic.Field(description='The scan.')]"
    project.write("skill_packs/kit.py", f"import pydantic, skillpin, typing\n@skillpin.skill\ndef it({parameter}): ...")
    assert "The scan." in project("show", "kit/it").out
