"""A skill's own exception reaches the program, and a debugger reaches the skill's frame."""

import asyncio
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import skillpin
from kit import ENVIRONMENT, add_flow_skill, finish, wait_for

RAISES = """
import asyncio
def deeper(n):
    clue = 6 * 7
    raise KeyError(n)
async def main(n: int = 0):
    await asyncio.sleep(0.01 / (n + 1))  # Later items fail first.
    if n != 1:
        deeper(n)
"""
CALLS = "import skillpin\nasync def main(ctx: skillpin.Context): await ctx.call('demo/it', {'n': 5})"


def add_raising(project, more=""):
    project.skill("it", "inputs: {n: {default: 0, type: integer}}\n" + more, RAISES)


def cause_of(project, target):
    with skillpin.Project(project.root) as opened, pytest.raises(skillpin.RunError) as raised:
        asyncio.run(opened.run(target))
    return raised.value.__cause__


@pytest.mark.parametrize(
    ("steps", "key"),
    [
        ("a: {uses: demo/it@1.0.0, retry: {backoff: 0}}", 0),
        ("a: {uses: demo/it@1.0.0, for_each: [1, 2, 3, 4], with: {n: '${{ item }}'}}", 2),
        ("a: {uses: demo/it@1.0.0, on_failure: continue}, b: {uses: demo/it@1.0.0, with: {n: 7}, needs: a}", 7),
        ("a: {uses: demo/it@1.0.0, with: {n: 3}, fallback: keep}", 3),
        ("a: {uses: demo/nested@1.0.0}", 4),
        ("a: {uses: demo/caller@1.0.0}", 5),
    ],
)
def test_the_cause_of_a_run_error_is_the_exception_that_ended_the_run(project, steps, key):
    add_raising(project)
    add_flow_skill(project, "nested", "steps: {a: {uses: demo/it@1.0.0, with: {n: 4}}}")
    project.skill("caller", "requires: demo/it@1.0.0", CALLS)
    cause = cause_of(project, project.flow(f"steps: {{{steps}}}"))
    assert (type(cause), cause.args) == (KeyError, (key,))


def test_a_skill_error_is_the_cause_with_its_own_and_a_failed_check_has_none(project):
    project.skill("own", "", "import skillpin\ndef main(): raise skillpin.SkillError('no', 'MINE') from OSError('why')")
    cause = cause_of(project, "demo/own")
    assert (cause.code, cause.__cause__.args) == ("MINE", ("why",))
    project.skill("checked", "checks: [{that: false}]", "def main(): pass")
    assert cause_of(project, "demo/checked") is None


def test_an_exception_that_is_given_a_code_is_still_the_cause(project):
    code = "import skillpin\n@skillpin.skill(errors={KeyError: 'NO_KEY'})\ndef it() -> int: raise KeyError(1)"
    project.write("skill_packs/one.py", code)
    assert repr(cause_of(project, "one/it")) == "KeyError(1)"


def test_run_with_pdb_stops_in_the_skills_frame(project):
    add_raising(project)
    done = project("run", "demo/it", "--pdb", stdin="p clue\nup\np n + 100\nup\nc\n")
    assert (done.code, done.out) == (1, "")
    assert done.err.index("KeyError: 0") < done.err.index("(Pdb) 42") < done.err.index("(Pdb) 100")
    assert "Oldest frame" in done.err
    add_raising(project, "isolation: process")
    assert "There is no frame to debug" in project("run", "demo/it", "--pdb").err


def test_pytest_with_pdb_stops_in_the_skills_frame_in_an_example_and_in_a_test(project):
    add_raising(project, "examples: [{with: {n: 8}}]")
    project.write("test_it.py", "def test_it(skillpin_run): skillpin_run('demo/it', {'n': 9})")
    command = [sys.executable, "-m", "pytest", "--pdb", "-p", "no:cacheprovider"]
    done = subprocess.run(command, input="p clue + n\nc\n" * 2, capture_output=True, text=True, env=ENVIRONMENT)
    assert "(Pdb) 50" in done.stdout
    assert "(Pdb) 51" in done.stdout


@pytest.mark.parametrize(
    "stop", ["def main() -> int:\n breakpoint()", "async def main() -> int:\n __import__('pdb').set_trace()"]
)
def test_a_breakpoint_shows_its_prompt_on_a_terminal(project, stop):
    project.skill("it", "outputs: {n: integer}", f"{stop}\n return 1")
    ours, theirs = pty.openpty()
    process = project.start("run", "demo/it", stdin=theirs, stderr=theirs, env={"TERM": "xterm"})
    os.set_blocking(ours, False)
    screen = bytearray()

    def waits_after(text):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return text in screen and screen.endswith(b"(Pdb) ")

    try:
        for shown, typed in ((b"return 1", b"p 6 * 7\n"), (b"\n42\r\n", b"c\n")):
            wait_for(lambda shown=shown: waits_after(shown))
            os.write(ours, typed)
        done = finish(process)
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    assert (done.code, done.out) == (0, "n: 1\n")
