"""The text of a prompt skill: a template to fill, or a SKILL.md with the files beside it."""

import posixpath
import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import skillpin
from skillpin_plugins.prompt.jinja import as_text, compile_prompt
from skillpin_plugins.sdk.skill_md.document import Document, decode, is_skill_file

_SKILL_DEFINITION = re.compile(r"(^|/)(SKILL\.md|(?i:skill\.ya?ml))$")


class Prompt:
    """The prompt of a skill. Creating one checks it, and may raise `CheckError`.

    Attributes:
        text: The whole file.
        is_agent_skill: Whether the file is a SKILL.md, and so no template.
        document: The parts of a SKILL.md.
    """

    def __init__(self, skill: skillpin.Skill) -> None:
        self._pack = skill.pack
        self._file = skill.find(skill.spec)
        path = str(skill.pack.source.folder / self._file)
        self.text = decode(skill.pack.read(self._file), path)
        self.is_agent_skill = is_skill_file(self._file)
        self.document: Document | None = None
        self._render: Callable[[dict[str, Any]], str]
        if self.is_agent_skill:
            self.document = Document(self.text, path)
            self._render = partial(_with_task, self.document.body, skill.option("history"))
        else:
            self._render = compile_prompt(self.text, path, skill)

    def render(self, inputs: dict[str, Any]) -> str:
        """Return the text for the model, given valid inputs with their defaults. Raises `SkillError`."""
        return self._render(inputs)

    def files(self) -> list[str]:
        """Return the paths in the folder of a SKILL.md, without those of other skills inside it.

        The file itself comes first, and is always called `SKILL.md`. A template has no files.
        """
        return list(self._files)

    def names_in_pack(self) -> list[str]:
        """Return the paths in the pack of all that a model can be shown: the prompt itself, and its `files()`."""
        return [self._file, *self._files.values()]

    def read(self, path: str) -> bytes:
        """Return the content of one of `files()`. Raises `SkillError`."""
        if path not in self._files:
            raise skillpin.SkillError(f'the skill has no file "{path}"', "missing-file", retry=False)
        return self._pack.read(self._files[path])

    @cached_property
    def _files(self) -> dict[str, str]:
        """For each of `files()`, its path in the pack."""
        if not self.is_agent_skill:
            return {}
        folder = self._file.removesuffix(posixpath.basename(self._file))
        in_folder = {name.removeprefix(folder): name for name in self._pack.files if name.startswith(folder)}
        definitions = {path for path, name in in_folder.items() if _SKILL_DEFINITION.search(path) or name == self._file}
        nested_skills = tuple(posixpath.dirname(path) + "/" for path in definitions)
        files = {"SKILL.md": self._file}
        for path, name in in_folder.items():
            if path not in definitions and not path.startswith(nested_skills) and name not in ("pack.yaml", "pack.yml"):
                files[path] = name
        return files


def _with_task(body: str, history: str | None, inputs: dict[str, Any]) -> str:
    """Add the inputs but the `history` to the body of a SKILL.md. A lone `task` is given as it is, others as JSON."""
    inputs = {name: value for name, value in inputs.items() if name != history}
    if not inputs:
        return body
    task = as_text(inputs["task"] if inputs.keys() == {"task"} else inputs)
    return f"{body}\n\n## Task\n\n{task}" if task else body
