"""`--catalog`: three tools that stand for all the others."""

from typing import Any

import jsonschema_rs
from mcp import types

from skillpin_plugins.mcp.tools import Json, Request, Result, Tools, structured
from skillpin_plugins.sdk.search import rank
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
_VALIDATORS = {tool.name: jsonschema_rs.validator_for(tool.input_schema) for tool in _TOOLS}


class Catalog(Tools):
    async def list(self, request: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_TOOLS)

    async def dispatch(self, request: Request, params: types.CallToolRequestParams, name: str, inputs: Json) -> Result:
        if name not in _VALIDATORS:
            return await super().dispatch(request, params, name, inputs)
        for error in _VALIDATORS[name].iter_errors(inputs):
            takes = next(tool.input_schema["properties"] for tool in _TOOLS if tool.name == name)
            raise RefusalError("bad-input", f"{error.message:.300}. `{name}` takes: {', '.join(takes)}.")
        offers = await self.service.tools()
        if name == "search":
            texts = {key: (offer.title, offer.description) for key, offer in offers.items()}
            found = rank(inputs["query"], texts) if inputs.get("query", "").strip() else [*offers]
            results = [
                {"name": key, "title": offers[key].title, "description": offers[key].description}
                for key in found[: int(inputs.get("limit", 10))]
            ]
            return structured({"results": results, "total": len(found)})
        titled = next((each.exact for each in offers.values() if each.title == inputs["name"]), None)
        offer = titled or await self.find(inputs["name"])
        if name == "call":
            return await self.run(request, params, offer, inputs.get("inputs", {}))
        facts = {"name": offer.name, "title": offer.title, "description": offer.description}
        return structured({**facts, "inputs": offer.inputs, "outputs": offer.outputs})
