"""Serves prompt skills as MCP prompts, as resources and through the Skills extension. None of it needs a model."""

import asyncio
import json
import logging
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

from mcp import types
from mcp.extensions.skills.catalog import SkillCatalog
from mcp.extensions.skills.server import Skills
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

import skillpin
from skillpin_plugins.prompt.templates import Prompt
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.skill_md.strict import is_portable, skill_md, strict_name
from skillpin_plugins.sdk.typed_values import convert
from skillpin_plugins.server.access import current_user
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.service import Service

Context = ServerRequestContext[Any]

_TEMPLATE = """\
Fill in the Jinja2 template below, and follow the result. Its `inputs` fit this JSON Schema:

```json
{}
```

## Template

{}"""
_LOG = logging.getLogger("skillpin.serve")


def install(server: Server[Any], service: Service) -> Skills:
    """Add the handlers for prompts to a server. Return the extension for skills, which answers for resources too."""
    library = _Library(service)
    server.add_request_handler("prompts/list", types.PaginatedRequestParams, library.list_prompts)
    server.add_request_handler("prompts/get", types.GetPromptRequestParams, library.get_prompt)
    return Skills(get_catalog=library.catalog)


class _ExposedPrompt(NamedTuple):
    """An exposed prompt skill, with its template."""

    tool: ExposedTool
    skill: skillpin.Skill
    prompt: Prompt


class _PromptSet:
    """The prompts among the tools that are exposed between two reloads."""

    def __init__(self, tools: Mapping[str, ExposedTool]) -> None:
        self.tools = tools
        self.prompts: dict[str, _ExposedPrompt] = {}
        for name, tool in tools.items():
            skill = tool.skill
            if skill and skill.kind == "prompt":
                try:
                    self.prompts[name] = _ExposedPrompt(tool, skill, Prompt(skill))
                except skillpin.CheckError as error:
                    _LOG.warning("%s is not offered as a prompt.\n%s", skill.pin, error)

    @cached_property
    def catalog(self) -> SkillCatalog:
        """Return the prompts as Agent Skills: a folder for each, with its SKILL.md and its other files."""
        files: dict[str, str | bytes] = {}
        for tool, skill, prompt in self.prompts.values():
            pin = skill.pin
            name = strict_name(pin.skill)
            folder = f"{pin.pack}/{name}"
            if f"{folder}/SKILL.md" in files:  # An older version, or `a_b` beside `a-b`.
                folder = f"{pin}/{name}"
            files |= {f"{folder}/{path}": prompt.read(path) for path in prompt.files() if is_portable(path)}
            if prompt.document:
                fields = prompt.document.fields
                body = prompt.document.body
            else:
                fields = {}
                body = _TEMPLATE.format(json.dumps(tool.inputs, ensure_ascii=False), prompt.text.strip())
            files[f"{folder}/SKILL.md"] = skill_md(name, tool.description, {**fields, "pin": str(pin)}, body)
        return SkillCatalog(files)


class _Library:
    """The handlers, which read the prompts again after each reload."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._prompt_sets: dict[tuple[str, ...] | None, _PromptSet] = {}  # By what their users see.
        self._refresh_lock = asyncio.Lock()

    async def list_prompts(self, context: Context, params: object) -> types.ListPromptsResult:
        """Return all the prompts."""
        prompts = (await self._current()).prompts.values()
        return types.ListPromptsResult(prompts=[_describe(prompt.tool, prompt.skill.inputs) for prompt in prompts])

    async def get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        """Return a prompt, rendered with the client's arguments."""
        prompts = (await self._current()).prompts
        if params.name not in prompts:
            raise MCPError(types.INVALID_PARAMS, f'there is no prompt "{params.name:.100}"')
        tool, skill, prompt = prompts[params.name]
        try:
            text = await asyncio.to_thread(lambda: prompt.render(_parse_inputs(skill.inputs, params.arguments or {})))
        except skillpin.SkillError as error:
            raise MCPError(types.INVALID_PARAMS, error.message) from None
        message = types.PromptMessage(role="user", content=types.TextContent(text=text))
        return types.GetPromptResult(description=tool.description, messages=[message])

    async def catalog(self, context: Context) -> SkillCatalog:
        """Return the files that the Skills extension serves."""
        prompt_set = await self._current()
        return await asyncio.to_thread(lambda: prompt_set.catalog)

    async def _current(self) -> _PromptSet:
        async with self._refresh_lock:
            tools = await self._service.tools()
            patterns = current_user().sees
            known = self._prompt_sets.get(patterns)
            if not known or known.tools is not tools:
                self._prompt_sets[patterns] = await asyncio.to_thread(_PromptSet, tools)
            return self._prompt_sets[patterns]


def _describe(tool: ExposedTool, fields: skillpin.Fields) -> types.Prompt:
    """Return a prompt as it is listed. Its arguments have no schema, so their descriptions say the types."""
    arguments = []
    for name in fields.names:
        schema = tool.inputs["properties"][name]
        default = f"; by default {json.dumps(schema['default'], ensure_ascii=False)}" if "default" in schema else ""
        about = f"{schema.get('description', '')} ({fields.describe(name)}{default})".strip()
        arguments.append(types.PromptArgument(name=name, description=about, required=name in fields.required))
    return types.Prompt(name=tool.name, title=tool.title, description=tool.description, arguments=arguments)


def _parse_inputs(fields: skillpin.Fields, arguments: Mapping[str, str]) -> dict[str, Any]:
    """Return the inputs that a client's texts stand for, or raise `SkillError` with every problem."""
    inputs = dict(fields.defaults)
    problems = [f'input "{name}" is missing' for name in fields.required if name not in arguments]
    for name, text in arguments.items():
        if name not in fields.names:
            problems.append(f'there is no input "{name:.100}"; it takes: {", ".join(fields.names) or "nothing"}')
            continue
        try:
            value = convert(text, partial(fields.accepts, name), f'input "{name}"')
        except skillpin.CheckError as error:
            problems.append(f"{error.faults[0].message}. {error.faults[0].hint}")
            continue
        if fields.accepts(name, value):
            inputs[name] = value
        elif text or name in fields.required:  # An optional field that was left blank is no problem.
            schema = json.dumps(inline(fields.field(name)), ensure_ascii=False)
            problems.append(f'input "{name}" must be {fields.describe(name)}, and fit {schema}')
    if problems:
        raise skillpin.SkillError("\n".join(problems), "bad-input")
    return inputs
