"""Keeps secrets out of what is recorded and printed."""

import html
import json
import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from skillpin import shortening
from skillpin.faults import Fault
from skillpin.masking.outlets import current_log, current_step, outlets

__all__ = ["MASK", "Secrets", "current_log", "current_step"]

MASK = "***"
_SHORTEST = 8  # Masking a shorter value would garble ordinary text.
_PIECE = 16  # So many characters in a row of a secret are masked wherever they stand.
_PROBE = _PIECE // 2
_STUMP = 5  # And so many of its start or its end, beside an ellipsis.
_ELLIPSIS = re.compile(r" ?\[?(?:\.\.\.|…)\]?")

Span = tuple[int, int]


class Secrets:
    """All `spellings` are masked in logs and errors. Those that are `barred` may not be in inputs or results either.

    Libraries and skills shorten values before skillpin sees the text, as pydantic does in `'sk-4f9a...c21e'`. So what
    is left of a secret after a cut is masked too.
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
        """Mask this value from now until `close`."""
        if len(value) >= _SHORTEST and value.encode(errors="replace") not in self.barred:
            self._learn(value, is_barred)
            shortening.maskers.add(self.mask)
            self.watch_logging()

    def _learn(self, value: str, is_barred: bool) -> None:
        if len(value) < _SHORTEST:
            return
        every = _spellings_of(value)
        with self._lock:
            # Settings also take paths and addresses from the environment, whose parts are in many a message.
            if is_barred or "/" not in value:
                self._pieces |= _substrings(every, _PIECE)
                self._probes |= _substrings(every, _PROBE)
            self.spellings = tuple(sorted({*self.spellings, *every}, key=len, reverse=True))
            if is_barred:
                self.barred |= {each.encode(errors="replace") for each in every}

    def mask_faults(self, faults: Iterable[Fault]) -> list[Fault]:
        return [replace(fault, message=self.mask(fault.message), hint=self.mask(fault.hint)) for fault in faults]

    def mask(self, value: Any) -> Any:
        """JSON data with each secret in its texts and keys replaced."""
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
        kept, done = [], -1
        for start, end in sorted([*self._find_pieces(text), *self._find_stumps(text)]):
            if start > done:
                kept += [text[max(done, 0) : start], MASK]
            done = max(done, end)
        return "".join(kept) + text[done:] if kept else text

    def _find_pieces(self, text: str) -> Iterator[Span]:
        """Any piece covers one whole block of half its length, so only around such blocks is there more to look at."""
        for block in range(0, len(text) - _PROBE + 1, _PROBE):
            if text[block : block + _PROBE] in self._probes:
                for start in range(max(block - _PROBE, 0), block + 1):
                    if text[start : start + _PIECE] in self._pieces:
                        yield start, start + _PIECE

    def _find_stumps(self, text: str) -> Iterator[Span]:
        if "..." not in text and "…" not in text:
            return
        for cut in _ELLIPSIS.finditer(text):
            before, after = cut.span()
            for spelling in self.spellings:
                reach = len(spelling)
                for start in _places(text, spelling[:_STUMP], max(before - reach, 0), before):
                    if spelling.startswith(text[start:before]):
                        yield start, before
                for start in _places(text, spelling[-_STUMP:], after, after + reach):
                    if spelling.endswith(text[after : start + _STUMP]):
                        yield after, start + _STUMP

    def are_in(self, text: bytes) -> bool:
        return any(spelling in text for spelling in self.barred)

    def watch_logging(self) -> None:
        """Until `close`, mask what skills and skillpin log, and tell log records which step they are from."""
        outlets.watch(self)

    def close(self) -> None:
        if not self.masks_all_logs:  # Else the process is about to end, and a skill's threads may outlast the project.
            outlets.forget(self)
            shortening.maskers.discard(self.mask)


def _spellings_of(value: str) -> set[str]:
    """A value as it stands in JSON, in Python's own output, in an address and in a page."""
    escaped = {
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        ascii(value)[1:-1],
        repr(value.encode(errors="replace"))[2:-1],
    }
    escaped_twice = {json.dumps(each, ensure_ascii=False)[1:-1] for each in escaped}
    quoted = {each(value, safe=safe, errors="replace") for each in (quote, quote_plus) for safe in ("", "/")}
    every = {value, value.strip(), html.escape(value), *escaped, *escaped_twice, *quoted}
    return {each for each in every if len(each) >= _SHORTEST}


def _substrings(texts: Iterable[str], length: int) -> set[str]:
    return {text[start : start + length] for text in texts for start in range(len(text) - length + 1)}


def _places(text: str, part: str, start: int, end: int) -> Iterator[int]:
    while (start := text.find(part, start, end)) >= 0:
        yield start
        start += 1
