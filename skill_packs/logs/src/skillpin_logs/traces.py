"""Tells the lines of Python and Java stack traces from stray ones."""

import re

from .layouts import starts_with_time

_CLASS = r"[^\W\d][\w$]*+(?:\.[\w$<>]++)*+"
_KINDS = re.compile(
    r"(?P<java_frame>\s+at [^\s(]+ ?\(.*\)|\s*\.\.\. \d+ (?:more|common frames omitted)|\s*\[CIRCULAR REFERENCE:)"
    r'|(?P<python_frame>\s+File ".*", line \d|Traceback \(most recent call last\))'
    r"|(?P<python_indented>(?:\s*\+ Exception Group Traceback|Stack) \(most recent call last\)|  \| \w*Group: )"
    r"|(?P<python_link>During handling of the above exception, another|The above exception was the direct cause)"
    r"|(?P<java_link>\s*(?:Caused by|Suppressed|Wrapped by): |Exception in thread )"
    # The JVM drops the frames of an exception that it throws often, and Python has none for one never raised.
    rf"|(?P<exception>(?:{_CLASS}(?:(?<=Exception)|(?<=Error)(?<!^Error)|(?<=Throwable))(?:: |\s*$)|NoneType: None))"
    r"|(?P<qualified_name>(?:[a-z]\w*+\.)++[A-Z][\w$]*+(?:: |\s*$))|(?P<name>[A-Z][\w$]*+(?:: |\s*$))"
)
# Nothing marks the end of a Python exception's message, so this keeps one trace from hiding any amount of other text.
_LONGEST_MESSAGE = 50
_JAVA = ("\tat ",)
_PYTHON = ("  ", "\t")


class Trace:
    """Follows the lines between one record and the next.

    `frames` is how the next lines start if they are more frames, which spares the caller a call for each.
    """

    __slots__ = ("_held", "_message_left", "frames")

    def __init__(self) -> None:
        self.frames: tuple[str, ...] = ()
        self._message_left = 0
        self._held: int | None = None

    @property
    def is_in_message(self) -> bool:
        return self._message_left > 0

    def take(self, line: str) -> int:
        """How many lines this one shows to be part of a trace: none, itself, or also the strays just before it."""
        found = _KINDS.match(line)
        kind = found and found.lastgroup
        if kind == "java_frame" and self.frames != _PYTHON:
            return self._enter(_JAVA, 0)
        if kind in ("python_link", "java_link"):
            return self._enter((), _LONGEST_MESSAGE)
        if kind in ("python_frame", "python_indented"):
            self._held = None
            return self._enter(_PYTHON, _LONGEST_MESSAGE if kind == "python_frame" else 0)
        if self._message_left and not starts_with_time(line):
            has_no_message = self.frames == _PYTHON and self._message_left == _LONGEST_MESSAGE and ":" not in line
            self._message_left = 0 if has_no_message else self._message_left - 1
            self._held = 0
            return 1
        if kind == "exception":
            self._held, self.frames = 0, ()
            return 1
        # This may be the message of an exception, if frames follow.
        if kind == "qualified_name" or (kind == "name" and self._held is None):
            self._held = 1
        elif self._held is not None:
            self._held += 1
        self._message_left, self.frames = 0, ()
        return 0

    def _enter(self, frames: tuple[str, ...], message_left: int) -> int:
        taken = 1 + (self._held or 0)
        self.frames, self._message_left, self._held = frames, message_left, None
        return taken
