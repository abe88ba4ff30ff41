"""The command `eval`."""

import json

import pytest

from skillpin_plugins.sdk.scores import is_beyond_chance, wilson_interval

NUMBER = "inputs: {n: integer}\noutputs: {n: integer}\n"


def write_cases(project, *cases):
    project.write("cases.jsonl", "".join(json.dumps(case) + "\n" for case in cases))
    return "--data", "cases.jsonl"


def doubled(n, **more):
    return {"with": {"n": n}, "outputs": {"n": 2 * n}, **more}


def test_two_versions_are_scored_and_a_repeat_does_not_narrow_the_interval(project):
    project.skill("twice", NUMBER + "effects: none", "def main(n: int) -> int: return 2 * n if n else 1")
    project.skill(
        "twice", NUMBER + "effects: none", "def main(n: int) -> int: return n * n", version="2.0.0", folder="v2"
    )
    data = write_cases(project, doubled(0), doubled(1, name="one"), doubled(2), doubled(3))
    arguments = ("eval", "demo/twice@1.0.0", "demo/twice@2.0.0", *data)

    outcome = project(*arguments, "--repeat", 5, "--min", "50%", "--json")
    old, new = outcome.json["targets"]
    assert outcome.code == 0
    assert (old["target"], old["passed"], old["failed"], old["score"]) == ("demo/twice@1.0.0", 15, 5, 0.75)
    assert old["interval"] == [0.3006, 0.9544]
    assert (new["score"], new["tokens"], new["cost"]) == (0.5, {"input": 0, "output": 0}, None)
    regressions = [(case["name"], case["problems"]) for case in outcome.json["regressions"]]
    assert regressions == [("one", ["n: expected 2, got 1"]), ("line 4", ["n: expected 6, got 9"])]

    outcome = project(*arguments, "--min", "0.6")
    assert outcome.code == 1
    assert "cases.jsonl:2: one fails on demo/twice@2.0.0" in outcome.out
    assert "better in 1 case and worse in 2: too few to say" in outcome.out
    assert outcome.out.endswith("Below --min 0.6: demo/twice@2.0.0\n")


def test_a_write_needs_a_mock_or_leave_and_none_slips_through(project):
    project.skill("save", NUMBER, "def main(n: int) -> int:\n    open('log', 'a').write(f'{n}\\n')\n    return n")
    step = "{uses: demo/save@1.0.0, if: inputs.n > 0, with: {n: '${{ inputs.n }}'}, fallback: {outputs: {n: 0}}}"
    flow = project.flow(f"inputs: {{n: integer}}\nsteps: {{save: {step}}}")
    cases = [{"with": {"n": n}, "outputs": {}} for n in (0, 1, 2)]

    refused = project("eval", flow, *write_cases(project, *cases), "--json")
    assert (refused.code, refused.codes) == (2, ["unmocked-write"])
    assert "--allow-writes" in refused.json["faults"][0]["hint"]

    cases[1]["mock"] = {"save": {"outputs": {"n": 1}}}
    guarded = project("eval", flow, *write_cases(project, *cases), "--json")
    (failure,) = guarded.json["failures"]
    assert (failure["line"], guarded.codes) == (3, ["eval-errors"])
    assert "so it was not run" in failure["problems"][0]
    assert project.lines() == []

    assert project("eval", flow, "--data", "cases.jsonl", "--allow-writes", "--min", 1).code == 0
    assert project.lines() == ["2"]


def add_prompt(project, name, contract, text):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write(f"skill_packs/demo/{name}/skill.yaml", f"name: {name}\nversion: 1.0.0\nprompt: p.md\n{contract}")
    project.write(f"skill_packs/demo/{name}/p.md", text)


def test_models_are_compared_and_only_the_judge_sees_what_is_expected(project, model):
    entries = [
        f"  {name}: {{model: {name}, base_url: '{model.url}', price: {{input: 1, output: 10}}}}"
        for name in ("weak", "strong", "fair")
    ]
    project.write("skillpin.yaml", "\n".join(["models:", *entries]))
    examples = "examples: [{with: {land: France}, outputs: {city: Paris}}]"
    add_prompt(
        project, "capital", f"inputs: {{land: string}}\noutputs: {{city: string}}\n{examples}", "{{ inputs.land }}"
    )
    contract = "model: fair\ninputs: {outputs: object, expected: object}\noutputs: {ok: boolean, message: string}"
    add_prompt(project, "same", contract, "{{ inputs.expected.city }}/{{ inputs.outputs.city }}")

    def script(request):
        if request["model"] == "fair":
            expected, given = request["messages"][1]["content"].split("/")
            return {"ok": expected in given, "message": "Another city."}
        assert "Paris" not in json.dumps(request)
        return "It is Paris." if request["model"] == "strong" else "Lyon"

    model.script = script
    data = write_cases(project, {"with": {"land": "france"}, "outputs": {"city": "Paris"}})
    models = ("--model", "strong", "--model", "weak")
    outcome = project("eval", "demo/capital", *data, *models, "--judge", "demo/same", "--json").json
    strong, weak = outcome["targets"]
    assert (strong["target"], strong["score"], weak["score"]) == ("demo/capital@1.0.0 on strong", 1, 0)
    assert (weak["tokens"], weak["cost"], weak["judge"]["cost"]) == ({"input": 100, "output": 10}, 0.0002, 0.0002)
    assert outcome["regressions"][0]["problems"] == ["Another city."]

    unconfigured = project("eval", "demo/capital", *data, "--json")
    assert (unconfigured.code, unconfigured.codes) == (2, ["no-model"])
    assert project("eval", "demo/capital", *data, "--judge", "demo/capital", "--json").codes == ["bad-judge"]


def test_cases_run_side_by_side(project):
    code = """
import asyncio
waiting = []
async def main(n: int) -> int:
    waiting.append(n)
    while len(waiting) < 4:
        await asyncio.sleep(0.01)
    return 2 * n
"""
    project.skill("twice", NUMBER + "effects: none\ntimeout: 10s", code)
    assert project("eval", "demo/twice", *write_cases(project, *map(doubled, range(4))), "--min", 1).code == 0


@pytest.mark.parametrize(
    ("passed", "cases", "interval"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))]
)
def test_the_interval_is_that_in_newcombes_table_of_1998(passed, cases, interval):
    assert wilson_interval(passed / cases, cases) == pytest.approx(interval, abs=1e-4)


@pytest.mark.parametrize(
    ("better", "worse", "expected"), [(0, 0, False), (5, 0, False), (0, 6, True), (8, 2, False), (9, 1, True)]
)
def test_the_sign_test(better, worse, expected):
    assert is_beyond_chance(better, worse) == expected


def test_what_replay_saves_is_a_data_set_whose_writes_are_mocked(project):
    code = "def main(n: int) -> int:\n    open('log', 'a').write(f'{n}\\n')\n    return 2 * n"
    project.skill("save", NUMBER + "effects: writes", code)
    text = """
        inputs: {numbers: "integer[]"}
        steps:
          each: {uses: demo/save@1.0.0, for_each: "${{ inputs.numbers }}", with: {n: "${{ item }}"}, approve: "Save?"}
        outputs: {total: "${{ steps.each.outputs | map(attribute='n') | sum }}"}
        """
    flow = project.flow(text)
    for numbers in ([1], [2, 3]):
        project.do("answer", project.run(flow, numbers=numbers).id, True)
    assert project("replay", flow, "--save", "saved.jsonl").code == 0
    changed = project.flow(text.replace("| sum", "| max"), "changed")
    outcome = project("eval", flow, changed, "--data", "saved.jsonl", "--json").json
    assert [target["score"] for target in outcome["targets"]] == [1, 0.5]
    assert outcome["regressions"][0]["problems"] == ["total: expected 10, got 6"]
    assert sorted(project.lines()) == ["1", "2", "3"]
