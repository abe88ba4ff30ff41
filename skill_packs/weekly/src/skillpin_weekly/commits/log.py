"""Reads the log of mcp-server-git, in which a message is not escaped and can look like further commits."""

import re
from bisect import bisect_left

from skillpin import Context, SkillError

from ..shapes import Commit

_TITLE = "Commit history:\n"
_HEADER = re.compile(r"^Commit: ([0-9a-f]{40,64})\nAuthor: (.*)\nDate: .*\nMessage: ", re.MULTILINE)


class Log:
    """The commits up to a time. The log of the first n is the start of the whole log, so its length shows where the
    nth truly ends, whatever the messages hold.
    """

    def __init__(self, ctx: Context, repo: str, until: str) -> None:
        self._ctx = ctx
        self._repo = repo
        self._until = until
        self._text = ""
        self._headers: list[re.Match[str]] = []

    async def read(self, most: int) -> list[Commit]:
        """Newest first."""
        self._text = await self._ask(most)
        self._headers = list(_HEADER.finditer(self._text))
        if self._text.strip() == _TITLE.strip():
            return []
        if not self._headers or self._text[: self._headers[0].start()] != _TITLE:
            message = f"the log starts {self._text[:100]!r}, an unknown layout. Use mcp-server-git 2026.10.19."
            raise SkillError(message, "BAD_LOG", retry=False)
        count = min(most, len(self._headers))
        true = [self._headers[place] for place in await self._true(0, 0, count, len(self._headers))]
        ends = [header.start() for header in true[1:]] + [len(self._text)]
        return [
            {"hash": header[1], "author": header[2], "subject": _subject(self._text[header.end() : end])}
            for header, end in zip(true, ends, strict=True)
        ]

    async def _true(self, low: int, first: int, high: int, end: int) -> list[int]:
        """Which of the headers from `first` to before `end` start the commits from `low` to before `high`."""
        if first == end or high - low == 1:
            return [first] if first < end else []
        # With as many headers as commits, all are true if the last commit exists: it then starts at the last header.
        is_even = end - first == high - low
        middle = high - 1 if is_even else (low + high) // 2
        split = await self._headers_in(middle)
        if is_even and split == end - 1:
            return list(range(first, end))
        return [*await self._true(low, first, middle, split), *await self._true(middle, split, high, end)]

    async def _headers_in(self, count: int) -> int:
        start = await self._ask(count)
        if not self._text.startswith(start):
            raise SkillError(f"{self._repo} changed while its log was read. Run again.", "REPO_CHANGED")
        return bisect_left(self._headers, len(start), key=re.Match.start)

    async def _ask(self, count: int) -> str:
        inputs = {"repo_path": self._repo, "max_count": count, "end_timestamp": self._until}
        try:
            return str((await self._ctx.call("weekly/log@1.0.0", inputs))["text"])
        except SkillError as error:
            if error.code != "tool-error":
                raise
            message = f"cannot read {self._repo}: {error.message}\n  Give the top folder of a repository with commits."
            raise SkillError(message, "BAD_REPO", retry=False) from None


def _subject(message: str) -> str:
    return message.strip().partition("\n")[0].strip()
