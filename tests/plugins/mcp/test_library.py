"""Prompts and SKILL.md folders through `serve`, as clients of both generations of MCP see them."""

import asyncio

import pytest
from mcp import Client
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.shared.exceptions import MCPError

from kit import Folder, serving, skill_md, wait_for

SLOPPY = f"""\ufeff---\r
name: My_PDF\r
description: Use when: {"x" * 2000}\r
allowed-tools: [Read, "Bash(git add, git mv)"]\r
updated: 2026-12-25\r
metadata: {{version: 1.10, tags: [a, b]}}\r
---\r
Keep {{{{x}}}} and ${{HOME}}.\r
"""
SUM = """
name: sum_up
version: {}
description: Sum up.
prompt: prompt.md
inputs: {{text: string, words: {{type: integer, minimum: 1, default: 5}}, tags: {{type: "string[]", optional: true}}}}
outputs: {{text: string}}
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("library"))
    project.write("skillpin.yaml", "agent_skills: {team: skills}\ndurability: normal")
    project.write("skills/pdf/SKILL.md", SLOPPY.encode())
    project.write("skills/pdf/forms/a b#1.bin", b"\xff\x00")
    project.write("skills/pdf/inner/SKILL.md", skill_md("hidden"))
    project.write("skills/pdf/inner/secret.txt", "secret")
    project.write("skills/live/SKILL.md", skill_md("live"))
    project.skill("code", "", "def main(): ...")
    for folder, version, text in (("old", "1.0.0", "Old."), ("new", "2.0.0", "{{ inputs }}"), ("bad", "3.0.0", "{{")):
        project.write(
            f"skill_packs/demo/{folder}/skill.yaml",
            SUM.format(version).replace("sum_up", "bad" if folder == "bad" else "sum_up"),
        )
        project.write(f"skill_packs/demo/{folder}/prompt.md", text)
    patterns = ("team/my-pdf", "team/live", "demo/code", "demo/bad", "demo/sum_up@*")
    with serving(project, *(word for pattern in patterns for word in ("--expose", pattern))) as server:
        server.project = project
        yield server


@pytest.fixture(params=["legacy", "auto"])
def ask(served, request):
    """Gives the result of a function of a client and its Skills extension, or the error of the server."""

    async def talk(question):
        async with Client(f"{served.url}/mcp", mode=request.param, extensions=[SkillsClientExtension()]) as client:
            try:
                return await question(client, client.extension(SkillsClientExtension))
            except MCPError as error:
                return error.code, error.message

    return lambda question: asyncio.run(talk(question))


def filled(ask, name, **arguments):
    result = ask(lambda client, _: client.get_prompt(name, arguments))
    return result if isinstance(result, tuple) else result.messages[0].content.text


def test_only_exposed_prompts_are_listed(ask):
    prompts = {prompt.name: prompt for prompt in ask(lambda client, _: client.list_prompts()).prompts}
    assert list(prompts) == ["demo__sum_up", "demo__sum_up__1_0_0", "team__live", "team__my-pdf"]
    assert [(each.name, each.required, each.description) for each in prompts["demo__sum_up"].arguments] == [
        ("text", True, "(a string)"),
        ("words", False, "(an integer; by default 5)"),
        ("tags", False, "(a list of strings)"),
    ]
    for name in ("team__hidden", "demo__code"):
        assert filled(ask, name) == (-32602, f'there is no prompt "{name}"')


def test_arguments_are_converted_by_their_schemas(ask):
    assert (
        filled(ask, "demo__sum_up", text="007", tags='["a"]', words="7") == '{"words": 7, "text": "007", "tags": ["a"]}'
    )
    assert filled(ask, "demo__sum_up", text="", words="") == '{"words": 5, "text": ""}'
    assert filled(ask, "team__my-pdf", task="Fill it.") == "Keep {{x}} and ${HOME}.\n\n## Task\n\nFill it."
    code, message = filled(ask, "demo__sum_up", words="0", txet="a")
    assert (code, *message.splitlines()) == (
        -32602,
        'input "text" is missing',
        'input "words" must be an integer, and fit {"type": "integer", "minimum": 1, "default": 5}',
        'there is no input "txet"; it takes: text, words, tags',
    )


def test_a_sloppy_skill_is_served_strictly(ask):
    skill = ask(lambda _, skills: skills.get_skill("skill://team/my-pdf/SKILL.md")).skill
    assert skill.frontmatter == {
        "name": "my-pdf",
        "description": f"Use when: {'x' * 1013}…",
        "allowed-tools": "Read Bash(git add, git mv)",
        "metadata": {"updated": "2026-12-25", "pin": "team/my-pdf@1.10.0", "version": "1.10", "tags": "a, b"},
    }
    assert ask(lambda _, skills: skills.read_file(skill)).text.endswith("---\n\nKeep {{x}} and ${HOME}.\n")
    assert ask(lambda _, skills: skills.read_file(skill, "forms/a b#1.bin")).content == b"\xff\x00"


def test_only_the_files_of_exposed_skills_can_be_read(ask):
    skills = [
        "skill://demo/sum-up/SKILL.md",
        "skill://demo/sum_up@1.0.0/sum-up/SKILL.md",
        "skill://team/live/SKILL.md",
        "skill://team/my-pdf/SKILL.md",
    ]
    assert [each.uri for each in ask(lambda _, skills: skills.list_skills()).skills] == skills
    resources = ask(lambda client, _: client.list_resources()).resources
    assert [each.uri for each in resources] == [*skills, "skill://team/my-pdf/forms/a%20b%231.bin"]
    assert ask(lambda client, _: client.read_resource(skills[1])).contents[0].text.endswith("## Template\n\nOld.\n")
    for path in ("my-pdf/inner/secret.txt", "hidden/SKILL.md", "my-pdf/../pack.yaml", "my-pdf/%2e%2e/live/SKILL.md"):
        assert ask(lambda client, _, path=path: client.read_resource(f"skill://team/{path}"))[0] in (-32602, -32002)


def test_what_is_served_follows_a_reload(served, ask, request):
    body = request.node.name
    served.project.write("skills/live/SKILL.md", skill_md("live", body))
    wait_for(lambda: filled(ask, "team__live", task="") == body)
    assert body in ask(lambda client, _: client.read_resource("skill://team/live/SKILL.md")).contents[0].text
