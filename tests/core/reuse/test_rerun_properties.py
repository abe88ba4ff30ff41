"""Over random flows and changes, a rerun gives the result of a fresh run, and repeats no write unnamed."""

import random
import re

import pytest

import skillpin
from kit import ended
from reusekit import add, add_flow, flow_text, step, take_log, warned

INPUTS = "{x: {default: 1}, m: {default: 2}, list: {default: [1, 2]}}"
PUT = """import os
    if os.path.exists("down") and x % 2:
        raise skillpin.SkillError("down", "DOWN")
    with open("writes", "a") as writes:
        print(ctx.idempotency_key.partition("/")[2], x, file=writes)
    return {{"y": (x + {0}) % 4}}"""
CALLER = 'first = await ctx.call("put/put", {"x": 1})\n    return await ctx.call("put/put", {"x": x + first["y"]})'


def random_steps(dice, skills, sources):
    """Steps named s0, s1 and so on, and the outputs that show the result of each."""
    steps, outputs, sources = [], {}, list(sources)
    for number in range(dice.randint(2, 4)):
        name, x, keys = f"s{number}", dice.choice(sources), []
        is_loop = dice.random() < 0.25
        if is_loop:
            keys.append(f"for_each: '${{{{ [{x}, 2, {dice.choice(sources)}] }}}}'")
            x = "item"
        elif dice.random() < 0.15:
            keys.append("repeat: {until: outputs.y == 0, max: 2}")
            x = f"{x} + (previous.y | default(0))"
        if dice.random() < 0.15:
            keys.append(f"if: '{dice.choice(sources)} != 1'")
        if dice.random() < 0.2:
            keys.append(
                f"checks: [{{that: 'outputs.y != {dice.choice(sources)} + 1'}}], fallback: {{outputs: {{y: 0}}}}"
            )
        if number and dice.random() < 0.2:
            keys.append(f"needs: s{number - 1}")
        steps.append(step(name, dice.choice(skills), f"${x}", ", ".join(keys)))
        outputs[name] = f"${{{{ steps.{name}.outputs }}}}"
        if not is_loop and not any(key.startswith("if") for key in keys):
            sources.append(f"steps.{name}.outputs.y")
    return steps, outputs, sources[-1]


def write_flow(project, dice):
    sources = ["inputs.x", "inputs.m", "3", dice.choice(["(run.id | length) * 0", "1"]), "inputs.x"]
    steps, outputs, _ = random_steps(dice, ["calc", "put", "put", "fn", "sub"], sources)
    return project.flow(flow_text(*steps, inputs=INPUTS) + f"outputs: {outputs}\n"), list(outputs)


def write_sub(project, dice):
    steps, _, last = random_steps(dice, ["calc", "put", "fn"], ["2", "inputs.x"])
    add_flow(project, "sub", flow_text(*steps) + f"outputs: {{y: '${{{{ {last} }}}}'}}\n")


def take_writes(project):
    """The places in which something was written since the last call."""
    lines = project.lines("writes")
    project.write("writes", "")
    return [re.sub(r"\[\d+\]|\d+/|-[0-9a-f]{16}(-\d+)?|#\d+", "", line.split()[0]) for line in lines]


def check_one(project, seed):
    dice = random.Random(seed)
    project.write("skillpin.yaml", "durability: normal\n" + dice.choice(["", "", "engine: {memory: {}}"]))
    add(project, "calc", "none", 'return {"y": x % 2}')
    add(project, "put", "writes", PUT.format(1))
    add(project, "fn", "none", CALLER, "requires: [put/put@1.0.0]")
    write_sub(project, dice)
    main, names = write_flow(project, dice)
    changes = set(dice.sample(["input", "from", "calc", "put", "sub", "flow", "down"], dice.randint(0, 2)))
    if "down" in changes:
        project.write("down", "")
    first = project.run(main)
    written_before = set(take_writes(project))

    (project.root / "down").unlink(missing_ok=True)
    if "calc" in changes:
        add(project, "calc", "none", 'return {"y": x % 3}')
    if "put" in changes:
        add(project, "put", "writes", PUT.format(2))
    if "sub" in changes:
        write_sub(project, dice)
    if "flow" in changes:
        main, names = write_flow(project, dice)
    inputs = {"x": dice.randint(2, 4)} if "input" in changes else {}
    from_step = dice.choice(names) if "from" in changes else None
    with skillpin.Project(project.root) as opened:
        second = ended(opened.rerun(first.id, inputs, from_step=from_step, latest=changes > set()))
        written = take_writes(project)
        take_log(project)
        third = ended(opened.rerun(second.id))
        assert third.outputs == second.outputs
        # What `run` may bear on runs again where a record cannot show that it did not: rounds, and rejected results.
        is_provable = "run.id" not in project.read(main) or not re.search("repeat|fallback", project.read(main))
        if is_provable:
            assert take_log(project) == []
        fresh = ended(opened.run(main, inputs))

    assert second.status == "succeeded"
    if not ("down" in changes and "fallback" in project.read(main) + project.read("skill_packs/sub/s/flow.yaml")):
        assert second.outputs == fresh.outputs  # Otherwise a degraded result stands, as it does in a resume.
    named = warned(second)
    unnamed = [
        place
        for place in written_before.intersection(written)
        if not any(f"{place}.".startswith(f"{name}.") for name in named)
    ]
    assert unnamed == []
    if is_provable and not changes:
        assert written == []


@pytest.mark.parametrize("seed", range(16))
def test_a_rerun_equals_a_fresh_run_and_names_every_repeated_write(project, seed):
    check_one(project, seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(16, 400))
def test_the_same_over_many_more_flows(project, seed):
    check_one(project, seed)
