"""Serves skills and flows as MCP tools. A call is a run."""

import asyncio
from collections.abc import Sequence
from difflib import get_close_matches

from mcp import types
from mcp.shared.exceptions import MCPError

import skillpin
from skillpin_plugins.mcp import run_tools, tasks
from skillpin_plugins.mcp.follower import McpRuns, Request, is_modern
from skillpin_plugins.mcp.repeats import Repeats
from skillpin_plugins.mcp.results import Json, meta_key, refusal_result
from skillpin_plugins.mcp.tool_call import Result, ToolCall
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.service import RefusalError, Service

MAY_BE_TASK = types.ToolExecution(task_support="optional")

# An undeclared tool gets none. A client then assumes the worst, as skillpin does.
_ANNOTATIONS: dict[skillpin.Effects, types.ToolAnnotations] = {
    "none": types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
    "reads": types.ToolAnnotations(read_only_hint=True),
    "writes": types.ToolAnnotations(read_only_hint=False),
}


class Tools:
    """The handlers of `tools/list` and `tools/call`. With `wait`, no call lasts longer than so many seconds."""

    def __init__(self, service: Service, *, wait: float | None = None) -> None:
        self.service = service
        self.runs = McpRuns(service)
        self._wait = wait
        self._run_tools = None if wait is None else run_tools.RunTools(self.runs)
        self._repeats = Repeats()

    async def list(self, request: object, params: object) -> types.ListToolsResult:
        """Return all the tools."""
        own = run_tools.TOOLS.values() if self._run_tools else ()
        return types.ListToolsResult(tools=[*await self.offered(), *own])

    async def offered(self) -> Sequence[types.Tool]:
        """Return the tools by which skills and flows are run."""
        tools = await self.service.tools()
        effects = await asyncio.to_thread(lambda: [tool.effects(self.service.project) for tool in tools.values()])
        return [*map(_describe, tools.values(), effects)]

    async def call(self, request: Request, params: types.CallToolRequestParams) -> Result:
        """Call a tool. A refusal is a tool error, which the client's model gets to read."""
        deadline = None if self._wait is None else asyncio.get_running_loop().time() + self._wait
        try:
            if self._run_tools and deadline is not None and params.name in run_tools.TOOLS:
                refuse_task(request, params.name)
                result: Result = await self._run_tools.call(request, params, deadline)
                self._repeats.note_collected(result)
                return result
            return await self.dispatch(request, params, deadline)
        except RefusalError as refusal:
            return refusal_result(refusal)

    async def dispatch(self, request: Request, params: types.CallToolRequestParams, deadline: float | None) -> Result:
        """Run the tool that a call names, or raise `RefusalError`."""
        return await self.run(request, params, await self.find(params.name), params.arguments or {}, deadline)

    async def run(
        self,
        request: Request,
        params: types.CallToolRequestParams,
        tool: ExposedTool,
        inputs: Json,
        deadline: float | None,
    ) -> Result:
        """Start a run of a tool, or resume the one that the request's state names."""
        result = await ToolCall(self.runs, request, tool, self._run_tools, deadline).run(inputs, params)
        if self._run_tools:
            self._repeats.note_call(request, tool, inputs, result)
        return result

    async def find(self, name: str) -> ExposedTool:
        """Return the tool of that name, or raise `RefusalError` with the names that are like it."""
        tools = await self.service.tools(name)
        if name not in tools:
            titled = [tool.name for tool in tools.values() if name in (tool.title, f"flow__{tool.title}")]
            similar = titled or get_close_matches(name[:100], tools)
            hint = f" Did you mean {' or '.join(similar)}?" if similar else ""
            raise RefusalError("unknown-tool", f'there is no tool "{name:.100}".{hint}')
        return tools[name]


def refuse_task(request: Request, name: str) -> None:
    """Raise the error that 2025-11-25 prescribes, if a client wants a task of a tool that starts no run."""
    if not is_modern(request) and tasks.takes_tasks(request):
        raise MCPError(types.METHOD_NOT_FOUND, f"`{name}` cannot be called as a task.")


def _describe(tool: ExposedTool, effects: skillpin.Effects) -> types.Tool:
    annotations = _ANNOTATIONS.get(effects)
    if not tool.shows_title:  # Before 2025-06-18, a tool has its title only here.
        annotations = (annotations or types.ToolAnnotations()).model_copy(update={"title": tool.title})
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=tool.inputs,
        output_schema=tool.outputs,
        annotations=annotations,
        execution=MAY_BE_TASK,
        _meta={meta_key(tool): tool.title},
    )
