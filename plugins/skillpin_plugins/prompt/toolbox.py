"""The tools of an agent: the skills under `tools`, and for a SKILL.md the files in its folder."""

import json
import posixpath
from collections import Counter
from itertools import islice
from typing import Any

import jsonschema_rs

import skillpin
from skillpin_plugins.prompt.models import Json, json_in
from skillpin_plugins.prompt.templates import Prompt
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.tool_names import tool_name

_READ = "read_file"
_MOST_LISTED = 200


class Toolbox:
    def __init__(self, skill: skillpin.Skill, prompt: Prompt, attempt: skillpin.Attempt) -> None:
        self._prompt = prompt
        self._attempt = attempt
        self._results: dict[tuple[str, str], str] = {}  # By tool and arguments.
        self._kept: dict[tuple[str, str], str] = {}
        allowed = [attempt.skills[pin] for pin in dict.fromkeys(each.strip() for each in skill.option("tools", []))]
        versions = Counter(each.pin.name for each in allowed)
        self._skills = {
            tool_name(each.pin.pack, each.pin.skill, owner=each.pin.version * (versions[each.pin.name] > 1)): each
            for each in allowed
        }
        self._schemas = {name: each.inputs.schema for name, each in self._skills.items()}
        about = {
            name: f"{each.description} {each.when}".strip() or str(each.pin) for name, each in self._skills.items()
        }
        if files := prompt.files()[1:]:
            about[_READ] = f"Read a file of this skill. They are: {', '.join(files[:_MOST_LISTED])}"
            self._schemas[_READ] = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
        self.definitions = [
            {"name": name, "description": about[name], "schema": inline(schema)}
            for name, schema in self._schemas.items()
        ]

    def complaints(self, calls: list[Json]) -> list[str | None]:
        """For each call of a turn, why it may not run. None may, if any is wrong."""
        found = [self._complaint(call["name"], _arguments(call)) for call in calls]
        others = "Not run, since another call of this turn was wrong. Ask again." if any(found) else None
        return [each or others for each in found]

    def _complaint(self, name: str, arguments: Any) -> str | None:
        if name not in self._schemas:
            return f'There is no tool "{name:.100}". The tools are: {", ".join(self._schemas) or "none"}.'
        validator = jsonschema_rs.Draft202012Validator(self._schemas[name], validate_formats=True, offline=True)
        errors = islice(validator.iter_errors(arguments), 5)
        flaws = [f"{'.'.join(map(str, each.instance_path)) or 'arguments'}: {each.message:.200}" for each in errors]
        schema = dumps(inline(self._schemas[name]))
        return f"Not run. {'; '.join(flaws)}. The arguments must fit {schema}" if flaws else None

    def keep_results(self) -> None:
        """From now on, answer a call that has succeeded so far with its result, and do not make it again."""
        self._kept = dict(self._results)

    async def run(self, call: Json) -> str:
        """The result or the failure, for the model."""
        name, arguments = call["name"], _arguments(call)

        async def read() -> Json:
            content = self._prompt.read(posixpath.normpath(arguments["path"]))
            return {"text": "This is not a text file." if b"\0" in content else content.decode("utf-8-sig", "replace")}

        try:
            if name == _READ:
                return str((await self._attempt.record("read", arguments, read))["text"])
            return await self._call(name, arguments)
        except skillpin.SkillError as error:
            if error.code == "limit":  # Agents that call each other in a ring would try again at every level.
                raise
            data = "" if error.data is None or error.code == "exception" else f"\n{dumps(error.data)}"
            return f"It failed: [{error.code}] {error.message}{data}"

    async def _call(self, name: str, arguments: Json) -> str:
        skill = self._skills[name]
        key = name, json.dumps({**skill.inputs.defaults, **arguments}, sort_keys=True)
        if key in self._kept:
            return f"Not run again, since this very call has been made. It gave: {self._kept[key]}"
        if any(tool == name for tool, _ in self._kept):
            again = f"the model called {skill.pin} again after its answer was rejected"
            if not skill.option("at_most_once"):
                self._attempt.warn("ran-again", f"{again}, with other arguments")
            elif not await self._attempt.ask(f"{again.capitalize()}, with {dumps(arguments)}. Run it?", "boolean"):
                return "Not run: a person did not allow a second call of this tool. Answer with what you have."
        self._results[key] = dumps(await self._attempt.call(str(skill.pin), arguments))
        return self._results[key]


def _arguments(call: Json) -> Any:
    given = call["arguments"] or {}
    value = json_in(given) if isinstance(given, str) else given
    return given if value is None else value


def dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
