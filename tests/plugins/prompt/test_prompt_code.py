"""What counts as the code of a prompt skill."""

import pytest

import skillpin
from skillpin.packs.reach import keys_of

FILES = {
    "skillpin.yaml": "models: {default: {model: m, base_url: 'http://me:pw@127.0.0.1:1/v1', api_key: one, rate: 1/s}}",
    "skill_packs/demo/pack.yaml": "name: demo\nversion: 1.0.0",
    "skill_packs/demo/it/prompt.md": "Do it.",
    "skill_packs/demo/it/skill.yaml": """
        name: it
        version: 1.0.0
        description: Judge.
        prompt: prompt.md
        tools: [demo/near@1.0.0, other/far@1.0.0]
        outputs: {mood: {type: string, description: Feeling}}
        examples: [{name: First, outputs: {mood: glad}}, {error: BAD, mock: {it: {error: BAD}}}]
        """,
}


def code_of(project):
    with skillpin.Project(project.root) as opened:
        flow = opened.flow("demo/it")
        assert flow.plan.steps["it"].effects == "reads"
        return keys_of(flow.skill), flow.plan.steps["it"].call.bound.settings_hash


@pytest.mark.parametrize(
    ("old", "new", "is_change"),
    [
        ("Judge.", "Weigh.", True),
        ("glad", "sad", True),
        ("Feeling", "Mood", True),
        ("Close by", "Nearer", True),
        ("Far off", "Further", True),
        ("model: m", "model: n", True),
        ("rate: 1/s", "temperature: 1", True),
        (":1/v1", ":2/v1", True),
        ("name: it\nversion: 1.0.0", "name: it\nversion: 1.1.0", False),
        ("First", "Renamed", False),
        ("BAD", "WORSE", False),
        ("one, rate: 1/s", "two, concurrency: 2", False),
        ("me:pw", "me:other", False),
    ],
)
def test_all_that_the_model_is_shown_counts_as_code_and_nothing_else(project, old, new, is_change):
    project.skill("near", "description: Close by", "def main(): pass")
    project.skill("far", "description: Far off", "def main(): pass", pack="other")
    for name, text in FILES.items():
        project.write(name, text)
    before = code_of(project)
    files = [project.root / "skillpin.yaml", *project.root.glob("skill_packs/**/skill.yaml")]
    (file,) = (path for path in files if old in path.read_text())
    file.write_text(file.read_text().replace(old, new))
    assert (code_of(project) != before) == is_change
