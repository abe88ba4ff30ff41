"""What a program may rely on, a line for each. `python -m promises.surface`, in `tests`, adds today's to the listing."""

import importlib
import inspect
import re
import sys
import tempfile
from pathlib import Path

import httpx2
import typer

import skillpin
import tool_server
from kit import Environment, Folder, serving, skill_files
from promises.public_members import read_api
from promises.stored import use
from scripted import ScriptedModel

LISTING = Path(__file__).with_name("surface.txt")
API = read_api()
HOOK_MODULES = ["skillpin.hooks", "skillpin_plugins.server.hooks", "skillpin_plugins.worker.hooks"]
PRIVATE_HOOKS = ["skillpin_stdio", "skillpin_tools"]
MADE_BY_USERS = """
CheckError Conductor Fault Implementation JournalBusyError JournalError Key PackSource Plugins Project SkillError
WorkflowDriver
""".split()
# What is under these keys is the user's own, and the keys of the second sort are names that the user chose.
OPAQUE = {"inputs", "outputs", "schema", "data", "answer", "fix", "groups", "rules"}
BY_NAME = {"steps"}
ROUTES = ("/", "/mcp", "/a2a", "/files", "/metrics", "/healthz", "/readyz", "/.well-known/agent-card.json")


def signature(name, function):
    """A line for each argument, with its place, and one that changes when another argument becomes necessary."""
    arguments = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    needed = [each.name for each in arguments if each.default is each.empty and "VAR" not in each.kind.name]
    yield f"{name}({', '.join(needed)}){' is async' * inspect.iscoroutinefunction(function)}"
    for place, each in enumerate(arguments, 1):
        yield f"{name} takes {each.name}{f' at {place}' * (each.kind != each.KEYWORD_ONLY)}"


def has_member(cls, name):
    """Whether instances have that attribute, be it a method, a field or something that `__init__` sets."""
    own = [each for each in cls.__mro__ if each.__module__.startswith("skillpin")]
    is_declared = any(name in getattr(each, "__annotations__", ()) for each in own)
    if hasattr(cls, name) or is_declared:
        return True
    return any(re.search(rf"self\.{name}(:[^=\n]+)? = ", inspect.getsource(each)) for each in own)


def exported(module_name):
    """The lines of each name that a public module exports, and of the members that api/ lists for it."""
    module = importlib.import_module(module_name)
    prefix = "" if module is skillpin else f"{module_name}."
    assert sorted(module.__all__) == sorted(API[module_name]), "A file in api/ must list each public name."
    for short_name, members in API[module_name].items():
        name, value = prefix + short_name, getattr(module, short_name)
        yield name
        if short_name in MADE_BY_USERS or inspect.isfunction(value):
            yield from signature(name, value)
        for member in members:
            assert has_member(value, member), f"{name} has no member {member}"
            found = getattr(value, member, None)
            if inspect.isfunction(found) or inspect.ismethod(found):
                yield from signature(f"{name}.{member}", found)
            else:
                yield f"{name}.{member}"


def python():
    for module_name in API:
        yield from exported(module_name)
    for module_name in HOOK_MODULES:
        for name, hook in vars(importlib.import_module(module_name)).items():
            if name.startswith("skillpin_") and name not in PRIVATE_HOOKS:
                yield from (f"hook {name} {each}".strip() for each in ("", *inspect.signature(hook).parameters))


def flags(command=None, path="skillpin"):
    if not command:
        skillpin.Plugins().call("skillpin_commands", app=(app := typer.Typer()))
        command = typer.main.get_command(app)
    yield path
    for place, each in enumerate(each for each in command.params if each.param_type_name == "argument"):
        yield f"{path} argument {place + 1}{' is needed' * each.required}"
    options = (each for each in command.params if each.param_type_name == "option" and not each.hidden)
    yield from (f"{path} {flag}" for each in options for flag in (*each.opts, *each.secondary_opts))
    for name, below in getattr(command, "commands", {}).items():
        yield from flags(below, f"{path} {name}")


def keys(schema, path, definitions, above=()):
    """The keys and the words that a file may hold."""
    if not isinstance(schema, dict):
        return
    if (reference := schema.get("$ref")) and reference not in above:
        yield from keys(definitions[reference.rpartition("/")[2]], path, definitions, (*above, reference))
    yield from (f"{path}: {word}" for word in schema.get("enum", ()))
    below = [(f"{path}.{key}", each) for key, each in schema.get("properties", {}).items()]
    yield from (place for place, _ in below)
    below += [(f"{path}.*", schema.get("additionalProperties")), (f"{path}[]", schema.get("items"))]
    below += [(path, each) for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())]
    for place, each in below:
        yield from keys(each, place, definitions, above)


def fields(value, path):
    if isinstance(value, list):
        yield from (line for each in value for line in fields(each, f"{path}[]"))
    for key, each in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        if key in BY_NAME and isinstance(each, dict):
            yield from (line for named in each.values() for line in fields(named, f"{path}.{key}.*"))
        elif key not in OPAQUE:
            yield from fields(each, f"{path}.{key}")


def documents(project, env, model):
    """Each command's `--json`, in a project that gives it something to say."""

    def of(*arguments, name=None):
        return fields(project(*arguments, "--json").json, f"{name or arguments[0]} ")

    use(project, env)
    project.write("skillpin.yaml", f"{model.settings()}mcp: {{t: {{command: ['{sys.executable}', '{tool_server.__file__}']}}}}\nalerts: {{failure_rate: 0.01}}")  # fmt: skip
    project.write("skill_packs/demo/say/prompt.md", "Say it.")
    project.write("skill_packs/demo/say/skill.yaml", "name: say\nversion: 1.0.0\nprompt: prompt.md\noutputs: {n: integer}\nexamples: [{outputs: {n: 1}}]")  # fmt: skip
    outline = {"goal": "Greet.", "stages": ["greet"], "target": "", "constraints": [], "done_when": "", "assumptions": [], "questions": []}  # fmt: skip
    draft = {"flow": {"name": "greet", "steps": {"say": {"uses": "demo/say@1.0.0"}}}, "assumptions": []}
    model.replies += [outline, draft]
    yield from of("plan", "greet")
    model.script = lambda request: {"rule": "Count."} if "You improve a prompt" in model.said() else {"n": 1}
    yield from of("run", "demo/say", "--id", "said")
    yield from of("feedback", "said", "--tag", "wrong", "--fix", project.write("fix.json", '{"n": 2}'))
    yield from of("improve", "demo/say")
    replies = iter([{"n": 2}])  # The second target then has a regression.
    model.script = lambda request: next(replies, {"n": 1})
    yield from of("eval", "demo/say", "demo/say", "--data", project.write("cases.jsonl", '{"outputs": {"n": 2}}'))
    for run_id in ("succeeded", "failed", "paused"):
        yield from of("runs", run_id, name="runs ID")
    yield from of("check", "nothing.yaml")
    contract = "inputs: {text: string, times: integer}\noutputs: {text: string, more: string}"
    code = "def main(text: str, times: int):\n    return {'text': text, 'more': text}"
    env.install(env.release("text", "1.1.0", skill_files("repeat", contract, code, "1.1.0")))
    for line in [
        "answer paused 2", "resume failed", "cancel failed", "runs", "stats", "events", "list", "show text/repeat@1.1.0",
        "test", "diff text/repeat@1.0.0 text/repeat@1.1.0", "upgrade --dry-run", "upgrade --dry-run --replay 7d",
        "replay flows/main.yaml", "replay demo/say", "rerun said", "sync", "lock", "gc", "init",
        "show flows/main.yaml", "new flow other", "import mcp t", "export text/repeat@1.1.0 exported",
    ]:  # fmt: skip
        yield from of(*line.split())


def served(project):
    with serving(project) as server, httpx2.Client(base_url=server.url, verify=False) as client:
        yield from (path for path in ROUTES if client.post(path).status_code != 404)
        yield from re.findall(r"(?<=# TYPE )skillpin_\w+", client.get("/metrics").text)


def today(project, env):
    with ScriptedModel() as model:
        found = {"python": set(python()), "command": set(flags()), "json": set(documents(project, env, model))}
        model.shutdown()
    with skillpin.Project(project.root) as opened:
        schemas = {file: opened.schema(file) for file in ("flow", "skill", "pack", "project")}
    found["yaml"] = {line for file, each in schemas.items() for line in keys(each, f"{file} ", each.get("$defs"))}
    found["http"] = set(served(project))
    return {f"{sort} {line.replace(' .', ' ')}" for sort, lines in found.items() for line in lines}


def listed():
    return set(LISTING.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        environment = Environment(Path(folder, "env"))
        whole = listed() | today(Folder(Path(folder, "project"), environment.python), environment)
    LISTING.write_text("".join(f"{line}\n" for line in sorted(whole)), encoding="utf-8")
