"""Prompt skills as MCP prompts, as resources and through the Skills extension. None of it needs a model."""

import asyncio
import json
import logging
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from mcp import types
from mcp.extensions.skills.catalog import SkillCatalog
from mcp.extensions.skills.server import Skills
from mcp.server import apply_extensions
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

import skillpin
from skillpin_plugins.prompt.templates import Prompt
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.skill_md.strict import is_portable, skill_md, strict_name
from skillpin_plugins.sdk.typed_values import convert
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


def install(server: Server[Any], service: Service) -> None:
    library = _Library(service)
    server.add_request_handler("prompts/list", types.PaginatedRequestParams, library.list_prompts)
    server.add_request_handler("prompts/get", types.GetPromptRequestParams, library.get_prompt)
    apply_extensions(server, [Skills(get_catalog=library.catalog)])  # It answers for resources too.


class _Shelf:
    """The prompts among one generation of offers."""

    def __init__(self, offers: Mapping[str, ExposedTool]) -> None:
        self.offers = offers
        self.prompts: dict[str, tuple[ExposedTool, skillpin.Skill, Prompt]] = {}
        for name, offer in offers.items():
            if (skill := offer.skill) and skill.kind == "prompt":
                try:
                    self.prompts[name] = offer, skill, Prompt(skill)
                except skillpin.CheckError as error:
                    _LOG.warning("%s is not offered as a prompt.\n%s", skill.pin, error)

    @cached_property
    def catalog(self) -> SkillCatalog:
        files: dict[str, str | bytes] = {}
        for offer, skill, prompt in self.prompts.values():
            pin, name = skill.pin, strict_name(skill.pin.skill)
            folder = f"{pin.pack}/{name}"
            if f"{folder}/SKILL.md" in files:  # An older version, or `a_b` beside `a-b`.
                folder = f"{pin}/{name}"
            files |= {f"{folder}/{path}": prompt.read(path) for path in prompt.files() if is_portable(path)}
            if document := prompt.document:
                fields, body = document.fields, document.body
            else:
                fields, body = {}, _TEMPLATE.format(json.dumps(offer.inputs, ensure_ascii=False), prompt.text.strip())
            files[f"{folder}/SKILL.md"] = skill_md(name, offer.description, {**fields, "pin": str(pin)}, body)
        return SkillCatalog(files)


class _Library:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._shelf = _Shelf({})
        self._stocking = asyncio.Lock()

    async def list_prompts(self, context: Context, params: object) -> types.ListPromptsResult:
        prompts = (await self._current()).prompts.values()
        return types.ListPromptsResult(prompts=[_listed(offer, skill.inputs) for offer, skill, _ in prompts])

    async def get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        prompts = (await self._current()).prompts
        if params.name not in prompts:
            raise MCPError(types.INVALID_PARAMS, f'there is no prompt "{params.name:.100}"')
        offer, skill, prompt = prompts[params.name]
        try:
            text = await asyncio.to_thread(lambda: prompt.render(_inputs(skill.inputs, params.arguments or {})))
        except skillpin.SkillError as error:
            raise MCPError(types.INVALID_PARAMS, error.message) from None
        message = types.PromptMessage(role="user", content=types.TextContent(text=text))
        return types.GetPromptResult(description=offer.description, messages=[message])

    async def catalog(self, context: Context) -> SkillCatalog:
        shelf = await self._current()
        return await asyncio.to_thread(lambda: shelf.catalog)

    async def _current(self) -> _Shelf:
        async with self._stocking:
            offers = await self._service.tools()
            if offers is not self._shelf.offers:
                self._shelf = await asyncio.to_thread(_Shelf, offers)
            return self._shelf


def _listed(offer: ExposedTool, fields: skillpin.Fields) -> types.Prompt:
    arguments = []
    for name in fields.names:
        schema = offer.inputs["properties"][name]
        default = f"; by default {json.dumps(schema['default'], ensure_ascii=False)}" if "default" in schema else ""
        about = f"{schema.get('description', '')} ({fields.describe(name)}{default})".strip()
        arguments.append(types.PromptArgument(name=name, description=about, required=name in fields.required))
    return types.Prompt(name=offer.name, title=offer.title, description=offer.description, arguments=arguments)


def _inputs(fields: skillpin.Fields, arguments: Mapping[str, str]) -> dict[str, Any]:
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
        elif text or name in fields.required:  # A form sends a field that was left blank.
            schema = json.dumps(inline(fields.field(name)), ensure_ascii=False)
            problems.append(f'input "{name}" must be {fields.describe(name)}, and fit {schema}')
    if problems:
        raise skillpin.SkillError("\n".join(problems), "bad-input")
    return inputs
