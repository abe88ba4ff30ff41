"""Keeps the exceptions that skills raise, so that the caller of a failed run gets the one that ended it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from skillpin.errors import SkillError
from skillpin.records import Run, RunError

_INDEX = re.compile(r"\[(\d+)\]")
_FINGERPRINT = re.compile(r"-[0-9a-f]{16}(?:-\d+)?")
_MAX_CALLS = 16  # A function may catch the failures of very many calls.


class Causes:
    """The exceptions with which the steps of one run have failed.

    An exception holds its frames, and so their data. Of a loop's items only the first is kept, which is the one that
    the loop's own error names.
    """

    def __init__(self) -> None:
        self._by_place: dict[str, dict[str, BaseException]] = {}  # By a path without what varies, and then by path.

    def note(self, path: str, exception: BaseException) -> None:
        """Keep the exception of a step that has failed."""
        kept = self._by_place.setdefault(_FINGERPRINT.sub("", _INDEX.sub("", path)), {})
        kept[path] = exception
        if "[" in path and len(kept) > 1:
            del kept[max(reversed(kept), key=_indexes_of)]
        elif len(kept) > _MAX_CALLS:
            del kept[next(iter(kept))]

    def raise_if_failed(self, run: Run) -> Run:
        """Return a run, unless it has failed or was cancelled. Then raise `RunError`, from its skill's exception."""
        if run.status not in ("failed", "cancelled"):
            return run
        step = run.error["step"] if run.error else None
        every = {path: exception for kept in self._by_place.values() for path, exception in kept.items()}
        paths = [path for path in every if path == step or path.startswith(f"{step}[")]
        raise RunError(run) from (every[min(paths, key=_indexes_of)] if paths else None)


_current: ContextVar[Causes | None] = ContextVar("causes", default=None)


@contextmanager
def collecting_causes() -> Iterator[Causes]:
    """Collect the exceptions of the run that is driven in this block."""
    causes = Causes()
    token = _current.set(causes)
    try:
        yield causes
    finally:
        _current.reset(token)


def note_cause(path: str, error: SkillError) -> None:
    """Keep what the skill itself raised, if that is why the step at `path` has failed."""
    causes = _current.get()
    if causes and error.raised:
        causes.note(path, error.raised)


def _indexes_of(path: str) -> list[int]:
    return [int(index) for index in _INDEX.findall(path)]
