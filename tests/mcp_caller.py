"""MCP over HTTP, by hand."""

import json

import httpx2

from kit import wait_for

ACCEPT = {"Accept": "application/json, text/event-stream"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
MODERN = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def message(method, number=None, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params, **({} if number is None else {"id": number})}


def messages_in(response):
    """The messages of a reply, which may be a stream, as they come."""
    return (json.loads(line[line.index("{") :]) for line in response.iter_lines() if "{" in line)


class Caller:
    """A client on HTTP that does nothing behind the test's back."""

    def __init__(self, server, is_modern=True, token=None, **capabilities):
        self.http = httpx2.Client(base_url=server.url, headers=ACCEPT, timeout=30, verify=False)
        if token:
            self.http.headers["Authorization"] = f"Bearer {token}"
        self._is_modern = is_modern
        self._meta = {**MODERN, "io.modelcontextprotocol/clientCapabilities": capabilities}
        if not is_modern:
            opened = self.http.post("/mcp", json=message("initialize", 0, **{**HELLO, "capabilities": capabilities}))
            self.hello = next(messages_in(opened))["result"]
            self.http.headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
            self.http.post("/mcp", json=message("notifications/initialized"))

    def open(self, method, **params):
        """The reply, with its body unread."""
        headers = {}
        if self._is_modern:
            params["_meta"] = {**self._meta, **params.get("_meta", {})}
            name = params.get("name") or params.get("taskId") or params.get("uri", "")
            headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": name}
        request = self.http.build_request("POST", "/mcp", json=message(method, 1, **params), headers=headers)
        return self.http.send(request, stream=True)

    def ask(self, method, **params):
        """The result of a request, or its error."""
        reply = next(each for each in messages_in(self.open(method, **params)) if "method" not in each)
        return reply.get("result") or reply["error"]

    def call(self, tool, **inputs):
        text = self.open("tools/call", name=tool, arguments=inputs).read().decode()
        result = json.loads(text[text.index("{") :])["result"]
        return result["_meta"]["skillpin/error"]["code"] if result["isError"] else result["structuredContent"]["v"]

    def begin(self, project, name, gate):
        """A call of `work` that is under way."""
        reply = self.open(
            "tools/call", name="demo__hold", arguments={"name": name, "gate": gate}, _meta={"progressToken": 1}
        )
        wait_for(lambda: name in project.lines())
        return reply
