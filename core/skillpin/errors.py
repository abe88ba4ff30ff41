"""The exceptions that skillpin raises on purpose. Any other is a bug, and keeps its traceback."""

import traceback
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

from skillpin import limits
from skillpin.faults import Fault, in_order


class SkillpinError(Exception):
    """The root of skillpin's exceptions."""


class CheckError(SkillpinError):
    """Refused before anything ran. `faults` holds every reason."""

    def __init__(self, faults: Fault | Iterable[Fault]) -> None:
        self.faults = [faults] if isinstance(faults, Fault) else in_order(faults)
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class FaultList(list[Fault]):
    """Gathers faults. A file with errors without end would take minutes to explain, so it then raises `CheckError`."""

    _errors = 0

    def append(self, fault: Fault) -> None:
        self._errors += fault.severity == "error"
        if self._errors > limits.ERRORS:
            message = f"there are over {limits.ERRORS:,} errors, so the rest was not checked"
            raise CheckError([*self, Fault("limit", message, "Mend these first.", fault.file, fault.line)])
        super().append(fault)

    def __iadd__(self, faults: Iterable[Fault]) -> Self:  # type: ignore[override, misc]
        for fault in faults:
            self.append(fault)
        return self


class SkillError(SkillpinError):
    """Fails an attempt with a code of the author's own and, in `data`, any partial evidence.

    `retry=False` says that another attempt would be no use, and `wait` that it should not come for so many seconds.
    """

    def __init__(
        self, message: str, code: str = "failed", data: Any = None, retry: bool = True, wait: float = 0
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.data = data
        self.retry = retry
        self.wait = wait

    @classmethod
    def from_exception(cls, error: BaseException) -> "SkillError":
        """What a step records for an exception: its type, its text and the frames of the code that raised it.

        Leading frames are left out if they are importlib's or asyncio's, or their module sets `__tracebackhide__`.
        """
        if isinstance(error, SkillError):
            return error
        frames = error.__traceback__
        while frames and _is_hidden(frames.tb_frame.f_globals):
            frames = frames.tb_next
        name = type(error).__name__
        message = name
        with suppress(Exception):  # Its `__str__` is a skill's code too.
            message = f"{name}: {error}" if str(error) else name
        trace = "".join(traceback.format_exception(type(error), error, frames))
        return cls(message, code="exception", data={"type": name, "traceback": trace})


def _is_hidden(module: dict[str, Any]) -> bool:
    return bool(module.get("__tracebackhide__")) or str(module.get("__name__")).startswith(("importlib", "asyncio."))
