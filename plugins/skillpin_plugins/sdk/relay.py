"""A program that turns each line of its stdin into the JSON event `output`. It imports nothing of skillpin.

It is a process because a thread would not do. A library that prints much while it holds the GIL would fill the pipe
and wait for that thread for ever, and after a crash the thread could not pass on the last words.
"""

import json
import sys
from datetime import UTC, datetime

_MAX_LINE_BYTES = 65536


def main() -> None:
    """Copy stdin to stdout until it ends."""
    while line := sys.stdin.buffer.readline(_MAX_LINE_BYTES):
        event = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "event": "output",
            "run_id": None,
            "step": None,
            "pin": None,
            "message": line.decode(errors="replace").rstrip("\r\n"),
        }
        sys.stdout.write(json.dumps(event) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
