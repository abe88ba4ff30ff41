"""Pins, and the names and versions that they are made of."""

import re
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    import semver


NAME = re.compile(r"[a-z0-9_][a-z0-9_-]*")
_THREE_NUMBERS = re.compile(r"(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)")


class Pin(NamedTuple):
    """The name of one version of a skill, written `pack/skill@version`.

    Attributes:
        pack: The pack's name.
        skill: The skill's name in that pack.
        version: The skill's version. In a pin that a user has typed it may be empty, or not valid.
    """

    pack: str
    skill: str
    version: str

    def __str__(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name

    @property
    def name(self) -> str:
        """The pin without its version: `pack/skill`."""
        return f"{self.pack}/{self.skill}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Return the pin that `text` spells, or None unless it has the form `pack/skill[@anything]`."""
        name, _, version = text.strip().partition("@")
        pack, _, skill = name.partition("/")
        return cls(pack, skill, version) if NAME.fullmatch(pack) and NAME.fullmatch(skill) else None


def is_version(text: str) -> bool:
    """Return whether `text` is SemVer without build metadata."""
    if len(text) > 256 or not text.isascii() or text != text.strip() or "+" in text:
        return False
    if _THREE_NUMBERS.fullmatch(text):  # The usual case, which spares a run the import.
        return True
    import semver

    return semver.Version.is_valid(text)


def version_key(text: str) -> "semver.Version":
    """Return what sorts versions by SemVer's rules."""
    import semver

    return semver.Version.parse(text)


def newest(versions: list[str]) -> str:
    """Return the newest stable version, or the newest of all if none is stable."""
    return max(versions, key=lambda text: (version_key(text).prerelease is None, version_key(text)))
