"""Makes the functions that `Project.tools` returns."""

from collections.abc import Sequence
from typing import Any, cast

import skillpin
from skillpin_plugins.agents.calls import Caller, Catalog
from skillpin_plugins.agents.signatures import Parameters
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.server.exposed import ExposedTool, find_exposed_tools


def make_tools(project: skillpin.Project, patterns: Sequence[str]) -> list[skillpin.Tool]:
    """Return a function for each tool that the patterns pick. Raise `CheckError` if a pattern picks none."""
    tools = find_exposed_tools(project, patterns).values()
    unmatched = [pattern for pattern in patterns if not any(tool.matches(pattern, project.root) for tool in tools)]
    if unmatched:
        hint = "`skillpin list` shows the skills, and `skillpin check` their errors. A flow goes by its name or file."
        faults = [skillpin.Fault("unknown-skill", f'"{pattern}" names nothing', hint) for pattern in unmatched]
        raise skillpin.CheckError(faults)
    catalog = Catalog(project, patterns)
    return [_function(tool, Caller(catalog, tool)) for tool in tools]


def _function(tool: ExposedTool, caller: Caller) -> skillpin.Tool:
    """Return a real function, since some frameworks take no other callable for an async one."""
    parameters = Parameters(inline(tool.source.inputs.schema))

    async def call(**arguments: Any) -> dict[str, Any] | str:
        return await caller.call(parameters.inputs(arguments))

    signature = parameters.signature()
    call.__name__ = call.__qualname__ = tool.name
    call.__doc__ = parameters.docstring(tool.description)
    call.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    call.__annotations__["return"] = signature.return_annotation
    vars(call).update(__signature__=signature, name=tool.name, description=tool.description, schema=parameters.schema())
    return cast(skillpin.Tool, call)
