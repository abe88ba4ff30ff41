"""Faults of a flow, found before step 1."""

import pytest

from kit import add_flow_skill

READ = "read: {uses: std/read_lines@1.0.0, with: {path: x}}"


def chunk(text="a", size=1, more=""):
    return f'cut: {{uses: std/chunk@1.0.0, with: {{text: "{text}", size: {size}}}{more and ", "}{more}}}'


WRONG = [
    ("a: {uses: sdt/glob@1.0.0}", "unknown-pack", 'there is no pack "sdt"', 'Did you mean "std"?'),
    ("a: {uses: std/globb@1.0.0}", "unknown-skill", 'pack "std" has no skill "globb"', 'Did you mean "glob"?'),
    ("a: {uses: std/glob@2.0.0}", "unknown-version", "std/glob@2.0.0 is not at hand", "Versions at hand: 1.0.0."),
    ("a: {uses: std/glob}", "inexact-pin", "std/glob has no version", "Versions at hand: 1.0.0. Write std/glob@1.0.0."),
    ("a: {uses: std/glob@^1}", "inexact-pin", 'std/glob needs one exact version, not "^1"', "Versions at hand: 1.0.0."),
    ("a: {uses: glob}", "bad-pin", '"glob" is not a pin', "pack/skill@1.2.0"),
    ("a: {use: std/glob@1.0.0}", "unknown-key", 'unknown key "use"', 'Did you mean "uses"?'),
    ("a: {with: {}}", "missing-key", 'steps.a has no "uses"', "Add `uses:`."),
    ("a: {uses: std/glob@1.0.0}", "missing-input", 'std/glob@1.0.0 needs the input "pattern"', "It is a string."),
    ("a: {uses: std/glob@1.0.0, with: {pattern: a, patern: a}}", "unknown-input", 'std/glob@1.0.0 has no input "patern"', "pattern"),
    ("a-b: {uses: std/glob@1.0.0, with: {pattern: a}}", "bad-name", '"a-b" cannot name a step or an output', "letters"),
    (chunk(more="needs: raed"), "unknown-step", 'there is no step "raed"', 'Did you mean "read"?'),
    (chunk("${{ steps.raed.outputs.x }}"), "unknown-step", 'there is no step "raed"', 'Did you mean "read"?'),
    (chunk("${{ steps.read.lines }}"), "unknown-name", 'a step has no "lines"', "Write steps.read.outputs.lines."),
    (chunk("${{ steps[inputs.path].status }}"), "unknown-name", "an expression must name one step and one part of it", "spelt out"),
    (chunk("${{ inputs.pth | upper }}"), "unknown-input", 'the flow has no input "pth"', 'Did you mean "path"?'),
    (chunk("${{ path }}"), "unknown-name", 'unknown name "path"', "Write inputs.path."),
    (chunk("${{ item }}"), "unknown-name", 'unknown name "item"', "for_each"),
    (chunk("${{ inputs.path | uper }}"), "bad-expression", 'cannot read "inputs.path | uper": unknown filter "uper"', '"upper"'),
    (chunk("${{ inputs.path"), "bad-expression", "this ${{ is never closed", "end it with }}"),
    (chunk("${{ inputs.path.x }}"), "unknown-field", 'inputs.path is a string, which has no "x"', "Drop it."),
    (chunk("${{ steps.read.outputs.lines }}"), "type-mismatch", 'input "text" of std/chunk@1.0.0 must be a string, but steps.read.outputs.lines is a list of strings', "| join"),
    (chunk(size='"${{ inputs.path }} "'), "type-mismatch", 'input "size" of std/chunk@1.0.0 must be an integer, but inputs.path is a string', "| int"),
    (chunk("${{ 1 + inputs.path | length }}"), "type-mismatch", 'input "text" of std/chunk@1.0.0 must be a string, but 1 + inputs.path | length is a number', "| string"),
    (chunk(size='"${{ steps.read.outputs.lines | first }}"'), "type-mismatch", 'input "size" of std/chunk@1.0.0 must be an integer, but steps.read.outputs.lines | first is a string', "| int"),
    (chunk(more="if: inputs.path == 2"), "never-equal", "inputs.path is a string, so it never equals 2", "quotes"),
    (chunk("${{ 'a' if true }}"), "bad-expression", "cannot read \"'a' if true\": this `if` has no `else`", "else b"),
    (chunk(size=0), "type-mismatch", 'input "size" of std/chunk@1.0.0: expected at least 1, got 0', "Change"),
    ("a: {uses: std/glob@1.0.0, with: {pattern: 007}}", "type-mismatch", 'input "pattern" of std/glob@1.0.0: expected a string, got an integer: 7', 'quote it: "007"'),
    (chunk(more="if: inputs.path"), "type-mismatch", "`if` must be a boolean, but inputs.path is a string", "Compare"),
    (chunk(more="for_each: '${{ inputs.path }}'"), "type-mismatch", "`for_each` must be a list, but inputs.path is a string", "Give a list"),
    (chunk(size='"${{ item }}"', more="for_each: '${{ steps.read.outputs.lines }}'"), "type-mismatch", 'input "size" of std/chunk@1.0.0 must be an integer, but item is a string', "| int"),
    (chunk(more="min_success: 0.5"), "bad-value", "`min_success` means nothing without `for_each`", "Remove"),
    (chunk(more="on_failure: ignore"), "bad-value", 'steps.cut.on_failure: expected one of "fail", "continue", got "ignore"', "continue"),
    (chunk(more="timeout: soon"), "bad-duration", '"soon" is not a length of time', "30s"),
    (chunk(more="retry: 0"), "bad-value", "steps.cut.retry: expected at least 1, got 0", "Attempts in all"),
    (chunk(more="fallback: last"), "bad-value", "a fallback is {uses: pin}, {outputs: {...}} or keep", "one of the three"),
    (chunk(more="fallback: {outputs: {chunks: 1}}"), "type-mismatch", 'output "chunks" of std/chunk@1.0.0: expected a list, got an integer: 1', "Change"),
    ("a: {uses: std/read_lines@1.0.0, with: {path: a}, fallback: {uses: std/read_text@1.0.0}}", "type-mismatch", 'as the fallback, std/read_text@1.0.0 must give "lines" as required, but it is not declared', "those outputs"),
    (chunk(more="checks: [{uses: std/glob@1.0.0, with: {pattern: a}}]"), "type-mismatch", 'as a check, std/glob@1.0.0 must give "ok" as required, but it is not declared', "those outputs"),
    (chunk(more="repeat: {until: previous.chunk == outputs.chunks}"), "unknown-output", 'the step has no output "chunk"', '"chunks"'),
    (chunk(more="needs: cut"), "cycle", "steps form a cycle: cut -> cut", "own result"),
    (chunk(more="for_each: [1]") + "\noutputs:\n  n: ${{ steps.cut.outputs.chunks }}", "unknown-field", 'steps.cut.outputs is a list of objects, which has no "chunks"', "map(attribute='chunks')"),
    (chunk(more="for_each: [1]") + "\noutputs:\n  n: ${{ steps.cut.outputs | map(attribute='chunk') | list }}", "unknown-output", 'step "cut" has no output "chunk"', '"chunks"'),
]  # fmt: skip


@pytest.mark.parametrize(("step", "code", "message", "hint"), WRONG, ids=[case[2] for case in WRONG])
def test_one_mistake_is_one_fault(project, step, code, message, hint):
    project.flow(f"inputs: {{path: string}}\nsteps:\n  {READ}\n  {step}\n")
    (fault,) = project.check()
    assert (fault.code, fault.message, fault.line) == (code, message, 4 + step.count("\n"))
    assert hint in fault.hint


def test_all_faults_come_in_one_pass_before_step_one(project):
    flow = project.flow("""
        steps:
          first:
            uses: std/write_text@1.0.0
            with: {path: ran.txt, text: x}
          read:
            uses: std/read_lines@1.0.0
            with: {path: x}
            retries: 3
          count:
            uses: std/glob@1.0.0
            for_each: ${{ steps.read.outputs.line }}
            with: {pattern: x}
          a: {uses: std/glob@9.0.0, needs: c}
          b: {uses: std/glob@1.0.0, with: {pattern: "${{ steps.a.status }}"}}
          c: {uses: std/glob@1.0.0, with: {pattern: x}, needs: [b]}
    """)
    refused = project("run", flow)
    assert (refused.code, refused.out) == (2, "")
    assert (
        'flows/main.yaml:11:15: error[unknown-output] step "read" has no output "line"\n'
        "  11 |     for_each: ${{ steps.read.outputs.line }}\n"
        '  std/read_lines@1.0.0 gives: lines. Did you mean "lines"?\n'
    ) in refused.err
    assert "steps form a cycle: a -> c -> b -> a" in refused.err
    assert project("run", flow, "--json").codes == ["unknown-key", "unknown-output", "unknown-version", "cycle"]
    assert not (project.root / "ran.txt").exists()


def test_two_steps_with_one_id_are_a_fault_with_both_lines(project):
    project.flow(f"steps:\n  {READ}\n  {chunk()}\n  {READ}\n")
    assert project.faults() == [("duplicate-key", '"read" is given twice, on lines 2 and 4')]


def test_a_fault_in_a_long_text_is_on_its_own_line(project):
    project.flow(f"steps:\n  {READ}\noutputs:\n  text: |\n    one\n    two ${{{{ nope }}}}\n")
    assert [(fault.line, fault.column) for fault in project.check()] == [(6, 13)]


@pytest.mark.parametrize(
    ("given", "wanted", "fits"),
    [
        ("{type: [string, null]}", "string", True),
        ("number", "integer", True),
        ("{}", "integer", True),
        ("string", "{enum: [a]}", True),
        ("object", "{type: object, required: [a]}", True),
        ("{type: [string, null]}", "{type: [integer, null]}", False),
        ("{enum: [a, b]}", "{enum: [c]}", False),
        ("{type: integer, maximum: 0}", "{type: integer, minimum: 1}", False),
        ("'string[][]'", "'integer[][]'", False),
        ("{type: object, properties: {a: string}}", "{type: object, properties: {a: boolean}}", False),
        ("{type: object, additionalProperties: false}", "{type: object, required: [a]}", False),
    ],
)
def test_wiring_is_refused_only_if_it_cannot_fit(project, given, wanted, fits):
    project.skill("take", f"inputs: {{x: {wanted}}}", "def main(x): ...")
    project.flow(f"inputs: {{x: {given}}}\nsteps:\n  a: {{uses: demo/take@1.0.0, with: {{x: '${{{{ inputs.x }}}}'}}}}")
    assert [fault.code for fault in project.check()] == ([] if fits else ["type-mismatch"])


def flow_skill(project, *arguments):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    add_flow_skill(project, *arguments)


def test_a_flow_skill_is_held_to_its_outputs(project):
    flow = f"steps:\n  {READ}\noutputs:\n  a: ${{{{ steps.read.outputs.lines }}}}\n  c: 1"
    flow_skill(project, "it", flow, "outputs: {a: string, b: string}")
    assert [fault.code for fault in project.check()] == ["missing-output", "type-mismatch", "unknown-output"]


def test_flows_that_use_each_other_are_a_cycle(project):
    flow_skill(project, "a", "steps: {s: {uses: demo/b@1.0.0}}")
    flow_skill(project, "b", "steps: {s: {uses: demo/a@1.0.0}}")
    assert project.faults() == [("cycle", "flows form a cycle: demo/a@1.0.0 -> demo/b@1.0.0 -> demo/a@1.0.0")]
