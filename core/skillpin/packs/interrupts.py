"""Tells an exception that a signal brought, such as Ctrl-C, from one that a skill raised."""

import dis
import signal
import threading
from types import FrameType, TracebackType


def is_from_signal(error: BaseException) -> bool:
    """Return whether `error` is meant for the whole program, and so is not the failure of a skill."""
    if threading.current_thread() is not threading.main_thread():
        return False
    entry = error.__traceback__
    while entry and entry.tb_next:
        if _is_handler(entry.tb_next.tb_frame, interrupted=entry.tb_frame):
            return True
        entry = entry.tb_next
    # Python's own handler leaves no frame. Its exception comes out of a line that is no `raise`.
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    return isinstance(error, KeyboardInterrupt) and is_default and not (entry and _is_raise(entry))


def _is_handler(frame: FrameType, interrupted: FrameType) -> bool:
    """Return whether `frame` is a signal's handler. That is given the frame which it interrupts as an argument."""
    values = list(frame.f_locals.values())
    values += [part for value in values if type(value) is tuple for part in value[:3]]
    return any(value is interrupted for value in values)


def _is_raise(entry: TracebackType) -> bool:
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
