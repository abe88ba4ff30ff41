"""The text of a prompt skill: a template to fill, or a SKILL.md with the files beside it."""

import posixpath
import re
from functools import cached_property, partial
from typing import Any

import skillpin
from skillpin_plugins.prompt.jinja import as_text, compile_prompt
from skillpin_plugins.sdk.skill_md.document import Document, decode, is_skill_file

_DEFINITION = re.compile(r"(^|/)(SKILL\.md|(?i:skill\.ya?ml))$")


class Prompt:
    """Raises `CheckError`. `text` is the whole file, and `document` its parts if it is a SKILL.md."""

    def __init__(self, skill: skillpin.Skill) -> None:
        self._pack = skill.pack
        self._file = skill.find(skill.spec)
        path = str(skill.pack.source.folder / self._file)
        self.text = decode(skill.pack.read(self._file), path)
        self.is_agent_skill = is_skill_file(self._file)
        self.document = Document(self.text, path) if self.is_agent_skill else None
        self._render = (
            partial(_with_task, self.document.body) if self.document else compile_prompt(self.text, path, skill)
        )

    def render(self, inputs: dict[str, Any]) -> str:
        """For valid inputs, with their defaults. Raises `SkillError`."""
        return self._render(inputs)

    def files(self) -> list[str]:
        """Of a SKILL.md: the paths in its folder, without the skills inside it. It is itself always `SKILL.md`."""
        return list(self._files)

    def names_in_pack(self) -> list[str]:
        """The files of the pack that a model can be shown: the prompt's own, and those of `files()`."""
        return [self._file, *self._files.values()]

    def read(self, path: str) -> bytes:
        """One of `files()`, or `SkillError`."""
        if path not in self._files:
            raise skillpin.SkillError(f'the skill has no file "{path}"', "missing-file", retry=False)
        return self._pack.read(self._files[path])

    @cached_property
    def _files(self) -> dict[str, str]:
        if not self.is_agent_skill:
            return {}
        folder = self._file.removesuffix(posixpath.basename(self._file))
        below = {name.removeprefix(folder): name for name in self._pack.files if name.startswith(folder)}
        marks = {path for path in below if _DEFINITION.search(path) or below[path] == self._file}
        nested = tuple(posixpath.dirname(path) + "/" for path in marks)
        own = (path for path in below if path not in marks and not path.startswith(nested))
        others = {path: below[path] for path in own if below[path] not in ("pack.yaml", "pack.yml")}
        return {"SKILL.md": self._file, **others}


def _with_task(body: str, inputs: dict[str, Any]) -> str:
    task = as_text(inputs["task"] if inputs.keys() == {"task"} else inputs or "")
    return f"{body}\n\n## Task\n\n{task}" if task else body
