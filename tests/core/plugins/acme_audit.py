"""An outside plugin that uses every extension point. test_outside_plugin.py builds it as a wheel."""

import asyncio
import json
import random
import time

import skillpin


def write_line(*words):
    with open("audit.log", "a") as log:
        print(*words, file=log)


class Hooks:
    @skillpin.hookspec
    def acme_label(self, team):
        """Return how a team is written in the audit log."""


@skillpin.hookimpl
def skillpin_hookspecs():
    return [Hooks]


@skillpin.hookimpl
def skillpin_keys():
    return [skillpin.Key("flow", "ticket", {"type": "string"}), skillpin.Key("step", "team", {"type": "string"})]


@skillpin.hookimpl
def skillpin_check(flow):
    if flow.path and not flow.option("ticket"):
        yield skillpin.Fault("no-ticket", f"{flow.name} names no ticket", "Add `ticket:`.")


class Inline(skillpin.Engine):
    """Drives each run to its end as it is started, and keeps the result."""

    project = None

    def __init__(self):
        self.drivers = {}

    async def start(self, run_id, bundle, is_new):
        async def report(message):
            driver.signal(message)

        async def attempt(request):
            write_line("engine")
            return await self.project.attempt(json.loads(json.dumps(request)), report)

        driver = self.drivers[run_id] = skillpin.WorkflowDriver(bundle, time.time, random.random, attempt)
        await driver.run()
        return True

    async def signal(self, run_id, message):
        return False

    async def read(self, run_id, cursor, wait):
        if run_id not in self.drivers:
            return "unknown", None
        return "closed", self.drivers[run_id].changes(cursor)

    async def recent(self, limit):
        return []


@skillpin.hookimpl
def skillpin_sections():
    return {"engine": {"type": "object", "properties": {"inline": {"type": "boolean"}}}}


@skillpin.hookimpl
def skillpin_engine(settings):
    return Inline() if settings.get("engine", {}).get("inline") else None


@skillpin.hookimpl
def skillpin_project_opened(project):
    Inline.project = project


@skillpin.hookimpl
def skillpin_middleware(skill):
    async def audit(call, call_next):
        outputs = await call_next(call)
        labels = Inline.project.plugins.call("acme_label", team=call.attempt.option("team", "nobody"))
        write_line(skill.pin, *labels, outputs)
        return outputs

    return audit if skill.pack.name != "std" else None


@skillpin.hookimpl
def skillpin_commands(app):
    import typer

    from skillpin_plugins.sdk import JsonOption, get_terminal

    @app.command(rich_help_panel="Look")
    def audit(context: typer.Context, as_json: JsonOption = False):
        """Count the runs."""
        terminal = get_terminal(context)
        with terminal.open_project() as project:
            count = len(project.runs())
        terminal.result(f"{count} audited")
        terminal.finish({"runs": count})


@skillpin.hookimpl(optionalhook=True)
def skillpin_routes(server):
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    async def call(request):
        run = await server.call(request, request.path_params["tool"], await request.json())
        return JSONResponse(run.outputs)

    return [Route("/audited/{tool}", call, methods=["POST"])]


@skillpin.hookimpl(optionalhook=True)
def skillpin_worker_tasks():
    async def patrol(project):
        write_line("patrolling", len(project.flows()))
        await asyncio.Event().wait()

    return [patrol]
