"""What the server's own tools share: those of `--catalog`, and those of `--wait`."""

from typing import Any

from mcp import types

import skillpin
from skillpin_plugins.mcp.results import Json
from skillpin_plugins.sdk.nulls import omit_nulls
from skillpin_plugins.server.service import RefusalError


def object_schema(*required: str, **properties: Any) -> Json:
    """Return the schema of an object with these properties and no others."""
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def validate(tool: types.Tool, given: Json) -> Json:
    """Return the inputs of a call of that tool, or raise `RefusalError` if they do not fit."""
    inputs: Json = omit_nulls(given, tool.input_schema)
    error = next(iter(skillpin.compile_schema(tool.input_schema).iter_errors(inputs)), None)
    if error is not None:
        takes = ", ".join(tool.input_schema["properties"])
        raise RefusalError("bad-input", f"{error.message:.300}. `{tool.name}` takes: {takes}.")
    return inputs
