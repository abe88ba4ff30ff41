"""A script for POSIX that runs a server's command, and kills all of its processes when the server or skillpin ends.

However skillpin ends, even by `kill -9`, the system closes the pipe that is the server's stdin. Many servers stop at
that, but not all do, and the processes that they have started may not.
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

_GRACE_PERIOD = 1  # Seconds that a server gets to stop by itself, and again after SIGTERM.
_POLL_INTERVAL = 0.02


def main(command: list[str]) -> None:
    """Run the server in a process group of its own, until it ends."""
    try:
        server = subprocess.Popen(command, process_group=0)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")
    signal.signal(signal.SIGTERM, lambda *_: _stop_group(server.pid))
    threading.Thread(target=_stop_when_stdin_closes, args=(server.pid,), daemon=True).start()
    status = server.wait()
    if status:
        cause = f"exit code {status}" if status > 0 else f"signal {-status}"
        with suppress(OSError):  # Nobody may be left to read it.
            os.write(2, f"({cause})\n".encode())
    _stop_group(server.pid)


def _stop_when_stdin_closes(group: int) -> None:
    stdin = select.poll()
    stdin.register(0, select.POLLHUP)  # What is written to it stays for the server to read.
    stdin.poll()
    time.sleep(_GRACE_PERIOD)
    _stop_group(group)


def _stop_group(group: int) -> None:
    """Ask a process group to stop, and kill it if it does not."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_PERIOD
        while time.monotonic() < deadline:
            os.killpg(group, 0)  # Raises once the group is gone.
            time.sleep(_POLL_INTERVAL)
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1:])
