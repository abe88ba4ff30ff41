"""Fails on purpose."""

from typing import NoReturn

from skillpin import SkillError


def fail(message: str, code: str = "FAILED") -> NoReturn:
    raise SkillError(message, code, retry=False)
