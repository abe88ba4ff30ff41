"""Tries an upgrade in a child process, so that new code which blocks, leaks or crashes cannot harm the server.

This module is both ends. The parent writes one line of JSON, the request. The child answers with lines that have its
`progress`, and last its `result` or its `error`. It ends as soon as the parent closes the link, or dies.
"""

import asyncio
import json
import os
import socket
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime

import skillpin
from skillpin_plugins.sdk.durations import format_duration
from skillpin_plugins.sdk.system import how_it_ended, kill_with_children, start_linked, take_link
from skillpin_plugins.server.service import Service, without_tracebacks
from skillpin_plugins.web.replies import Json, refusal_of
from skillpin_plugins.web.upgrade_report import report_upgrade

_MAX_LINE = 64 * 2**20
_CLOSING_SECONDS = 5  # For the child to close what its skills have opened.


class UpgradeJob:
    """One dry run of `upgrade`, for one `pack` or all, with a `replay` of that period or none. It starts at once.

    Attributes:
        started_at: When it began.
        progress: How many cases of the current flow are done, and how many there are.
        result: What `report_upgrade` has returned.
        error: Why there is no result.
        ended: Is set once it has one of those two.
    """

    def __init__(self, service: Service, *, timeout: float, pack: str | None = None, replay: str | None = None) -> None:
        self.started_at = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.progress: list[int] | None = None
        self.result: Json | None = None
        self.error: str | None = None
        self.ended = asyncio.Event()
        self._timeout = timeout
        self._task = service.spawn(self._run({"root": str(service.project.root), "pack": pack, "replay": replay}))

    def stop(self) -> None:
        """End it, unless it has ended."""
        if not self.ended.is_set():
            self._end(error="It was stopped.")
            self._task.cancel()

    def _end(self, result: Json | None = None, error: str | None = None) -> None:
        if not self.ended.is_set():
            self.result, self.error = without_tracebacks(result), error
            self.ended.set()

    async def _run(self, request: Json) -> None:
        try:
            child, link = start_linked([sys.executable, "-P", "-m", __name__], os.environ)
        except OSError as error:
            self._end(error=f"Its process could not be started: {error}.")
            return
        try:
            async with asyncio.timeout(self._timeout):
                await self._talk(link, request)
        except TimeoutError:
            self._end(error=f"It was stopped after {format_duration(self._timeout)}. The command has no such limit.")
        except (OSError, ValueError):  # The child has died, perhaps in the middle of a line.
            pass
        finally:
            link.close()
            kill_with_children(child.pid)
            code = await asyncio.to_thread(child.wait)
            self._end(error=f"Its process {how_it_ended(code)}. The server's log may say why.")

    async def _talk(self, link: socket.socket, request: Json) -> None:
        reader, writer = await asyncio.open_connection(sock=link, limit=_MAX_LINE)
        try:
            writer.write(json.dumps(request).encode() + b"\n")
            while "progress" in (message := json.loads(await reader.readline())):
                self.progress = message["progress"]
            self._end(message.get("result"), message.get("error"))
            await asyncio.wait_for(reader.read(), _CLOSING_SECONDS)
        finally:
            writer.close()


def _main() -> None:
    """Carry out the parent's request."""
    link = take_link()
    request = json.loads(link.makefile("rb").readline())

    def send(**message: object) -> None:
        link.sendall(json.dumps(message).encode() + b"\n")

    def end_with_parent() -> None:
        with suppress(OSError):
            link.recv(1)
        kill_with_children(os.getpid())

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        with skillpin.Project(request["root"], mask_all_logs=True) as project:
            report = report_upgrade(project, request["pack"], request["replay"], lambda *done: send(progress=done))
            send(result=project.mask(report))
    except skillpin.SkillpinError as error:
        send(error=str(refusal_of(error)))


if __name__ == "__main__":
    _main()
