"""`serve`, as MCP's conformance suite and its TypeScript client see it."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

import skillpin
from kit import CHECKOUT, ENVIRONMENT, serving, skill_md

pytestmark = pytest.mark.services

PACKAGES = ["@modelcontextprotocol/conformance@0.2.0-alpha.12", "@modelcontextprotocol/client@2.6.0"]
GENERATIONS = ["2025-11-25", "2026-07-28"]
SUITE = "node_modules/@modelcontextprotocol/conformance/dist/index.js"

# Stands in for Python. The suite asks for `test_simple_text`, where we would say `demo__test_simple_text`.
LAUNCHER = f"""#!/bin/sh
shift 3
exec "{sys.executable}" -P -c '
import runpy
from skillpin_plugins.server import exposed
exposed.tool_name = lambda pack, skill, owner: skill
runpy.run_module("skillpin", run_name="__main__")
' "$@"
"""


def form(**fields):
    return {"type": "object", "properties": fields}


def asks(*schemas):
    return "\n".join(f"    await ctx.ask('Question {n}?', {schema!r})" for n, schema in enumerate(schemas))


# Writes a further prompt, which is a tool too.
ADDS = """
    folder = pathlib.Path("skill_packs/more", name := "p" + uuid.uuid4().hex)
    folder.mkdir()
    (folder / "prompt.md").write_text("Hello.")
    (folder / "skill.yaml").write_text(f"name: {name}\\nversion: 1.0.0\\nprompt: prompt.md\\noutputs: {{text: string}}")
"""


TEXT, YES = {"type": "string"}, {"type": "boolean"}
OPTIONS = {"type": "string", "enum": ["option1", "option2", "option3"]}
TITLED = [{"const": f"value{n}", "title": f"Value {n}"} for n in (1, 2, 3)]
TOOLS = {
    "test_simple_text": "    pass",
    "test_error_handling": "    raise ValueError('It broke.')",
    "test_tool_with_progress": "    for done in (0, 50, 100): ctx.progress(done, 100)",
    "test_logging_tool": "    ctx.log.info('Working.')",
    "test_elicitation": asks(form(username=TEXT, email=TEXT)),
    "test_streaming_elicitation": asks(TEXT),
    "test_elicitation_sep1034_defaults": asks(
        form(
            name={**TEXT, "default": "John Doe"},
            age={"type": "integer", "default": 30},
            score={"type": "number", "default": 95.5},
            status={"enum": ["active", "inactive", "pending"], "default": "active"},
            verified={**YES, "default": True},
        )
    ),
    "test_elicitation_sep1330_enums": asks(
        form(
            untitledSingle=OPTIONS,
            titledSingle={"oneOf": TITLED},
            legacyEnum={"enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
            untitledMulti={"type": "array", "items": OPTIONS},
            titledMulti={"type": "array", "items": {"anyOf": TITLED}},
        )
    ),
    "test_input_required_result_elicitation": asks(form(name=TEXT)),
    "test_input_required_result_request_state": asks(form(ok=YES)),
    "test_input_required_result_tampered_state": asks(form(ok=YES)),
    "test_input_required_result_multi_round": asks(form(name=TEXT), form(color=TEXT)),
    "test_trigger_tool_change": ADDS,
    "test_trigger_prompt_change": ADDS,
}

# Those whose inputs, outputs or effects matter. The suite gives a task's tool a second, and a call becomes one after half.
DECORATED = """
import asyncio, pathlib, skillpin
from skillpin import Context, File, skill

def form(name, kind):
    return {"type": "object", "properties": {name: {"type": kind}}}

def picture():
    return File.from_bytes(b"\\x89PNG\\r\\n\\x1a\\n", name="pixel.png")

@skill(description="A fixture.")
def test_image_content() -> File:
    return picture()

@skill(description="A fixture.")
def test_audio_content() -> File:
    return File.from_bytes(b"RIFF\\0\\0\\0\\0WAVE", name="silence.wav")

@skill(description="A fixture.")
def test_embedded_resource() -> File:
    return File.from_bytes(b"Some text.", name="note.txt")

@skill(description="A fixture.")
def test_multiple_content_types() -> list[File]:
    return [picture(), File.from_bytes(b"{}", name="data.json")]

@skill(description="A fixture.")
async def greet(name: str) -> str:
    return f"Hello, {name}!"

@skill(description="A fixture.")
async def slow_compute(seconds: float, label: str) -> str:
    return await asyncio.sleep(seconds, label)

@skill(description="A fixture.")
async def failing_job() -> None:
    await asyncio.sleep(1)
    raise skillpin.SkillError("It failed.")

# The run succeeds, and the server then finds that its store has lost the result.
@skill(description="A fixture.")
async def protocol_error_job(ctx: Context) -> File:
    file = await ctx.step("make", lambda: File.from_bytes(ctx.idempotency_key.encode(), name="lost.txt"))
    await asyncio.sleep(1)
    next(pathlib.Path(".skillpin/files").glob(f"*/content/*/{file.sha256}")).unlink()
    return file

@skill(description="A fixture.", effects="writes")
async def confirm_delete(filename: str, ctx: Context) -> dict:
    return await ctx.ask(f"Delete {filename}?", form("confirm", "boolean"))

@skill(description="A fixture.")
async def multi_input(ctx: Context) -> None:
    questions = ctx.ask("Name?", form("name", "string")), ctx.ask("Sure?", form("confirm", "boolean"))
    for answer in await asyncio.gather(*questions, return_exceptions=True):
        if isinstance(answer, BaseException):
            raise answer

@skill(description="A fixture.", effects="none")
async def test_tool_with_task(ctx: Context) -> dict:
    return await asyncio.sleep(1, await ctx.ask("Name?", form("name", "string")))
"""
PROMPTS = {
    "test_simple_prompt": ("{}", "Say hello."),
    "test_prompt_with_arguments": ("{arg1: string, arg2: string}", "{{ inputs.arg1 }} and {{ inputs.arg2 }}"),
}

CLIENT = """
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [url, command, ...args] = process.argv.slice(2);
const transports = {
  stdio: () => new StdioClientTransport({ command, args }),
  http: () => new StreamableHTTPClientTransport(new URL(url)),
};
const seen = {};
for (const [name, transport] of Object.entries(transports)) {
  for (const mode of ["legacy", { pin: "2026-07-28" }]) {
    const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } };
    const client = new Client({ name: "test", version: "1" }, options);
    client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { answer: 3 } }));
    await client.connect(transport());
    const { tools } = await client.listTools(); // It then checks results against their schemas.
    const result = await client.callTool({ name: "demo__add", arguments: { a: 2 } });
    const refused = await client.callTool({ name: "demo__add", arguments: { a: "two" } });
    seen[`${name} ${client.getNegotiatedProtocolVersion()}`] = [
      tools.map((tool) => tool.name), result.structuredContent, result._meta["skillpin/pin"], refused.isError,
    ];
    await client.close();
  }
}
console.log(JSON.stringify(seen));
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Runs Node in a folder that has the packages."""
    folder, environment = tmp_path_factory.mktemp("node"), dict(ENVIRONMENT)

    def run(*command, codes=(0,)):
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode in codes, done.stdout + done.stderr
        return done.stdout

    if not shutil.which("node") or int(run("node", "-p", "parseInt(process.versions.node)")) < 22:
        assert shutil.which("micromamba"), "These tests need Node 22, or micromamba to install it."
        run("micromamba", "create", "-qy", "-p", folder / "conda", "-c", "conda-forge", "nodejs=22")
        environment["PATH"] = f"{folder / 'conda/bin'}:{environment['PATH']}"
    run("npm", "install", "--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund", *PACKAGES)
    (folder / "client.mjs").write_text(CLIENT)
    return lambda *arguments, **options: run("node", *arguments, **options)


def add_fixtures(project):
    for name, body in TOOLS.items():
        contract = "description: A fixture.\ninputs: {message: {default: ''}}"
        code = f"import pathlib, skillpin, uuid\nasync def main(ctx: skillpin.Context, message=''):\n{body}"
        project.skill(name, contract, code)
    for name, (inputs, text) in PROMPTS.items():
        contract = f"description: A fixture.\nprompt: prompt.md\ninputs: {inputs}\noutputs: {{text: string}}"
        project.write(f"skill_packs/demo/{name}/skill.yaml", f"name: {name}\nversion: 1.0.0\n{contract}")
        project.write(f"skill_packs/demo/{name}/prompt.md", text)
    project.write("skill_packs/typed.py", DECORATED)
    project.write("skill_packs/more/pack.yaml", "name: more\nversion: 1.0.0")
    project.write("skillpin.yaml", "agent_skills: {agent: skills}\ndurability: normal")
    project.write("skills/notes/SKILL.md", skill_md("notes"))
    project.write("skills/notes/references/style.md", "Be brief.")
    project.write("skills/notes/logo.png", b"\x89PNG\r\n\x1a\n")


def left_out():
    """The scenarios, and single checks, in the first column of the manual's last table."""
    section = (CHECKOUT / "docs/serving.md").read_text().partition("## Conformance")[2]
    return [name for cell in re.findall(r"^\| (.*?) \|", section, re.MULTILINE) for name in cell.split("`")[1::2]]


def is_left_out(name):
    return any(fnmatchcase(name, pattern) for pattern in left_out())


def problems(checks):
    # Every scenario ends by checking the messages that it saw against the schema, even if it did nothing else.
    own = [check for check in checks if check["status"] == "SUCCESS" and not check["id"].startswith("wire-schema")]
    failed = [check for check in checks if check["status"] not in ("SUCCESS", "INFO") and not is_left_out(check["id"])]
    return [f"{check['id']}: {check.get('errorMessage')}" for check in failed] or ([] if own else ["checked nothing"])


def test_the_scenarios_that_apply_pass_and_the_manual_names_the_rest(node, project, tmp_path):
    add_fixtures(project)
    project.python = project.write(".python", LAUNCHER)
    project.python.chmod(0o755)
    listed = dict(re.findall(r"- (\S+) \[(.*)\]", node(SUITE, "list", "--server")))

    def run(*options):
        into = Path(tempfile.mkdtemp(dir=tmp_path))
        node(SUITE, "server", "--url", f"{server.url}/mcp", *options, "-o", into, codes=(0, 1))
        return {
            re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]: problems(json.loads(file.read_text()))
            for file in into.glob("*/checks.json")
        }

    with serving(project) as server:
        found = {each: run("--suite", "all", "--spec-version", each) for each in GENERATIONS}
        for _ in range(3):  # It gives some replies only half a second, which a busy machine may miss.
            if found[GENERATIONS[1]]["server-stateless"]:
                found[GENERATIONS[1]] |= run("--scenario", "server-stateless")
        extensions = [name for name in listed if listed[name] == "extension" and not is_left_out(name)]
        found["extension"] = {}
        for name in extensions * 4:  # On a busy machine a call that should be quick may become a task.
            if found["extension"].get(name) != []:
                found["extension"] |= run("--scenario", name)

    due = [(each, name) for name in listed for each in found if each in listed[name] and not is_left_out(name)]
    assert {(each, name): found[each].get(name, ["not run"]) for each, name in due} == {key: [] for key in due}
    assert (len(listed), {name for _, name in due}) == (65, {name for name in listed if not is_left_out(name)})
    assert [name for each in found.values() for name in each if is_left_out(name) and not each[name]] == []
    # An unknown tool gives an error too, which would satisfy some scenarios.
    with skillpin.Project(project.root) as opened:
        called = {run.flow.partition("/")[2].partition("@")[0] for run in opened.runs(1000)}
    assert called == {*TOOLS, *re.findall(r"@skill.*\n.*def (\w+)", DECORATED)}
    assert "Traceback" not in server.log.read_text()


def test_the_typescript_client_calls_a_pack_on_stdio_and_http_in_both_generations(node, project):
    code = "import skillpin\nasync def main(ctx: skillpin.Context, a: int) -> int: return a + await ctx.ask('And?', 'integer')"
    project.skill("add", "inputs: {a: integer}\noutputs: {sum: integer}", code)
    with serving(project) as server:
        seen = node(
            "client.mjs", f"{server.url}/mcp", sys.executable, "-m", "skillpin", "serve", "--project", project.root
        )
    assert json.loads(seen) == {
        f"{transport} {generation}": [["demo__add"], {"sum": 5}, "demo/add@1.0.0", True]
        for transport in ("stdio", "http")
        for generation in GENERATIONS
    }
