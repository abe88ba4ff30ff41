"""A program that turns each line of its stdin into the JSON event `output`. It imports nothing of skillpin.

A thread could not do this: it would wait for a library that prints much while holding the GIL, and die with a crash.
"""

import json
import sys
from datetime import UTC, datetime

if __name__ == "__main__":
    while line := sys.stdin.buffer.readline(65536):
        head = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "event": "output"}
        message = line.decode(errors="replace").rstrip("\r\n")
        text = json.dumps({**head, "run_id": None, "step": None, "pin": None, "message": message})
        sys.stdout.write(text + "\n")
        sys.stdout.flush()
