"""The parts of a SKILL.md file."""

import posixpath
import re

import skillpin

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)


def is_skill_file(path: str) -> bool:
    return posixpath.basename(path).lower() == "skill.md"


def decode(content: bytes, file: str) -> str:
    """Raises `CheckError`."""
    try:
        return re.sub("\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise skillpin.CheckError(
            skillpin.Fault("encoding", "the file is not UTF-8 text", "Save it as UTF-8.", file, line)
        ) from None


def split(text: str) -> tuple[str | None, str]:
    """The front matter, if there is any, and the body."""
    found = _FRONT_MATTER.match(text)
    return (found[1], text[found.end() :]) if found else (None, text)
