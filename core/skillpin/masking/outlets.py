"""Masks secrets where Python itself lets text out: in log records, in warnings, and in exceptions that nobody catches.

These outlets belong to the whole process. What a host program sends through them is left exactly as it is, unless a
project asks for all of it to be masked, as the `skillpin` command does.
"""

import logging
import sys
import threading
import traceback
import warnings
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Protocol


class LoggingStep(Protocol):
    """A step whose skill is running, as a log record needs it."""

    @property
    def origin(self) -> tuple[str, str, str]:
        """The run's id, the step's path and the pin."""

    def keep_log(self, record: logging.LogRecord) -> None:
        """Keep a log record with the step."""


current_step: ContextVar[LoggingStep | None] = ContextVar("skillpin_step", default=None)

# The modules of packs, and of the plugins whose threads call libraries for them.
_OUR_MODULES = ("_pack_", "skillpin_plugins.", "skillpin_std.")


class Masker(Protocol):
    """The part of `Secrets` that this module needs."""

    spellings: tuple[str, ...]
    masks_all_logs: bool

    def mask(self, value: Any) -> Any:
        """Return the value with its secrets masked."""


class _Outlets:
    """Wraps the process's hooks once, however many projects are open. With no masker they only pass things on."""

    def __init__(self) -> None:
        self._maskers: tuple[Masker, ...] = ()
        self._lock = threading.Lock()
        self._originals: dict[str, Any] = {}
        self._hooks = (
            (threading, "excepthook", self._thread_exception),
            (sys, "unraisablehook", self._unraisable_exception),
            (warnings, "formatwarning", self._format_warning),
        )

    def watch(self, masker: Masker) -> None:
        """Mask this masker's secrets from now on. The first call installs the hooks."""
        if masker in self._maskers:
            return
        with self._lock:
            self._maskers = (*self._maskers, masker)
            if "factory" not in self._originals:  # It sees every record, whatever handlers the program has.
                self._originals["factory"] = logging.getLogRecordFactory()
                logging.setLogRecordFactory(self._make_record)
            for module, name, hook in self._hooks:
                if name not in self._originals:
                    self._originals[name] = getattr(module, name)
                    setattr(module, name, hook)

    def forget(self, masker: Masker) -> None:
        """Stop masking its secrets. After the last masker, restore each hook that nobody has wrapped in turn."""
        with self._lock:
            self._maskers = tuple(other for other in self._maskers if other is not masker)
            if self._maskers:
                return
            if logging.getLogRecordFactory() == self._make_record:
                logging.setLogRecordFactory(self._originals.pop("factory"))
            for module, name, hook in self._hooks:
                if getattr(module, name) == hook:
                    setattr(module, name, self._originals.pop(name))

    def _applies(self, frames: TracebackType | None = None, logger: str = "") -> bool:
        """Return whether there is a secret to mask, and the text on its way out is from skillpin or a skill."""
        if not any(masker.spellings for masker in self._maskers):
            return False
        if any(masker.masks_all_logs for masker in self._maskers):
            return True
        if current_step.get() or logger.partition(".")[0] == "skillpin":
            return True
        stack = (*traceback.walk_stack(sys._getframe()), *traceback.walk_tb(frames))
        return any(str(frame.f_globals.get("__name__")).startswith(_OUR_MODULES) for frame, _ in stack)

    def _mask(self, text: str) -> str:
        for masker in self._maskers:
            text = masker.mask(text)
        return text

    def _make_record(self, *arguments: Any, **options: Any) -> logging.LogRecord:
        record: logging.LogRecord = self._originals.get("factory", logging.LogRecord)(*arguments, **options)
        step = current_step.get()
        record.skillpin = step.origin if step else None
        if self._applies(record.exc_info[2] if record.exc_info else None, record.name or ""):
            self._mask_record(record)
        if step:
            step.keep_log(record)
        return record

    def _mask_record(self, record: logging.LogRecord) -> None:
        """Replace a record's arguments and exception by masked text, since they may hold a secret anywhere."""
        try:
            message = record.getMessage()
        except (TypeError, ValueError, KeyError):
            message = f"{record.msg} {record.args}"
        record.msg, record.args = self._mask(message), ()
        if record.exc_info:
            record.exc_text = self._mask(logging.Formatter().formatException(record.exc_info))
            record.exc_info = None
        if record.stack_info:
            record.stack_info = self._mask(record.stack_info)

    def _format_warning(self, *arguments: Any, **options: Any) -> str:
        text: str = self._originals["formatwarning"](*arguments, **options)
        return self._mask(text) if self._applies() else text

    def _thread_exception(self, args: Any) -> None:
        name = args.thread.name if args.thread else threading.get_ident()
        if args.exc_type is SystemExit or not self._print_masked(f"Exception in thread {name}:", args):
            self._originals["excepthook"](args)

    def _unraisable_exception(self, args: Any) -> None:
        if not self._print_masked(f"{args.err_msg or 'Exception ignored'}:", args):
            self._originals["unraisablehook"](args)

    def _print_masked(self, heading: str, args: Any) -> bool:
        """Print an exception masked, if it holds a secret. Return whether it did."""
        if not self._applies(args.exc_traceback):
            return False
        text = heading + "\n" + "".join(traceback.format_exception(args.exc_type, args.exc_value, args.exc_traceback))
        masked = self._mask(text)
        if masked != text:
            print(masked, end="", file=sys.stderr, flush=True)
        return masked != text


outlets = _Outlets()
