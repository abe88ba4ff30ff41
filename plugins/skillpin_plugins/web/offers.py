"""What can be started from the page, and the form for it."""

import asyncio

from pydantic import BaseModel

from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.service import Service
from skillpin_plugins.web.filling import fill_inputs
from skillpin_plugins.web.forms import form_of
from skillpin_plugins.web.replies import Json


class OffersQuery(BaseModel):
    """The tool whose form the page wants, or the run whose tool and inputs it wants `again`."""

    name: str | None = None
    again: str | None = None


async def list_offers(service: Service, query: OffersQuery) -> Json:
    """Return what can be started, and the `name` and the `form` of the chosen tool."""
    tools = await service.tools()
    chosen = tools.get(query.name or "")
    again = None
    if query.again:
        run = await asyncio.to_thread(service.project.get_run, query.again, whole=False)
        chosen = _tool_of(run.flow, list(tools.values()))
        inputs = service.project.mask(run.inputs or {})
        filled, lost = fill_inputs(chosen.source.inputs.schema, inputs) if chosen else ({}, [])
        again = {"id": run.id, "flow": run.flow, "filled": filled, "lost": lost}
    return {
        "offers": [
            {"name": tool.name, "title": tool.title, "about": tool.source.description, "is_flow": not tool.skill}
            for tool in tools.values()
        ],
        "name": chosen.name if chosen else None,
        "form": form_of(chosen.source.inputs.schema) if chosen else None,
        "again": again,
    }


def _tool_of(flow: str, tools: list[ExposedTool]) -> ExposedTool | None:
    """Return the tool of a run's flow or pin, or else another version of that skill."""
    same = [tool for tool in tools if tool.title == flow]
    versions = [tool for tool in tools if tool.skill and tool.skill.pin.name == flow.partition("@")[0]]
    return next(iter(same or versions), None)
