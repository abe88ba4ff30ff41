"""Edits of decorated functions go live, and mistakes do not."""

import asyncio
import json
import signal
import sys

import pytest
from mcp import Client, StdioServerParameters

import skillpin
from kit import ENVIRONMENT, ended, finish, serving, wait_for

pytestmark = pytest.mark.disk

FOUR_LINES = "import skillpin\n@skillpin.skill\ndef count(text: str) -> int:\n    return len(text.split())\n"


def answer(opened, pin="tools/count"):
    try:
        return ended(opened.run(pin, {"text": "a b"})).outputs["result"]
    except skillpin.CheckError as error:
        return error.faults[0].code


def codes(opened):
    return [fault.code for fault in opened.faults()]


@pytest.mark.parametrize("file", ["skill_packs/tools.py", "skill_packs/tools/words.py"])
def test_functions_are_added_renamed_and_removed_and_a_broken_edit_is_held(project, file):
    (project.root / "skill_packs").mkdir()
    if file.endswith("words.py"):
        project.write("skill_packs/tools/pack.yaml", "name: tools\nversion: 1.0.0")
    with skillpin.Project(watch=True) as opened:
        project.write(file, FOUR_LINES)
        wait_for(lambda: answer(opened) == 2)
        for broken, code in [
            (FOUR_LINES + "def (", "python-syntax"),
            (FOUR_LINES.replace("str", "'Nothing'"), "bad-annotation"),
            (FOUR_LINES.replace("import skillpin\n", ""), "import-failed"),
            (FOUR_LINES.replace(".skill", ".skil"), "unknown-name"),
        ]:
            project.write(file, broken)
            wait_for(lambda code=code: code in codes(opened))
            assert answer(opened) == 2
        project.write(file, FOUR_LINES + "@skillpin.skill\ndef size(text: str) -> int: return len(text)")
        wait_for(lambda: answer(opened, "tools/size") == 3)
        project.write(file, FOUR_LINES.replace("count", "words"))
        wait_for(lambda: answer(opened, "tools/words") == 2)
        assert [answer(opened), answer(opened, "tools/size")] == ["unknown-skill", "unknown-skill"]


def test_a_changed_model_reaches_a_skill_whose_own_file_is_unchanged(project):
    project.write("skill_packs/tools/pack.yaml", "name: tools\nversion: 1.0.0")
    project.write("skill_packs/tools/words.py", "from .shapes import Text\n" + FOUR_LINES.replace("str", "Text"))
    project.write("skill_packs/tools/shapes.py", "Text = str")
    with skillpin.Project(watch=True) as opened:
        assert answer(opened) == 2
        project.write("skill_packs/tools/shapes.py", "Text = int")
        wait_for(lambda: answer(opened) == "bad-input")


def test_an_edit_of_a_committed_contract_goes_live_once_it_is_fixed(project):
    project.write("skill_packs/tools.py", FOUR_LINES)
    with skillpin.Project(watch=True) as opened:
        opened.fix()
        wait_for(lambda: "tools.contracts.json" in opened.skill("tools/count").pack.files)
        project.write("skill_packs/tools.py", FOUR_LINES.replace("int", "str").replace("len(", "str("))
        wait_for(lambda: codes(opened) == ["stale-contract"])
        assert answer(opened) == 2
        opened.fix()
        wait_for(lambda: answer(opened) == "['a', 'b']")


def test_one_file_of_four_lines_is_served_and_takes_an_edit(project):
    project.write("tools.py", FOUR_LINES)
    project.write("skill_packs/unnamed.py", FOUR_LINES)
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "skillpin", "serve", "tools.py"], env=ENVIRONMENT
    )

    async def session():
        async with Client(server) as client, asyncio.timeout(60):

            async def count():
                return (await client.call_tool("tools__count", {"text": "a b"})).structured_content

            assert [tool.name for tool in (await client.list_tools()).tools] == ["tools__count"]
            assert await count() == {"result": 2}
            project.write("tools.py", FOUR_LINES.replace(".split()", ""))
            while await count() != {"result": 3}:
                await asyncio.sleep(0.01)

    asyncio.run(session())


@pytest.mark.long
def test_a_file_is_offered_over_a2a_and_in_the_web_view(project):
    import httpx2

    project.write("tools.py", FOUR_LINES)
    with serving(project, "tools.py") as server:
        card = httpx2.get(f"{server.url.removesuffix('/mcp')}/.well-known/agent-card.json").json()
        assert [skill["id"] for skill in card["skills"]] == ["tools__count"]
        assert "tools/count@0.1.0" in json.dumps(httpx2.get(f"{server.url.removesuffix('/mcp')}/ui/skills").json())


@pytest.mark.long
def test_dev_runs_a_function_again_after_each_save(project):
    project.write("tools.py", FOUR_LINES)
    with (project.root / ".out").open("w") as out:
        process = project.start("dev", "tools.py:count", "-i", "text=a b", stdout=out)
    try:
        wait_for(lambda: "result: 2" in project.lines(".out"))
        project.write("tools.py", FOUR_LINES.replace(".skill", ".skill('2.0.0')").replace(".split()", ""))
        wait_for(lambda: "result: 3" in project.lines(".out"))
    finally:
        process.send_signal(signal.SIGTERM)
        finish(process)
