"""Writes prompt skills, and reads what their model was told."""


def add_prompt(project, contract, text="Do it.", name="it"):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write(f"skill_packs/demo/{name}/skill.yaml", f"name: {name}\nversion: 1.0.0\nprompt: prompt.md\n{contract}")
    project.write(f"skill_packs/demo/{name}/prompt.md", text)


def inner(run, name="it"):
    return list(run.steps[name]["steps"].values())


def told(model, number=-1):
    """What the tools have given, in one request."""
    return [message["content"] for message in model.requests[number]["messages"] if message["role"] == "tool"]
