"""The tools of an agent: the skills under `tools`, and for a SKILL.md the files in its folder."""

import asyncio
import json
import posixpath
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

import jsonschema_rs

import skillpin
from skillpin_plugins.prompt.given_files import GivenFiles, UnknownFileError, files_of, with_files_by_name
from skillpin_plugins.prompt.messages import Reply, Tool, ToolCall, ToolResult, dumps, tool_result
from skillpin_plugins.prompt.models import Json, json_in
from skillpin_plugins.prompt.templates import Prompt
from skillpin_plugins.sdk.nulls import omit_nulls
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.tool_names import tool_name

_READ_FILE = "read_file"
_READ_FILE_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
_MAX_LISTED_FILES = 200
_MAX_REPORTED_ERRORS = 5


class _CallKey(NamedTuple):
    """What makes two calls the same: the tool's name, and its arguments with their defaults as JSON."""

    tool: str
    arguments: str


class Toolbox:
    """The tools of one attempt. `files` are those of its inputs.

    Attributes:
        definitions: The tools, as the model sees them.
    """

    def __init__(
        self, skill: skillpin.Skill, prompt: Prompt, attempt: skillpin.Attempt, files: list[skillpin.File]
    ) -> None:
        self._files = GivenFiles(files)
        self._prompt = prompt
        self._attempt = attempt
        self._skills = _skills_by_tool_name(skill, attempt)
        self._results: dict[_CallKey, str] = {}  # Of the calls that have succeeded.
        self._reusable_results: dict[_CallKey, str] = {}  # Of those that came before the last rejected answer.
        self._schemas: dict[str, Json] = {}
        self.definitions: list[Tool] = []
        for name, tool in self._skills.items():
            self._define(name, f"{tool.description} {tool.when}".strip() or str(tool.pin), tool.inputs.schema)
            if tool.inputs.has_files:
                self.definitions[-1]["takes_files"] = True
        other_files = prompt.files()[1:]
        if other_files:
            listing = ", ".join(other_files[:_MAX_LISTED_FILES])
            self._define(_READ_FILE, f"Read a file of this skill. They are: {listing}", _READ_FILE_SCHEMA)

    def refusals(self, reply: Reply) -> list[str]:
        """Return, for each call of a turn, why it may not run; or nothing. If any call is wrong, then none may run."""
        if reply["is_cut"]:  # Arguments or calls may be missing.
            return ["Not run, since your reply was cut off at the limit of tokens. Be shorter."] * len(reply["calls"])
        refusals = [self._refusal(call) for call in reply["calls"]]
        if not any(refusals):
            return []
        return [refusal or "Not run, since another call of this turn was wrong. Ask again." for refusal in refusals]

    def reuse_results(self) -> None:
        """From now on, answer a call that has already succeeded with its result, and do not make it again."""
        self._reusable_results = dict(self._results)

    async def run(self, calls: list[ToolCall]) -> list[ToolResult]:
        """Run the valid calls of one turn: together if none of them can change anything, and otherwise in order."""
        if len(calls) > 1 and all(map(self._is_harmless, calls)):
            results = await self._run_together(calls)
        else:
            results = [await self._run(call) for call in calls]
        for result in results:
            self._files.add(result.get("files", ()))
        return results

    async def _run_together(self, calls: list[ToolCall]) -> list[ToolResult]:
        """Run calls at once. One that pauses or fails the agent lets the others end first, so that none is cut off."""
        results = []
        for outcome in await asyncio.gather(*map(self._run, calls), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            results.append(outcome)
        return results

    def _is_harmless(self, call: ToolCall) -> bool:
        skill = self._skills.get(call["name"])
        return not skill or self._attempt.effects_of(str(skill.pin)) in ("none", "reads")

    async def _run(self, call: ToolCall) -> ToolResult:
        """Return what tells the model of a call's result, or of its failure."""
        try:
            if call["name"] == _READ_FILE:
                return tool_result(call, await self._read_file(self._arguments(call)))
            return await self._call_skill(call)
        except skillpin.SkillError as error:
            if error.code == "limit":  # Agents that call each other in a circle would try again at every level.
                raise
            failure = f"It failed: [{error.code}] {error.message}"
            if error.data is not None and error.code != "exception":
                failure += f"\n{dumps(error.data)}"
            return tool_result(call, failure)

    def _define(self, name: str, description: str, schema: Json) -> None:
        self._schemas[name] = schema
        self.definitions.append(Tool(name=name, description=description, schema=_as_shown(schema)))

    def _arguments(self, call: ToolCall) -> Any:
        """Return the arguments of a known tool's call, with the files that they name. Raises `UnknownFileError`."""
        arguments = omit_nulls(_parse_arguments(call), self._schemas[call["name"]])
        skill = self._skills.get(call["name"])
        if skill and isinstance(arguments, dict):
            return skill.inputs.replace_files(arguments, self._files.find)
        return arguments

    def _refusal(self, call: ToolCall) -> str | None:
        name = call["name"]
        if name not in self._schemas:
            return f'There is no tool "{name:.100}". The tools are: {", ".join(self._schemas) or "none"}.'
        try:
            arguments = self._arguments(call)
        except UnknownFileError as unknown:
            return f"Not run. {unknown}"
        schema = self._schemas[name]
        validator = jsonschema_rs.Draft202012Validator(schema, validate_formats=True, offline=True)
        problems = []
        for error in islice(validator.iter_errors(arguments), _MAX_REPORTED_ERRORS):
            path = ".".join(map(str, error.instance_path)) or "arguments"
            problems.append(f"{path}: {error.message:.200}")
        if not problems:
            return None
        return f"Not run. {'; '.join(problems)}. The arguments must fit {dumps(_as_shown(schema))}"

    async def _read_file(self, arguments: Json) -> str:
        async def read() -> Json:
            content = self._prompt.read(posixpath.normpath(arguments["path"]))
            if b"\0" in content:
                return {"text": "This is not a text file."}
            return {"text": content.decode("utf-8-sig", "replace")}

        recorded = await self._attempt.record("read", arguments, read)
        return str(recorded["text"])

    async def _call_skill(self, call: ToolCall) -> ToolResult:
        name, arguments = call["name"], self._arguments(call)
        skill = self._skills[name]
        key = _CallKey(name, json.dumps({**skill.inputs.defaults, **arguments}, sort_keys=True))
        if key in self._reusable_results:
            result = self._reusable_results[key]
            return tool_result(call, f"Not run again, since this very call has been made. It gave: {result}")
        ran_before_rejection = any(earlier.tool == name for earlier in self._reusable_results)
        if ran_before_rejection and not await self._may_run_again(skill, arguments):
            refusal = "Not run: a person did not allow a second call of this tool. Answer with what you have."
            return tool_result(call, refusal)
        outputs = await self._attempt.call(str(skill.pin), arguments)
        self._results[key] = dumps(outputs)
        return tool_result(call, self._results[key], files_of(outputs))

    async def _may_run_again(self, skill: skillpin.Skill, arguments: Json) -> bool:
        """Decide on a second call of a tool after a rejection: ask a person if it is `at_most_once`, or else warn."""
        what_happened = f"the model called {skill.pin} again after its answer was rejected"
        if skill.option("at_most_once"):
            question = f"{what_happened.capitalize()}, with {dumps(arguments)}. Run it?"
            return bool(await self._attempt.ask(question, "boolean"))
        self._attempt.warn("ran-again", f"{what_happened}, with other arguments")
        return True


def tool_pins(skill: skillpin.Skill) -> list[str]:
    """Return the pins under a skill's `tools`, each once."""
    pins = (entry if isinstance(entry, str) else entry["uses"] for entry in skill.option("tools", []))
    return list(dict.fromkeys(pin.strip() for pin in pins))


def _skills_by_tool_name(skill: skillpin.Skill, attempt: skillpin.Attempt) -> dict[str, skillpin.Skill]:
    """Name the skills under `tools`. Several versions of one skill get names that tell them apart."""
    tools = [attempt.skills[pin] for pin in tool_pins(skill)]
    version_counts = Counter(tool.pin.name for tool in tools)
    by_name = {}
    for tool in tools:
        owner = tool.pin.version if version_counts[tool.pin.name] > 1 else ""
        by_name[tool_name(tool.pin.pack, tool.pin.skill, owner=owner)] = tool
    return by_name


def _as_shown(schema: Json) -> Json:
    shown: Json = with_files_by_name(inline(schema))
    return shown


def _parse_arguments(call: ToolCall) -> Any:
    """Return a call's arguments as data. Text that holds no JSON object stays text, and so fails validation."""
    arguments = call["arguments"] or {}
    if not isinstance(arguments, str):
        return arguments
    parsed = json_in(arguments)
    return arguments if parsed is None else parsed
