"""Runs a server's command, and sees that none of its processes outlives it, or us. A script, for POSIX.

However skillpin ends, even by `kill -9`, the system closes the pipe that is the server's stdin. Many servers stop at
that, but not all, nor what they have started.
"""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

assert sys.platform != "win32"

_GRACE = 1


def main(command: list[str]) -> None:
    try:
        server = subprocess.Popen(command, process_group=0)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")
    signal.signal(signal.SIGTERM, lambda *_: _end(server.pid))
    threading.Thread(target=_end_with_stdin, args=(server.pid,), daemon=True).start()
    if status := server.wait():
        with suppress(OSError):  # Nobody may be left to read it.
            os.write(2, f"({f'exit code {status}' if status > 0 else f'signal {-status}'})\n".encode())
    _end(server.pid)


def _end_with_stdin(group: int) -> None:
    stdin = select.poll()
    stdin.register(0, select.POLLHUP)  # What is written to it stays for the server to read.
    stdin.poll()
    time.sleep(_GRACE)
    _end(group)


def _end(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE
        while time.monotonic() < deadline:
            os.killpg(group, 0)
            time.sleep(0.02)
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1:])
