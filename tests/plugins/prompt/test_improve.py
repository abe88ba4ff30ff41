"""Verdicts, and the draft that `improve` makes of them."""

import asyncio

import pytest

import skillpin
from scripted import ending

SKILL = """
# Judges a mood.
name: mood
version: 1.0.0  # Released in May.
prompt: ../shared.md
inputs: {text: string}
examples:
  - {with: {text: Fine}, outputs: {mood: good}}
  - {with: {text: '1e3'}, outputs: {mood: good}}

# What comes back.
outputs: {mood: {enum: [good, bad]}, why: string}
"""


@pytest.fixture
def run(project, model):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write("skill_packs/demo/mood/skill.yaml", SKILL)
    project.write("skill_packs/demo/shared.md", "Judge: {{ inputs.text }}\n")
    model.script = lambda request: {"mood": "good", "why": "?"}
    return project.run(
        project.flow(
            "steps: {judge: {uses: demo/mood@1.0.0, for_each: ['Oh, great', '1e3'], with: {text: '${{ item }}'}}}"
        )
    )


def test_feedback_and_improve_draft_a_version_try_both_and_move_no_pin(project, model, run):
    project.write("fix.json", b'\xef\xbb\xbf{"mood": "bad"}\r\n')
    assert (
        project("feedback", run.id, "--step", "judge[0]", "--tag", "Missed irony", "--fix", "fix.json").out
        == "Recorded. demo/mood@1.0.0 has 1 verdict.\n"
    )
    with skillpin.Project(".") as opened:
        opened.feedback(run.id, "judge[1]", "missed_irony", fix={"mood": "bad"}, note="It is a sneer.")

    def script(request):
        said = model.said()
        if "You improve a prompt" in said:
            assert all(part in said for part in ('"missed-irony"', "Oh, great", "It is a sneer."))
            return {"rule": "Praise may be {{ irony }}."}
        return {"mood": "bad" if "- Praise may be {{ irony }}." in said and "Judge: Oh" in said else "good", "why": "?"}

    model.script, flow = script, project.read("flows/main.yaml")
    outcome = project("improve", "demo/mood", "--json").json
    assert (outcome["groups"], outcome["draft"], outcome["faults"]) == ({"missed-irony": 2}, "demo/mood@1.1.0-rc.1", [])
    assert [(each["old"], each["new"]) for each in outcome["trials"]] == [
        (['mood: expected "bad", got "good"'], []),
        (['mood: expected "bad", got "good"'],) * 2,
    ]
    assert all(
        comment in project.read(f"{outcome['folder']}/skill.yaml")
        for comment in ("# Judges a mood.", "# What comes back.")
    )
    with skillpin.Project(".") as opened:
        examples = [(each.inputs["text"], each.outputs["mood"]) for each in opened.skill(outcome["draft"]).examples]
        assert examples == [("Fine", "good"), ("Oh, great", "bad"), ("1e3", "bad")]
        opened.upgrade()
        assert (opened.check(), str(opened.skill("demo/mood").pin), project.read("flows/main.yaml")) == (
            [],
            "demo/mood@1.0.0",
            flow,
        )
    again = project("improve", "demo/mood").out
    assert all(part in again for part in ("Drafted demo/mood@1.1.0-rc.2", "The draft is not judged", "too few"))


def test_a_draft_is_judged_on_corrections_that_it_has_not_seen(project, model, run):
    with skillpin.Project(".") as opened:
        for text in ["sneer 0", "SNEER  1", *(f"sneer {number}" for number in range(2, 6)), "sneer 1"]:
            judged = asyncio.run(opened.run("demo/mood", {"text": text}))
            opened.feedback(judged.id, None, "irony", fix={"mood": "bad"}, note=f"About {text}")
        opened.feedback(judged.id, None, "irony", note="A verdict without a fix, on sneer 1")
    model.requests.clear()

    def parrot(request):
        """Is right only if it is shown the answer."""
        instructions, task = (message["content"] for message in request["messages"])
        if "You improve a prompt" in instructions:
            return {"rule": "Mind the irony."}
        text = task.splitlines()[0].removeprefix("Judge: ")
        return {"mood": "bad" if text in instructions else "good", "why": "?"}

    model.script = parrot
    outcome = project("improve", "demo/mood", "--json").json
    assert outcome["held_out"] == {"cases": 2, "old": 0, "new": 0, "is_conclusive": False}
    assert all(trial["new"] for trial in outcome["trials"])
    assert [trial["inputs"]["text"] for trial in outcome["trials"] if trial["is_held_out"]] == ["sneer 2", "sneer 5"]
    for seen in (model.said(0), project.read(f"{outcome['folder']}/skill.yaml")):
        assert "sneer 4" in seen
        assert "sneer 2" not in seen
        assert "sneer 5" not in seen


def test_notes_without_a_tag_get_a_rule_for_each_group_and_a_held_out_one_stays_unseen(project, model, run):
    notes = ["没看出反讽", "理由写得太长", "这是反讽而不是夸奖", "理由太长了。请精简", "反讽被当成了好话"]
    assert project("feedback", run.id, "--step", "judge[0]", "--json").codes == ["bad-value"]
    assert project("feedback", run.id, "--step", "judge[0]", "--note", "A typo.").code == 0
    with skillpin.Project(".") as opened:
        for number, note in enumerate(notes):
            judged = asyncio.run(opened.run("demo/mood", {"text": f"text {number}"}))
            opened.feedback(judged.id, None, "", fix={"mood": "bad"}, note=note)
    model.requests.clear()
    model.script = lambda request: (
        {"rule": f"Rule {len(model.requests)}."} if "You improve" in model.said() else {"mood": "good", "why": "?"}
    )

    outcome = project("improve", "demo/mood", "--json").json
    assert outcome["similarity"] == "shared-words"
    assert [each["notes"] for each in outcome["clusters"]] == [notes[::2], notes[1::2], ["A typo."]]
    assert outcome["rules"] == {'"没看出反讽"': "Rule 1.", '"理由写得太长"': "Rule 2.", '"A typo."': "Rule 3."}
    assert [trial["inputs"] for trial in outcome["trials"] if trial["is_held_out"]] == [{"text": "text 2"}]
    assert [note for note in notes if note in model.said(0)] == [notes[0], notes[4]]


def test_by_meaning_the_model_groups_the_notes_and_can_lose_none(project, model, run):
    verdicts = [("", "Wordy"), ("long", "太长"), ("", "A typo"), ("good", "Not wordy"), ("", " Wordy"), ("long", "")]
    with skillpin.Project(".") as opened:
        for tag, note in verdicts:
            opened.feedback(run.id, "judge[0]", tag, note=note)
    model.requests.clear()
    model.script = lambda request: {"rule": "Be brief."} if model.requests[1:] else {"groups": [[1, 2, 4, 9], [2], []]}
    shown = project("improve", "demo/mood", "--by-meaning").out
    assert model.said(0).endswith('1: "Wordy"\n2: "太长"\n3: "A typo"\n4: "Not wordy"')
    assert [line.split() for line in shown.splitlines()[:3]] == [
        ["4", "verdicts", "long", "Wordy"],
        ["1", "verdict", "good", "Not", "wordy"],
        ["1", "verdict", "A", "typo"],
    ]
    assert "grouped by their meaning, as the model sees it" in shown

    model.script = lambda request: {"groups": ["all"]}
    refused = project("improve", "demo/mood", "--by-meaning", "--json")
    assert (refused.code, refused.codes) == (1, ["model-error"])


@pytest.mark.parametrize(
    ("step", "fix", "message"),
    [
        (
            "judge[0]",
            {"mood": "so-so"},
            'the fix does not fit: output "mood": expected one of "good", "bad", got "so-so"',
        ),
        ("judge[0]", {"mod": "bad"}, 'the fix does not fit: output "mod" is not a known field'),
        ("judge[0]", "bad", 'the fix does not fit: expected an object, got a string: "bad"'),
        ("judge[0]", {}, "the fix does not fit: it is empty"),
        ("judge", None, "a verdict is about one result of a skill"),
        ("juge", None, 'has no record of a step "juge"'),
    ],
)
def test_a_verdict_that_does_not_fit_is_refused(run, step, fix, message):
    with skillpin.Project(".") as opened:
        with pytest.raises(skillpin.CheckError) as refusal:
            opened.feedback(run.id, step, "wrong", fix=fix)
        assert (refusal.value.faults[0].message.endswith(message), opened.verdicts()) == (True, [])


def test_a_text_is_the_fix_of_a_sole_output_and_a_verdict_outlasts_its_run(project):
    project.write("skillpin.yaml", "record: summary\nretention: 0s")
    project.skill("say", "inputs: {n: integer}\noutputs: {text: string}", "def main(n: int) -> str: return 'Hi'")
    run = project.run("demo/say", n=1)
    assert project("feedback", run.id, "--tag", "curt", "--fix", "-", stdin="Dear all: hello\n").code == 0
    with skillpin.Project(".") as opened:
        assert opened.gc().data["runs"] == 1
        assert [(each["inputs"], each["outputs"], each["fix"]) for each in opened.verdicts("demo/say")] == [
            ({"n": 1}, {"text": "Hi"}, {"text": "Dear all: hello"})
        ]
    outcome = project("improve", "demo/say", "--json")
    assert (outcome.code, outcome.codes, outcome.json["groups"]) == (2, ["not-a-prompt"], {"curt": 1})


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("fix.json", '{"price": 1,5}', "no-value"),
        ("fix.yaml", "price: {a:1}", "no-value"),
        ("fix.txt", "{a:1, b:2}", "no-value"),
        ("fix.txt", '{"a": 1 "b": 2}', "json-syntax"),
        ("fix.docx", b"PK\x03\x04\xff", "wrong-format"),
        ("fix.txt", "{name} is late", None),
    ],
)
def test_a_mistyped_fix_is_refused_and_prose_is_not(project, name, content, code):
    project.skill("it", "outputs: {x: {}}", "def main(): return {'x': 1}")
    run_id = project.run("demo/it").id
    said = project("feedback", run_id, "--tag", "wrong", "--fix", project.write(name, content), "--json")
    assert said.codes == ([code] if code else [])


@pytest.mark.parametrize(("reason", "words"), [("content_filter", "filter stopped"), ("length", "was cut off")])
def test_a_rule_from_a_reply_that_was_stopped_is_not_drafted(project, model, run, reason, words):
    with skillpin.Project(".") as opened:
        opened.feedback(run.id, "judge[0]", "irony", fix={"mood": "bad"})
    model.script = lambda request: ending(reason, '{"rule": "Half a"}')
    outcome = project("improve", "demo/mood", "--json")
    assert outcome.codes == ["model-error"]
    assert words in outcome.json["faults"][0]["message"]
