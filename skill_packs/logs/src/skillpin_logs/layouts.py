"""The layouts of text logs, and the choice among them for one file.

Every layout is anchored at the start of the line and allows only fields before the level, never free text. One line
cannot show whether a word is a logger or the start of the message, but a sample of the file can.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .levels import CHINESE_ERRORS, CHINESE_OTHERS, ERRORS, OTHERS
from .times import TIME

_ENGLISH = "|".join([*OTHERS, *ERRORS, r"Level \d\d?"])
_CHINESE = "|".join([*CHINESE_OTHERS, *CHINESE_ERRORS])
_UPPER = rf"(?:{_ENGLISH}|{_CHINESE})"
_ANY_CASE = rf"(?:{_ENGLISH}|{_CHINESE}|(?i:{_ENGLISH}))"  # Ignoring case is slow, so it comes last.
_WIDE_COLON = "\uff1a"
_END = rf"(?=[\s|:;,\]/]|$|{_WIDE_COLON})"
_BARE = rf"(?P<level>{_UPPER}){_END}(?:/[\w-]+\]|)"
_LEVEL = rf"(?P<level>{_ANY_CASE}){_END}"
_BRACKETED = rf"[\[<(] *(?P<level>{_ANY_CASE}) *[\]>)]"

_STAMP = rf"\[?(?P<time>{TIME})\]?"
_TIME = rf"\s*+{_STAMP}"
_GAP = r"[\s|:;,-]*+"
_RULE = r"(?: +-{1,2} +| *[|\t;] *+|:(?! ))"
_NAME = r"(?:[^\W\d]|\ufffd)[\w.$/@#\ufffd-]{0,200}+"
_WORDS = rf"{_NAME}(?: [^\W\d]+){{0,2}}"
# A thread, a process id or a source line.
_ENCLOSED = r"\[[^\[\]]*+(?:\[[^\]]*+\][^\[\]]*+)*+\]|\([^()]*+\)|\{[^{}]*+\}|\d++ "
_ASIDE = rf"(?:(?![\[(] *{_ANY_CASE} *[\])])(?:{_ENCLOSED}){_GAP})"
_NOT_LEVEL = rf"(?!{_UPPER}{_END})"
_LOGGER = rf"{_NOT_LEVEL}(?P<module>{_NAME})(?::\d+)?"
_FIELDS = (
    rf"(?:\d+{_RULE})?{_NOT_LEVEL}(?P<module>{_WORDS})(?::[\w<>]+?){{0,2}}?{_RULE}(?:[\w.-]+{_RULE}){{0,2}}?"
    rf"{_LEVEL}(?={_RULE}| *:|[\s|-]*+$)"
)

_AFTER = rf"{_GAP}(?:|{_ASIDE}{{1,4}})(?:in |)"
_PUNCTUATED = rf"(?: *[:|\t]| +-(?: |$)|{_WIDE_COLON})"
_USUAL_MODULE = rf"{_AFTER}(?P<module>{_NAME}){_PUNCTUATED}"
_HAS_MODULE = rf"(?={_AFTER}{_NAME}{_PUNCTUATED})"
_LIKE_A_LOGGER = rf"(?=[a-z_]\w*\.[\w.]+ |root |__main__ |{_NAME}  )"
_RULED_MODULE = rf" *?(?P<rule> - |\||:(?! )) *+(?P<module>{_WORDS}) *(?P=rule)"
_BOXED_MODULE = rf"{_GAP}{_ASIDE}{{0,3}}\[ *(?P<module>{_NAME})(?::[\w:<>]+)? *\]"
_WIDE_BOXED_MODULE = rf" *【(?P<module>{_NAME})】"
# ZooKeeper's `[thread:Class@line]`. The thread's name may have colons and brackets of its own.
_THREAD_AND_CLASS = r" +\[.{0,200}?:(?P<module>[^\W\d][\w.$]*+)@\d+\]"
# Tomcat's `[thread] org.shop.Class.method`.
_THREAD_AND_METHOD = r" +\[[^\]]*+\] (?P<module>(?:[a-z]\w*+\.){2,}+[A-Z][\w$]*+\.[\w$<>]++) "
# Where a module may follow the level: what shows that it does, and what then reads it.
_MODULES = [
    (_THREAD_AND_CLASS, _THREAD_AND_CLASS),
    (_RULED_MODULE, _RULED_MODULE),
    (_USUAL_MODULE, _USUAL_MODULE),
    (_THREAD_AND_METHOD, _THREAD_AND_METHOD),
    (_BOXED_MODULE, _BOXED_MODULE),
    (_WIDE_BOXED_MODULE, _WIDE_BOXED_MODULE),
    (_AFTER + _LIKE_A_LOGGER, rf"{_AFTER}(?P<module>{_NAME})"),
]
_SHARE_WITH_MODULE = 0.75
# Sentences mostly start with a capital, so half of the lines are enough to show this one.
_LOWER_CASE_MODULE = rf"{_AFTER}(?=[a-z_])(?P<module>{_NAME}): "


class _Layout(NamedTuple):
    main: str
    """Reads a line up to its level, in a file that mostly has this layout."""
    mixed: str | None
    """Does so among lines of another layout, where it must not take a sentence for a record."""


def _sure(pattern: str) -> _Layout:
    return _Layout(pattern, pattern)


_LOWER_CASE_LEVEL = rf"{_TIME}{_GAP}(?!{_UPPER}){_LEVEL}"
_THREAD_THEN_LEVEL = rf"{_TIME}{_GAP}{_ASIDE}{{1,3}}{_LEVEL}"
_WIDE_BRACKETS = rf"【?{_TIME}】? *【(?P<level>{_ANY_CASE})】"
_ANDROID = r"(?P<time>[\d-]{5,10} [\d:.]{12}) +(?:\d+ +\d+ |)(?P<level>[VDIWEF])[ /](?P<module>[^:(]*+)[:(]"
_APACHE = rf"{_TIME} \[(?P<module>\w*):(?P<level>[a-z]+)\d?\] \[pid "
_GLOG = r"(?P<level>[IWEF])(?P<time>\d{4}(?:\d{4})? [\d:.]{15}) +\d+ (?P<module>[^\s:]+):\d+\]"
_MONOLOG = rf"{_TIME} (?P<module>[\w-]+)\.(?P<level>{_UPPER}): "

_TIMED = [
    _sure(rf"{_TIME}{_GAP}(?:|{_ASIDE}{{1,3}}){_BRACKETED}"),
    _sure(rf"{_TIME}{_GAP}{_BARE}"),
    _Layout(_LOWER_CASE_LEVEL, rf"{_LOWER_CASE_LEVEL}(?:{_HAS_MODULE}|(?= +[|-] |\|))"),
    _Layout(_THREAD_THEN_LEVEL, rf"{_THREAD_THEN_LEVEL}(?<![a-z]){_HAS_MODULE}"),
    _sure(rf"{_TIME}{_RULE}{_FIELDS}"),
    _Layout(
        rf"{_TIME}{_GAP}{_ASIDE}{{0,2}}{_LOGGER}{_GAP}{_ASIDE}{{0,2}}(?:\[ *)?{_LEVEL}",
        rf"{_TIME} +{_LIKE_A_LOGGER}{_LOGGER} +{_BARE}",
    ),
    _sure(rf" ?\[?{_LEVEL} *+\]?{_GAP}{_ASIDE}{{0,2}}?{_STAMP}(?=[\s|:;,-])"),
    *(_Layout(pattern, None) for pattern in (_WIDE_BRACKETS, _ANDROID, _APACHE, _GLOG, _MONOLOG)),
]
_UNTIMED = [
    _Layout(rf"{_LEVEL}(?=:\S)", rf"{_BARE}(?=:{_NAME}:)"),
    _Layout(rf" ?{_BRACKETED}", None),
    _Layout(rf" ?(?:(?={_UPPER})|(?=\w+ *[:|-] )){_LEVEL}(?!:\S)", None),
    _Layout(_FIELDS, None),
    _Layout(rf"{_LOGGER}(?: *+:|) ++{_BARE}", None),
]
# With no module after the level, a name in brackets before it is the module, unless it is a thread's.
_BOXED_FIRST = re.compile(
    rf"{_TIME}{_GAP}\[ *(?!main *\]|[\w-]*(?:Thread|Process|-\d)){_LOGGER} *\]{_GAP}(?:\[ *)?{_LEVEL}"
)
_NO_MODULE = "(?P<module>)"

starts_with_time = re.compile(rf"\[?(?={TIME})[^:]*\d:\d\d").match
may_be_record = re.compile(rf"\s*\[?(?:{TIME}|{_ANY_CASE}{_END})").match


class Choice(NamedTuple):
    """Patterns with the groups `level`, `module` and `time`, to be tried in this order."""

    main: re.Pattern[str]
    timed: list[re.Pattern[str]]
    untimed: list[re.Pattern[str]]


def choose(sample: Sequence[str]) -> Choice:
    """Choose the layout that reads most of the sample, and the others that may be mixed with it."""
    read = {layout: list(filter(re.compile(layout.main).match, sample)) for layout in (*_TIMED, *_UNTIMED)}
    # The message of an exception may quote any number of lines such as `ERROR: no such table`.
    starts = [sample.index(read[layout][0]) if read[layout] else len(sample) for layout in read]
    is_timed = min(starts[: len(_TIMED)]) == min(starts)
    main = max(_TIMED if is_timed else read, key=lambda layout: len(read[layout]))

    def others(layouts: list[_Layout]) -> list[re.Pattern[str]]:
        return [_complete(layout.mixed, read[layout]) for layout in layouts if layout.mixed and layout is not main]

    usual = _complete(main.main, read[main])
    if _NO_MODULE in usual.pattern and all(map(_BOXED_FIRST.match, read[main])):
        return Choice(_BOXED_FIRST, [usual, *others(_TIMED)], others(_UNTIMED))
    return Choice(usual, others(_TIMED), others(_UNTIMED))


def _complete(head: str, lines: list[str]) -> re.Pattern[str]:
    """Add the module that the lines have after their level, and an empty group for each part that they lack."""
    if "(?P<module>" not in head:
        head += f"(?:{_module_after(head, lines)}|)"
    return re.compile(head if "(?P<time>" in head else head + "(?P<time>)")


def _module_after(head: str, lines: list[str]) -> str:
    rests = [found.string[found.end() :] for found in map(re.compile(head).match, lines) if found]
    if not rests:
        return _USUAL_MODULE
    for sign, module in _MODULES:
        if len(list(filter(re.compile(sign).match, rests))) >= _SHARE_WITH_MODULE * len(rests):
            return module
    has_modules = 2 * len(list(filter(re.compile(_LOWER_CASE_MODULE).match, rests))) >= len(rests)
    return _LOWER_CASE_MODULE if has_modules else _NO_MODULE
