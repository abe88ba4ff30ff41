"""Random flows, recorded and replayed. What a planted change does is known from really running the changed code."""

import asyncio
import json
import random
import re
from collections import Counter

import pytest

import skillpin
from kit import add_flow_skill
from scripted import calls

CONTRACT = "inputs: {tag: string, x: integer, turns: {default: 0}, fails: {default: 0}}\noutputs: {y: integer}\n"
# Each skill logs its call, waits so many `turns`, and `fails` so many attempts.
CODE = """
import asyncio, os, skillpin
async def main(ctx: skillpin.Context, tag: str, x: int, turns=0, fails=0) -> int:
    with open("log", "a") as log:
        print({name!r}, tag, x, file=log)
    for _ in range(turns):
        await asyncio.sleep(0)
    if ctx.attempt <= fails:
        raise skillpin.SkillError("no", "DOWN")
    {body}
"""
CALL = "(await ctx.call('demo/{}', {{'tag': tag + '-{}', 'x': {}}}))['y']"
SKILLS = {
    "calc": ("effects: none", "return x % 97 + 1 + 1000 * (tag in PLANTED)"),
    "look": ("effects: reads", "return x + int(os.environ['WORLD'])"),
    "save": ("effects: writes", "return x + 5"),
    "once": ("at_most_once: true", "return x + 6"),
    "plain": ("", "return x + 7"),
    "caller": (
        "effects: none\nrequires: [demo/calc@1.0.0, demo/save@1.0.0]",
        "return " + CALL.format("save", "save", CALL.format("calc", "calc", "x")),
    ),
    "writer": ("effects: writes\nrequires: [demo/calc@1.0.0]", "return " + CALL.format("calc", "calc", "x")),
}
MAY_WRITE = {"save", "once", "plain", "writer"}
AGENT = "name: agent\nversion: 1.0.0\nprompt: prompt.md\ntools: [demo/calc@1.0.0, demo/save@1.0.0]\n" + CONTRACT


def write_skills(project, planted=()):
    for name, (keys, body) in SKILLS.items():
        code = CODE.format(name=name, body=body) + (f"PLANTED = {sorted(planted)}\n" if name == "calc" else "")
        project.skill(name, CONTRACT + keys, code)
    project.skill(
        "is_small",
        "effects: none\ninputs: {y: integer}\noutputs: {ok: boolean}",
        "def main(y: int) -> bool: return y < 1000 and y % 5 > 0",
    )
    project.write("skill_packs/demo/agent/skill.yaml", AGENT)
    project.write("skill_packs/demo/agent/prompt.md", "tag={{ inputs.tag }} x={{ inputs.x }}")


def agent(request):
    """Calculates, saves what it got, and answers with what that gave."""
    tag, x = re.search(r"tag=(\S+) x=(\d+)", json.dumps(request["messages"])).groups()
    results = [json.loads(message["content"])["y"] for message in request["messages"] if message["role"] == "tool"]
    if len(results) == 2:
        return {"y": results[1]}
    name = ("calc", "save")[len(results)]
    tool = next(tool["function"]["name"] for tool in request["tools"] if name in tool["function"]["name"])
    return calls((tool, {"tag": f"{tag}-{name}", "x": results[0] if results else int(x)}))


class Generator:
    """Writes a flow, and the flows that are nested in it. `calcs` are the tags in which a change can be planted."""

    def __init__(self, project, seed):
        self.project, self.random, self.calcs = project, random.Random(seed), []

    def chance(self, share):
        return self.random.random() < share

    def flow(self, tag, depth=0):
        steps, values = {}, ["inputs.x"]
        for index in range(self.random.randint(1, 6 - 2 * depth)):
            name = f"s{index}"
            steps[name], value = self.step(f"{tag}_{name}", values, depth)
            values.append(value.format(f"steps.{name}"))
        shown = self.random.sample(values, k=min(len(values), 2))
        return {"steps": steps, "outputs": {"y": "${{ " + " + ".join(f"({value})" for value in shown) + " }}"}}

    def step(self, tag, values, depth):
        kinds = ["calc", "calc", "calc", *SKILLS] + ["nested"] * 2 * (depth < 2) + ["agent"] * self.chance(0.3)
        kind = self.random.choice(kinds)
        x = self.random.choice(values[-3:])
        inputs = {"tag": tag, "x": "${{ " + x + " }}", "turns": self.random.choice([0, 0, 3, 40])}
        step = {"uses": f"demo/{kind}@1.0.0", "with": inputs}
        value = "{}.outputs.y | default(0)"
        if kind == "nested":
            add_flow_skill(self.project, tag, json.dumps(self.flow(tag, depth + 1)), CONTRACT)
            step["uses"] = f"demo/{tag}@1.0.0"
        self.calcs += {"calc": [tag]}.get(kind, [f"{tag}-calc"] * (kind in ("caller", "writer", "agent")))

        if self.chance(0.2):
            inputs["fails"] = self.random.choice([1, 9])
        if self.chance(0.25) and kind not in ("agent", "once"):
            step["retry"] = {"attempts": 2, "backoff": 0}
        if self.chance(0.15) and kind != "agent":
            step["checks"] = [{"uses": "demo/is_small@1.0.0", "with": {"y": "${{ outputs.y }}"}}]
        if self.chance(0.25):
            other = {"uses": f"demo/{self.random.choice(['calc', 'save', 'look'])}@1.0.0"}
            step["fallback"] = self.random.choice([other, {"outputs": {"y": "${{ " + x + " }}"}}, "keep"])
        if self.chance(0.2):
            step |= {"for_each": [1, 2, 3, 4], "concurrency": self.random.choice([1, 2, 16])}
            inputs |= {"x": "${{ (" + x + ") + item }}", "fails": "${{ 9 if item == 2 else 0 }}"}
            step["min_success"] = self.random.choice([0.5, 0.5, 1])
            value = "{}.outputs | default([]) | map(attribute='y') | sum"
        elif self.chance(0.1):
            step["repeat"] = {"until": "previous != null", "max": 2}
            inputs["turns"] = "${{ 0 if previous == null else 1 }}"
        for key, option in {"always": True, "on_failure": "continue", "if": "${{ (" + x + ") % 3 > 0 }}"}.items():
            if self.chance(0.15):
                step[key] = option
        return step, value


async def run(project, opened, flow):
    """Really run a flow. Gives the run, and each call that it made as the skill, the tag and the input."""
    (project.root / "log").unlink(missing_ok=True)
    try:
        ended = await opened.run(flow, {"x": 1})
    except skillpin.RunError as error:
        ended = error.run
    return ended, Counter(tuple(line.split()) for line in project.lines())


async def replay(project, opened, flow):
    (project.root / "log").unlink(missing_ok=True)
    [case] = (await opened.replay(flow)).data["cases"]
    assert not MAY_WRITE & {line.split()[0] for line in project.lines()}, flow
    return case


def has_other_writes(before, after, *, both_succeeded):
    """Which writes a failing run comes to is a matter of timing. So there only those of both runs are compared."""
    old, new = ({call for call in made if call[0] in MAY_WRITE} for made in (before, after))
    shared = {call[:2] for call in old} & {call[:2] for call in new}
    if both_succeeded:
        return old != new
    return any({call for call in old if call[:2] == tag}.isdisjoint(new) for tag in shared)


# The two odd seeds give rare shapes: steps that begin while their flow fails, and a nested flow that is retried.
@pytest.mark.parametrize(
    "seeds", [[*range(60), 595, 782], pytest.param(range(60, 900), marks=pytest.mark.long)], ids=len
)
def test_a_replay_never_writes_sees_no_false_difference_and_finds_each_planted_change(
    project, model, monkeypatch, seeds
):
    model.script = agent
    project.write("skillpin.yaml", model.settings() + "durability: normal\n")
    write_skills(project)
    planted = {}
    for seed in seeds:
        generator = Generator(project, seed)
        flow = project.flow(json.dumps({"inputs": {"x": "integer"}, **generator.flow(f"f{seed}")}), f"f{seed}")
        planted[flow] = generator.random.choice(generator.calcs or ["nothing"])
    found = Counter()

    async def record_and_replay():
        recorded = {}
        with skillpin.Project(project.root) as opened:
            for flow in planted:
                monkeypatch.setenv("WORLD", "3")
                ended, _ = recorded[flow] = await run(project, opened, flow)
                if ended.status == "paused":  # An `at_most_once` step asks whether it may run again.
                    del recorded[flow]
                    continue
                monkeypatch.setenv("WORLD", "4")
                asked = len(model.requests)
                case = await replay(project, opened, flow)
                assert case["status"] in ("same", "skipped"), (flow, case)
                assert len(model.requests) == asked
                found[f"{ended.status}, unchanged, {case['status']}"] += 1
        return recorded

    async def change_and_replay(recorded):
        monkeypatch.setenv("WORLD", "3")
        write_skills(project, planted.values())
        with skillpin.Project(project.root) as opened:
            for flow, (old, old_calls) in recorded.items():
                case = await replay(project, opened, flow)
                new, new_calls = await run(project, opened, flow)
                both_succeeded = old.status == new.status == "succeeded"
                has_other_outputs = (old.status, old.outputs) != (new.status, new.outputs)
                if has_other_outputs or has_other_writes(old_calls, new_calls, both_succeeded=both_succeeded):
                    assert case["status"] != "same", (flow, case)
                    found[f"changed, {case['status']}"] += 1
                elif not any(tag == planted[flow] for _, tag, _ in old_calls):
                    assert case["status"] in ("same", "skipped"), (flow, case)

    asyncio.run(change_and_replay(asyncio.run(record_and_replay())))
    print(found)
    assert min(found["succeeded, unchanged, same"], found["failed, unchanged, same"]) > len(seeds) / 6
    assert found["changed, different"] > len(seeds) / 6
    assert sum(count for name, count in found.items() if "skipped" in name) <= len(seeds) / 60
