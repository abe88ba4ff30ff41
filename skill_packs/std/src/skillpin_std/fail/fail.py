"""Fails on purpose."""

from typing import NoReturn

from skillpin import SkillError


def fail(message: str, code: str = "FAILED") -> NoReturn:
    """Fail the step with this message and code. It is not retried."""
    raise SkillError(message, code, retry=False)
