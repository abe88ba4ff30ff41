"""The engine `temporal`: a run is a workflow, and each attempt an activity."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import skillpin

if TYPE_CHECKING:
    from skillpin_plugins.sdk.draining import Drain


@skillpin.hookimpl
def skillpin_sections() -> dict[str, dict[str, Any]]:
    """Add `temporal` under `engine`."""
    from skillpin_plugins.sdk.remote.settings import SHARED, mapping, text

    files = {key: text("A PEM file.") for key in ("ca", "cert", "key")}
    tls = mapping("true, or {ca, cert, key, server_name}.", server_name=text("The name in its certificate."), **files)
    temporal = mapping(
        "A Temporal server, such as {address: localhost:7233}.",
        ("address",),
        address=text("host:port."),
        namespace=text("`default` by default."),
        task_queue=text("`skillpin` by default."),
        api_key=text("Take it from the environment, as ${{ env.NAME }}."),
        tls={**tls, "type": ["boolean", "object"]},
        values=text("A folder that all machines share, for large values. By default they go to the file store."),
        heartbeat={**SHARED["timeout"], "description": "How long a worker may be silent before it counts as lost."},
        concurrency={**SHARED["concurrency"], "description": "How many attempts a worker makes at once."},
    )
    return {"engine": mapping("Where runs go. By default they stay in this process.", temporal=temporal)}


@skillpin.hookimpl
def skillpin_engine(settings: Mapping[str, Any]) -> "skillpin.Engine | None":
    """Offer the engine, if the settings name it."""
    options = settings.get("engine", {}).get("temporal")
    if not options:
        return None
    if not find_spec("temporalio"):
        hint = "Install it with `pip install 'skillpin[temporal]'`."
        raise skillpin.CheckError(skillpin.Fault("missing-extra", "the engine `temporal` needs an extra", hint))
    from skillpin_plugins.temporal.engine import TemporalEngine

    return TemporalEngine(options)


@skillpin.hookimpl(tryfirst=True)
def skillpin_project_opened(project: "skillpin.Project") -> None:
    """Give the engine its project, whose file store takes the large values."""
    if project.settings.get("engine", {}).get("temporal"):
        from skillpin_plugins.temporal.engine import TemporalEngine

        if isinstance(project.engine, TemporalEngine):
            project.engine.project = project


@skillpin.hookimpl(optionalhook=True)
def skillpin_worker_tasks(drain: "Drain") -> list[object]:
    """Have the worker serve the project's task queue, and its schedules."""
    return [partial(_serve_task_queue, drain=drain), partial(_keep_schedules, drain=drain)]


async def _serve_task_queue(project: "skillpin.Project", drain: "Drain") -> None:
    if project.settings.get("engine", {}).get("temporal"):
        from skillpin_plugins.temporal.worker import work

        await work(project, drain)


async def _keep_schedules(project: "skillpin.Project", drain: "Drain") -> None:
    if project.settings.get("engine", {}).get("temporal"):
        from skillpin_plugins.temporal.schedules import keep_schedules

        await keep_schedules(project, drain)
