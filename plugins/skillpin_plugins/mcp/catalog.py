"""`--catalog`: three tools that stand for all the others."""

import asyncio
from collections.abc import Mapping, Sequence

from mcp import types

from skillpin_plugins.mcp.follower import Request
from skillpin_plugins.mcp.own_tools import object_schema, validate
from skillpin_plugins.mcp.results import Json, structured_result
from skillpin_plugins.mcp.tool_call import Result
from skillpin_plugins.mcp.tools import MAY_BE_TASK, Tools, refuse_task
from skillpin_plugins.sdk.search import rank
from skillpin_plugins.server.exposed import ExposedTool

_NAME = {"type": "string", "description": "A name that `search` gave."}
_TOOLS = [
    types.Tool(
        name="search",
        description="Find skills and flows by what they do. Then `describe` one, and `call` it.",
        input_schema=object_schema(
            query={"type": "string", "description": "A few words. Leave it out to list them in order."},
            limit={"type": "integer", "minimum": 1, "maximum": 100, "default": 10},
        ),
        annotations=types.ToolAnnotations(read_only_hint=True),
    ),
    types.Tool(
        name="describe",
        description="Give the inputs and the outputs of a skill or a flow, as JSON Schemas.",
        input_schema=object_schema("name", name=_NAME),
        annotations=types.ToolAnnotations(read_only_hint=True),
    ),
    types.Tool(
        name="call",
        description="Run a skill or a flow, and give its outputs.",
        input_schema=object_schema(
            "name", name=_NAME, inputs={"type": "object", "description": "As `describe` gives them."}
        ),
        execution=MAY_BE_TASK,
    ),
]
_BY_NAME = {tool.name: tool for tool in _TOOLS}


class Catalog(Tools):
    """Lists only `search`, `describe` and `call`. An exposed tool can still be called by its own name."""

    async def offered(self) -> Sequence[types.Tool]:
        """Return the three tools of the catalog."""
        return _TOOLS

    async def dispatch(self, request: Request, params: types.CallToolRequestParams, deadline: float | None) -> Result:
        """Run a tool of the catalog, or else the exposed tool of that name."""
        name = params.name
        if name not in _BY_NAME:
            return await super().dispatch(request, params, deadline)
        if name != "call":
            refuse_task(request, name)
        inputs = validate(_BY_NAME[name], params.arguments or {})
        tools = await self.service.tools()
        if name == "search":
            return structured_result(_search(tools, inputs.get("query", ""), int(inputs.get("limit", 10))))
        by_title = next((tool.exact for tool in tools.values() if tool.title == inputs["name"]), None)
        tool = by_title or await self.find(inputs["name"])
        if name == "call":
            return await self.run(request, params, tool, inputs.get("inputs", {}), deadline)
        effects = await asyncio.to_thread(tool.effects, self.service.project)
        contract = {"inputs": tool.inputs, "outputs": tool.outputs, "effects": effects}
        return structured_result({**_summarize(tool), **contract})


def _search(tools: Mapping[str, ExposedTool], query: str, limit: int) -> Json:
    """Return the tools that match a query, the best first. An empty query gives all, in order."""
    texts = {name: (tool.title, tool.description) for name, tool in tools.items()}
    names = rank(query, texts) if query.strip() else list(tools)
    return {"results": [_summarize(tools[name]) for name in names[:limit]], "total": len(names)}


def _summarize(tool: ExposedTool) -> Json:
    return {"name": tool.name, "title": tool.title, "description": tool.description}
