"""Maps a skill's inputs to a remote's arguments, and the remote's reply to the skill's outputs."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import skillpin
from skillpin_plugins.sdk.remote.kind import Option, Remote, find_option
from skillpin_plugins.sdk.remote.settings import Json

MAX_REPLY_BYTES = 256 * 2**20  # As for any result.


class Exchange:
    """The mapping between one skill and its remote, by the skill's options `rename` and `result`.

    Attributes:
        names: The remote's name for each input and output.
        is_mapped: Whether the skill's `result` gives the outputs.
        filled_by_kind: The outputs that the kind fills itself, each under the kind's word for what goes there.
        output_names: The other outputs, which the reply's data or text fills.

    Raises:
        CheckError: `result` or `rename` does not fit the skill's fields.
    """

    def __init__(self, skill: skillpin.Skill, remote: Remote, filled_by_kind: Mapping[str, str] | None = None) -> None:
        self.skill = skill
        self.remote = remote
        self.filled_by_kind = filled_by_kind or {}
        self.output_names = tuple(name for name in skill.outputs.names if name not in self.filled_by_kind.values())
        rename = find_option(skill, "rename")
        result = find_option(skill, "result")
        self.names: dict[str, str] = {
            name: rename.value.get(name, name) for name in (*skill.inputs.names, *skill.outputs.names)
        }
        faults = [*self._rename_faults(rename), *self._result_faults(result)]
        if faults:
            raise skillpin.CheckError(faults)
        self.is_mapped = bool(result.value)
        self._render = skill.template(result.at, "response") if self.is_mapped else None

    def arguments(self, inputs: Json) -> Json:
        """Return the inputs under the remote's names."""
        return {self.names[name]: value for name, value in inputs.items()}

    def outputs(self, data: Any = None, text: str | None = None) -> Json:
        """Return the outputs for a reply, which is structured `data` or, where that is None, `text`.

        Text that holds JSON counts as data, unless it can be the only output as it is.

        Raises:
            SkillError: The reply is empty, or lacks an output.
        """
        fields = self.skill.outputs
        if not self.output_names:
            return {}
        if data is None and text is None:
            raise skillpin.SkillError(f"{self.remote} gave an empty reply to {self.skill.pin}", "empty-reply")
        only_name = self.output_names[0] if len(self.output_names) == 1 else None
        if data is None and text is not None:
            if only_name and not self._render and fields.accepts(only_name, text):
                return {only_name: text}
            data = json_or_text(text)
            if self._render and not isinstance(data, dict | list):
                data = text
        if self._render:
            return dict(self._render(data))
        if isinstance(data, dict):
            return self._outputs_by_name(data)
        if only_name:
            return {only_name: data}
        raise self._bad_reply("is no object", data)

    def outputs_of_null(self) -> Json:
        """Return the outputs for a reply that is JSON's null. It counts as empty unless the outputs can hold it."""
        fields = self.skill.outputs
        if self._render:
            with suppress(skillpin.SkillError):
                return dict(self._render(None))
        elif len(fields.names) == 1 and fields.accepts(fields.names[0], None):
            return {fields.names[0]: None}
        return self.outputs()

    def _rename_faults(self, rename: Option) -> Iterator[skillpin.Fault]:
        sent = [self.names[name] for name in self.skill.inputs.names]
        for name, remote_name in rename.value.items():
            at = (*rename.at, name)
            if name not in self.names:
                hint = "Write the skill's name on the left, and the remote's on the right."
                yield self.skill.fault("unknown-name", f'"{name}" is no input or output', hint, at)
            elif name in self.skill.inputs.names and sent.count(remote_name) > 1:
                yield self.skill.fault("bad-value", f'two inputs would be sent as "{remote_name}"', "Keep one.", at)

    def _result_faults(self, result: Option) -> Iterator[skillpin.Fault]:
        if not result.value:
            return
        outputs = self.skill.outputs
        for name in result.value:
            if name not in outputs.names:
                hint = f"The outputs are: {', '.join(outputs.names) or 'nothing'}."
                yield self.skill.fault("unknown-output", f'there is no output "{name}"', hint, (*result.at, name))
        for name in outputs.required:
            if name not in result.value and name in self.output_names:
                message = f'`result` does not give "{name}"'
                yield self.skill.fault("missing-output", message, "Add a line for it.", result.at)

    def _outputs_by_name(self, data: Json) -> Json:
        outputs = {name: data[self.names[name]] for name in self.output_names if self.names[name] in data}
        required = [name for name in self.output_names if name in self.skill.outputs.required]
        missing = [self.names[name] for name in required if name not in outputs]
        if missing:
            raise self._bad_reply(f"has no {', '.join(map(json.dumps, missing))}", data)
        return outputs

    def _bad_reply(self, cause: str, data: Any) -> skillpin.SkillError:
        start = excerpt(json.dumps(data, ensure_ascii=False))
        message = f"the reply of {self.remote} to {self.skill.pin} {cause}: {start}"
        return skillpin.SkillError(f"{message}. `result` can map a reply to the outputs", "bad-output")


def json_or_text(text: str) -> Any:
    """Return the value that a text holds as JSON, or else the text itself."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def excerpt(text: str, max_length: int = 500) -> str:
    """Return the start of a remote's text, on one line. No word is cut, since part of a secret would not be masked."""
    if len(text) > max_length:
        last_break = max(text.rfind(mark, 0, max_length) for mark in ' \n",<')
        text = text[: max(last_break, 0)] + "…"
    return " ".join(text.split())
