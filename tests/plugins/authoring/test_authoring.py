"""A pack author's loop: new, test, pytest, check --wheel, schema and dev."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest

import skillpin
from kit import CHECKOUT, ENVIRONMENT, Folder, finish, wait_for

OFFLINE = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}


def test_a_new_pack_checks_tests_and_installs_as_it_is(project, env, tmp_path):
    for command in (["pack", "my-tools"], ["skill", "class"], ["flow", "2026"]):
        assert project("new", *command).code == 0
    assert project("check", "--wheel", "skill_packs/my-tools", "flows", "--json", env=OFFLINE).json["faults"] == []
    assert project("test").out == "3 passed, 0 failed\n"
    assert project("test", cwd=project.root / "skill_packs/my-tools").out == "2 passed, 0 failed\n"
    for name, flags in (("user", []), ("editor", ["-e"])):
        env.install(*flags, project.root / "skill_packs/my-tools")
        user = Folder(tmp_path / name, env.python)
        assert user("run", "my-tools/hello@0.1.0", "-i", "name=Ada").out == "Hello, Ada!\n"
    assert [
        project("new", *each, "--json").codes for each in (["pack", "my-tools"], ["flow", "2026"], ["skill", "A b"])
    ] == [["exists"], ["exists"], ["bad-name"]]


FUNCTION = '''
import datetime, enum, typing, pydantic, skillpin
class Mode(enum.Enum):
    FAST = "fast"
    NO = "no"
class Tree(pydantic.BaseModel):
    title: str
    kids: list["Tree"] = []
class Out(typing.TypedDict):
    words: list[str]
    note: typing.NotRequired[str | None]
def work(text: str, tree: Tree, ctx: skillpin.Context, mode: Mode = Mode.NO, since: datetime.date | None = None, anything=1.5) -> Out:
    """Find words: the
    long ones.

    Args:
        text: What to search,
            line by line.
    """
    return {"words": [tree.kids[0].title, mode.value]}
'''


@pytest.mark.parametrize("file", ["tools.py", "skill_packs/demo/tools.py"])
def test_a_contract_is_written_from_a_function(project, file):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write(file, FUNCTION)
    assert project("new", "skill", "find", "--from", f"{file}:work").code == 0
    lines = project.read("skill_packs/demo/find/skill.yaml").splitlines()
    assert {
        'description: "Find words: the long ones."',
        '  text: {type: string, description: "What to search, line by line."}',
        "  mode: {type: string, enum: [fast, no], default: no}",
        "  words: string[]",
        "  note: {type: [string, null], optional: true}",
    } <= set(lines)
    assert project.faults() == []
    assert project.run("demo/find", text="", tree={"title": "a", "kids": [{"title": "b"}]}).outputs == {
        "words": ["b", "no"]
    }


def test_the_hint_of_a_mismatch_is_yaml_that_fits(project):
    code = "def main(x: list[int] | None = None): ..."
    project.skill("it", "inputs: {x: {type: string, default: null}}", code)
    project.skill("it", "inputs:\n  " + project.check()[0].hint.removeprefix("This would fit: "), code)
    assert project.check() == []


def test_a_failing_example_shows_its_differences_field_by_field(project):
    project.skill("it", """
        inputs: {n: integer}
        outputs: {card: object, n: number}
        examples:
          - {with: {n: 1}, outputs: {card: {title: a}}}
          - {name: wrong, with: {n: 1}, outputs: {n: 2, card: {tags: [x, z], done: 1, due: null}}}
          - {with: {n: 0}, error: exception}
          - {with: {n: 1}, error: NOPE}
          - {with: {n: a}, error: bad-input}
    """, "def main(n): return {'n': 1 // n, 'card': {'title': 'a', 'tags': ['x', 'y', 'z'], 'done': True}}")  # fmt: skip
    tested = project("test", "skill_packs/demo/it")
    assert (tested.code, tested.out.splitlines()) == (1, [
        "skill_packs/demo/it/skill.yaml:8: demo/it@1.0.0, wrong failed",
        "  n: expected 2, got 1",
        '  card.tags[1]: expected "z", got "y"',
        '  card.tags[2]: expected nothing, got "z"',
        "  card.done: expected 1, got true",
        "  card.due: expected null, got nothing",
        "skill_packs/demo/it/skill.yaml:10: demo/it@1.0.0, example 4 failed",
        '  expected the error NOPE, got {"card": {"title": "a", "tags": ["x", "y", "z"], "done": true}, "n": 1}',
        "3 passed, 2 failed",
    ])  # fmt: skip
    assert project("runs", "--json").json["runs"] == []


MOCKED = """
steps:
  read: {uses: std/read_text@1.0.0, with: {path: nowhere}}
  write: {uses: std/write_text@1.0.0, for_each: [a, b], with: {path: "${{ item }}", text: "${{ steps.read.outputs.text }}"}}
outputs: {text: "${{ steps.read.outputs.text }}", n: "${{ steps.write.outputs | length }}"}
examples:
  - mock: {read: {outputs: {text: hi}}, write: {outputs: {path: x}}}
    outputs: {text: hi, n: 2}
  - mock: {read: {error: DOWN}}
    error: DOWN
"""


def test_the_mock_of_a_loop_does_not_stand_in_for_its_items_checks(project):
    project.skill("fine", "outputs: {ok: boolean, message: string}", "def main(): return {'ok': True, 'message': ''}")
    project.flow(MOCKED.replace("for_each:", "checks: [{uses: demo/fine@1.0.0}], for_each:"))
    assert project("test").out == "2 passed, 0 failed\n"


def test_a_flows_examples_mock_steps(project):
    project.flow(MOCKED)
    assert (project("test").out, (project.root / "a").exists()) == ("2 passed, 0 failed\n", False)
    project.flow(
        MOCKED.replace("{read: {error", "{raed: {error").replace("{path: x}", "{path: 1}").replace("n: 2", "m: 2")
    )
    refused = project("test", "--json")
    assert (refused.code, refused.codes) == (2, ["bad-example", "bad-example", "unknown-step"])


def test_examples_that_are_refused_are_counted(project):
    project.flow(MOCKED)
    project.flow(MOCKED.replace("std/read_text@1.0.0", "std/read_text@9.0.0"), "broken")
    tested = project("test")
    assert (tested.code, tested.out) == (2, "2 passed, 0 failed, 2 refused\n")
    document = project("test", "flows/broken.yaml", "--json").json
    assert (document["refused"], [row["status"] for row in document["examples"]]) == (2, ["refused"] * 2)


def test_the_packs_in_this_repository_pass_their_examples(project):
    tested = project("test", CHECKOUT / "skill_packs", "--json").json
    assert (tested["failed"], tested["faults"]) == (0, [])
    packs = {folder.parent.name for folder in CHECKOUT.glob("skill_packs/*/src")}
    assert {row["target"].partition("/")[0] for row in tested["examples"]} == packs


@pytest.fixture
def tested_pack(project):
    project.write("skill_packs/demo/clock.py", "def now():\n    return 1\n")
    code = "from demo import clock\ndef main(stop=False):\n    if stop:\n        breakpoint()\n    return clock.now()\n"
    project.skill("it", "inputs: {stop: {default: false}}\noutputs: {n: integer}\nexamples: [{outputs: {n: 1}}]", code)


def test_pytest_collects_examples_and_offers_a_fixture_with_patches_and_coverage(project, tested_pack):
    project.flow(MOCKED.replace("text: hi, n", "text: ho, n"))
    project.write("test_it.py", """
        from unittest import mock
        import pytest, skillpin
        def test_patched(skillpin_run):
            with mock.patch("demo.clock.now", return_value=7):
                assert skillpin_run("demo/it").outputs == {"n": 7}
        def test_failing(skillpin_run):
            with pytest.raises(skillpin.RunError, match="DOWN"):
                skillpin_run("flows/main.yaml", mock={"read": {"error": "DOWN"}})
    """)  # fmt: skip
    coverage = [sys.executable, "-m", "coverage"]
    done = subprocess.run(
        [*coverage, "run", "--source=skill_packs", "-m", "pytest", "-v"],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    assert re.findall(r"^(\S+::.*) (PASSED|FAILED)", done.stdout, re.MULTILINE) == [
        ("flows/main.yaml::example 1", "FAILED"),
        ("flows/main.yaml::example 2", "PASSED"),
        ("skill_packs/demo/it/skill.yaml::example 1", "PASSED"),
        ("test_it.py::test_patched", "PASSED"),
        ("test_it.py::test_failing", "PASSED"),
    ]
    assert 'text: expected "ho", got "hi"' in done.stdout
    files = json.loads(subprocess.check_output([*coverage, "json", "-qo", "-", "--include=skill_packs/*"]))["files"]
    assert files["skill_packs/demo/it/code.py"]["missing_lines"] == [4]


def test_a_breakpoint_stops_in_the_authors_file(project, tested_pack):
    project.write(
        "skill_packs/demo/it/skill.yaml",
        project.read("skill_packs/demo/it/skill.yaml").replace("[{", "[{with: {stop: true}, "),
    )
    tested = project("test", stdin="continue\n")
    assert (tested.code, f"> {project.root}/skill_packs/demo/it/code.py(" in tested.err) == (0, True)


def test_check_wheel_reports_what_the_wheel_would_get_wrong(project):
    project("new", "pack", "demo")
    root = Folder(project.root / "skill_packs/demo")
    root.write("src/skillpin_demo_pack/hello/words.csv", "a")
    root.write(".gitignore", "*.csv")
    root.write(
        "pyproject.toml",
        root.read("pyproject.toml").replace('dynamic = ["version"]', 'version = "0.2.0"').replace("demo = ", "dmeo = "),
    )
    checked = project("check", "--wheel", root.root, "--json", env=OFFLINE)
    assert (checked.code, [fault["message"] for fault in checked.json["faults"]]) == (2, [
        'the entry point of pack "demo" is missing',
        "the wheel's version is 0.2.0, but the pack's is 0.1.0",
        "the wheel leaves out hello/words.csv",
    ])  # fmt: skip


def test_scaffolds_refer_to_schemas_that_accept_them_and_refuse_mistakes(project):
    project("init")
    project("new", "pack", "demo")
    files = {path.name: path for path in project.root.glob("**/*.yaml") if ".skillpin" not in path.parts}
    for name, sort in {
        "skillpin.yaml": "project",
        "hello.yaml": "flow",
        "pack.yaml": "pack",
        "skill.yaml": "skill",
    }.items():
        schema = json.loads(
            (files[name].parent / files[name].read_text().splitlines()[0].partition("$schema=")[2]).read_text()
        )
        assert schema == json.loads(project("schema", sort).out)
        data = skillpin.load_yaml(files[name].read_bytes(), name)
        assert [jsonschema_rs.is_valid(schema, each, offline=True) for each in (data, {**data, "nope": 1})] == [
            True,
            False,
        ]


def test_github_annotations_and_the_pre_commit_hook(project):
    project.flow("steps:\n  a: {uses: std/glob@1.0.0, with: {pattern: x, '100%': 1}}", "a,b")
    assert project("check", "--format", "github").out.splitlines()[0] == (
        '::error file=flows/a%2Cb.yaml,line=2,col=48,title=unknown-input::std/glob@1.0.0 has no input "100%25"%0Astd/glob@1.0.0 takes: pattern.'
    )
    (hook,) = skillpin.load_yaml((CHECKOUT / ".pre-commit-hooks.yaml").read_bytes(), "hooks")
    assert re.search(hook["files"], "flows/a.yaml")
    assert (
        subprocess.run(
            hook["entry"].split(), env={"PATH": str(Path(sys.executable).parent)}, capture_output=True
        ).returncode
        == 2
    )


def test_dev_checks_tests_and_reruns_on_each_save(project):
    for name in ("it", "other"):
        project.skill(name, "outputs: {n: integer}\nexamples: [{outputs: {n: 1}}]", "def main(): return 1")
    flow = project.flow(
        "inputs: {k: integer}\nsteps: {a: {uses: demo/it@1.0.0}}\noutputs: {n: '${{ steps.a.outputs.n * inputs.k }}'}"
    )
    with (project.root / "screen").open("w") as screen:
        process = project.start("dev", flow, "-i", "k=10", stdout=screen, stderr=screen)

    def save(code, ending):
        start = len(project.read("screen"))
        project.write("skill_packs/demo/it/code.py", code)
        return wait_for(lambda: ending in (text := project.read("screen")[start:]) and text)

    try:
        assert "✓ test  2 passed" in wait_for(lambda: "n: 10" in (text := project.read("screen")) and text)
        broken = save("def main(:", "still serves")
        assert "error[python-syntax]" in broken
        assert "✗ check 1 error; the last good demo still serves" in broken
        assert "n: expected 1, got 2\n✗ test  0 passed, 1 failed" in save("def main(): return 2", "n: 20")
        save("import time\ndef main(): time.sleep(60)", "no faults")
        assert "✓ test  1 passed" in save("def main(): return 1 ", "n: 10")
    finally:
        process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    assert "Traceback" not in project.read("screen")
