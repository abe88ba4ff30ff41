"""An OpenAI-compatible server on loopback whose replies a test writes."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def calls(*wanted, because=None):
    """A reply that calls tools, each given as (name, arguments)."""
    functions = [
        {"name": name, "arguments": each if isinstance(each, str) else json.dumps(each)} for name, each in wanted
    ]
    return (
        "message",
        {
            "content": because,
            "tool_calls": [{"id": f"c{n}", "type": "function", "function": each} for n, each in enumerate(functions)],
        },
    )


def ending(reason, text="", **more):
    """A reply with this `finish_reason`. `more` are further keys of its message."""
    return ("message", {"content": text, "finish": reason, **more})


def http_error(status, message, **more):
    """An error as OpenAI gives it, which unlike a bare status does not tell the client's library not to retry."""
    return ("error", status, {"error": {"message": message, **more}})


class ScriptedModel(ThreadingHTTPServer):
    """`replies` are given in order, or by the function `script(request)`. A reply is text, an object to give as JSON,
    `calls(...)`, an HTTP status, or a function that gives one of those. `requests` keeps what was sent; each reply
    counts 100 tokens in and 10 out.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.requests, self.keys = [], [], []
        self.usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        self.script = lambda request: self.replies.pop(0) if self.replies else 418
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def settings(self, more=""):
        return f"models:\n  default: {{model: scripted, base_url: '{self.url}', {more}}}\n"

    def said(self, number=-1):
        """All the text of one request."""
        return "\n".join(part["text"] for part in self.parts(number) if part["type"] == "text")

    def parts(self, number=-1):
        """All the parts of one request's messages."""
        contents = [message.get("content") or "" for message in self.requests[number]["messages"]]
        as_lists = [[{"type": "text", "text": each}] if isinstance(each, str) else each for each in contents]
        return [part for parts in as_lists for part in parts]

    def handle_error(self, request, client_address):
        """A client that was killed has hung up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.append(self.headers["Authorization"])
        reply = self.server.script(request)
        reply = reply() if callable(reply) else reply
        headers = {"x-should-retry": "false"}
        if isinstance(reply, tuple) and reply[0] == "error":
            _, status, body = reply
            headers = {"retry-after-ms": "1"}
        elif isinstance(reply, int):
            status, body = reply, {"error": {"message": f"refused {self.headers['Authorization']}"}}
        else:
            message = (
                reply[1]
                if isinstance(reply, tuple)
                else {"content": reply if isinstance(reply, str) else json.dumps(reply)}
            )
            choice = {
                "index": 0,
                "message": {"role": "assistant", **message},
                "finish_reason": message.get("finish", "stop"),
            }
            status, body = (
                200,
                {
                    "id": "1",
                    "object": "chat.completion",
                    "created": 1,
                    "model": request["model"],
                    "choices": [choice],
                    "usage": self.server.usage,
                },
            )
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in (
            ("Content-Type", "application/json"),
            ("Content-Length", len(content)),
            *headers.items(),
        ):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
