"""Retries, timeouts, fallbacks, breakers, repeats, checks by skills, `always`, and process isolation."""

import asyncio
import os
import time

import pytest

import skillpin
from kit import add_flow_skill, add_work, statuses, work

QUICK = "retry: {attempts: 3, backoff: 1ms}"


@pytest.fixture(autouse=True)
def skills(project):
    add_work(project)


def run(project, *steps, head=""):
    return project.run(project.flow(f"{head}\nsteps:\n{''.join(steps)}"))


def test_waits_double_up_to_their_bound_and_each_attempt_is_on_the_timeline(project):
    done = run(project, work("a", "retry: {attempts: 5, backoff: 10ms, max_backoff: 30ms}", fails=4))
    step = done.steps["a"]
    assert step["outputs"] == {"name": "a", "attempt": 5, "key": f"{done.id}/a", "feedback": "a is down"}
    first, second, *rest = [each["wait"] for each in step["timeline"]]
    assert (0.01 <= first < 0.012, 0.02 <= second < 0.024, rest) == (True, True, [0.03, 0.03, None])
    assert [each["error"] and each["error"]["data"] for each in step["timeline"]] == [
        *({"attempt": n} for n in (1, 2, 3, 4)),
        None,
    ]
    assert "attempt 3  failed     demo/work@1.0.0" in project("runs", done.id).out
    assert "[DOWN] a is down; then waited 30 ms" in project("runs", done.id).out


@pytest.mark.parametrize(
    ("retry", "attempts"), [("", 1), (QUICK, 3), ("retry: {on: [DOWN], backoff: 0}", 3), ("retry: {on: [BUSY]}", 1)]
)
def test_attempts_count_in_all(project, retry, attempts):
    done = run(project, work("a", retry, fails=9))
    assert (done.steps["a"]["attempts"], len(project.lines())) == (attempts, attempts)
    assert done.error == {"code": "DOWN", "message": "a is down", "data": {"attempt": attempts}, "step": "a"}


def test_a_steps_own_retry_replaces_the_skills(project):
    add_work(project, QUICK)
    assert statuses(run(project, work("a", fails=2), work("b", "retry: 1, needs: a", fails=1))) == {
        "a": "succeeded",
        "b": "failed",
    }


@pytest.mark.parametrize(
    ("code", "given", "error"),
    [("return {'n': float('nan')}", 1, "bad-output"), ("raise skillpin.SkillError('no', 'NO', retry=False)", 1, "NO"), ("...", "a", "bad-input")],
)  # fmt: skip
def test_what_another_attempt_cannot_mend_is_not_retried(project, code, given, error):
    project.skill("it", "inputs: {x: integer}\noutputs: {n: number}", f"import skillpin\ndef main(x): {code}")
    flow = project.flow(
        "inputs: {x: {}}\nsteps:\n  a: {uses: demo/it@1.0.0, with: {x: '${{ inputs.x }}'}, retry: 3, fallback: {outputs: {n: 0}}}"
    )
    step = project.run(flow, x=given).steps["a"]
    if error == "bad-input":
        assert (step["status"], step["attempts"], step["error"]["code"]) == ("failed", 0, error)
    else:
        assert (step["status"], [each["error"]["code"] for each in step["timeline"]]) == ("degraded", [error])


def test_a_plain_function_past_its_timeout_is_abandoned_and_never_overlaps(project):
    project.skill(
        "it", "", "import time\ndef main():\n    print('in', file=open('log', 'a'), flush=True)\n    time.sleep(600)"
    )
    flow = project.flow("steps: {a: {uses: demo/it@1.0.0, timeout: 100ms, retry: {attempts: 3, backoff: 10ms}}}")
    failed = project("run", flow, "--json")
    assert (failed.code, failed.json["error"]["code"], project.lines()) == (1, "timeout", ["in"])
    assert failed.json["error"]["message"] == (
        "demo/it@1.0.0 took over 0.1 s and was abandoned: a plain function can be stopped only with `isolation: process`. "
        "It is still running, so there is no retry"
    )


def test_a_timeout_is_for_each_attempt_and_does_not_count_the_queue(project):
    project.skill("it", "concurrency: 1", "import asyncio\nasync def main(): await asyncio.sleep(0.1)")
    assert run(project, f"  a: {{uses: demo/it@1.0.0, for_each: {[0] * 12}, timeout: 1s}}").status == "succeeded"
    step = run(project, work("a", f"timeout: 20ms, {QUICK}", gate="never")).steps["a"]
    assert [each["error"]["code"] for each in step["timeline"]] == ["timeout"] * 3


def test_a_flows_timeout_cancels_and_fails_it_and_always_steps_still_run(project):
    done = run(
        project,
        work("a"),
        work("b", "needs: a", gate="go"),
        work("c", "needs: b"),
        work("end", "needs: c, always: true"),
        head="timeout: 2s",
    )
    assert (done.status, done.error["code"]) == ("failed", "timeout")
    assert statuses(done) == {"a": "succeeded", "b": "cancelled", "c": "pending", "end": "succeeded"}
    project.write("go", "")
    assert (project.do("resume", done.id).status, project.lines()) == ("succeeded", ["a", "b", "end", "b", "c"])


def test_an_always_step_records_a_failure_and_the_run_still_fails(project):
    note = "  note: {uses: std/write_text@1.0.0, always: true, with: {path: note, text: '${{ steps.a.error.code }} ${{ steps.b.status }}'}}"
    done = run(project, work("a", fails=1), work("b", "needs: a"), note)
    assert (done.status, done.error["step"], project.read("note")) == ("failed", "a", "DOWN pending")


def test_the_three_fallbacks_degrade_the_step_and_say_why(project):
    project.skill("spare", "inputs: {name: {}, fails: {}}\noutputs: {name: {}, attempt: integer, key: string, feedback: {}, extra: {}}",
                  "def main(name, fails): return {'name': 'spare ' + name, 'attempt': 0, 'key': '', 'feedback': None, 'extra': 1}")  # fmt: skip
    done = run(
        project,
        work("a", f"{QUICK}, fallback: {{uses: demo/spare@1.0.0}}", fails=9),
        work(
            "b",
            "fallback: {outputs: {name: '${{ steps.a.outputs.name }}', attempt: 0, key: '', feedback: null}}",
            fails=9,
        ),
        work("c", f"{QUICK}, fallback: keep, needs: b, checks: [{{that: outputs.attempt > 9, message: too soon}}]"),
    )
    assert (done.status, set(statuses(done).values())) == ("succeeded", {"degraded"})
    assert (
        done.steps["a"]["outputs"]
        == done.steps["b"]["outputs"]
        == {"name": "spare a", "attempt": 0, "key": "", "feedback": None}
    )
    assert done.steps["c"]["outputs"].items() >= {"attempt": 3, "feedback": "too soon"}.items()
    assert [warning["message"] for warning in done.warnings] == [
        "used demo/spare@1.0.0, because of [DOWN] a is down",
        "used the fallback outputs, because of [DOWN] b is down",
        "used its last result that fitted the schema, because of [check-failed] too soon",
    ]
    assert "demo/spare@1.0.0" in project("lock", "--json").json["pins"]
    assert run(project, work("a", "fallback: keep", fails=1)).error["code"] == "DOWN"


def test_in_a_loop_retries_and_fallbacks_are_for_each_item(project):
    fallback = "fallback: {outputs: {name: '${{ index }}', attempt: 0, key: '', feedback: null}}"
    step = run(
        project,
        f"  a: {{uses: demo/work@1.0.0, for_each: [0, 2, 9], with: {{fails: '${{{{ item }}}}'}}, {QUICK}, {fallback}}}",
    ).steps["a"]
    assert (step["status"], [each["attempt"] for each in step["outputs"]]) == ("degraded", [1, 3, 0])


def test_a_breaker_opens_for_all_runs_and_lets_one_trial_through(project):
    add_work(project, "breaker: {failures: 2, reset: 1s}")

    async def calls():
        async with skillpin.Project(".") as opened:

            async def call(**inputs):
                return ((await opened.trial("demo/work", inputs)).error or {}).get("code")

            codes = [await call(fails=1), await call(), await call(fails=1), await call(fails=1), await call()]
            await asyncio.sleep(1)
            codes += [await call(fails=1), await call()]
            await asyncio.sleep(1)
            trial = asyncio.create_task(call(gate="go"))
            while len(project.lines()) < 6:
                await asyncio.sleep(0.001)
            codes.append(await call())
            project.write("go", "")
            return [*codes, await trial, await call()]

    assert asyncio.run(calls()) == [
        "DOWN",
        None,
        "DOWN",
        "DOWN",
        "breaker-open",
        "DOWN",
        "breaker-open",
        "breaker-open",
        None,
        None,
    ]


def test_a_skills_concurrency_holds_over_all_runs(project):
    code = """
import asyncio
now, seen = [], []
async def main() -> int:
    now.append(1)
    seen.append(len(now))
    while len(seen) < 2:
        await asyncio.sleep(0.005)
    await asyncio.sleep(0.02)
    now.pop()
    return max(seen)
"""
    project.skill("it", "concurrency: 2\noutputs: {n: integer}", code)

    async def many():
        async with skillpin.Project(".") as opened:
            return await asyncio.gather(*(opened.run("demo/it") for _ in range(8)))

    assert max(each.outputs["n"] for each in asyncio.run(many())) == 2


@pytest.mark.parametrize(
    ("most", "n", "warnings"), [(9, 4, []), (2, 2, ["`outputs.n >= 4` still does not hold after 2 rounds"])]
)
def test_a_step_repeats_with_its_previous_outputs(project, most, n, warnings):
    project.skill("inc", "inputs: {n: {default: 0}}\noutputs: {n: integer}", "def main(n=0): return n + 1")
    add_flow_skill(
        project,
        "wrapped",
        "steps: {s: {uses: demo/inc@1.0.0, with: {n: '${{ inputs.n }}'}}}\noutputs: {n: '${{ steps.s.outputs.n }}'}",
        "inputs: {n: integer}\noutputs: {n: integer}",
    )
    for uses, given in (("inc", "previous.n"), ("wrapped", "previous.n | default(0)")):
        done = run(
            project,
            f"  a: {{uses: demo/{uses}@1.0.0, with: {{n: '${{{{ {given} }}}}'}}, repeat: {{until: outputs.n >= 4, max: {most}}}}}",
        )
        assert (done.steps["a"]["outputs"], [each["message"] for each in done.warnings]) == ({"n": n}, warnings)


def test_another_skill_checks_and_its_message_is_the_next_attempts_feedback(project):
    project.skill(
        "judge",
        "inputs: {n: integer}\noutputs: {ok: boolean, message: string}",
        "def main(n): return {'ok': n > 1, 'message': f'{n} is too few'}",
    )
    check = "checks: [{uses: demo/judge@1.0.0, with: {n: '${{ outputs.attempt }}'}%s}]"
    assert (
        run(project, work("a", f"{QUICK}, {check % ''}")).steps["a"]["outputs"].items()
        >= {"attempt": 2, "feedback": "1 is too few"}.items()
    )
    assert run(project, work("a", check % ", severity: warn")).warnings == [
        {"step": "a", "code": "check-failed", "message": "1 is too few"}
    ]
    assert "demo/judge@1.0.0" in project("lock", "--json").json["pins"]


def test_a_retried_flow_skill_keeps_its_finished_steps(project):
    add_flow_skill(project, "inner", "steps:\n" + work("x") + work("y", "needs: x", fails=1))
    assert (run(project, f"  a: {{uses: demo/inner@1.0.0, {QUICK}}}").status, project.lines()) == (
        "succeeded",
        ["x", "y", "y"],
    )


CRASHES = """
import ctypes, os, time
def main(how):
    if how == "segfault":
        ctypes.string_at(0)
    if how == "exit":
        os._exit(7)
    if how == "loop":
        open("looping", "w").write(str(os.getpid()))
        while True: pass
    if how == "raise":
        raise ValueError("no")
    return {"pid": [object()] if how == "object" else os.getpid()}
"""


def test_a_crash_or_an_endless_loop_in_a_process_fails_that_attempt_alone(project):
    project.skill("it", "isolation: process\ninputs: {how: string}\noutputs: {pid: {}}", CRASHES)
    step = run(project, "  a: {uses: demo/it@1.0.0, for_each: [ok, segfault, exit, loop, raise, object, ok], with: {how: '${{ item }}'}, timeout: 3s, min_success: 0}").steps["a"]  # fmt: skip
    assert [item["error"] and item["error"]["message"] for item in step["items"]] == [
        None,
        "the process of demo/it@1.0.0 was killed by SIGSEGV",
        "the process of demo/it@1.0.0 exited with code 7",
        "demo/it@1.0.0 took over 3 s",
        "ValueError: no",
        "the result of demo/it@1.0.0 is not JSON: pid[0] is a Python object, which JSON cannot hold",
        None,
    ]
    with pytest.raises(ProcessLookupError):
        os.kill(int(project.read("looping")), 0)


def test_a_warm_process_ends_with_the_project_that_started_it(project):
    project.skill("it", "isolation: process\ninputs: {how: string}\noutputs: {pid: {}}", CRASHES)
    pid = run(project, "  a: {uses: demo/it@1.0.0, with: {how: ok}}").steps["a"]["outputs"]["pid"]
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_the_pool_is_warm_and_has_a_worker_for_each_core(project):
    code = "import glob, os, time\ndef main():\n    open(f'in-{os.getpid()}', 'w')\n    while len(glob.glob('in-*')) < os.cpu_count(): time.sleep(0.01)\n    return os.getpid()"  # fmt: skip
    project.skill("it", "isolation: process\noutputs: {pid: integer}", code)
    cores = os.cpu_count()
    step = run(
        project, f"  a: {{uses: demo/it@1.0.0, for_each: {[0] * 5 * cores}, concurrency: {4 * cores}, timeout: 60s}}"
    ).steps["a"]
    assert len({each["pid"] for each in step["outputs"]}) == cores


def test_a_pause_does_not_count_against_a_flows_timeout(project):
    paused = run(project, work("a", "approve: Go on?"), head="timeout: 1s")
    time.sleep(1.1)
    assert project.do("answer", paused.id, True).status == "succeeded"


def test_a_skills_own_thread_does_not_keep_the_command_alive_after_a_timeout(project):
    project.skill(
        "it", "timeout: 50ms", "import asyncio, time\nasync def main(): await asyncio.to_thread(time.sleep, 600)"
    )
    assert project("run", "demo/it", "--json").json["error"]["code"] == "timeout"
