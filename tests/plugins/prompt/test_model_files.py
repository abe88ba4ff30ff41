"""Files in a model's messages, as they are on the wire."""

import base64
import hashlib
import json

import pytest

from promptkit import add_prompt, inner, told
from scripted import calls, http_error
from skillpin import File

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 200
PDF = b"%PDF-1.7\n" + bytes(range(256))
TEXT = "outputs: {text: string}\n"
READER = TEXT + "inputs: {doc: file}\n"
DRAW = """
import skillpin
def main(seed=0):
    picture = skillpin.File.from_bytes(b"\\x89PNG\\r\\n\\x1a\\n" + bytes([seed]) * 50_000, name="chart.png")
    return {"picture": picture, "note": "word " * 100}
"""
MEASURE = "import skillpin\ndef main(doc: skillpin.File) -> str: return f'{doc.name} ends in {doc.read_bytes()[-1]}'"


def encoded(data):
    return base64.b64encode(data).decode()


def media(model, number=-1):
    return [part for part in model.parts(number) if part["type"] != "text"]


def add_tools(project):
    project.skill("draw", "inputs: {seed: {default: 0}}\noutputs: {picture: file, note: string}", DRAW)
    project.skill("measure", "inputs: {doc: {type: file, description: What to measure.}}\n" + TEXT, MEASURE)
    return "tools: [demo/draw@1.0.0, demo/measure@1.0.0]\n"


def test_each_sort_of_file_is_a_part_of_its_own_and_the_journal_has_no_bytes(project, model):
    add_prompt(project, TEXT + "inputs: {scan: file, more: 'file[]'}", "Read {{ inputs.scan.name }}.")
    more = [
        File.from_bytes(PDF, name="a.pdf"),
        File.from_bytes(b"RIFF....WAVE", name="a.wav", media_type="audio/x-wav"),
        File.from_bytes("\ufeffcity\r\nMalmö".encode(), name="a.csv"),
        File.from_bytes("Åre".encode("latin-1"), name="a.txt", media_type="text/plain; charset=ISO-8859-1"),
        File.from_bytes(PNG, name="copy.png"),
    ]
    model.replies = ["Done."]
    run = project.run("demo/it", scan=File.from_bytes(PNG, name="scan.png"), more=more)
    assert run.error is None
    picture, document, audio = media(model)
    assert picture["image_url"]["url"] == f"data:image/png;base64,{encoded(PNG)}"
    assert document["file"]["file_data"] == f"data:application/pdf;base64,{encoded(PDF)}"
    assert audio["input_audio"] == {"data": encoded(b"RIFF....WAVE"), "format": "wav"}
    for words in ('"name": "a.pdf"', ":\ncity\r\nMalmö", ":\nÅre", "is shown above.\nRead scan.png."):
        assert words in model.said()
    assert inner(run)[0]["inputs"]["messages"][1]["files"][0]["$file"] == hashlib.sha256(PNG).hexdigest()
    assert encoded(PNG)[:60] not in json.dumps(run.to_json()) + model.said()


@pytest.mark.parametrize("engine", ["", "engine: {memory: {}}"], ids=["local", "engine"])
def test_a_tools_picture_is_shown_whole_beside_a_summary_and_again_after_a_resume(project, model, engine):
    project.write("skillpin.yaml", model.settings() + engine)
    add_prompt(project, TEXT + add_tools(project) + "max_result: 300")
    model.replies = [calls(("demo__draw", {"seed": 7})), "Words.", 503, "Done."]
    run = project.do("resume", project.run("demo/it").id)
    assert run.outputs == {"text": "Done."}
    assert [len(media(model, number)) for number in range(len(model.requests))] == [0, 0, 1, 1]
    assert media(model)[0]["image_url"]["url"].endswith(encoded(PNG[:8] + b"\7" * 50_000))
    assert "chart.png" in told(model)[0]
    assert len(json.dumps(run.to_json())) < 20_000


def test_a_model_passes_on_the_files_that_it_was_given_and_no_others(project, model):
    add_prompt(project, READER + add_tools(project))
    foreign = project.run("demo/draw", seed=9).outputs["picture"]
    doc = File.from_bytes(PDF, name="a.pdf")
    project.write("secret.txt", "No.")
    upload = {"name": "a.pdf", "base64": "AA=="}
    wrong = [dict(foreign), foreign.sha256, "secret.txt", upload, 7, "chart.png"]
    right = ["a.pdf", dict(doc), {**doc, "name": "b.exe"}, hashlib.sha256(PNG[:8] + b"\2" * 50_000).hexdigest()]
    model.replies = [
        calls(("demo__draw", {"seed": 1}), ("demo__draw", {"seed": 2})),
        calls(*(("demo__measure", {"doc": each}) for each in wrong)),
        calls(*(("demo__measure", {"doc": each}) for each in right)),
        "Done.",
    ]
    assert project.run("demo/it", doc=doc).outputs == {"text": "Done."}
    shown = model.requests[0]["tools"][1]["function"]["parameters"]["properties"]["doc"]
    assert shown == {"type": "string", "description": "A file's name. What to measure."}
    results = told(model)[2:]
    for result in results[:5]:
        assert result.startswith("Not run. doc: you were given no file")
    assert results[5].startswith("Not run. doc: give the $file of the one that you mean")
    assert [json.loads(result)["text"] for result in results[6:]] == ["a.pdf ends in 255"] * 3 + ["chart.png ends in 2"]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.zip", b"PK\3\4", "a.zip (application/zip, 4 bytes): it does not read that media type"),
        ("a.tiff", b"II*\0", "does not read that media type"),
        ("a.mp4", b"\0\0\0\x18ftypmp42", "does not read that media type"),
        ("a.flac", b"fLaC", "does not read that media type"),
        ("a.txt", "Åre".encode("utf-16"), "it is not utf-8 text"),
        ("a.txt", b"a" * (2**20 + 1), "a text may have 1 MB"),
    ],
    ids=["zip", "tiff", "video", "flac", "utf-16", "long"],
)
def test_an_input_that_the_model_cannot_take_fails_before_any_request(project, model, name, data, words):
    add_prompt(project, READER + "retry: 3")
    run = project.run("demo/it", doc=File.from_bytes(data, name=name))
    assert run.error["code"] == "unsupported-file"
    assert words in run.error["message"]
    assert run.steps["it"]["attempts"] == 1
    assert model.requests == []


def test_the_files_of_a_conversation_have_a_limit(project, model):
    add_prompt(project, READER)
    error = project.run("demo/it", doc=File.from_bytes(PDF.ljust(50 * 2**20 + 1), name="a.pdf")).error
    assert "the files of one conversation may have 50 MB" in error["message"]


def test_an_agent_can_pass_on_what_it_cannot_read_and_the_run_says_so(project, model):
    add_prompt(project, READER + add_tools(project))
    model.replies = [calls(("demo__measure", {"doc": "a.zip"})), "Done."]
    run = project.run("demo/it", doc=File.from_bytes(b"PK\3\4", name="a.zip"))
    assert "cannot be shown to you" in model.said()
    assert told(model) == ['{"text": "a.zip ends in 4"}']
    assert [warning["code"] for warning in run.warnings] == ["unsupported-file"]


def test_a_servers_refusal_names_the_files(project, model):
    add_prompt(project, READER)
    model.replies = [http_error(400, "Invalid content type.")]
    error = project.run("demo/it", doc=File.from_bytes(PDF, name="a.pdf")).error
    assert "It may not take the files that it was sent: a.pdf (application/pdf" in error["message"]


@pytest.mark.parametrize("output", ["file", "'file[]'", "{type: object, properties: {page: file}}"])
def test_a_prompt_cannot_give_a_file(project, output):
    add_prompt(project, f"outputs: {{made: {output}}}")
    assert project.faults() == [
        ("bad-value", 'a model gives text, so the output "made" of a prompt cannot hold a file')
    ]


def test_a_recording_has_no_bytes_and_goes_stale_when_the_picture_changes(project, model):
    add_prompt(project, TEXT + add_tools(project) + "examples: [{outputs: {text: Done.}}]")
    model.replies = [calls(("demo__draw", {})), "Done."]
    before = set(project.root.glob("skill_packs/**/*.json"))
    assert project("test", "--record").code == 0
    (recording,) = set(project.root.glob("skill_packs/**/*.json")) - before
    assert recording.stat().st_size < 5000
    assert project("test").code == 0
    project.write("skill_packs/demo/draw/code.py", DRAW.replace("50_000", "60_000"))
    assert project("test").code == 1
    assert len(model.requests) == 2
