"""Skills for the tests of `rerun` and `cache`. Each call adds its step's path to the file `log`."""

import json

LOGGED = """
import skillpin
async def main(ctx: skillpin.Context, x=0):
    with open("log", "a") as log:
        print(ctx.idempotency_key.partition("/")[2], file=log)
    {body}
"""
CONTRACT = "inputs: {x: {default: 0}}\noutputs: {y: {}}\n"


def add(project, name, effects, body='return {"y": x}', more="", pack=None):
    """A skill from `x` to `y`, by default in a pack of its own name, so that an edit of another is out of its reach."""
    keys = (f"effects: {effects}\n" if effects else "") + more
    project.skill(name, CONTRACT + keys, LOGGED.format(body=body), pack=pack or name)


def add_flow(project, name, text, more=""):
    """A `flow:` skill from `x` to `y`."""
    project.write(f"skill_packs/{name}/pack.yaml", f"name: {name}\nversion: 1.0.0\n")
    project.write(
        f"skill_packs/{name}/s/skill.yaml", f"name: {name}\nversion: 1.0.0\nflow: flow.yaml\n{CONTRACT}{more}"
    )
    project.write(f"skill_packs/{name}/s/flow.yaml", text)


def step(name, skill, x=0, more=""):
    """A line of `steps`. An `x` that starts with $ is an expression, and one with @ the result of that step."""
    if isinstance(x, str) and x.startswith("@"):
        x = f"$steps.{x[1:]}.outputs.y"
    if isinstance(x, str) and x.startswith("$"):
        x = "${{ " + x[1:] + " }}"
    return f"  {name}: {{uses: {skill}/{skill}@1.0.0, with: {{x: {json.dumps(x)}}}, {more}}}\n"


def flow_text(*steps, output=None, inputs=""):
    text = (f"inputs: {inputs}\n" if inputs else "") + "steps:\n" + "".join(steps)
    return text + (f"outputs: {{y: '${{{{ steps.{output}.outputs.y }}}}'}}\n" if output else "")


def take_log(project):
    """The paths that have run since the last call."""
    lines = project.lines()
    project.write("log", "")
    return lines


def warned(run, code="writes-again"):
    return {warning["step"]: warning["message"] for warning in run.warnings if warning["code"] == code}


def reused(run):
    return {name: step["reused_from"] for name, step in run.steps.items() if "reused_from" in step}
