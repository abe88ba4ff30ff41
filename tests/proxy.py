"""A round-robin proxy on loopback, as it would stand in front of replicas."""

import itertools
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class RoundRobin(socketserver.ThreadingTCPServer):
    """Gives each request to the next server that takes a connection. `served` has their addresses, in order."""

    daemon_threads = True

    def __init__(self, *urls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.urls, self.served = list(urls), []
        self._turns = itertools.count()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def connect(self):
        for _ in self.urls:
            url = self.urls[next(self._turns) % len(self.urls)]
            with suppress(ConnectionRefusedError):
                upstream = socket.create_connection(("127.0.0.1", urlsplit(url).port))
                self.served.append(url)
                return upstream
        raise ConnectionRefusedError


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), self.server.connect() as upstream:
            head = b""
            while b"\r\n" not in head and (chunk := self.request.recv(65536)):
                head += chunk
            # So that a connection carries one request, and the next has a turn of its own.
            upstream.sendall(head.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
            threading.Thread(target=_pump, args=(self.request, upstream), daemon=True).start()
            _pump(upstream, self.request)


def _pump(source, target):
    with suppress(OSError):
        while chunk := source.recv(65536):
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
