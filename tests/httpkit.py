"""A web server that notes each request as it came over the wire, and a skill that calls it."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

JSON = {"Content-Type": "application/json"}


class Handler(BaseHTTPRequestHandler):
    """Gives the server's `replies` in turn, and the last one for ever."""

    def answer(self):
        body, replies = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.replies
        self.server.seen.append(
            SimpleNamespace(line=f"{self.command} {self.path}", headers=self.headers, body=body, at=time.time())
        )
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if reply == "hang":
            self.rfile.read()
        elif reply != "drop":
            self.send_response(reply[0])
            for header in reply[1].items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply[2])

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


def start():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.replies, server.url = [], [(200, {}, b"ok")], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def define(project, url, rest="outputs: {text: string}", spec="path: /x", **service):
    project.write("skillpin.yaml", json.dumps({"http": {"mes": {"url": url, **service}, "x-note": 1}}))
    project.write("skill_packs/mes/pack.yaml", "name: mes\nversion: 1.0.0\n")
    project.write(
        "skill_packs/mes/get/skill.yaml", f"name: get\nversion: 1.0.0\nhttp: {{service: mes, {spec}}}\n{rest}"
    )
