"""The report's own words, in English and in Chinese."""

from typing import Literal

Language = Literal["en", "zh"]

NO_OLDER = "The history has no commit before this week. If this is a shallow clone, run `git fetch --unshallow`."
_CHINESE = {
    "Week {name}": "{name} 周报",
    "**{commits}** by {authors}, from {start} to {end}.": "{start} 至 {end}，{authors}共完成 **{commits}**。",
    "Tasks: **{done:,} done**, {opened:,} opened, {dropped:,} dropped.": (
        "任务：**完成 {done:,} 项**，新建 {opened:,} 项，放弃 {dropped:,} 项。"
    ),
    "commit": "次提交",
    "author": "位作者",
    "Notes": "说明",
    "Highlights": "要点",
    "Tasks": "任务",
    "Tasks done": "完成的任务",
    "Tasks opened": "新建的任务",
    "Tasks dropped": "放弃的任务",
    "Authors": "作者",
    "Other authors": "其他作者",
    "Commits": "提交",
    "Nothing happened.": "本周没有动态。",
    "No highlights for {commits}: the summariser failed ({codes}).": "有 {commits}没有要点：摘要代理出错（{codes}）。",
    "The tasks are missing ({code}): {cause}": "未能读取任务（{code}）：{cause}",
    NO_OLDER: "本周之前没有任何提交。如果这是浅克隆，请运行 `git fetch --unshallow`。",
}


class Words:
    def __init__(self, language: Language = "en") -> None:
        self._language = language

    def translate(self, english: str) -> str:
        """Give a text in the report's language, or as it is if it is not one of the report's own."""
        return _CHINESE.get(english, english) if self._language == "zh" else english

    def say(self, english: str, **values: object) -> str:
        """Translate a text, and fill in its `{names}`."""
        return self.translate(english).format(**values)

    def count(self, number: int, noun: str) -> str:
        is_plural = self._language == "en" and number != 1
        return f"{number:,} {self.translate(noun)}{'s' if is_plural else ''}"
