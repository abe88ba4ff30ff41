"""An MCP server. As a script it speaks on stdio: `old` makes it one from before 2026-07-28, `deaf` one that never stops."""

import asyncio
import json
import os
import signal
import sys
import time

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.types.version import MODERN_PROTOCOL_VERSIONS


def obj(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


NUMBER, TEXT = {"type": "integer"}, {"type": "string"}


class Tools:
    """`log` tells what it was asked. The tools come in pages of four."""

    def __init__(self):
        self.log, self.repeats_cursor = [], False
        self.schemas = {
            "add": (obj(**{"first-term": NUMBER, "b": NUMBER}), obj(**{"the sum": NUMBER})),
            "about": (obj(), {"type": "object"}),
            **{
                name: (obj(), None)
                for name in ("say", "silent", "draw", "fail", "die", "hang", "count", "book", "grow")
            },
        }
        self.server = Server("tools", on_list_tools=self.list, on_call_tool=self.call)

    async def list(self, request, params):
        start = int(params.cursor or 0) if params and not self.repeats_cursor else 0
        self.log.append(f"list {start}")
        tools = [types.Tool(name=name, input_schema=a, output_schema=b) for name, (a, b) in self.schemas.items()]
        return types.ListToolsResult(
            tools=tools[start : start + 4], next_cursor=str(start + 4) if tools[start + 4 :] else None
        )

    async def call(self, request, params):
        self.log.append(params.name + (f" {params.request_state}" if params.request_state else ""))
        match params.name:
            case "add":
                return data({"the sum": params.arguments["first-term"] + params.arguments["b"]})
            case "about":
                chain, version = (request.meta or {}).get("skillpin/chain"), request.protocol_version
                return data(
                    {
                        "pid": os.getpid(),
                        "cwd": os.getcwd(),
                        "env": dict(os.environ),
                        "chain": chain,
                        "version": version,
                    }
                )
            case "say":
                return words('{"text": "all of it"}', structured_content={"other": 1})
            case "silent":
                return types.CallToolResult(content=[])
            case "draw":
                return types.CallToolResult(content=[types.ImageContent(data="AAAA", mime_type="image/png")])
            case "fail":
                return words("Out of stock.", is_error=True)
            case "die":
                with open("deaths", "a") as deaths:
                    print("once", file=deaths)
                print("out of memory", file=sys.stderr, flush=True)
                os._exit(3)
            case "hang":
                try:
                    await anyio.sleep_forever()
                finally:
                    self.log.append("cancelled")
            case "count":
                await request.session.report_progress(1, 2, "half")
                await anyio.sleep(0.05)
                return words("done")
            case "grow":
                self.schemas["add"][0]["required"].append("c")
                await request.session.send_notification(types.ToolListChangedNotification(), request.request_id)
                await anyio.sleep(0.05)
                return words("done")
        return await self.book(request, params)

    async def book(self, request, params):
        forms = {"Which day?": obj(day=TEXT), "For whom?": obj(name=TEXT, seats=NUMBER)}
        if request.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            answers = [(await request.session.elicit_form(*form, request.request_id)).content for form in forms.items()]
        else:
            answers = json.loads(params.request_state or "[]") + [
                each.content for each in (params.input_responses or {}).values()
            ]
            for message, form in list(forms.items())[len(answers) :]:
                asked = types.ElicitRequest(
                    params=types.ElicitRequestFormParams(message=message, requested_schema=form)
                )
                return types.InputRequiredResult(input_requests={"q": asked}, request_state=json.dumps(answers))
        return words(json.dumps(answers))

    def app(self):
        """Streamable HTTP at /mcp and, as before 2026-07-28, at /old; SSE at /sse. /locked wants a key."""
        streamable, sse = self.server.streamable_http_app(), SseServerTransport("/messages/")

        async def app(scope, receive, send):
            path, headers = scope.get("path", ""), dict(scope.get("headers", ()))
            is_locked = path == "/locked" and headers.get(b"x-key") != b"open-sesame"
            if is_locked or (path == "/old" and headers.get(b"mcp-method") == b"server/discover"):
                await send({"type": "http.response.start", "status": 401 if is_locked else 400})
                await send({"type": "http.response.body"})
            elif path == "/sse":
                async with sse.connect_sse(scope, receive, send) as streams:
                    await self.run(*streams, is_old=True)
            elif path == "/messages/":
                await sse.handle_post_message(scope, receive, send)
            else:
                await streamable({**scope, "path": "/mcp"}, receive, send)

        return app

    async def run(self, reading, writing, is_old):
        if is_old:
            error = types.ErrorData(code=types.METHOD_NOT_FOUND, message="Method not found")
            discover = await reading.receive()
            await writing.send(type(discover)(types.JSONRPCError(jsonrpc="2.0", id=discover.message.id, error=error)))
        await self.server.run(reading, writing, self.server.create_initialization_options())


def words(text, **more):
    return types.CallToolResult(content=[types.TextContent(text=text)], **more)


def data(value):
    return words(json.dumps(value), structured_content=value)


async def main():
    async with stdio_server() as streams:
        await Tools().run(*streams, "old" in sys.argv)


if __name__ == "__main__":
    if "deaf" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    asyncio.run(main())
    if "deaf" in sys.argv:
        time.sleep(120)
