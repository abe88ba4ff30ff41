"""Pins, and the names and versions that they are made of."""

import re
from typing import NamedTuple, Self

import semver

NAME = re.compile(r"[a-z0-9_][a-z0-9_-]*")


class Pin(NamedTuple):
    """`pack/skill@version`. As read from a user the version may be empty or no version at all: see `is_version`."""

    pack: str
    skill: str
    version: str

    def __str__(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name

    @property
    def name(self) -> str:
        return f"{self.pack}/{self.skill}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """The pin that `text` spells, or None unless it has the shape `pack/skill[@anything]`."""
        name, _, version = text.strip().partition("@")
        pack, _, skill = name.partition("/")
        return cls(pack, skill, version) if NAME.fullmatch(pack) and NAME.fullmatch(skill) else None


def is_version(text: str) -> bool:
    """Whether `text` is SemVer without build metadata."""
    return (
        len(text) <= 256
        and text.isascii()
        and text == text.strip()
        and "+" not in text
        and semver.Version.is_valid(text)
    )


def version_key(text: str) -> semver.Version:
    return semver.Version.parse(text)


def newest(versions: list[str]) -> str:
    """The newest stable version, or the newest of all if none is stable."""
    return max(versions, key=lambda text: (version_key(text).prerelease is None, version_key(text)))
