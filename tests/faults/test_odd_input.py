"""The right result for input of the sorts that make parsers crash or hang."""

import json

import pytest

import skillpin

STEP = "steps: {a: {uses: demo/echo@1.0.0, with: {x: 1}}}\n"


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("flows/main.yaml", "a: {b: " + "${{}}" * 90 + "{\n", "yaml-syntax"),
        ("flows/main.yaml", STEP + "outputs:\n  o: ${{ '" + "\\'" * 500_000, "bad-expression"),
        ("team/a/SKILL.md", "---\n" + "description: [\n" * 65_000 + "---\nx", "yaml-syntax"),
    ],
    ids=["markers", "quotes", "front matter"],
)
def test_repetition_does_not_hang_a_reader(project, capped, name, text, code):
    project.write("skillpin.yaml", "agent_skills: {team: team}" if name.startswith("team") else "")
    project.write(name, text)
    assert set(capped("check", seconds=8).codes) == {code}


def test_links_that_loop_among_flows_give_each_flow_once(project, capped):
    project.flow("steps: {a: {uses: demo/echo@1.0.0}}")
    for name, target in [("a", "."), ("b", "."), ("self", "self")]:
        (project.root / "flows" / name).symlink_to(target)
    assert capped("check").codes == ["missing-input"]
    assert capped("check", "flows/self").code == 2


def faults_of(project, *paths):
    try:
        return [(fault.code, fault.line) for fault in project.check(*paths)]
    except skillpin.CheckError as error:
        return [(fault.code, fault.line) for fault in error.faults]


@pytest.mark.parametrize(
    ("line", "code"),
    [('packs: "a\\0b"', "bad-value"), ('agent_skills: {a: "\\0"}', "bad-value"), (f"packs: {'a' * 5000}", "missing-folder"), (f"flows: {'a' * 5000}", "missing-folder"), ("durability: '${{ {1: 2} }}'", "bad-value")],
    ids=lambda value: value[:20],
)  # fmt: skip
def test_a_setting_that_no_system_could_use_has_its_line(project, line, code):
    project.write("skillpin.yaml", f"record: full\n{line}")
    assert faults_of(project) == [(code, 2)]


def test_an_argument_too_long_for_a_path_is_no_flow(project):
    assert faults_of(project, "a" * 5000) == [("unknown-flow", None)]


def test_a_setting_may_be_a_list_from_the_environment(project, monkeypatch):
    monkeypatch.setenv("OFF", "std/fail,std/glob")
    project.write("skillpin.yaml", "disable: ${{ env.OFF | split(',') }}")
    with skillpin.Project(project.root) as opened:
        assert opened.settings == {"disable": ["std/fail", "std/glob"]}


@pytest.mark.parametrize(
    "text",
    ['{"a": "v' + "9" * 5000 + "-" + "a" * 64 + '"}', '{"format": 1, "pins": {"\\ud800": 1}, "snapshots": {}}', '{"format": ' + "[" * 900 + "]" * 900 + "}", '{"format": NaN}'],
    ids=["digits", "surrogate", "levels", "NaN"],
)  # fmt: skip
def test_a_lock_that_only_python_takes_for_json_is_damaged(project, text):
    project.write("skillpin.lock", text)
    assert faults_of(project) == [("bad-lock", None)]


@pytest.mark.parametrize("field", [{"type": 5}, {"$ref": "#/$defs/Gone"}, {"$ref": "#/properties"}])
def test_a_lock_whose_contract_is_no_schema_is_damaged(project, capped, field):
    project.flow(STEP)
    with skillpin.Project(project.root) as opened:
        opened.lock()
    lock = json.loads(project.read("skillpin.lock"))
    lock["pins"]["demo/echo@1.0.0"]["contract"]["inputs"]["properties"]["x"] = field
    project.write("skillpin.lock", json.dumps(lock))
    assert faults_of(project) == [("bad-lock", None)]


@pytest.mark.parametrize("pin", ["demo/echo@1.0.0", "std/glob@1.0.0"])
@pytest.mark.parametrize("digest", ["demo", "", "v1-" + "0" * 64], ids=["word", "empty", "unknown"])
def test_a_lock_whose_pin_has_the_digest_of_no_snapshot_is_damaged(project, capped, pin, digest):
    project.flow(STEP)
    project.write("flows/files.yaml", "steps: {find: {uses: std/glob@1.0.0, with: {pattern: a}}}")
    with skillpin.Project(project.root) as opened:
        opened.lock()
    lock = json.loads(project.read("skillpin.lock"))
    lock["pins"][pin]["digest"] = digest
    project.write("skillpin.lock", json.dumps(lock))
    assert faults_of(project) == [("bad-lock", None)]


@pytest.mark.parametrize("part", ["$defs: Card", "$defs: {N: {minimum: a}}", "description: 5", "description: [a]"])
@pytest.mark.parametrize("kind", ["string", "Card", "Card[]"])
def test_every_part_of_a_field_is_checked_to_be_a_schema(project, kind, part):
    project.write("skill_packs/odd/pack.yaml", "name: odd\nversion: 1.0.0\ntypes: {Card: object}")
    project.write("skill_packs/odd/it/code.py", "def main(x=None): ...")
    head = "name: it\nversion: 1.0.0\npython: code.py:main\nexamples: [{with: {}}]\n"
    project.write(
        "skill_packs/odd/it/skill.yaml", f"{head}inputs:\n  x:\n    type: {kind}\n    {part}\n    optional: true"
    )
    assert faults_of(project) == [("bad-schema", 8)]


def test_names_and_arguments_that_are_not_utf_8(project, capped):
    project.write("skill_packs/demo/caf\udce9.txt", "")
    flow = project.flow(STEP)
    assert (capped("lock").code, capped("run", flow, "--locked").code) == (0, 0)
    assert capped("run", project.flow(STEP, "caf\udce9")).codes == ["encoding"]
    (fault,) = capped("run", "demo/echo", "-i", "x=caf\udce9").json["faults"]
    assert fault["message"] == "the inputs are not JSON: x is not UTF-8 text"


def test_a_worker_killed_by_a_signal_without_a_name(project):
    project.skill(
        "it", "isolation: process", "import os, signal\ndef main(): os.kill(os.getpid(), signal.SIGRTMIN + 1)"
    )
    assert project.run("demo/it").error["message"].startswith("the process of demo/it@1.0.0 was killed by signal ")
