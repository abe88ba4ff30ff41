"""Where skills' logging goes, and `--log-format json`: one line on stderr for each event."""

import json
import logging
import os
import sys
import threading
import time
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.sdk.terminal import Terminal


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


LogOption = Annotated[LogFormat, typer.Option("--log-format", help="json writes one line on stderr for each event.")]


class LogHandler(logging.Handler):
    """As text, it shows `ctx.log` and everyone's warnings.

    As JSON, it also shows the run's events and all of a skill's logging, and stderr holds nothing else.
    """

    def __init__(self, terminal: Terminal, form: LogFormat) -> None:
        super().__init__()
        self._terminal = terminal
        self._is_json = form is LogFormat.JSON
        logging.getLogger().addHandler(self)
        logging.getLogger(None if self._is_json else "skillpin.skills").setLevel(logging.INFO)
        if self._is_json:
            terminal.redirect = lambda text: self._write(time.time(), "message", (None, None, None), {"message": text})
            self._take_stderr()

    def _take_stderr(self) -> None:
        """What packs and their children print goes through the relay, which ends when they all have."""
        from skillpin_plugins.sdk.system import start_apart

        self._terminal.take_stdout()
        self._stream = open(os.dup(2), "w", encoding="utf-8", buffering=1)  # noqa: SIM115
        self._writing = threading.RLock()
        reading, writing = os.pipe()
        command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py"))]
        self._relay = start_apart(command, stdin=reading, stdout=self._stream)
        for descriptor in (1, 2):
            os.dup2(writing, descriptor)
        os.close(reading)
        os.close(writing)

    def emit(self, record: logging.LogRecord) -> None:
        run_id, step, pin = getattr(record, "skillpin", None) or (None, None, None)
        level = record.levelname.lower()
        if self._is_json:
            self._write(
                record.created,
                "log",
                (run_id, step, pin),
                {"level": level, "logger": record.name, "message": self.format(record)},
            )
        else:
            self._terminal.message(f"{level} {step or record.name}: {self.format(record)}")

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        self._write(event.time, event.type, (event.run_id, event.step, event.pin), event.data)

    def _write(self, when: float, event: str, place: tuple[str | None, ...], data: dict[str, Any]) -> None:
        line = {"time": datetime.fromtimestamp(when, UTC).isoformat(timespec="milliseconds"), "event": event}
        text = json.dumps({**line, **dict(zip(("run_id", "step", "pin"), place, strict=True)), **data}, default=str)
        with self._writing:
            self._stream.write(text + "\n")
