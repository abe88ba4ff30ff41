"""Which levels mean ERROR or worse."""

ERRORS = "ERROR ERR CRITICAL CRIT FATAL SEVERE ALERT EMERGENCY EMERG PANIC EXCEPTION".split()
OTHERS = "INFO DEBUG WARNING WARN TRACE NOTICE SUCCESS VERBOSE INFORMATION CONFIG FINEST FINER FINE NOTSET".split()
# Simplified and traditional, with the names that Java's own logging has in Chinese.
CHINESE_ERRORS = "错误 严重错误 严重 致命错误 致命 异常 紧急 錯誤 嚴重 異常 緊急".split()
CHINESE_OTHERS = "信息 警告 调试 跟踪 通知 提示 成功 配置 详细 较详细 非常详细 資訊 訊息 調試 偵錯 除錯".split()
_IS_ERROR = {
    **dict.fromkeys(CHINESE_ERRORS, True),
    **dict.fromkeys(CHINESE_OTHERS, False),
    **dict.fromkeys([*ERRORS, *"E F C ERRO FTL FATA CRT DPANIC".split()], True),
    **dict.fromkeys([*OTHERS, *"W I D T V WRN INF DBG DEBU TRC VRB".split()], False),
}
_MOST_REMEMBERED = 1000
_MOST_NOTES = 10


class Levels(dict[str | None, bool]):
    """Maps a level, as a log spells it, to whether it is an error. `notes` tells of those that were in doubt."""

    def __init__(self) -> None:
        self.notes: set[str] = set()

    def __missing__(self, level: str | None) -> bool:
        is_error, note = _judge((level or "").strip())
        if note and len(self.notes) < _MOST_NOTES:
            self.notes.add(note)
        if len(self) < _MOST_REMEMBERED:
            self[level] = is_error
        return is_error


def _judge(level: str) -> tuple[bool, str | None]:
    word = level.upper()
    if word in _IS_ERROR:
        return _IS_ERROR[word], None
    digits = word.removeprefix("LEVEL ")  # How Python writes a level that has no name.
    if digits.isdecimal() and len(digits) <= 2:
        number = int(digits)
        if digits != word:
            return number >= 40, None
        if number <= 7:
            return number <= 3, "Levels 0 to 7 are read as syslog's: 0 to 3 are errors."
        if 40 <= number < 50:
            return True, f"Level {number} is counted as an error, as in Python. In pino and Bunyan it is a warning."
        return number >= 50, None
    return False, f'The level "{level[:40]}" is not known, and is not counted as an error.'
