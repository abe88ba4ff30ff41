"""Starts a server, hands its stdio or its socket to the plugins that speak the protocols, and stops it."""

import asyncio
import logging
import signal
from contextlib import suppress

import skillpin
from skillpin_plugins.sdk.foreground import DaemonExecutor
from skillpin_plugins.sdk.stopping import cancel_on_signals
from skillpin_plugins.sdk.terminal import Terminal, pluralize
from skillpin_plugins.sdk.worker_tasks import run_own_tasks, run_worker_tasks
from skillpin_plugins.server.api import Server
from skillpin_plugins.server.guard import Guard
from skillpin_plugins.server.health import Health
from skillpin_plugins.server.listener import bind, listen
from skillpin_plugins.server.options import Address, Options
from skillpin_plugins.server.routing import application, open_routes
from skillpin_plugins.server.service import Service

_LOG = logging.getLogger("skillpin.serve")


class Lifecycle:
    """One `skillpin serve`, from its start to its end. Give it to the project as a plugin, and then call `run`.

    A server without an address takes stdin and stdout for itself at once, before any pack can use them.
    """

    def __init__(self, terminal: Terminal, options: Options) -> None:
        self._terminal = terminal
        self._options = options
        self._stdio = None if options.address else terminal.take_stdio()
        self._server: Server | None = None

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        """Pass an event on to the protocols."""
        if not self._server:
            return
        for observer in list(self._server.observers):
            observer(event)
        if event.type == "reload":
            for listener in list(self._server.service.reload_listeners):
                with suppress(RuntimeError):  # The loop has closed.
                    self._loop.call_soon_threadsafe(listener)

    async def run(self, project: skillpin.Project) -> int:
        """Serve until stdin ends or a signal comes, and return the exit code."""
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(DaemonExecutor())
        service = Service(project, self._options.expose, self._options.caller_approves, self._options.drain)
        self._server = Server(service, self._options)
        with cancel_on_signals(self._terminal, project, service.drain) as signals:
            try:
                await self._serve(self._server)
            except asyncio.CancelledError:
                return 128 + (signals[0] if signals else signal.SIGINT)
            finally:
                await service.close()
        return 0

    async def _serve(self, server: Server) -> None:
        if self._stdio:
            await self._serve_stdio(server, self._stdio)
        elif self._options.address:
            await self._serve_http(server, self._options.address)

    async def _check(self, server: Server) -> str:
        """Show the project's faults, and return how the log's first line begins. Raises `CheckError`."""
        project = server.project
        tools = await server.tools()
        self._terminal.show_faults(await asyncio.to_thread(_all_faults, project))

        unmatched = [
            pattern
            for pattern in self._options.expose
            if not any(tool.matches(pattern, project.root) for tool in tools.values())
        ]
        if unmatched:
            hint = "`skillpin list` shows the skills at hand. A flow goes by its name or its file."
            raise skillpin.CheckError(
                skillpin.Fault("unknown-skill", f'--expose "{pattern}" names nothing', hint) for pattern in unmatched
            )

        return f"Serving {pluralize(len(tools), 'tool')} of {project.root}"

    async def _work_while(self, serving: asyncio.Future[None], server: Server) -> None:
        """Do the work that no caller asks for. When that fails, `serving` ends or this is cancelled, stop both."""
        run_tasks = run_worker_tasks if self._options.worker else run_own_tasks
        tasks = [serving, asyncio.create_task(run_tasks(server.project, self._options.drain))]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            ended.pop().result()
        finally:
            server.service.stop()
            await _cancel(*tasks)

    async def _serve_stdio(self, server: Server, descriptors: tuple[int, int]) -> None:
        banner = await self._check(server)
        plugins = server.project.plugins
        protocols = plugins.call_built_ins_first("skillpin_stdio", server=server)
        self._terminal.show_faults(plugins.faults)
        if not protocols:
            message = 'nothing can serve on stdio, because the plugin "mcp" is switched off or broken'
            hint = "Take it out of SKILLPIN_DISABLE_PLUGINS, or serve the other protocols with --http PORT."
            raise skillpin.CheckError(skillpin.Fault("missing-plugin", message, hint))
        _LOG.info("%s on stdio.", banner)
        await self._work_while(asyncio.ensure_future(protocols[0](*descriptors)), server)

    async def _serve_http(self, server: Server, address: Address) -> None:
        plugins = server.project.plugins

        def report(fault: skillpin.Fault) -> None:
            plugins.faults.append(fault)  # So that the web view lists it too.
            self._terminal.show_faults([fault])

        assert server.accounts
        server_socket = bind(address.host, address.port)
        host = f"[{address.host}]" if ":" in address.host else address.host
        url = f"http://{host}:{server_socket.getsockname()[1]}"
        health = Health(server.project, self._options.drain)
        listening = asyncio.create_task(listen(health, server_socket, server.service.close))
        try:
            banner = await self._check(server)
            answers = plugins.call_built_ins_first("skillpin_routes", server=server)
            self._terminal.show_faults(plugins.faults)
            async with open_routes([health.routes, *answers], report) as routes:
                guard = Guard(
                    application(routes),
                    host=address.host,
                    names=address.names,
                    accounts=server.accounts,
                    exemptions=server.exemptions,
                    upload_paths=server.upload_paths,
                )
                health.open(guard)
                places = " and ".join(f"{what} at {path}" for path, what in sorted(server.advertised.items()))
                _LOG.info("%s at %s, with %s.", banner, url, places or "neither the web view nor MCP")
                await self._work_while(listening, server)
        finally:
            await _cancel(listening)


async def _cancel(*tasks: asyncio.Future[None]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _all_faults(project: skillpin.Project) -> list[skillpin.Fault]:
    """Return the faults of the project and its flows that show without importing a pack."""
    faults = project.faults()
    for path in project.flows():
        try:
            faults += project.flow(str(path), check=False).faults
        except skillpin.CheckError as error:
            faults += error.faults
    return faults
