"""`--catalog`: three tools that stand for all the others."""

import asyncio
from collections.abc import Mapping
from typing import Any

import jsonschema_rs
from mcp import types

from skillpin_plugins.mcp.tools import Json, Request, Result, Tools, structured_result
from skillpin_plugins.sdk.nulls import omit_nulls
from skillpin_plugins.sdk.search import rank
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.service import RefusalError


def _object(*required: str, **properties: Any) -> Json:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


_NAME = {"type": "string", "description": "A name that `search` gave."}
_TOOLS = [
    types.Tool(
        name="search",
        description="Find skills and flows by what they do. Then `describe` one, and `call` it.",
        input_schema=_object(
            query={"type": "string", "description": "A few words. Leave it out to list them in order."},
            limit={"type": "integer", "minimum": 1, "maximum": 100, "default": 10},
        ),
        annotations=types.ToolAnnotations(read_only_hint=True),
    ),
    types.Tool(
        name="describe",
        description="Give the inputs and the outputs of a skill or a flow, as JSON Schemas.",
        input_schema=_object("name", name=_NAME),
        annotations=types.ToolAnnotations(read_only_hint=True),
    ),
    types.Tool(
        name="call",
        description="Run a skill or a flow, and give its outputs.",
        input_schema=_object("name", name=_NAME, inputs={"type": "object", "description": "As `describe` gives them."}),
    ),
]
_SCHEMAS = {tool.name: tool.input_schema for tool in _TOOLS}
_VALIDATORS = {tool.name: jsonschema_rs.validator_for(tool.input_schema) for tool in _TOOLS}


class Catalog(Tools):
    """Lists only `search`, `describe` and `call`. An exposed tool can still be called by its own name."""

    async def list(self, request: object, params: object) -> types.ListToolsResult:
        """Return the three tools of the catalog."""
        return types.ListToolsResult(tools=_TOOLS)

    async def dispatch(self, request: Request, params: types.CallToolRequestParams, name: str, inputs: Json) -> Result:
        """Run a tool of the catalog, or else the exposed tool of that name."""
        if name not in _VALIDATORS:
            return await super().dispatch(request, params, name, inputs)
        inputs = omit_nulls(inputs, _SCHEMAS[name])
        _validate(name, inputs)
        tools = await self.service.tools()
        if name == "search":
            return structured_result(_search(tools, inputs.get("query", ""), int(inputs.get("limit", 10))))
        by_title = next((tool.exact for tool in tools.values() if tool.title == inputs["name"]), None)
        tool = by_title or await self.find(inputs["name"])
        if name == "call":
            return await self.run(request, params, tool, inputs.get("inputs", {}))
        effects = await asyncio.to_thread(self.effects_of, tool)
        contract = {"inputs": tool.inputs, "outputs": tool.outputs, "effects": effects}
        return structured_result({**_summarize(tool), **contract})


def _validate(name: str, inputs: Json) -> None:
    """Raise `RefusalError` if the inputs do not fit that tool of the catalog."""
    error = next(iter(_VALIDATORS[name].iter_errors(inputs)), None)
    if error is not None:
        takes = ", ".join(_SCHEMAS[name]["properties"])
        raise RefusalError("bad-input", f"{error.message:.300}. `{name}` takes: {takes}.")


def _search(tools: Mapping[str, ExposedTool], query: str, limit: int) -> Json:
    """Return the tools that match a query, the best first. An empty query gives all, in order."""
    texts = {name: (tool.title, tool.description) for name, tool in tools.items()}
    names = rank(query, texts) if query.strip() else list(tools)
    return {"results": [_summarize(tools[name]) for name in names[:limit]], "total": len(names)}


def _summarize(tool: ExposedTool) -> Json:
    return {"name": tool.name, "title": tool.title, "description": tool.description}
