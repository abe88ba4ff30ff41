"""The text of an HTML email."""

import re
from html.parser import HTMLParser

_UNSEEN = ("script", "style", "title")
_BLOCKS = "blockquote br dd div dt h1 h2 h3 h4 h5 h6 hr li p pre table td th tr".split()


def text_of(html: str) -> str:
    parser = _Text()
    parser.feed(html)
    parser.close()
    return "".join(parser.pieces)


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._is_seen = True

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_seen = tag not in _UNSEEN

    def handle_endtag(self, tag: str) -> None:
        self._is_seen = True
        if tag in _BLOCKS:
            self.pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if self._is_seen:
            self.pieces.append(re.sub(r"\s+", " ", data))
