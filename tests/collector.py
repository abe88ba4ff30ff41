"""An OTLP receiver on loopback. It also stands in for an HTTP service, and keeps the headers that it was sent."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url}
        self.spans, self.calls, self.raw = [], [], b""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def named(self, name):
        return [span for span in self.spans if span["name"] == name]

    def tree(self, parent="", depth=0):
        """The spans below one, indented, each with its status unless it succeeded."""
        lines = []
        for span in sorted((each for each in self.spans if each["parent"] == parent), key=lambda each: each["start"]):
            status = span.get("skillpin.status", "succeeded")
            lines.append("  " * depth + span["name"] + ("" if status == "succeeded" else f" ({status})"))
            lines += self.tree(span["id"], depth + 1)
        return lines


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.calls.append(self.headers)
        self._reply(b"fine")

    def do_POST(self):
        assert self.path == "/v1/traces"
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.raw += body
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = _values(group.resource.attributes)["service.name"]
            for span in (span for scope in group.scope_spans for span in scope.spans):
                ids = {"trace": span.trace_id.hex(), "id": span.span_id.hex(), "parent": span.parent_span_id.hex()}
                facts = {"name": span.name, "start": span.start_time_unix_nano, "service": service}
                facts |= {"error": span.status.message, "events": [each.name for each in span.events]}
                self.server.spans.append({**ids, **facts, **_values(span.attributes)})
        self._reply(b"")

    def _reply(self, body):
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _values(attributes):
    return {each.key: next(iter(MessageToDict(each.value).values())) for each in attributes}
