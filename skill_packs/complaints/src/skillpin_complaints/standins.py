"""Stand-ins for the two services of the fictional Example Pottery, on loopback. Their dates count from today."""

import argparse
import json
import threading
from contextlib import suppress
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

_PORTS = {"mes": 8751, "orders": 8752}


def _records(service: str) -> dict[str, Any]:
    if service == "mes":
        return {
            "/batches/b-771": {"sku": "MUG-1", "finding": "The kiln cooled too fast, and some pieces cracked."},
            "/batches/b-802": {"sku": "POT-2", "finding": "It passed inspection."},
        }

    def ago(days: int) -> str:
        return (date.today() - timedelta(days)).isoformat()

    mugs = {"sku": "MUG-1", "name": "Blue mug", "quantity": 4, "price": 12}
    teapot = {"sku": "POT-2", "name": "Teapot", "quantity": 1, "price": 35.5}
    account = {"customer": "Example Cafe", "email": "cafe@example.org", "address": "1 Example Street, Exampletown"}
    common = {**account, "currency": "EUR", "refunded": 0}
    cups = {"sku": "CUP-3", "name": "青瓷杯", "quantity": 6, "price": 45}
    teahouse = {
        "customer": "示例茶馆",
        "email": "teahouse@example.org",
        "address": "示例市示例路1号",
        "currency": "CNY",
        "refunded": 0,
    }
    return {
        "/orders/a-1042": {"id": "A-1042", **common, "lines": [mugs, teapot]},
        "/orders/a-1042/shipment": {"promised": ago(4), "delivered": ago(5)},
        "/orders/c-2001": {"id": "C-2001", **teahouse, "lines": [cups]},
        "/orders/c-2001/shipment": {"promised": ago(4), "delivered": ago(5)},
        "/orders/a-1057": {"id": "A-1057", **common, "lines": [teapot]},
        "/orders/a-1057/shipment": {"promised": ago(12), "delivered": ago(2)},
    }


def start(service: str, port: int) -> ThreadingHTTPServer:
    """Serves `mes` or `orders` in a thread, until `shutdown()`. The port 0 takes a free one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            record = _records(service).get(self.path.lower())
            body = json.dumps(record or {"error": "There is no such record."}).encode()
            self.send_response(200 if record else 404)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server


def main() -> None:
    parser = argparse.ArgumentParser("python -m skillpin_complaints.standins", description=__doc__)
    for service, port in _PORTS.items():
        parser.add_argument(f"--{service}", type=int, default=port, metavar="PORT", help=f"default: {port}")
    parser.add_argument("--only", choices=list(_PORTS), help="leave the other one dead")
    options = vars(parser.parse_args())
    for service in [options["only"]] if options["only"] else _PORTS:
        try:
            server = start(service, options[service])
        except (OSError, OverflowError) as error:
            parser.error(f"cannot serve on port {options[service]}: {error}. Give another with --{service}.")
        print(f"{service}: http://127.0.0.1:{server.server_port}", flush=True)
    with suppress(KeyboardInterrupt):
        threading.Event().wait()


if __name__ == "__main__":
    main()
