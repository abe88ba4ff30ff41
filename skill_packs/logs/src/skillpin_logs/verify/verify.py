"""Holds counts against the files that they came from."""

import re

from skillpin import SkillError

from ..counts import Counts, File
from ..formats import EXAMPLE
from ..text import blocks

_LEAST_PERCENT = 95
_LIKE_JSON = re.compile(r"\{|\[\s*(?:\{|$)")


def verify(files: list[File], counts: Counts) -> int:
    # Knows nothing of records or traces, so a line that `count` lost or took twice shows here.
    lines = sum(len(list(filter(str.strip, block.split("\n")))) for file in files for block in blocks(file))
    if lines != counts["lines"]:
        message = (
            f"the report covers {counts['lines']:,} lines, but a separate count finds {lines:,}. "
            "If a log was rotated or rewritten meanwhile, start a new run."
        )
        raise SkillError(message, "COUNT_MISMATCH", retry=False)
    if counts["parsed"] * 100 < _LEAST_PERCENT * lines:
        raise SkillError(_too_few(counts), "UNPARSED", retry=False)
    return lines


def _too_few(counts: Counts) -> str:
    lines, parsed = counts["lines"], counts["parsed"]
    shown = [f"  {line['path']}, line {line['line']}: {line['text']}" for line in counts["unparsed"][:3]]
    if any(_LIKE_JSON.match(line["text"]) for line in counts["unparsed"][:3]):
        shown.append('  A JSON log needs one whole, valid object on each line, with a key such as "level".')
    if any("\ufffd" in line["text"] for line in counts["unparsed"][:3]):
        shown.append("  These lines are not UTF-8. Convert the file first, as with `iconv -f gbk -t utf-8`.")
    return "\n".join(
        [
            f"only {parsed:,} of {lines:,} lines were parsed ({parsed * 1000 // lines / 10:g}%), "
            f"and a report needs {_LEAST_PERCENT}%. Not understood:",
            *shown,
            f"  Give a `pattern` that matches from the start of these lines, like -i 'pattern={EXAMPLE}', "
            "or a `path` that leaves out what is no log.",
        ]
    )
