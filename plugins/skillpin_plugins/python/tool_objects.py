"""Lets a tool object of LangChain or FastMCP stand where a skill's function does. Neither library is imported here.

The tool is called as its own framework calls it, with plain JSON, so its own validation and conversion run once. Its
parameters are read from the JSON Schema that it shows to a model.
"""

import base64
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypedDict

from skillpin import File, SkillError
from skillpin_plugins.python import computed_defaults, signatures
from skillpin_plugins.python.contract import fields_of, resolved
from skillpin_plugins.python.description import (
    DefaultsDescription,
    FunctionDescription,
    ParameterDescription,
    ResultDescription,
    Shape,
)
from skillpin_plugins.python.function import Function, Json
from skillpin_plugins.python.hints import Hint
from skillpin_plugins.python.results import Result

__tracebackhide__ = True

_DEPENDENCY_LIBRARIES = ("fastmcp", "uncalled_for", "docket")  # Where FastMCP's `Depends` has been defined.


class NeedsHostError(Exception):
    """A tool needs something that only its own framework can give. The text says what."""


class ContentAndArtifact(TypedDict):
    """The outputs of a LangChain tool whose `response_format` is `content_and_artifact`."""

    content: Any
    artifact: Any


def is_tool_object(value: Any) -> bool:
    """Return whether it is a tool of LangChain or FastMCP that cannot be called as a plain function."""
    return _is_langchain_tool(value) or _is_a(value, "fastmcp", "Tool") or _has_dependencies(value)


def read_tool(tool: Any) -> Function:
    """Return a tool object as a skill's function. Raises `NeedsHostError`."""
    if _is_langchain_tool(tool):
        return _read_langchain_tool(tool)
    if _has_dependencies(tool):
        tool = sys.modules["fastmcp.tools"].Tool.from_function(tool)
    return _read_fastmcp_tool(tool)


class _ToolFunction(Function):
    """A tool, which `call` calls with the inputs as keywords.

    Args:
        body: The function that the tool's author wrote, if there is one.
        inputs: The JSON Schema of its arguments.
        defaults: What the cache must know of each argument's defaults, where Python says more than the schema.
        result: What it returns, where a schema and no annotation says that.
    """

    def __init__(
        self,
        call: Callable[..., Any],
        body: Any,
        doc: str,
        inputs: Json,
        defaults: dict[str, DefaultsDescription],
        result: ResultDescription | None = None,
    ) -> None:
        super().__init__(call)
        self._code = getattr(signatures.layers(body)[-1], "__code__", None)
        self._doc = doc
        self._inputs = inputs
        self._defaults = defaults
        self._result_description = result

    def describe(self, defaults: Json) -> FunctionDescription:
        """Describe the tool for the definition check. `defaults` are those of skill.yaml."""
        schema = resolved(self._inputs)
        definitions = {"$defs": self._inputs["$defs"]} if "$defs" in self._inputs else {}
        parameters = {
            name: _describe_parameter({**field, **definitions}, name, name in schema.get("required", ()), defaults)
            for name, field in schema.get("properties", {}).items()
        }
        for name in parameters.keys() & self._defaults.keys():
            parameters[name]["defaults"] = self._defaults[name]
        description = super().describe(defaults)
        description["file"] = getattr(self._code, "co_filename", None)
        description["line"] = getattr(self._code, "co_firstlineno", None)
        description["doc"] = self._doc
        description["parameters"] = parameters
        if not schema.get("additionalProperties"):  # LangChain would drop another input in silence.
            description["var_keyword"] = None
        description["result"] = self._result_description or description["result"]
        return description


def _describe_parameter(field: Json, name: str, is_required: bool, defaults: Json) -> ParameterDescription:
    description = ParameterDescription(
        schema=field,
        unresolved=None,
        is_lenient=False,
        aliases=[],
        is_positional_only=False,
        defaults=computed_defaults.describe(field.get("default"), Any),
    )
    if "default" in field:
        default = field["default"]
        stated = defaults.get(name, ...)
        description["default"] = repr(default)
        description["json_default"] = default
        description["is_same_default"] = stated == default and isinstance(stated, bool) == isinstance(default, bool)
    elif not is_required:
        description["default"] = repr(...)
        description["defaults"]["varies"] = True  # For all that the schema says.
    return description


def _is_a(value: Any, package: str, name: str) -> bool:
    return any(cls.__name__ == name and _package_of(cls) == package for cls in type(value).__mro__)


def _package_of(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _is_langchain_tool(value: Any) -> bool:
    return _is_a(value, "langchain_core", "BaseTool")


def _read_langchain_tool(original: Any) -> Function:
    gives_artifact = original.response_format == "content_and_artifact"
    # As it is, the tool may return the words of an error as its result, and would drop its artifact.
    changes = {"handle_tool_error": False, "handle_validation_error": False, "response_format": "content"}
    tool = original.model_copy(update=changes)
    if hasattr(tool, "coroutine"):
        is_async = tool.coroutine is not None
        body = tool.coroutine or tool.func
    else:
        is_async = type(tool)._arun.__qualname__ != "BaseTool._arun"
        body = tool._arun if is_async else tool._run

    def outputs(result: Any) -> Any:
        return dict(zip(("content", "artifact"), result, strict=True)) if gives_artifact else result

    # `invoke` would take inputs with `type: tool_call` for a model's message.
    def call(**inputs: Any) -> Any:
        return outputs(tool.run(inputs))

    async def call_async(**inputs: Any) -> Any:
        return outputs(await tool.arun(inputs))

    fields = {} if isinstance(tool.args_schema, dict) else _model_fields(tool.get_input_schema())
    defaults = {
        name: computed_defaults.describe(getattr(field, "field_info", field), field.annotation)
        for name, field in fields.items()
    }
    function = _ToolFunction(
        call_async if is_async else call, body, tool.description, _langchain_inputs(tool), defaults
    )
    function.result = Result(Hint(ContentAndArtifact)) if gives_artifact else Function(body).result
    return function


def _langchain_inputs(tool: Any) -> Json:
    """Return the schema of what a model may send. Raise `NeedsHostError` if the tool requires anything else."""
    if isinstance(tool.args_schema, dict):
        return tool.args_schema
    if tool.args_schema is None and _is_a(tool, "langchain_core", "Tool"):  # It takes one text.
        return {"properties": tool.args, "required": list(tool.args)}
    shown = _model_fields(tool.tool_call_schema)
    for name, field in _model_fields(tool.get_input_schema()).items():
        is_required = field.is_required() if hasattr(field, "is_required") else field.required
        if is_required and name not in shown:
            raise NeedsHostError(f'"{name}", which only a LangChain agent can inject')
    model = tool.tool_call_schema
    schema: Json = model.model_json_schema() if hasattr(model, "model_json_schema") else model.schema()
    return schema


def _model_fields(model: Any) -> dict[str, Any]:
    """Return the fields of a model of pydantic 2 or 1."""
    return dict(model.model_fields if hasattr(model, "model_fields") else model.__fields__)


def _has_dependencies(value: Any) -> bool:
    """Return whether it is a function under FastMCP's `@tool` with a parameter that FastMCP fills."""
    if not inspect.isfunction(value) or not hasattr(value, "__fastmcp__") or "fastmcp.tools" not in sys.modules:
        return False
    defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    return any(_package_of(type(default)) in _DEPENDENCY_LIBRARIES for default in defaults)


def _read_fastmcp_tool(tool: Any) -> Function:
    body = getattr(tool, "fn", None)
    for name, parameter in inspect.signature(body).parameters.items() if body else ():
        if _is_a(parameter.default, "fastmcp", "_CurrentContext"):
            raise NeedsHostError(f'"{name}", the context that only a FastMCP server has')
    schema = tool.output_schema or {}
    is_wrapped = bool(schema.get("x-fastmcp-wrap-result"))  # Its result is no object, and stands under `result`.

    async def call(**inputs: Any) -> Any:
        return _fastmcp_value(await tool.run(inputs), is_wrapped=is_wrapped)

    fields = fields_of(schema) if schema else None
    shape: Shape = "fields" if fields else "open"
    if fields and is_wrapped:
        shape, schema = "value", fields["result"].schema
    result = ResultDescription(
        shape=shape, schema=schema, has_schema=True, untyped_fields=None, unresolved=None, is_lenient=False
    )
    parameters = Function(body).parameters if body else {}
    defaults = {
        name: parameters[name].describe({})["defaults"]
        for name in parameters.keys() & tool.parameters.get("properties", {})
    }
    return _ToolFunction(call, body, tool.description or "", tool.parameters, defaults, result)


def _fastmcp_value(result: Any, *, is_wrapped: bool) -> Any:
    """Return what a FastMCP `ToolResult` holds, or raise `SkillError`."""
    text = "\n".join(block.text for block in result.content if block.type == "text")
    if getattr(result, "is_error", False):
        raise SkillError(text or "the tool failed, and gave no reason", "tool-error", result.structured_content)
    block_types = {block.type for block in result.content}
    if block_types and block_types <= {"image", "audio"} and result.structured_content is None:
        files = [_as_file(block) for block in result.content]
        return files[0] if len(files) == 1 else files
    if others := sorted(block_types - {"text"}):
        message = f"the tool's result has a block of the type {others[0]}, which no output would get"
        raise SkillError(f"{message}. Call the tool from a function of yours", "bad-output", retry=False)
    if result.structured_content is None:
        return text if result.content else {}
    return result.structured_content["result"] if is_wrapped else result.structured_content


def _as_file(block: Any) -> File:
    return File.from_bytes(base64.b64decode(block.data), name=f"{block.type}.*", media_type=block.mime_type)
