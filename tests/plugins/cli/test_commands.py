"""The `skillpin` command."""

import json
import os
import pty
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from kit import CHECKOUT, ENVIRONMENT, finish, skill_files, wait_for

SLEEPS = "import pathlib, time\ndef main():\n    pathlib.Path('started').touch()\n    time.sleep(60)"


@pytest.mark.cold
def test_init_makes_a_project_that_runs_from_any_folder_in_it_and_keeps_what_exists(project):
    assert project("init", "--json").json["created"] == ["skillpin.yaml", "flows/hello.yaml"]
    assert project("run", "hello.yaml", "-i", "name=Ada", cwd=project.root / "flows").out == "Hello, Ada!\n"
    assert (project.read(".skillpin/.gitignore"), (project.root / "flows/.skillpin").exists()) == ("*\n", False)
    project.write("flows/hello.yaml", "mine")
    assert (project("init", "--json").json["created"], project.read("flows/hello.yaml")) == ([], "mine")


@pytest.mark.parametrize("filters", [[], ["--status", "failed"]])
def test_an_empty_list_of_runs_names_the_folder_that_is_taken_for_the_project(project, filters):
    project.write("flows/notes.txt", "")
    below = project.root / "flows"
    assert f"The project in {below} has no" in project("runs", *filters, cwd=below).err


def test_looking_writes_nothing(project):
    for command in (["list"], ["runs"], ["show", "std/glob"], ["--version"], []):
        assert project(*command).code == 0
    assert list(project.root.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "code", "fault"),
    [
        (["run"], 2, "usage"),
        (["run", "x", "--nope"], 2, "usage"),
        (["nope"], 2, "usage"),
        (["run", "flows/nope.yaml"], 2, "unknown-flow"),
        (["run", "std/glob"], 2, "missing-input"),
        (["run", "std/glob", "-i", "pattern"], 2, "bad-input"),
        (["run", "std/glob", "-i", "pattern=a", "-i", "x=1"], 2, "unknown-input"),
        (["run", "std/glob", "--inputs", "nope.json"], 2, "unreadable-file"),
        (["check", "nope"], 2, "unknown-flow"),
        (["show", "std/nope"], 2, "unknown-skill"),
        (["runs", "nope"], 2, "unknown-run"),
        (["run", "std/fail", "-i", "message=x"], 1, None),
    ],
)
def test_json_is_one_document_whatever_the_outcome(project, arguments, code, fault):
    outcome = project(*arguments, "--json")
    assert (outcome.code, outcome.codes, outcome.err) == (code, [fault] if fault else [], "")


def test_inputs_are_converted_by_their_schema(project):
    fields = {"s": "string", "n": "integer", "f": "number", "b": "boolean", "l": "string[]", "o": "object", "e": "string", "u": {"type": ["string", "null"]}, "file": "string"}  # fmt: skip
    project.skill("it", f"inputs: {json.dumps(fields)}\noutputs: {{all: object}}", "def main(**k): return {'all': k}")
    project.write("in.json", b'\xef\xbb\xbf{\r\n\t"file": "\\ud83d\\ude00", "n": 1}')
    pairs = ["s=007", "n=7", "f=1e3", "b=True", "l=[a, b]", 'o={"a": "${{ x }}"}', "e=", "u=a=b"]
    outcome = project(
        "run", "demo/it", "--inputs", "in.json", "--json", *(part for pair in pairs for part in ("-i", pair))
    )
    assert outcome.json["outputs"]["all"] == {"s": "007", "n": 7, "f": 1000, "b": True, "l": ["a", "b"], "o": {"a": "${{ x }}"}, "e": "", "u": "a=b", "file": "😀"}  # fmt: skip
    refused = project("run", "std/chunk", "--inputs", "-", "-i", "size=1,5", "--json", stdin="text: a")
    assert refused.json["faults"][0]["message"] == 'input "size": expected an integer, got a string: "1,5"'


def test_only_the_result_reaches_stdout(project):
    project.skill("it", "outputs: {x: string}", """
        import atexit, os, subprocess
        print("on import")
        atexit.register(print, "at exit")
        def main():
            os.write(1, b"raw\\n")
            subprocess.run(["echo", "child"])
            return "é"
    """)  # fmt: skip
    outcome = project("run", "demo/it", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert (outcome.out, outcome.err) == ("é\n", "on import\nraw\nchild\nat exit\n")


def test_users_text_cannot_command_the_terminal(project):
    failed = project("run", "std/fail", "-i", "message=\x1b]0;title\x07")
    assert 'error[FAILED] step "fail": \\x1b]0;title\\x07' in failed.err


@pytest.mark.parametrize("durability", ["full", "normal"])
def test_the_journal_has_each_step(project, durability):
    project("init")
    project.write("skillpin.yaml", "durability: ${{ env.LEVEL }}")
    env = {"LEVEL": durability, "SKILLPIN_HOME": str(project.root / "state")}
    run_id = project("run", "flows/hello.yaml", "--json", env=env).json["id"]
    (listed,) = project("runs", "--json", env=env).json["runs"]
    assert (listed["id"], listed["flow"], listed["status"]) == (run_id, "hello", "succeeded")
    step = project("runs", run_id, "--json", env=env).json["steps"]["greet"]
    assert step.items() >= {
        "status": "succeeded",
        "uses": "std/template@1.0.0",
        "attempts": 1,
        "error": None,
        "inputs": {"template": "Hello, {{ name }}!", "values": {"name": "world"}},
        "outputs": {"text": "Hello, world!"},
    }.items()  # fmt: skip
    assert (project.root / "state/store" / step["digest"] / "pack.yaml").exists()
    assert 0 < step["seconds"] < 60
    assert re.search(r"greet +succeeded +std/template@1.0.0 +v1-\w{8} ", project("runs", run_id, env=env).out)
    assert project("runs", "--json").codes == ["missing-variable"]


@pytest.mark.cold
def test_eight_processes_start_on_a_new_journal(project):
    project("init")
    outcomes = [finish(each) for each in [project.start("run", "flows/hello.yaml") for _ in range(8)]]
    assert [(each.code, each.err) for each in outcomes] == [(0, "")] * 8
    assert [run["status"] for run in project("runs", "--json").json["runs"]] == ["succeeded"] * 8


def test_a_journal_of_a_newer_format_is_refused_by_name(project):
    project("run", "std/glob", "-i", "pattern=x")
    sqlite3.connect(project.root / ".skillpin/runs.db").execute("PRAGMA user_version = 99").connection.close()
    assert (
        project("runs", "--json").json["faults"][0]["message"]
        == "the journal has format 99, and this skillpin reads up to format 1"
    )


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
@pytest.mark.cold
def test_a_signal_leaves_the_run_interrupted(project, number, code):
    project.skill("it", "", SLEEPS)
    process = project.start("run", "demo/it", "--json")
    wait_for((project.root / "started").exists)
    assert project("runs", "--json").json["runs"][0]["status"] == "running"
    process.send_signal(number)
    outcome = finish(process)
    assert outcome.code == code
    if number != signal.SIGKILL:
        assert (
            outcome.err
            == f"Run {outcome.json['id']} is interrupted. Go on with: skillpin resume {outcome.json['id']}\n"
        )
    assert project("runs", "--json").json["runs"][0]["status"] == "interrupted"


def test_list_and_show_tell_what_is_at_hand_and_what_uses_it(project):
    project.flow("""
        steps:
          end: {uses: std/glob@1.0.0, with: {pattern: x}}
          each: {uses: std/read_text@1.0.0, for_each: "${{ steps.end.outputs.paths }}", with: {path: "${{ item }}"}}
    """)
    skills = {skill["pin"]: skill for skill in project("list", "--json").json["skills"]}
    assert skills["std/glob@1.0.0"].items() >= {"kind": "python", "pack_version": "1.1.0", "origin": "released", "used_by": ["flows/main.yaml"]}.items()  # fmt: skip
    assert "outputs\n  paths  a list of strings" in project("show", "std/glob@1.0.0").out
    assert project("show", "flows/main.yaml", "--mermaid").out == (
        'flowchart TD\n    s0["end<br/>std/glob@1.0.0"]\n    s1[["each<br/>std/read_text@1.0.0<br/>for each"]]\n    s0 --> s1\n'
    )


def test_the_shell_completes_commands_and_pins(project):
    def complete(words):
        env = {"_SKILLPIN_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        script = Path(sys.executable).with_name("skillpin")
        return subprocess.run([script], env={**ENVIRONMENT, **env}, capture_output=True, text=True).stdout.split()

    assert complete("skillpin ru") == ["run", "runs"]
    assert complete("skillpin run std/read") == ["std/read_lines@1.0.0", "std/read_text@1.0.0"]


def test_a_terminal_shows_progress_while_the_run_goes_on(project):
    project.skill(
        "it",
        "inputs: {n: integer}",
        "import os, time\ndef main(n):\n    while n and not os.path.exists('go'): time.sleep(0.01)",
    )
    flow = project.flow("steps: {each: {uses: demo/it@1.0.0, for_each: [0, 0, 1], with: {n: '${{ item }}'}}}")
    ours, theirs = pty.openpty()
    process = project.start("run", flow, stderr=theirs, env={"TERM": "xterm", "COLUMNS": "100"})
    os.close(theirs)
    os.set_blocking(ours, False)
    screen = bytearray()

    def shows_two_of_three():
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return re.search(rb"each.*demo/it@1.0.0.*running.*2/3", screen)

    try:
        wait_for(shows_two_of_three)
    finally:
        project.write("go", "")
    assert finish(process).code == 0
    os.close(ours)


@pytest.mark.cold
def test_help_imports_no_heavy_library(project):
    imported = project("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert " typer" in imported
    assert not re.search(r"\| +(jinja2|mcp|watchdog|pydantic_ai)$", imported, re.MULTILINE)


@pytest.mark.parametrize("command", ["", "run", "new pack", "import mcp"])
def test_help_shows_flags_without_a_value(project, command):
    shown = project(*command.split(), "--help").out
    assert "--help" in shown
    assert "<bool>" not in shown


def echo_object(project):
    project.skill("it", "inputs: {x: object}\noutputs: {x: object}", "def main(x): return {'x': x}")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{a:1, b:2}", 'line 1, column 2: the key "a:1" has no value'),
        ('{"price": 1,5}', 'line 1, column 13: the key "5" has no value'),
        ("a: 1\nb: [{c: {d: }}]", 'line 2, column 10: the key "d" has no value'),
        ('{"a": 1 "b": 2}', "line 1, column 9: not valid JSON: Expecting ',' delimiter"),
    ],
)
def test_a_mistyped_object_is_refused_with_the_place_of_the_mistake(project, text, said):
    echo_object(project)
    refused = project("run", "demo/it", "-i", f"x={text}", "--json")
    assert refused.code == 2
    assert [fault["message"] for fault in refused.json["faults"]] == [f'input "x", {said}']


def test_yaml_stays_valid_as_an_input_and_a_flow_may_have_a_key_without_a_value(project):
    echo_object(project)
    typed = project("run", "demo/it", "-i", "x=a: {b: null, c: '', d: [1,5], e: {}}\nf:", "--json")
    assert typed.json["outputs"]["x"] == {"a": {"b": None, "c": "", "d": [1, 5], "e": {}}, "f": None}
    flow = project.flow(
        "steps: {a: {uses: demo/it@1.0.0, with: {x: {b, c: }}}}\noutputs: {x: '${{ steps.a.outputs.x }}'}"
    )
    assert project.run(flow).outputs == {"x": {"b": None, "c": None}}


def test_a_mistyped_answer_leaves_the_question_open(project):
    run = project.run("std/ask", question="Which?", schema={"type": "object"})
    refused = project("answer", run.id, "{a:1}")
    assert refused.code == 2
    assert 'the answer, line 1, column 2: the key "a:1" has no value' in refused.err
    assert project("answer", run.id, "{a: 1}").code == 0


@pytest.mark.parametrize(
    ("name", "content", "code", "line"),
    [
        ("in.json", '{"x":\n {"a": 1,}}', "json-syntax", 2),
        ("in.txt", '{"x":\n {"a": 1 "b": 2}}', "json-syntax", 2),
        ("in.yaml", "x:\n  {a:1}", "no-value", 2),
        ("in.json", '{"x": "é"}'.encode("latin-1"), "encoding", 1),
        ("in.xlsx", b"PK\x03\x04\xff", "wrong-format", None),
    ],
)
def test_a_file_of_inputs_is_refused_with_the_real_cause(project, name, content, code, line):
    echo_object(project)
    (fault,) = project("run", "demo/it", "--inputs", project.write(name, content), "--json").json["faults"]
    assert (fault["code"], fault["line"]) == (code, line)
    assert ("UTF-8" in fault["hint"]) == (code == "encoding")


def test_a_wheel_is_not_taken_for_text(project, env):
    wheel = env.release("text", "1.0.0", {})
    assert "this is a built wheel, and --wheel takes the folder" in project("check", "--wheel", wheel).err
    assert project("check", wheel, "--json").codes == ["wrong-format"]


def test_a_new_project_checks_clean_beside_an_unused_pack_that_needs_remotes(project, env):
    env.install(CHECKOUT / "skill_packs/weekly")
    project("init")
    assert project("check", "--json").codes == []
    project.flow("steps: {a: {uses: weekly/log@1.0.0, with: {repo_path: .}}}")
    assert "unknown-remote" in project("check", "--json").codes


def test_what_a_released_pack_lacks_is_an_error_once_it_is_used_and_its_own_faults_always(project, env):
    needy = {
        **skill_files("it", "requires: [absent/it@1.0.0]", "def main(): ..."),
        "nest/skill.yaml": "name: nest\nversion: 1.0.0\nflow: flow.yaml\nexamples: [{mock: {a: {outputs: {n: 1}}}}]",
        "nest/flow.yaml": "steps: {a: {uses: absent/it@1.0.0}}",
    }
    env.install(env.release("needy", "1.0.0", needy))
    assert project("check", "--json").codes == []
    project.skill("user", "requires: [needy/it@1.0.0]", "def main(): ...")
    assert project("check", "--json").codes == ["unknown-pack"]
    env.install(env.release("needy", "1.0.1", skill_files("it", "requires: [needy/typo@1.0.0]", "def main(): ...")))
    project.write("skillpin.yaml", "packs: []")
    assert project("check", "--json").codes == ["unknown-skill"]
