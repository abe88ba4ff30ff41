"""Starts a server, hands its stdio or its socket to the plugins that speak the protocols, and stops it."""

import asyncio
import logging
import signal
from contextlib import suppress

import skillpin
from skillpin_plugins.sdk.foreground import DaemonExecutor
from skillpin_plugins.sdk.stopping import cancel_on_signals
from skillpin_plugins.sdk.terminal import Terminal, pluralize
from skillpin_plugins.sdk.upkeep import upkeep
from skillpin_plugins.server import files
from skillpin_plugins.server.api import Server
from skillpin_plugins.server.guard import Guard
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
        service = Service(project, self._options.expose, caller_approves=self._options.caller_approves)
        self._server = Server(service, self._options)
        with cancel_on_signals(self._terminal, project) as signals:
            try:
                await self._serve(self._server)
            except asyncio.CancelledError:
                return 128 + (signals[0] if signals else signal.SIGINT)
            finally:
                await service.close()
        return 0

    async def _serve(self, server: Server) -> None:
        project = server.project
        tools = await server.tools()
        self._terminal.show_faults(_all_faults(project))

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

        server.service.spawn(upkeep(project))
        banner = f"Serving {pluralize(len(tools), 'tool')} of {project.root}"
        if self._stdio:
            await self._serve_stdio(server, self._stdio, banner)
        elif self._options.address:
            await self._serve_http(server, self._options.address, banner)

    async def _serve_stdio(self, server: Server, descriptors: tuple[int, int], banner: str) -> None:
        plugins = server.project.plugins
        protocols = plugins.call_built_ins_first("skillpin_stdio", server=server)
        self._terminal.show_faults(plugins.faults)
        if not protocols:
            message = 'nothing can serve on stdio, because the plugin "mcp" is switched off or broken'
            hint = "Take it out of SKILLPIN_DISABLE_PLUGINS, or serve the other protocols with --http PORT."
            raise skillpin.CheckError(skillpin.Fault("missing-plugin", message, hint))
        _LOG.info("%s on stdio.", banner)
        await protocols[0](*descriptors)

    async def _serve_http(self, server: Server, address: Address, banner: str) -> None:
        plugins = server.project.plugins

        def report(fault: skillpin.Fault) -> None:
            plugins.faults.append(fault)  # So that the web view lists it too.
            self._terminal.show_faults([fault])

        assert server.accounts
        server_socket = bind(address.host, address.port)
        host = f"[{address.host}]" if ":" in address.host else address.host
        url = f"http://{host}:{server_socket.getsockname()[1]}"
        answers = plugins.call_built_ins_first("skillpin_routes", server=server)
        self._terminal.show_faults(plugins.faults)
        async with open_routes(answers, report) as routes:
            places = " and ".join(f"{what} at {path}" for path, what in sorted(server.advertised.items()))
            _LOG.info("%s at %s, with %s.", banner, url, places or "neither the web view nor MCP")
            guard = Guard(
                application(routes),
                host=address.host,
                names=address.names,
                accounts=server.accounts,
                exemptions=server.exemptions,
                upload_path=files.PATH,
            )
            await listen(guard, server_socket, server.service.close)


def _all_faults(project: skillpin.Project) -> list[skillpin.Fault]:
    """Return the faults of the project and its flows that show without importing a pack."""
    faults = project.faults()
    for path in project.flows():
        try:
            faults += project.flow(str(path), check=False).faults
        except skillpin.CheckError as error:
            faults += error.faults
    return faults
