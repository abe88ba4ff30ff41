"""From a skill's inputs to a remote's arguments, and from its reply to the skill's outputs."""

import json
from typing import Any

import skillpin
from skillpin_plugins.sdk.remote.kind import Remote, place_of
from skillpin_plugins.sdk.remote.settings import Json

MOST_BYTES = 256 * 2**20  # Of a reply, as of any result.


class Exchange:
    """Raises `CheckError` if the skill's `result` or `rename` does not fit its fields.

    `names` holds the remote's name for each input and output. `is_mapped` says that `result` gives the outputs.
    """

    def __init__(self, skill: skillpin.Skill, remote: Remote) -> None:
        self.skill = skill
        self.remote = remote
        (rename_at, rename), (result_at, result) = place_of(skill, "rename"), place_of(skill, "result")
        self.names: dict[str, str] = {
            name: rename.get(name, name) for name in (*skill.inputs.names, *skill.outputs.names)
        }
        if faults := [*self._rename_faults(rename_at, rename), *self._result_faults(result_at, result)]:
            raise skillpin.CheckError(faults)
        self._render = skill.template(result_at, "response") if result else None
        self.is_mapped = bool(result)

    def _rename_faults(self, at: tuple[str, ...], rename: Json) -> list[skillpin.Fault]:
        sent = [self.names[name] for name in self.skill.inputs.names]
        faults = []
        for name, theirs in rename.items():
            if name not in self.names:
                hint = "Write the skill's name on the left, and the remote's on the right."
                faults.append(self.skill.fault("unknown-name", f'"{name}" is no input or output', hint, (*at, name)))
            elif name in self.skill.inputs.names and sent.count(theirs) > 1:
                faults.append(
                    self.skill.fault("bad-value", f'two inputs would be sent as "{theirs}"', "Keep one.", (*at, name))
                )
        return faults

    def _result_faults(self, at: tuple[str, ...], result: Json) -> list[skillpin.Fault]:
        outputs, fault = self.skill.outputs, self.skill.fault
        hint = f"The outputs are: {', '.join(outputs.names) or 'nothing'}."
        unknown = [name for name in result if name not in outputs.names]
        missing = [name for name in outputs.required if result and name not in result]
        return [
            *(fault("unknown-output", f'there is no output "{name}"', hint, (*at, name)) for name in unknown),
            *(
                fault("missing-output", f'`result` does not give "{name}"', "Add a line for it.", at)
                for name in missing
            ),
        ]

    def arguments(self, inputs: Json) -> Json:
        return {self.names[name]: value for name, value in inputs.items()}

    def outputs(self, data: Any = None, text: str | None = None) -> Json:
        """Of a reply that is structured `data` or, where that is None, `text`. With neither it is empty.

        Text that holds JSON counts as data, unless it can be the only output as it is.
        """
        fields = self.skill.outputs
        if not fields.names:
            return {}
        if data is None and text is None:
            raise skillpin.SkillError(f"{self.remote} gave an empty reply to {self.skill.pin}", "empty-reply")
        only = fields.names[0] if len(fields.names) == 1 else None
        if data is None and text is not None:
            if only and not self._render and fields.accepts(only, text):
                return {only: text}
            data = _parsed(text)
            if self._render and not isinstance(data, dict | list):
                data = text
        if self._render:
            return dict(self._render(data))
        if isinstance(data, dict):
            return self._by_name(data)
        if only:
            return {only: data}
        raise self._unusable("is no object", data)

    def _by_name(self, data: Json) -> Json:
        found = {name: data[self.names[name]] for name in self.skill.outputs.names if self.names[name] in data}
        if missing := [self.names[name] for name in self.skill.outputs.required if name not in found]:
            raise self._unusable(f"has no {', '.join(map(json.dumps, missing))}", data)
        return found

    def _unusable(self, cause: str, data: Any) -> skillpin.SkillError:
        message = (
            f"the reply of {self.remote} to {self.skill.pin} {cause}: {excerpt(json.dumps(data, ensure_ascii=False))}"
        )
        return skillpin.SkillError(f"{message}. `result` can map a reply to the outputs", "bad-output")


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def excerpt(text: str, most: int = 500) -> str:
    """The start of a remote's words, on one line. No word is cut, since part of a secret would not be masked."""
    if len(text) > most:
        text = text[: max(0, *(text.rfind(mark, 0, most) for mark in ' \n",<'))] + "…"
    return " ".join(text.split())
