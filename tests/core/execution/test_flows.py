"""What flows do."""

import pytest

from kit import statuses

ECHO = "inputs: {x: {}}\noutputs: {x: {}}", "def main(x): return {'x': x}"
INVERT = (
    "inputs: {x: number}\noutputs: {y: number}",
    "import time\ndef main(x: float) -> float:\n    time.sleep(0.02 if x == 1 else 0)\n    return 1 / x",
)


@pytest.fixture(autouse=True)
def skills(project):
    project.skill("echo", *ECHO)
    project.skill("invert", *INVERT)


def test_words_that_yaml_1_1_would_convert_stay_strings(project):
    project.skill(
        "all",
        "inputs: {on: {}, country: {}, at: {}, since: {}}\noutputs: {all: {}}",
        "def main(**k): return [*k.values()]",
    )
    flow = project.flow("""
        steps:
          a:
            uses: demo/all@1.0.0
            with: {on: x, country: NO, at: 12:30, since: 2026-12-25}
    """)
    assert project.run(flow).steps["a"]["outputs"] == {"all": ["x", "NO", "12:30", "2026-12-25"]}


def test_a_skill_that_changes_its_input_changes_nothing_for_another_step(project):
    code = "def main(tags, tag):\n    tags.append(tag)\n    return tags"
    project.skill("add", "inputs: {tags: 'string[]', tag: string}\noutputs: {tags: 'string[]'}", code)
    flow = project.flow("""
        x-defaults: &defaults {tags: [a], tag: b}
        steps:
          one:
            uses: demo/add@1.0.0
            with: {<<: *defaults, tag: c}
          two: {uses: demo/add@1.0.0, with: {<<: *defaults}, needs: one}
          three: {uses: demo/add@1.0.0, with: {tags: "${{ steps.two.outputs.tags }}", tag: d}}
        outputs: {one: "${{ steps.one.outputs.tags }}", two: "${{ steps.two.outputs.tags }}"}
    """)
    assert project.run(flow).outputs == {"one": ["a", "c"], "two": ["a", "b"]}


def test_a_step_starts_when_its_own_steps_have_ended_whatever_else_runs(project):
    project.skill("wait", "", "import os, time\ndef main():\n    while not os.path.exists('go'): time.sleep(0.001)")
    flow = project.flow("""
        steps:
          release: {uses: std/write_text@1.0.0, with: {path: go, text: "${{ steps.first.outputs.x }}"}}
          waits: {uses: demo/wait@1.0.0}
          first: {uses: demo/echo@1.0.0, with: {x: a}}
    """)
    assert project("run", flow).code == 0


def test_branches_skip_and_join(project):
    flow = project.flow("""
        inputs: {big: boolean}
        steps:
          big: {uses: demo/echo@1.0.0, if: inputs.big, with: {x: {n: 9}}}
          small: {uses: demo/echo@1.0.0, if: "${{ not inputs.big }}", with: {x: 0}}
          after: {uses: demo/echo@1.0.0, with: {x: "${{ steps.big.outputs.x.n }}"}}
          ordered: {uses: demo/echo@1.0.0, needs: big, with: {x: "${{ steps.big.status }}"}}
        outputs:
          joined: ${{ steps.small.outputs.x | default(steps.after.outputs.x) }}
          both: ["${{ steps.after.outputs.x }}", "${{ steps.ordered.outputs.x }}"]
    """)
    run = project.run(flow, big=False)
    assert statuses(run) == {"big": "skipped", "small": "succeeded", "after": "skipped", "ordered": "succeeded"}
    assert run.outputs == {"joined": 0, "both": [None, "skipped"]}
    assert project.run(flow, big=True).outputs == {"joined": 9, "both": [9, "succeeded"]}


def test_an_omitted_optional_input_stays_omitted(project):
    project.skill("opt", "inputs: {x: {type: integer, default: 7}}\noutputs: {x: integer}", "def main(x=7): return x")
    flow = project.flow("""
        inputs: {x: {type: integer, optional: true}}
        steps:
          a: {uses: demo/opt@1.0.0, with: {x: "${{ inputs.x }}"}}
        outputs: {used: "${{ steps.a.outputs.x }}", given: "${{ inputs.x }}"}
    """)
    assert project.run(flow).outputs == {"used": 7, "given": None}


def test_after_a_failure_steps_under_way_finish_and_none_starts(project):
    flow = project.flow("""
        steps:
          slow: {uses: demo/invert@1.0.0, with: {x: 1}}
          bad: {uses: demo/invert@1.0.0, with: {x: 0}}
          later: {uses: demo/echo@1.0.0, with: {x: 1}, needs: [slow, bad]}
    """)
    run = project.run(flow)
    assert statuses(run) == {"slow": "succeeded", "bad": "failed", "later": "pending"}
    assert (run.status, run.outputs, run.error["step"], run.error["code"]) == ("failed", None, "bad", "exception")


def test_a_skills_exception_shows_its_own_frames_and_none_of_ours(project):
    failed = project("run", "demo/invert", "-i", "x=0")
    assert (failed.code, failed.out) == (1, "")
    assert [line.strip() for line in failed.err.splitlines() if "File" in line] == [
        f'File "{project.root}/skill_packs/demo/invert/code.py", line 4, in main'
    ]


def test_a_failure_can_be_tolerated(project):
    flow = project.flow("""
        steps:
          bad: {uses: std/fail@1.0.0, with: {message: no stock, code: EMPTY}, on_failure: continue}
          next: {uses: demo/echo@1.0.0, with: {x: "${{ steps.bad.error.code }}"}}
        outputs: {code: "${{ steps.next.outputs.x }}"}
    """)
    run = project.run(flow)
    assert (run.status, run.outputs, statuses(run)["bad"]) == ("succeeded", {"code": "EMPTY"}, "failed")
    assert run.warnings == [
        {"step": "bad", "code": "step-failed", "message": "failed, and the run went on without it: [EMPTY] no stock"}
    ]


def loop(project, more=""):
    return project.flow(f"""
        inputs: {{xs: array}}
        steps:
          each:
            uses: demo/invert@1.0.0
            for_each: ${{{{ inputs.xs }}}}
            with: {{x: "${{{{ item }}}}"}}
            {more}
        outputs:
          ys: ${{{{ steps.each.outputs | map(attribute='y') }}}}
          failures: ${{{{ steps.each.failures }}}}
    """)


def test_a_loop_keeps_the_order_of_its_items_and_journals_each(project):
    run = project.run(loop(project), xs=[1, 2, 4])
    assert run.outputs == {"ys": [1, 0.5, 0.25], "failures": []}
    assert [(item["index"], item["inputs"], item["outputs"]) for item in run.steps["each"]["items"]][1] == (
        1,
        {"x": 2},
        {"y": 0.5},
    )
    assert project.run(loop(project), xs=[]).outputs["ys"] == []


def test_min_success_is_a_share_of_the_items(project):
    flow = loop(project, "min_success: 0.95")
    run = project.run(flow, xs=[2] * 19 + ["a"])
    message = 'demo/invert@1.0.0: input "x": expected a number, got a string: "a"'
    assert (statuses(run), len(run.outputs["ys"])) == ({"each": "degraded"}, 19)
    assert run.outputs["failures"] == [
        {"index": 19, "item": "a", "error": {"code": "bad-input", "message": message, "data": None}}
    ]
    assert project.run(flow, xs=[2] * 18 + ["a"]).error["message"] == f"1 of 19 items failed; item 18: {message}"


def test_a_condition_on_the_item_picks_items_and_any_other_skips_the_step(project):
    assert project.run(loop(project, "if: item != 0 and index < 2"), xs=[0, 2, 4]).outputs == {
        "ys": [0.5],
        "failures": [],
    }
    assert statuses(project.run(loop(project, "if: inputs.xs | length > 5"), xs=[2])) == {"each": "skipped"}


GAUGE = """
import asyncio
now, seen = [], {}
async def main(peak: int, turn: str) -> int:
    now.append(1)
    seen[turn] = max(seen.get(turn, 0), len(now))
    while seen[turn] < peak:
        await asyncio.sleep(0.002)
    await asyncio.sleep(0.01)
    now.pop()
    return seen[turn]
"""


@pytest.mark.parametrize(("setting", "peak"), [("", 16), ("concurrency: 3", 3)])
def test_concurrency_bounds_steps_and_items(project, setting, peak):
    project.skill("gauge", "inputs: {peak: integer, turn: string}\noutputs: {n: integer}\ntimeout: 30s", GAUGE)
    use = f"uses: demo/gauge@1.0.0, with: {{peak: {peak}, turn: '${{{{ run.id }}}}'}}"
    steps = "".join(f"  s{n}: {{{use}}}\n" for n in range(40))
    run = project.run(project.flow(f"{setting}\nsteps:\n{steps}"))
    assert max(step["outputs"]["n"] for step in run.steps.values()) == peak
    run = project.run(project.flow(f"steps:\n  a: {{{use}, for_each: {[0] * 40}, {setting}}}"))
    assert max(item["n"] for item in run.steps["a"]["outputs"]) == peak


def test_checks_fail_or_warn(project):
    checks = """
        checks:
          - {that: outputs.x >= 0, message: "Expected a count, got ${{ outputs.x }}."}
          - {that: outputs.x < 100, severity: warn}
    """
    project.skill("count", "        inputs: {x: {}}\n        outputs: {x: {}}" + checks, ECHO[1])
    flow = project.flow("""
        inputs: {n: integer}
        steps:
          a: {uses: demo/count@1.0.0, with: {x: "${{ inputs.n }}"}, checks: [{that: inputs.x + inputs.n != 2}]}
    """)
    assert project.run(flow, n=-1).error["message"] == "Expected a count, got -1."
    assert project.run(flow, n=1).error["message"] == "`inputs.x + inputs.n != 2` does not hold"
    run = project.run(flow, n=100)
    assert (run.status, [warning["message"] for warning in run.warnings]) == (
        "succeeded",
        ["`outputs.x < 100` does not hold"],
    )


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("{'rows': [object()]}", "the result of demo/it@1.0.0 is not JSON: rows[0] is a Python object, which JSON cannot hold"),
        ("{'rows': [1, float('nan')]}", "the result of demo/it@1.0.0 is not JSON: rows[1] is NaN, which JSON cannot hold"),
        ("{'rows': [M(x=float('inf'))]}", "the result of demo/it@1.0.0 is not JSON: rows[0].x is Infinity, which JSON cannot hold"),
        ("{'rows': 'x'}", 'demo/it@1.0.0: output "rows": expected a list, got a string: "x"'),
        ("{'row': []}", 'demo/it@1.0.0: output "rows" is required, but missing (it gave the undeclared row)'),
    ],
)  # fmt: skip
def test_a_bad_result_names_the_step_the_field_and_what_came(project, result, message):
    code = f"import pydantic\nclass M(pydantic.BaseModel):\n    x: float\ndef main(): return {result}"
    project.skill("it", "outputs: {rows: array}", code)
    assert project.run("demo/it").error == {"code": "bad-output", "message": message, "data": None, "step": "it"}


@pytest.mark.parametrize("statement", ["sys.exit(0)", "raise asyncio.CancelledError", "raise StopIteration"])
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_no_exception_of_a_skill_passes_for_success_or_stops_the_process(project, kind, statement):
    project.skill("it", "", f"import asyncio, sys\n{kind} main(): {statement}")
    run = project.run("demo/it")
    assert (run.status, run.error["code"]) == ("failed", "exception")


def test_flow_skills_compose_and_their_steps_are_journaled(project):
    project.write("skill_packs/demo/twice/skill.yaml", "name: twice\nversion: 1.0.0\nflow: flow.yaml\n" + INVERT[0])
    project.write(
        "skill_packs/demo/twice/flow.yaml",
        """
        steps:
          a: {uses: demo/invert@1.0.0, with: {x: "${{ inputs.x }}"}}
          b: {uses: demo/invert@1.0.0, with: {x: "${{ steps.a.outputs.y }}"}}
        outputs: {y: "${{ steps.b.outputs.y }}"}
        """,
    )
    flow = project.flow("steps: {s: {uses: demo/twice@1.0.0, for_each: [4, 8], with: {x: '${{ item }}'}}}")
    step = project.run(flow).steps["s"]
    assert step["outputs"] == [{"y": 4}, {"y": 8}]
    assert step["items"][1]["steps"]["a"]["outputs"] == {"y": 0.125}
    assert project.run("demo/twice", x=0).error["step"] == "twice.a"


def test_versions_of_a_skill_live_side_by_side(project):
    for version in ("1.0.0", "2.0.0", "10.0.0", "11.0.0-rc.1"):
        project.skill(
            "v",
            "outputs: {v: string}",
            f"def main(): return '{version}'",
            version=version,
            folder=f"v{version[:2]}".strip("."),
        )
    run = project.run(project.flow("steps: {a: {uses: demo/v@1.0.0}, b: {uses: demo/v@2.0.0}}"))
    assert [step["outputs"]["v"] for step in run.steps.values()] == ["1.0.0", "2.0.0"]
    assert project.run("demo/v").outputs == {"v": "10.0.0"}
