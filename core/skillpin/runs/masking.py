"""Keeps secrets out of what is recorded and printed, and tells log records which step they are from."""

import json
import logging
import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from skillpin.faults import Fault

MASK = "***"
_SHORTEST = 8  # Masking a shorter value would garble ordinary text.

# The run's id, the step's path and the pin, while a skill's code runs.
current_step: ContextVar[tuple[str, str, str] | None] = ContextVar("skillpin_step", default=None)
current_log: ContextVar[Callable[[logging.LogRecord], None] | None] = ContextVar("skillpin_log", default=None)


class Secrets:
    """All `spellings` are masked in logs and errors. Those that are `barred` may not be in inputs or results either."""

    def __init__(self, masked: Iterable[str] = ()) -> None:
        self.spellings: tuple[str, ...] = ()
        self.barred: frozenset[bytes] = frozenset()
        self._outer: Any = None
        self._lock = threading.Lock()
        for value in masked:
            self.add(value, is_barred=False)

    def add(self, value: str, is_barred: bool = True) -> None:
        if len(value) >= _SHORTEST and value.encode(errors="replace") not in self.barred:
            escaped = json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1]
            every = [value, *escaped, *(each(value, safe="", errors="replace") for each in (quote, quote_plus))]
            with self._lock:
                self.spellings = tuple(sorted({*self.spellings, *every}, key=len, reverse=True))
                self.barred |= {each.encode(errors="replace") for each in every if is_barred}

    def mask_faults(self, faults: Iterable[Fault]) -> list[Fault]:
        return [replace(fault, message=self.mask(fault.message), hint=self.mask(fault.hint)) for fault in faults]

    def mask(self, value: Any) -> Any:
        """JSON data with each secret in its texts and keys replaced."""
        if not self.spellings:
            return value
        if isinstance(value, dict):
            return {self.mask(key): self.mask(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self.mask(part) for part in value]
        for spelling in self.spellings if isinstance(value, str) else ():
            value = value.replace(spelling, MASK)
        return value

    def are_in(self, text: bytes) -> bool:
        return any(spelling in text for spelling in self.barred)

    def watch_logging(self) -> None:
        """Through the record factory, since that sees every record, whatever handlers the program has."""
        with self._lock:
            if not self._outer:
                self._outer = logging.getLogRecordFactory()
                logging.setLogRecordFactory(self._record)

    def close(self) -> None:
        if logging.getLogRecordFactory() == self._record:
            logging.setLogRecordFactory(self._outer)
            self._outer = None

    def _record(self, *arguments: Any, **options: Any) -> logging.LogRecord:
        record: logging.LogRecord = self._outer(*arguments, **options)
        record.skillpin = current_step.get()
        if self.spellings:
            try:
                record.msg = record.getMessage()
            except (TypeError, ValueError):
                record.msg = f"{record.msg} {record.args}"
            record.msg, record.args = self.mask(record.msg), ()
            if record.exc_info:
                record.exc_text, record.exc_info = self.mask(logging.Formatter().formatException(record.exc_info)), None
        if keep := current_log.get():
            keep(record)
        return record
