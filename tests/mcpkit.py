"""Starts MCP servers on loopback, and gives a project skills that call them."""

import asyncio
import json
import socket
import threading
from contextlib import closing, contextmanager

import uvicorn

import skillpin
import tool_server
from kit import wait_for
from skillpin_plugins.mcp.kind import McpKind
from skillpin_plugins.sdk.remote.packs import write_pack


@contextmanager
def listening(port=0, tools=None):
    tools = tools or tool_server.Tools()
    with socket.create_server(("127.0.0.1", port)) as listener:
        tools.port = listener.getsockname()[1]
        tools.url = f"http://127.0.0.1:{tools.port}"
        server = uvicorn.Server(uvicorn.Config(tools.app(), log_config=None, timeout_graceful_shutdown=0.1))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        wait_for(lambda: server.started)
        try:
            yield tools
        finally:
            server.should_exit = True
            thread.join()


def configure(project, **server):
    project.write("skillpin.yaml", json.dumps({"mcp": {"t": server}}))


def imported(project, **server):
    configure(project, **server)
    with skillpin.Project(".") as opened, closing(McpKind(opened.root, opened.settings)) as kind:
        write_pack(opened, kind.remote("t"), asyncio.run(kind.list_skills(kind.remote("t"))))


def by_hand(project, *tools, more=""):
    project.write("skill_packs/t/pack.yaml", "name: t\nversion: 1.0.0\n")
    for tool in tools:
        outputs = "{pid: integer, cwd: string, env: object, version: string}" if tool == "about" else "{text: string}"
        head = f"name: {tool}\nversion: 1.0.0\nmcp: {{server: t, tool: {tool}}}\n"
        project.write(f"skill_packs/t/{tool}/skill.yaml", f"{head}outputs: {outputs}\n{more}")


def run(opened, pin, **inputs):
    try:
        return asyncio.run(opened.run(pin, inputs))
    except skillpin.RunError as error:
        return error.run
