"""Keeps secrets out of what is recorded and printed."""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from skillpin import shortening
from skillpin.faults import Fault
from skillpin.masking.outlets import outlets

MASK = "***"
_MIN_LENGTH = 8  # Masking a shorter value would garble ordinary text.
_PIECE = 16  # This many characters in a row of a secret are masked wherever they stand.
_PROBE = _PIECE // 2
_STUB = 5  # This many of its first or last characters are masked beside an ellipsis.
_ELLIPSIS = re.compile(r" ?\[?(?:\.\.\.|…)\]?")

Span = tuple[int, int]


class Secrets:
    """The secrets that a project knows of.

    Libraries and skills shorten values before skillpin sees the text, as pydantic does in `'sk-4f9a...c21e'`. So what
    is left of a secret after a cut is masked too.

    Attributes:
        spellings: Each secret in each of its escaped forms. These are masked in logs and errors.
        barred: The spellings that may not be in inputs or results either.
        masks_all_logs: Whether the host program's own log records are masked too.
    """

    def __init__(self, masked: Iterable[str] = ()) -> None:
        self.spellings: tuple[str, ...] = ()
        self.barred: frozenset[bytes] = frozenset()
        self.masks_all_logs = False
        self._pieces: frozenset[str] = frozenset()
        self._probes: frozenset[str] = frozenset()
        self._lock = threading.Lock()
        for value in masked:
            self._learn(value, is_barred=False)

    def add(self, value: str, is_barred: bool = True) -> None:
        """Mask this value from now until `close`. If it `is_barred`, a result that holds it is refused too."""
        if len(value) >= _MIN_LENGTH and value.encode(errors="replace") not in self.barred:
            self._learn(value, is_barred)
            shortening.maskers.add(self.mask)
            self.watch_logging()

    def _learn(self, value: str, is_barred: bool) -> None:
        if len(value) < _MIN_LENGTH:
            return
        every = _spellings_of(value)
        with self._lock:
            # A setting may be a path or a URL, whose pieces occur in many messages and are no secret.
            if is_barred or "/" not in value:
                self._pieces |= _substrings(every, _PIECE)
                self._probes |= _substrings(every, _PROBE)
            self.spellings = tuple(sorted({*self.spellings, *every}, key=len, reverse=True))
            if is_barred:
                self.barred |= {spelling.encode(errors="replace") for spelling in every}

    def mask_faults(self, faults: Iterable[Fault]) -> list[Fault]:
        """Return the faults with the secrets in their messages and hints masked."""
        return [replace(fault, message=self.mask(fault.message), hint=self.mask(fault.hint)) for fault in faults]

    def mask(self, value: Any) -> Any:
        """Return JSON data with each secret in its texts and keys replaced."""
        if not self.spellings:
            return value
        if isinstance(value, dict):
            return {self.mask(key): self.mask(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask(part) for part in value]
        return self._mask_text(value) if isinstance(value, str) else value

    def _mask_text(self, text: str) -> str:
        for spelling in self.spellings:
            text = text.replace(spelling, MASK)
        spans = sorted([*self._find_pieces(text), *self._find_stubs(text)])
        if not spans:
            return text
        parts = []
        masked_until = -1
        for start, end in spans:
            if start > masked_until:  # Spans that overlap or touch share one mask.
                parts += [text[max(masked_until, 0) : start], MASK]
            masked_until = max(masked_until, end)
        return "".join(parts) + text[masked_until:]

    def _find_pieces(self, text: str) -> Iterator[Span]:
        """Yield each span of the text that is a long piece of a secret.

        Any such piece covers a whole aligned block of half its length, so only matching blocks are searched around.
        """
        for block in range(0, len(text) - _PROBE + 1, _PROBE):
            if text[block : block + _PROBE] in self._probes:
                for start in range(max(block - _PROBE, 0), block + 1):
                    if text[start : start + _PIECE] in self._pieces:
                        yield start, start + _PIECE

    def _find_stubs(self, text: str) -> Iterator[Span]:
        """Yield each span beside an ellipsis that is the start or the end of a secret."""
        if "..." not in text and "…" not in text:
            return
        for cut in _ELLIPSIS.finditer(text):
            before, after = cut.span()
            for spelling in self.spellings:
                reach = len(spelling)
                for start in _positions(text, spelling[:_STUB], max(before - reach, 0), before):
                    if spelling.startswith(text[start:before]):
                        yield start, before
                for start in _positions(text, spelling[-_STUB:], after, after + reach):
                    if spelling.endswith(text[after : start + _STUB]):
                        yield after, start + _STUB

    def are_in(self, text: bytes) -> bool:
        """Return whether JSON text holds a barred secret."""
        return any(spelling in text for spelling in self.barred)

    def watch_logging(self) -> None:
        """Until `close`, mask what skills and skillpin log, and mark each log record with its step."""
        outlets.watch(self)

    def close(self) -> None:
        """Stop masking logs.

        With `masks_all_logs` it does not stop: the process is about to end, and a skill's threads may still log.
        """
        if not self.masks_all_logs:
            outlets.forget(self)
            shortening.maskers.discard(self.mask)


def _spellings_of(value: str) -> set[str]:
    """Return a value as it stands in JSON, in Python's own output, in a URL and in HTML."""
    import html  # Its table of entities is slow to load, and many projects have no secret.

    escaped = {
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        ascii(value)[1:-1],
        repr(value.encode(errors="replace"))[2:-1],
    }
    escaped_twice = {json.dumps(spelling, ensure_ascii=False)[1:-1] for spelling in escaped}
    quoted = {encode(value, safe=safe, errors="replace") for encode in (quote, quote_plus) for safe in ("", "/")}
    every = {value, value.strip(), html.escape(value), *escaped, *escaped_twice, *quoted}
    return {spelling for spelling in every if len(spelling) >= _MIN_LENGTH}


def _substrings(texts: Iterable[str], length: int) -> set[str]:
    return {text[start : start + length] for text in texts for start in range(len(text) - length + 1)}


def _positions(text: str, part: str, start: int, end: int) -> Iterator[int]:
    """Yield each position of `part` between `start` and `end`, overlapping ones too."""
    while (start := text.find(part, start, end)) >= 0:
        yield start
        start += 1
