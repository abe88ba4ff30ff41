"""Shows logging on stderr, as text or, with `--log-format json`, as one line of JSON for each event."""

from __future__ import annotations

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import skillpin
from skillpin_plugins.sdk.terminal import Terminal

_STDOUT, _STDERR = 1, 2


class LogFormat(StrEnum):
    """The values of `--log-format`."""

    TEXT = "text"
    JSON = "json"


LogOption = Annotated[LogFormat, typer.Option("--log-format", help="json writes one line on stderr for each event.")]


class _Origin(NamedTuple):
    """The run and the step that a line is about, if any."""

    run_id: str | None = None
    step: str | None = None
    pin: str | None = None


class LogHandler(logging.Handler):
    """A logging handler that adds itself to the root logger.

    As text, it shows `ctx.log` and the warnings of every logger.

    As JSON, it shows all of a skill's logging, and stderr holds nothing but JSON. Give it to the project as a plugin,
    and it shows the events of runs too.
    """

    def __init__(self, terminal: Terminal, log_format: LogFormat) -> None:
        super().__init__()
        self._terminal = terminal
        self._is_json = log_format is LogFormat.JSON
        root_logger = logging.getLogger()
        root_logger.addHandler(self)
        if self._is_json:
            root_logger.setLevel(logging.INFO)
            terminal.redirect = self._write_message
            self._take_stderr()
        else:
            logging.getLogger("skillpin.skills").setLevel(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        """Show a record."""
        origin = _Origin(*(getattr(record, "skillpin", None) or ()))
        level = record.levelname.lower()
        message = self.format(record)
        if self._is_json:
            self._write(record.created, "log", origin, {"level": level, "logger": record.name, "message": message})
        else:
            self._terminal.message(f"{level} {origin.step or record.name}: {message}")

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        """Write an event as a line of JSON."""
        self._write(event.time, event.type, _Origin(event.run_id, event.step, event.pin), event.data)

    def _take_stderr(self) -> None:
        """Send what packs and their child processes print through the relay, which ends when they all have ended."""
        from skillpin_plugins.sdk.system import start_in_own_group

        self._terminal.take_stdout()
        self._stream = open(os.dup(_STDERR), "w", encoding="utf-8", buffering=1)  # noqa: SIM115
        self._stream_lock = threading.RLock()
        read_end, write_end = os.pipe()
        command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py"))]
        self._relay = start_in_own_group(command, stdin=read_end, stdout=self._stream)
        os.dup2(write_end, _STDOUT)
        os.dup2(write_end, _STDERR)
        os.close(read_end)
        os.close(write_end)

    def _write_message(self, text: str) -> None:
        self._write(time.time(), "message", _Origin(), {"message": text})

    def _write(self, when: float, event: str, origin: _Origin, data: Mapping[str, Any]) -> None:
        timestamp = datetime.fromtimestamp(when, UTC).isoformat(timespec="milliseconds")
        line = json.dumps({"time": timestamp, "event": event, **origin._asdict(), **data}, default=str)
        with self._stream_lock:
            self._stream.write(line + "\n")
