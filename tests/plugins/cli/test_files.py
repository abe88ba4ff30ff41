"""Files on the command line, and in examples, data sets and replays."""

import asyncio
import json
import os

import pytest

import skillpin
from filekit import CHAIN, add_docs, peak_megabytes, sha, stored
from skillpin import File


@pytest.fixture(autouse=True)
def docs(project):
    add_docs(project)


def test_run_takes_a_path_and_writes_the_file_outputs(project):
    project.write("2026", "hi")
    done = project("run", project.flow(CHAIN), "-i", "doc=2026", "--out", "out")
    assert done.out == "loud: 2026 (application/octet-stream, 2 bytes)\ntext: HI\n"
    assert done.err == "Saved out/2026\n"
    assert project.read("out/2026") == "HI"


def test_the_files_of_a_run_can_be_saved_later_and_given_to_the_next(project):
    assert (
        project("run", "docs/make", "-i", "text=hi", "--id", "r").err
        == "Save its files with `skillpin runs r --out DIR`.\n"
    )
    shown = project("runs", "r", "--out", "out", "--json").json
    assert shown["saved"] == [str(project.root / "out/note.txt")]
    assert (
        project("run", "docs/read", "--inputs", "-", stdin=json.dumps({"doc": shown["outputs"]["result"]})).out
        == "hi\n"
    )


def test_out_writes_nothing_outside_its_folder_and_over_no_file(project):
    names = ["../escaped.txt", "/abs.txt", "CON", "same.txt", "same.txt", "mine.txt", "\x1b[2J"]
    add_docs(
        project,
        f"\n@skillpin.skill\ndef many(docs: list[File]) -> list[File]:\n    return [File.from_bytes(b'%d' % n, name=name) for n, name in enumerate({names})]",
    )
    project.write("out/mine.txt", "mine")
    done = project("run", "docs/many", "-i", "docs=[out/mine.txt]", "--out", "out")
    assert {path.name: path.read_text() for path in (project.root / "out").iterdir()} == {
        "escaped.txt": "0",
        "abs.txt": "1",
        "_CON": "2",
        "same.txt": "3",
        "same (2).txt": "4",
        "mine.txt": "mine",
        "mine (2).txt": "5",
        "_[2J": "6",
    }
    assert "\x1b" not in done.out + done.err


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["-i", "doc=nothing.pdf"], "unreadable-file", 'input "doc": cannot read "nothing.pdf": No such file'),
        (["-i", "doc=huge"], "limit", "over 16 GB"),
        (["-i", "doc=log", "--out", "log/below"], "unwritable", "log is not a folder"),
    ],
)
def test_what_cannot_be_read_or_written_is_refused_before_the_run(project, arguments, code, words):
    os.truncate(project.write("huge", ""), 17 * 2**30)
    project.write("log", "")
    (fault,) = project("run", "docs/read", *arguments, "--json").json["faults"]
    assert fault["code"] == code
    assert words in fault["message"]
    assert project.lines() == []


def test_an_answer_saves_the_files_where_it_was_typed(project):
    run = project.run(project.flow(CHAIN.replace("docs/read@0.1.0,", "docs/read@0.1.0, approve: Go?,")), doc=b"hi")
    project.write("skillpin.yaml", "")
    assert project("answer", run.id, "yes", "--out", "here", cwd=project.root / "flows").code == 0
    assert project.read("flows/here/doc") == "HI"


def test_std_loads_and_saves_files(project):
    project.write("in/a.txt", "hi")
    project.write("out/a.txt", "mine")
    flow = project.flow("""
        steps:
          load: {uses: std/load_file@1.0.0, with: {path: in/a.txt}}
          beside: {uses: std/save_file@1.0.0, with: {file: "${{ steps.load.outputs.file }}", folder: out}}
          over: {uses: std/save_file@1.0.0, with: {file: "${{ steps.load.outputs.file }}", path: new/b.txt}}
        outputs: {beside: "${{ steps.beside.outputs.path }}"}
    """)
    assert project.run(flow).outputs == {"beside": "out/a (2).txt"}
    assert [project.read(name) for name in ("out/a.txt", "out/a (2).txt", "new/b.txt")] == ["mine", "hi", "hi"]


def test_save_file_refuses_a_path_that_a_files_name_would_lead_astray(project):
    file = File.from_bytes(b"x", name="../x")
    assert "Give `folder`" in project.run("std/save_file", file=file, path="out/../x").error["message"]
    assert project.run("std/save_file", file=file).error["code"] == "bad-input"
    assert not (project.root / "x").exists()


def test_examples_name_files_by_their_paths(project):
    project.write("flows/samples/in.txt", "hi")
    project.write("flows/samples/loud.txt", "HI")
    project.flow(
        CHAIN
        + """examples:
  - {with: {doc: samples/in.txt}, outputs: {loud: samples/loud.txt}}
  - {with: {doc: samples/in.txt}, outputs: {loud: {name: in.txt, size: 2}}}
  - {with: {doc: samples/loud.txt}, mock: {loud: {outputs: {result: samples/in.txt}}}, outputs: {text: hi}}
  - {with: {doc: samples/in.txt}, outputs: {loud: samples/in.txt}}
  - {with: {doc: samples/gone.txt}}
"""
    )
    *passing, wrong, missing = project("test", "flows/main.yaml", "--json").json["examples"]
    assert [case["status"] for case in passing] == ["passed"] * 3
    assert wrong["problems"] == [
        "loud: expected the bytes of flows/samples/in.txt, got others: in.txt (text/plain, 2 bytes)"
    ]
    assert "gone.txt: No such file" in missing["problems"][0]
    assert stored(project) == []


def test_a_data_set_names_files_by_their_paths(project):
    project.write("data/1", "one")
    project.write("data/cases.csv", "with.doc,outputs.result\n1,one\n1,two\n")
    (target,) = project("eval", "docs/read", "--data", "data/cases.csv", "--json").json["targets"]
    assert (target["passed"], target["failed"]) == (1, 1)
    project.write("data/cases.csv", "with.doc,outputs.result\n1,one\n2,two\n")
    (fault,) = project("eval", "docs/read", "--data", "data/cases.csv", "--json").json["faults"]
    assert (fault["line"], fault["message"]) == (3, 'there is no file "2"')


def test_a_replay_compares_files_by_content_and_stores_none(project):
    project.write("skillpin.yaml", "retention: 0s")
    flow = project.flow(CHAIN)
    project.run(flow, doc=project.write("a.txt", "hi"))
    project.write("a.txt", "changed since")
    with skillpin.Project(project.root) as opened:
        assert asyncio.run(opened.replay(flow, save="cases.jsonl")).data["same"] == 1

    project.write("skill_packs/docs.py", project.read("skill_packs/docs.py").replace(".upper()", ".title()"))
    with skillpin.Project(project.root) as opened:
        (case,) = asyncio.run(opened.replay(flow)).data["cases"]
    loud = next(each for each in case["differences"] if each["path"].endswith("loud"))
    assert (loud["old"]["$file"], loud["new"]["$file"]) == (sha(b"HI"), sha(b"Hi"))
    assert f"a.txt (text/plain, 2 bytes) {sha(b'Hi'):.8}" in project("replay", flow).out
    assert stored(project) == [b"HI", b"hi"]

    add_docs(project)
    assert project("gc", "--json").json["files"]["kept"] == 0
    assert project("eval", flow, "--data", "cases.jsonl", "--json").json["targets"][0]["passed"] == 1


@pytest.mark.parametrize("megabytes", [200, pytest.param(1024, marks=pytest.mark.long)])
def test_a_large_file_passes_through_three_steps_in_little_memory_and_is_stored_once(project, megabytes):
    add_docs(
        project,
        "\n@skillpin.skill(isolation='process')\ndef again(doc: File) -> File:\n    return File.from_path(doc.path, name='again')",
    )
    os.truncate(project.write("large", "start"), megabytes * 2**20)
    flow = project.flow("""
        inputs: {doc: file}
        steps:
          a: {uses: docs/same@0.1.0, with: {doc: "${{ inputs.doc }}"}}
          b: {uses: docs/again@0.1.0, with: {doc: "${{ steps.a.outputs.result }}"}}
          c: {uses: docs/same@0.1.0, with: {doc: "${{ steps.b.outputs.result }}"}}
        outputs: {doc: "${{ steps.c.outputs.result }}"}
    """)
    assert peak_megabytes("run", flow, "-i", "doc=large", "--out", "out") < 150
    in_state = [path for path in project.root.glob(".skillpin/**/*") if path.stat().st_size >= 2**26]
    assert [path.stat().st_size for path in (*in_state, project.root / "out/again")] == [megabytes * 2**20] * 2
    for path in (*in_state, project.root / "out/again"):
        path.unlink()
