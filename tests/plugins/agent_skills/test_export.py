"""`export` writes a SKILL.md that an agent can follow."""

import re
import shlex

import pytest

from kit import skill_md

ASKS = """
async def main(ctx: "skillpin.Context", name: str, times: int = 1):
    return {"text": name * times + await ctx.ask("Mark?", {"type": "string"})}
import skillpin
"""


@pytest.fixture(autouse=True)
def greet(project):
    project.write("skillpin.yaml", "durability: normal")
    contract = "description: Greets.\nwhen: You meet.\ninputs: {name: string, times: {type: integer, default: 1}}\n"
    project.skill("say_hi", contract + "outputs: {text: string}", ASKS)


def test_its_commands_run_the_pin_through_a_question(project):
    file = "skills/demo-say-hi/SKILL.md"
    document = {"pin": "demo/say_hi@1.0.0", "name": "demo-say-hi", "file": file, "faults": []}
    assert project("export", "demo/say_hi", "skills", "--json").json == document
    text = project.read(file)
    assert text.startswith('---\nname: "demo-say-hi"\ndescription: "Greets.\\nUse when: You meet."\n')
    run, answer = (shlex.split(line)[1:] for line in re.findall("^skillpin .*", text, re.MULTILINE))
    cwd = (project.root / file).parent / re.search("which is `(.*?)`", text)[1]
    paused = project(*(word.replace("<name>", "Ada") for word in run), cwd=cwd)
    assert paused.code == 3
    values = {"ID": paused.json["id"], "VALUE": "!", "QUESTION_ID": paused.json["questions"][0]["id"]}
    assert project(*(values.get(word, word) for word in answer), cwd=cwd).json["outputs"] == {"text": "Ada!"}


def test_only_an_untouched_export_is_replaced(project):
    file, command = "say-hi/SKILL.md", ("export", "demo/say_hi", "say-hi", "--json")
    project.write(file, skill_md("say-hi"))
    assert (project(*command).codes, project.read(file)) == (["exists"], skill_md("say-hi"))
    assert project(*command, "--force").json["name"] == "say-hi"
    project.skill("say_hi", "", "def main(): ...", version="2.0.0", folder="next")
    assert project(*command).code == 0
    assert "skillpin run demo/say_hi@2.0.0 --json\n" in project.read(file)
    project.write(file, project.read(file).replace("## Run it", "## Go"))
    assert project(*command).code == 2


def test_a_file_in_the_way_is_refused(project):
    assert project("export", "demo/say_hi", "skillpin.yaml", "--json").codes == ["unwritable"]
