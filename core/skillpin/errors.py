"""The exceptions that skillpin raises on purpose. Any other is a bug, and keeps its traceback."""

import traceback
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

from skillpin import limits
from skillpin.faults import Fault, in_order


class SkillpinError(Exception):
    """The base class of skillpin's exceptions."""


class CheckError(SkillpinError):
    """Something was refused before anything ran.

    Attributes:
        faults: Every reason.
    """

    def __init__(self, faults: Fault | Iterable[Fault]) -> None:
        self.faults: list[Fault] = [faults] if isinstance(faults, Fault) else in_order(faults)
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class FaultList(list[Fault]):
    """A list of faults that raises `CheckError` once it has too many errors.

    Without that limit, a file with endless errors would take minutes to explain.
    """

    _errors = 0

    def append(self, fault: Fault) -> None:
        """Add a fault, or raise `CheckError` if that is one error too many."""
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
    """Raised by a skill to fail its attempt with a code of its own.

    Attributes:
        message: The cause.
        code: A name for the sort of failure, which `retry` and callers can match.
        data: Any JSON that helps, such as a partial result.
        retry: False if another attempt would be of no use.
        wait: The least seconds before another attempt.
        raised: What the skill itself raised, once an attempt in this process has failed with this error.
    """

    raised: BaseException | None = None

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
        """Return what a step records for an exception: its type, its text, and the frames of the code that raised it.

        Leading frames are left out if they are of importlib, asyncio, contextlib or a `__tracebackhide__` module.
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
        described = cls(message, code="exception", data={"type": name, "traceback": trace})
        described.raised = error
        return described


def _is_hidden(module: dict[str, Any]) -> bool:
    name = str(module.get("__name__"))
    return bool(module.get("__tracebackhide__")) or name == "contextlib" or name.startswith(("importlib", "asyncio."))
