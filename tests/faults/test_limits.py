"""Each limit from both sides, through the real command and under a cap on memory and time."""

import json
import os
import socket

import pytest

from kit import add_flow_skill

MB = 2**20
STEP = "steps: {a: {uses: demo/echo@1.0.0, with: {x: 1}}}\n"
STEP_NODES = 11  # With the file's own mapping.
ELSEWHERE = "Keep large data in a file of its own, and pass its path to an input of the type `file`."
long = pytest.mark.long


def refusal(outcome):
    """The place, the cause and the remedy."""
    (fault,) = outcome.json["faults"]
    assert (outcome.code, fault["code"]) == (2, "limit")
    return fault["file"], fault["line"], fault["message"], fault["hint"]


def failure(outcome):
    assert outcome.code == 1
    return tuple(outcome.json["error"][key] for key in ("step", "code", "message"))


def test_a_file_of_8_mb(project, capped):
    text = (STEP + "x-note: ").ljust(8 * MB, "x")
    assert capped("run", project.flow(text)).code == 0
    assert refusal(capped("run", project.flow(text + "x"))) == ("flows/main.yaml", None, "the file is over 8 MB", ELSEWHERE)  # fmt: skip


@pytest.mark.parametrize("name", ["skillpin.yaml", "flows/main.yaml", "skill_packs/demo/pack.yaml", "in.yaml"])
def test_a_file_far_past_the_limit_is_not_read_whole(project, capped, name):
    flow, inputs = project.flow(STEP), project.write("in.yaml", "{}")
    os.truncate(project.write(name, "name: demo\n"), 4000 * MB)
    faults = capped("run", flow, "--inputs", inputs).json["faults"]
    assert [fault["file"] in (name, "skill_packs/demo") for fault in faults if fault["code"] == "limit"] == [True]


def test_64_levels(project, capped):
    def nested(levels):
        return project.flow(f"{STEP}outputs:\n  x: {'[' * (levels - 2)}{']' * (levels - 2)}")

    assert json.dumps(capped("run", nested(64)).json["outputs"]["x"]) == "[" * 62 + "]" * 62
    for levels in (65, 1_000_000):
        assert refusal(capped("run", nested(levels))) == ("flows/main.yaml", 3, "the file nests more than 64 levels", "Flatten it.")  # fmt: skip


@pytest.mark.parametrize("row", [999, pytest.param(0, marks=long)], ids=["aliased", "written out"])
def test_a_million_nodes(project, capped, row):
    def of(nodes):
        repeats, rest = divmod(nodes - STEP_NODES - 2, row + 1) if row else (0, nodes - STEP_NODES - 2)
        parts = [f"&a [{','.join('1' * row)}]", *["*a"] * (repeats - 1)] if row else []
        return project.flow(f"{STEP}x-data: [{','.join([*parts, *'1' * rest])}]")

    assert capped("run", of(1_000_000)).code == 0
    cause = "the file has more than 1,000,000 nodes, counting what its aliases repeat"
    assert refusal(capped("run", of(1_000_001))) == ("flows/main.yaml", 2, cause, ELSEWHERE)


BOMBS = {
    "lists": "x-0: &l0 x\n" + "".join(f"x-{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]\n" for n in range(1, 30)),
    "merges": "x-0: &l0 {a: 1}\n" + "".join(f"x-{n}: &l{n} {{<<: [{', '.join([f'*l{n - 1}'] * 10)}]}}\n" for n in range(1, 30)),
    "text": f"x-0: &a {'x' * 500_000}\nx-1: [{','.join(['*a'] * 1000)}]\n",
}  # fmt: skip


@pytest.mark.parametrize(
    ("name", "bomb"),
    [("flows/main.yaml", "lists"), ("skillpin.yaml", "merges"), ("skill_packs/demo/pack.yaml", "text"), ("skill_packs/demo/echo/skill.yaml", "lists"), ("in.yaml", "merges")],
)  # fmt: skip
def test_an_alias_bomb_in_any_file(project, capped, name, bomb):
    flow, inputs = project.flow(STEP), project.write("in.yaml", "")
    project.write("skillpin.yaml", "")
    project.write(name, f"{project.read(name)}\n{BOMBS[bomb]}")
    outcome = capped("run", flow, "--inputs", inputs.name)
    assert outcome.code == 2
    assert [fault["file"] for fault in outcome.json["faults"] if "1,000,000 nodes" in fault["message"]] == [name]


def pack_files(project):
    return [path for path in (project.root / "skill_packs/demo").rglob("*") if path.is_file()]


OVER_PACK = "skill_packs/demo", None, "the pack is over 256 MB or 20,000 files", "Move large data and virtual environments out of the folder of pack.yaml."  # fmt: skip


def pack_refusal(outcome):
    (fault,) = (fault for fault in outcome.json["faults"] if fault["code"] == "limit")
    return fault["file"], fault["line"], fault["message"], fault["hint"]


@pytest.mark.parametrize("over", [1, pytest.param(0, marks=long)])
def test_a_pack_of_256_mb(project, capped, over):
    size = 256 * MB - sum(path.stat().st_size for path in pack_files(project)) + over
    os.truncate(project.write("skill_packs/demo/data.bin", b""), size)
    outcome = capped("run", "demo/echo", "-i", "x=1", mb=200 if over else 900)
    assert pack_refusal(outcome) == OVER_PACK if over else outcome.code == 0


@long
def test_a_pack_of_20_000_files(project, capped):
    for number in range(20_000 - len(pack_files(project))):
        project.write(f"skill_packs/demo/data/{number}", b"x")
    assert capped("run", "demo/echo", "-i", "x=1", seconds=60).code == 0
    project.write("skill_packs/demo/more", b"x")
    assert pack_refusal(capped("run", "demo/echo", "-i", "x=1")) == OVER_PACK


@pytest.mark.parametrize("over", [1, pytest.param(0, marks=long)])
def test_a_result_of_256_mb(project, capped, over):
    length = 256 * MB - len('{"text":""}') + over
    project.skill("huge", "outputs: {text: string}", f"def main(): return 'x' * {length}")
    flow = project.flow("steps: {a: {uses: demo/huge@1.0.0}}\noutputs: {n: '${{ steps.a.outputs.text | length }}'}")
    outcome = capped("run", flow, mb=2500)
    if over:
        assert failure(outcome) == (
            "a",
            "limit",
            "the result of demo/huge@1.0.0 is over 256 MB. Return it as a `file`.",
        )
    else:
        assert outcome.json["outputs"] == {"n": length}


@pytest.mark.parametrize("over", [1, pytest.param(0, marks=long)])
def test_a_loop_of_a_million_items(project, capped, over):
    project.write("skillpin.yaml", "durability: normal")
    project.skill("many", "outputs: {xs: array}", f"def main(): return [1] * {1_000_000 + over}")
    flow = project.flow("""
        steps:
          many: {uses: demo/many@1.0.0}
          each: {uses: demo/echo@1.0.0, for_each: "${{ steps.many.outputs.xs }}", with: {x: "${{ item }}"}}
        outputs: {n: "${{ steps.each.outputs | sum(attribute='x') }}"}
    """)
    if over:
        cause = "the loop has 1,000,001 items, and the most is 1,000,000. Pass them in batches."
        assert failure(outcome := capped("run", flow)) == ("each", "limit", cause)
        assert "items" not in capped("runs", outcome.json["id"]).json["steps"]["each"]
    else:
        assert capped("run", flow, mb=2000, seconds=300).json["outputs"] == {"n": 1_000_000}


def test_16_levels_of_flows(project, capped):
    add_flow_skill(project, "f1", STEP)
    for level in range(2, 18):
        add_flow_skill(project, f"f{level}", f"steps: {{s: {{uses: demo/f{level - 1}@1.0.0}}}}")
    assert capped("run", "demo/f16").code == 0
    assert refusal(capped("run", "demo/f17"))[2:] == ("flows are nested more than 16 levels deep", "Flatten some of them.")  # fmt: skip


def test_16_levels_of_calls(project, capped):
    code = "import skillpin\nasync def main(n, ctx: skillpin.Context):\n    if n: await ctx.call('demo/it', {'n': n - 1})"  # fmt: skip
    project.skill("it", "requires: demo/it@1.0.0\ninputs: {n: integer}", code)
    assert capped("run", "demo/it", "-i", "n=16").code == 0
    cause = "calls are nested more than 16 levels deep. Use a loop, or end the recursion."
    assert failure(capped("run", "demo/it", "-i", "n=17"))[1:] == ("limit", cause)


def test_200_levels_of_data_also_read_back_from_the_journal(project, capped):
    def run(levels):  # Beside a long text, so that the journal takes the value apart.
        nested = "[" * (levels - 2) + "1" + "]" * (levels - 2)
        return capped("run", "demo/echo", "-i", f'x={{"long": "{"x" * 5000}", "deep": {nested}}}')

    done = run(200)
    assert capped("runs", done.json["id"]).json["steps"]["echo"]["inputs"] == done.json["outputs"]
    for levels in (201, 400):
        (fault,) = run(levels).json["faults"]
        assert fault["message"].endswith("nests more than 200 levels deep. Flatten it.")


@pytest.mark.parametrize(
    "flow",
    [STEP + "name: a\n" * 400_000, "steps:\n" + "".join(f"  step{n}: {{uses: demo/echo@1.0.0, needs: stp{n}}}\n" for n in range(3000))],
    ids=["duplicate keys", "unknown steps"],
)  # fmt: skip
def test_errors_without_end(project, capped, flow):
    faults = capped("check", project.flow(flow)).json["faults"]
    last = [(fault["message"], fault["hint"]) for fault in faults if fault["code"] == "limit"]
    assert (len(faults), last) == (1001, [("there are over 1,000 errors, so the rest was not checked", "Mend these first.")])  # fmt: skip


@pytest.fixture
def address():
    """A URL on loopback, to which nothing may connect."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_ref_reaches_no_file_and_no_url(project, capped, address):
    file = project.write("schema.json", '{"const": "from the file"}')
    targets = [address, file.as_uri(), str(file), "schema.json", f"{address}#/a"]
    fields = {f"f{number}": {"items": {"$ref": target}} for number, target in enumerate(targets)}
    project.write("skill_packs/typed/pack.yaml", json.dumps({"name": "typed", "version": "1.0.0", "types": fields}, indent=1))  # fmt: skip
    project.skill("it", f"inputs: {json.dumps(fields)}", "def main(**inputs): ...")
    project.flow(f"{STEP}inputs: {json.dumps(fields)}")
    project.flow(f"{STEP}inputs: {{x: {{$schema: '{address}', $id: '{address}', $dynamicRef: '{address}'}}}}", "other")
    outcome = capped("check")
    refused = [fault["file"] for fault in outcome.json["faults"] if "a $ref may only point inside" in fault["message"]]
    assert refused == [name for name in ("flows/main.yaml", "skill_packs/demo/it/skill.yaml", "skill_packs/typed/pack.yaml") for _ in targets]  # fmt: skip
    assert "from the file" not in outcome.out


def test_a_ref_in_a_questions_schema_or_in_the_lock_reaches_no_url(project, capped, address):
    project.skill("it", "", f"import skillpin\nasync def main(ctx: skillpin.Context): await ctx.ask('?', {{'$ref': '{address}'}})")  # fmt: skip
    assert capped("run", "demo/it").json["status"] == "failed"
    flow = project.flow(STEP)
    capped("lock")
    lock = json.loads(project.read("skillpin.lock"))
    lock["pins"]["demo/echo@1.0.0"]["contract"]["inputs"]["properties"]["x"] = {"$ref": address}
    project.write("skillpin.lock", json.dumps(lock))
    (fault,) = capped("run", flow).json["faults"]
    assert fault["message"] == "the lock is damaged: the contract of demo/echo@1.0.0 is not a valid schema"


def test_no_path_leaves_a_pack(project, capped):
    outside = project.write("outside.py", "open('ran', 'w')\ndef main(): ...")
    paths = ["../../../outside.py", str(outside), "..\\..\\..\\outside.py", "a/../../../../outside.py"]
    kinds = [f"{key}: '{path}{end}'" for key, end in [("python", ":main"), ("flow", ""), ("prompt", "")] for path in paths]  # fmt: skip
    for number, kind in enumerate(kinds):
        project.write(f"skill_packs/demo/s{number}/skill.yaml", f"name: s{number}\nversion: 1.0.0\n{kind}\noutputs: {{text: string}}")  # fmt: skip
    faults = capped("check").json["faults"]
    assert [(fault["code"], fault["line"]) for fault in faults] == [("outside-pack", 3)] * len(kinds)
    assert not (project.root / "ran").exists()


MILLION = "'xxxxxxxxxx'" + " | replace('x', 'xxxxxxxxxx')" * 5
TOO_LARGE = "the value would be over 256 MB. Pass a file's path."
TOO_MUCH = "it makes too much data. Do that work in a skill."
BLOWING_UP = {
    "list": ("${{ [" + "inputs.x, " * 900 + "] }}", TOO_LARGE),
    "tojson": ("${{ [" + "inputs.x, " * 900 + "] | tojson | length }}", TOO_LARGE),
    "text": ("${{ inputs.x }}" * 1000, TOO_LARGE),
    "nested": (["${{ inputs.x }}"] * 1000, TOO_LARGE),
    "plus": ("${{ " + " + ".join(["inputs.x"] * 100) + " }}", TOO_MUCH),
    "slices": ("${{ [" + "inputs.x[1:], " * 600 + "] | length }}", TOO_MUCH),
    "map": ("${{ " + f"{MILLION} | list | map('replace', 'x', inputs.x) | length" + " }}", TOO_MUCH),
    "characters": ("${{ inputs.x | sort | length }}", "it would take text apart into over 16,000,000 pieces. Do that work in a skill."),
    "search": ("${{ " + f"{MILLION} | list | select('in', inputs.x) | length" + " }}", "it goes over its data too many times. Do that work in a skill."),
    "power": ("${{ 9 ** (9 ** 9) }}", "the number would be over 4,096 bits"),
    "levels": ("${{ [[[inputs.deep]]] }}", "the value nests more than 200 levels deep. Flatten it."),
}  # fmt: skip


@pytest.mark.parametrize(("template", "cause"), BLOWING_UP.values(), ids=BLOWING_UP)
def test_an_expression_that_would_blow_up(project, capped, template, cause):
    project.write("skillpin.yaml", "durability: normal")
    project.write("in.json", f'{{"x": "{"x" * 17_000_000}", "deep": {"[" * 199}{"]" * 199}}}')
    flow = project.flow(f"inputs: {{x: {{}}, deep: {{}}}}\nsteps: {{a: {{uses: demo/echo@1.0.0, with: {{x: {json.dumps(template)}}}}}}}")  # fmt: skip
    step, code, message = failure(capped("run", flow, "--inputs", "in.json", mb=1300))
    assert (step, code, message[-len(cause) :]) == ("a", "expression", cause)


def test_lists_are_joined_in_linear_time(project, capped):
    source = MILLION.rpartition(" |")[0] + " | replace('x', 'xx') | list | map('list') | sum(start=[]) | length"
    flow = project.flow(f'{STEP}outputs: {{n: "${{{{ {source} }}}}"}}')
    assert capped("run", flow).json["outputs"] == {"n": 200_000}


def test_an_expression_of_10_000_characters(project, capped):
    def of(length):
        return project.flow(f"{STEP}outputs:\n  n: ${{{{ '{'x' * (length - 11)}' | length }}}}")

    assert capped("run", of(10_000)).json["outputs"] == {"n": 9989}
    (fault,) = capped("run", of(10_001)).json["faults"]
    assert (fault["line"], fault["message"][-28:], fault["hint"]) == (3, "it is over 10,000 characters", "Move that logic into a skill.")  # fmt: skip


def test_no_expression_reaches_python(project, capped):
    sources = ["item.__class__", "item['__cl' ~ 'ass__']", "item.format", "item.items", "[item] | map(attribute='__class__.__base__') | first", "(item | default(0)).__init__.__globals__", "item.nope.__class__", "item.nope._undefined_obj"]  # fmt: skip
    given = [f"${{{{ ({source}) | default('nothing') }}}}" for source in sources]
    flow = project.flow(f"inputs: {{xs: array}}\nsteps: {{a: {{uses: demo/echo@1.0.0, for_each: '${{{{ inputs.xs }}}}', with: {{x: {json.dumps(given)}}}}}}}\noutputs: {{all: '${{{{ steps.a.outputs }}}}'}}")  # fmt: skip
    assert capped("run", flow, "-i", 'xs=["a", {}, [], 1]').json["outputs"]["all"] == [{"x": ["nothing"] * len(sources)}] * 4  # fmt: skip
    calls = ["run.id.upper()", "run | attr('items')", "'{0.__class__}' | format(run)", "cycler", "self", "lipsum.__globals__"]  # fmt: skip
    flow = project.flow(STEP + "outputs:\n" + "".join(f'  o{n}: "${{{{ {each} }}}}"\n' for n, each in enumerate(calls)))
    assert [fault["line"] for fault in capped("run", flow).json["faults"]] == [3, 4, 5, 6, 7, 8]
