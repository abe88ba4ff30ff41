import re

import pytest

from kit import ended, open_with_pack
from scripted import ScriptedModel

MARKS = {"figures": r"\d", "risks": "could", "opinions": "We "}


def analyst(request):
    """A model that quotes whole sentences, four at a time, and cites the first finding of its batch."""
    prompt = request["messages"][-1]["content"]
    if listed := re.findall(r"^id (\d+),", prompt, re.MULTILINE):
        return {"points": [{"text": "Much is afoot.", "findings": [int(listed[0])]}]}
    text, _, task = prompt.removeprefix("<report>").partition("</report>")
    sentences = [" ".join(each.split()) for each in re.findall(r"\S[^.]*\.", text)]
    mark = MARKS[re.search(r"List the (\w+)", task)[1]]
    quotes = [each for each in sentences if re.search(mark, each) and f"- {each}" not in task]
    return {"claims": [{"quote": each, "claim": "So it says."} for each in quotes[:4]]}


@pytest.fixture(scope="session")
def research(tmp_path_factory):
    with ScriptedModel() as server:
        with open_with_pack(tmp_path_factory.mktemp("research"), "research", server.settings()) as project:
            yield project, server
        server.shutdown()


@pytest.fixture
def prompts(research):
    """What the model has been asked in this test."""
    research[1].requests.clear()
    return lambda: [request["messages"][-1]["content"] for request in research[1].requests]


@pytest.fixture
def skill(research):
    def run(name, /, **inputs):
        return ended(research[0].run(f"research/{name}@1.0.0", inputs))

    return run


@pytest.fixture
def brief(research, skill, project, prompts):
    """Runs on these files. `reply(prompt)` may answer in the analyst's place."""

    def run(files, reply=lambda prompt: None, **inputs):
        for name, content in files.items():
            project.write(f"reports/{name}", content)
        research[1].script = lambda request: reply(request["messages"][-1]["content"]) or analyst(request)
        return skill("brief", folder=str(project.root / "reports"), **inputs)

    return run
