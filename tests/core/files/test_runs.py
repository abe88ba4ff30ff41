"""Files in runs: how they get in, from step to step, and out."""

import asyncio
import base64
import json

import pytest

import skillpin
from filekit import CHAIN, PNG, add_docs, sha, stored, stored_path
from skillpin import File

NOTE = {"$file": sha(b"hi"), "name": "note.txt", "media_type": "text/plain", "size": 2}


@pytest.fixture(autouse=True)
def docs(project):
    add_docs(project)


def refusal(project, target, **inputs):
    with pytest.raises(skillpin.CheckError) as refused:
        project.run(target, **inputs)
    (fault,) = refused.value.faults
    return fault.code, fault.message


def test_a_file_passes_through_a_flow_and_its_bytes_stay_out_of_the_journal(project):
    run = project.run(project.flow(CHAIN), doc=File.from_bytes(b"quiet words", name="a.txt"))
    assert run.outputs["text"] == "QUIET WORDS"
    assert run.outputs["loud"].read_bytes() == b"QUIET WORDS"
    assert run.inputs["doc"].read_bytes() == b"quiet words"
    assert stored(project) == [b"QUIET WORDS", b"quiet words"]
    assert not any(b"quiet words" in path.read_bytes() for path in project.root.glob(".skillpin/runs.db*"))


def test_the_same_bytes_are_stored_once(project):
    for name in ("a.txt", "b.txt"):
        assert project.run("docs/make", text="hi", name=name).outputs["result"].name == name
    assert stored(project) == [b"hi"]


def test_a_program_may_give_bytes_a_path_or_base64(project):
    sent = {"name": "b.txt", "media_type": "text/x-note", "base64": base64.encodebytes(b"sent").decode()}
    given = [PNG, project.write("a.txt", "on disk"), sent]
    files = [project.run("docs/same", doc=doc).outputs["result"] for doc in given]
    assert [(file.name, file.media_type, file.read_bytes()) for file in files] == [
        ("doc.png", "image/png", PNG),
        ("a.txt", "text/plain", b"on disk"),
        ("b.txt", "text/x-note", b"sent"),
    ]


@pytest.mark.parametrize(
    ("doc", "words"),
    [
        ("a.txt", "cannot be given by a name"),
        (NOTE, "cannot be given by a name"),
        ({"name": "a", "base64": "no base64!"}, "`base64` is not valid"),
        ({"name": "a", "base64": "", "path": "a.txt"}, "and nothing else"),
        ({"name": "", "base64": ""}, "name is a text"),
    ],
)
def test_json_can_name_neither_a_path_nor_a_stored_file(project, doc, words):
    project.write("a.txt", "private")
    project.run("docs/make", text="hi")
    code, message = refusal(project, "docs/read", doc=doc)
    assert code == "bad-input"
    assert words in message


def test_a_file_of_one_run_can_be_given_to_the_next(project):
    with skillpin.Project(project.root) as opened:
        made = asyncio.run(opened.run("docs/make", {"text": "hi"})).outputs["result"]
        for doc in (made, opened.files.get(json.loads(json.dumps(made)))):
            assert asyncio.run(opened.run("docs/read", {"doc": doc})).outputs == {"result": "hi"}


def test_a_run_cannot_reach_another_runs_file_through_an_untyped_input(project):
    project.run("docs/make", text="hi")
    steps = 'steps: {a: {uses: docs/read@0.1.0, cache: 1h, with: {doc: "${{ inputs.any }}"}}}'
    flow = project.flow("inputs: {any: {}}\n" + steps)
    assert project.run(flow, any=File.from_bytes(b"hi", name="note.txt")).status == "succeeded"
    run = project.run(flow, any=NOTE)
    assert run.error["code"] == "missing-file"
    assert project.lines() == ["make hi", "read note.txt"]


def test_a_skill_cannot_give_out_another_runs_file(project):
    project.run("docs/make", text="hi")
    project.skill("echo", "inputs: {any: {}}\noutputs: {doc: file}", "def main(any): return {'doc': any}")
    assert project.run("demo/echo", any=NOTE).error["code"] == "bad-output"


def test_a_nested_flow_cannot_give_out_another_runs_file(project):
    project.run("docs/make", text="hi")
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write(
        "skill_packs/demo/f/skill.yaml",
        "name: f\nversion: 1.0.0\nflow: f.yaml\ninputs: {any: {}}\noutputs: {doc: file}",
    )
    project.write(
        "skill_packs/demo/f/f.yaml",
        'steps: {a: {uses: docs/make@0.1.0, with: {text: x}}}\noutputs: {doc: "${{ inputs.any }}"}',
    )
    with pytest.raises(skillpin.SkillError, match="not among the stored files of this run"):
        project.run("demo/f", any=NOTE).outputs["doc"].read_bytes()


def test_a_value_is_a_file_only_where_the_schema_says_so(project):
    project.skill("echo", "inputs: {any: object}\noutputs: {any: object}", "def main(any): return {'any': any}")
    outputs = project.run("demo/echo", any=NOTE).outputs
    assert outputs == {"any": NOTE}
    assert type(outputs["any"]) is dict


def test_a_packs_own_type_called_file_wins(project):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0\ntypes: {file: {type: string}}")
    code = "import skillpin\ndef main(path: str): return skillpin.File.from_bytes(path.encode(), name='a')"
    project.skill("it", "inputs: {path: file}\noutputs: {doc: skillpin.File}", code)
    assert project.run("demo/it", path="x").outputs["doc"].read_bytes() == b"x"


def test_a_loop_takes_and_gives_files(project):
    flow = project.flow("""
        inputs: {docs: "file[]"}
        steps:
          each: {uses: docs/shout@0.1.0, for_each: "${{ inputs.docs }}", with: {doc: "${{ item }}"}}
        outputs: {all: "${{ steps.each.outputs }}", name: "${{ inputs.docs[0].name }}"}
    """)
    outputs = project.run(flow, docs=[b"a", b"b"]).outputs
    assert [(item["result"].name, item["result"].read_bytes()) for item in outputs["all"]] == [
        ("docs-1", b"A"),
        ("docs-2", b"B"),
    ]
    assert outputs["name"] == "docs-1"


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("{uses: docs/read@0.1.0, with: {doc: report.pdf}}", "std/load_file"),
        ('{uses: docs/read@0.1.0, with: {doc: "${{ inputs.path }}"}}', "a file"),
        ('{uses: docs/make@0.1.0, with: {text: "${{ inputs.doc }}"}}', "a file"),
    ],
)
def test_check_tells_a_file_from_a_text(project, step, words):
    project.flow(f"inputs: {{doc: file, path: string}}\nsteps: {{a: {step}}}")
    (fault,) = project.check()
    assert fault.severity == "error"
    assert words in f"{fault.message} {fault.hint}"


def test_a_run_with_a_known_id_compares_its_files_by_content(project):
    project.do("run", "docs/read", {"doc": b"a"}, id="one")
    assert project.do("run", "docs/read", {"doc": b"a"}, id="one").outputs == {"result": "a"}
    with pytest.raises(skillpin.CheckError, match="other inputs"):
        project.do("run", "docs/read", {"doc": b"b"}, id="one")
    assert project.lines() == ["read doc"]


def paused_before_reading(project):
    run = project.run(project.flow(CHAIN.replace("docs/read@0.1.0,", "docs/read@0.1.0, approve: Read?,")), doc=b"hi")
    assert run.status == "paused"
    return run


def test_a_resumed_run_has_its_files(project):
    assert project.do("answer", paused_before_reading(project).id, True).outputs["text"] == "HI"


def test_a_missing_stored_file_fails_the_step_before_its_code_runs(project):
    run = paused_before_reading(project)
    stored_path(project, b"HI").unlink()
    error = project.do("answer", run.id, True).error
    assert error["code"] == "missing-file"
    assert '"doc"' in error["message"]
    assert project.lines() == ["shout doc"]


def test_a_changed_stored_file_is_noticed_and_giving_it_again_mends_it(project):
    run = paused_before_reading(project)
    stored_path(project, b"HI").chmod(0o644)
    stored_path(project, b"HI").write_bytes(b"HO")
    error = project.do("answer", run.id, True).error
    assert error["code"] == "changed-file"
    assert str(stored_path(project, b"HI")) in error["message"]
    project.run("docs/same", doc=b"HI")
    assert project.do("resume", run.id).outputs["text"] == "HI"


def test_a_result_that_cannot_be_stored_is_not_tried_again_in_silence(project):
    project.write("skillpin.yaml", "files: {url: blocked/files}")
    project.write("blocked", "a file, where the folder should be")
    flow = project.flow("steps: {a: {uses: docs/make@0.1.0, retry: 3, at_most_once: true, with: {text: hi}}}")
    run = project.run(flow)
    assert run.error["code"] == "unstored-file"
    (project.root / "blocked").unlink()
    assert project.do("resume", run.id).status == "paused"
    assert project.lines() == ["make hi"]


def test_a_file_with_a_secret_is_not_stored(project, monkeypatch):
    monkeypatch.setenv("KEY", "sk-0123456789abcdef")
    code = "import skillpin\ndef main(ctx: skillpin.Context): return b'x' * (2**20 - 5) + ctx.secret('KEY').encode()"
    project.skill("leak", "outputs: {doc: file}", code)
    assert project.run("demo/leak").error["code"] == "secret-in-result"
    assert stored(project) == []


def test_a_trial_adds_nothing_to_the_store(project):
    with skillpin.Project(project.root) as opened:
        run = asyncio.run(opened.trial(project.flow(CHAIN), {"doc": b"hi"}))
    assert run.outputs["loud"].read_bytes() == b"HI"
    assert stored(project) == []


def test_a_file_outlasts_the_temporary_project_of_a_script(tmp_path, monkeypatch, project):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools.py").write_text("import skillpin\n@skillpin.skill\ndef draw() -> bytes: return b'\\xff\\0'")
    assert skillpin.run("tools.py:draw").outputs["result"].read_bytes() == b"\xff\0"


def test_a_python_flow_passes_files_on_and_recalls_those_of_its_steps(project):
    flow = project.write(
        "flows/report.py",
        """
        import uuid, skillpin
        shout = skillpin.use("docs/shout@0.1.0")

        @skillpin.flow
        async def report(ctx: skillpin.Context) -> list[skillpin.File]:
            draft = await ctx.step("draft", lambda: skillpin.File.from_bytes(uuid.uuid4().hex.encode(), name="d.txt"))
            loud = (await shout(doc=draft))["result"]
            await ctx.ask("Go on?", "boolean")
            assert loud.read_bytes() == draft.read_bytes().upper()
            return [draft, loud, (await shout(doc=b"raw"))["result"]]
        """,
    )
    draft, loud, raw = project.do("answer", project.run(flow).id, True).outputs["result"]
    assert loud.read_bytes() == draft.read_bytes().upper()
    assert raw.read_bytes() == b"RAW"
    assert project.lines() == ["shout d.txt", "shout doc"]


@pytest.mark.parametrize("rule", ["const: {}", "default: {}", "enum: [{}]", "examples: [{}]"])
def test_data_that_looks_like_a_reference_is_not_searched_for_files(project, rule):
    data = {"$ref": "#/$defs/Card"}
    flow = f"inputs: {{a: {{{rule.format(json.dumps(data))}}}}}\n"
    flow += "steps: {s: {uses: std/chunk@1.0.0, with: {text: a, size: 3}}}\noutputs: {a: '${{ inputs.a }}'}"
    assert project.run(project.flow(flow), a=data).outputs == {"a": data}
