"""What the kinds that call a remote have in common."""

import json
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any, ClassVar

import skillpin
from skillpin_plugins.sdk.remote.gate import Gate
from skillpin_plugins.sdk.remote.settings import Json, text
from skillpin_plugins.sdk.unconfigured import unconfigured

# For each kind, the key of its value that names the remote. That is also the word for such a remote.
NOUNS = {"mcp": "server", "a2a": "agent", "http": "service"}

# They stand beside the kind key. A kind's `schema` should admit them too, and `place_of` finds them in either place.
OPTIONS: dict[str, Json] = {
    "result": {"type": "object", "description": "Outputs by name, from expressions over `response`."},
    "rename": {
        "type": "object",
        "description": "For inputs and outputs that the remote calls otherwise, its name for each.",
        "additionalProperties": text("The remote's name for it.", minLength=0),
    },
}


class Remote:
    """One entry of skillpin.yaml. As text it reads `server "time"`."""

    def __init__(self, kind: str, name: str, settings: Mapping[str, Any]) -> None:
        self.kind = kind
        self.name = name
        self.settings = settings
        self.url: str = settings.get("url", "")
        self.headers = {key: value.strip() for key, value in self.texts("headers").items()}
        self.timeout = skillpin.parse_duration(settings.get("timeout", ""))
        self._gate = Gate(settings.get("concurrency"), settings.get("rate"))

    def __str__(self) -> str:
        return f'{NOUNS[self.kind]} "{self.name}"'

    @cached_property
    def origin(self) -> str:
        """The part of `url` that is fit to show: the rest may hold a key."""
        return re.split("[/?#]", self.url.partition("://")[2])[0].rpartition("@")[2]

    def texts(self, key: str) -> dict[str, str]:
        return {name: as_text(value) for name, value in (self.settings.get(key) or {}).items()}

    def implementation(self, call: Callable[[Json, skillpin.Attempt], Any], **more: Any) -> skillpin.Implementation:
        """With the remote's timeout, retry, concurrency and rate, unless `more` says otherwise."""
        is_gated = "concurrency" in self.settings or "rate" in self.settings
        own = {
            "timeout": self.timeout,
            "retry": self.settings.get("retry"),
            "gate": self._gate.hold if is_gated else None,
        }
        return skillpin.Implementation(call, **{**own, **more})


class RemoteKind(skillpin.Kind):
    """`key` also names its section of skillpin.yaml. `example` is a line that an entry there might have."""

    options: ClassVar[dict[str, Json]] = OPTIONS
    example: ClassVar[str] = "url: https://example.org"

    def __init__(self, settings: Mapping[str, Any]) -> None:
        entries = (settings.get(self.key) or {}).items()
        self.remotes = {name: Remote(self.key, name, each) for name, each in entries if not name.startswith("x-")}

    def remote(self, name: str, fault: Callable[[str, str, str], skillpin.Fault] = skillpin.Fault) -> Remote:
        """The remote of that name, or `CheckError` with the lines to add."""
        if name in self.remotes:
            return self.remotes[name]
        guess = "".join(f'Did you mean "{each}"? ' for each in get_close_matches(name, self.remotes, n=1))
        hint = f"{guess}Add to skillpin.yaml:\n  {self.key}:\n    {name}:\n      {self.example}"
        raise skillpin.CheckError(
            fault("unknown-remote", f'there is no {NOUNS[self.key]} "{name}" in skillpin.yaml', hint)
        )

    def reach(self, skill: skillpin.Skill) -> dict[str, bool]:
        return {}

    def load(self, skill: skillpin.Skill) -> skillpin.Implementation:
        at = self.key, NOUNS[self.key]
        try:
            remote = self.remote(skill.spec[at[1]], partial(skill.fault, at=at))
        except skillpin.CheckError as error:
            return unconfigured(error.faults)
        return self.implement(skill, remote)

    def implement(self, skill: skillpin.Skill, remote: Remote) -> skillpin.Implementation:
        raise NotImplementedError


def remote_name(skill: skillpin.Skill) -> str | None:
    """The name of the server, agent or service that a skill calls, if it calls one."""
    return skill.spec.get(NOUNS[skill.kind]) if skill.kind in NOUNS and isinstance(skill.spec, dict) else None


def place_of(skill: skillpin.Skill, key: str) -> tuple[tuple[str, ...], Json]:
    """The path of keys to an option in skill.yaml, and its value without `x-` keys."""
    if key in skill.spec and skill.option(key) is not None:
        hint = f"Keep the one beside `{skill.kind}`."
        raise skillpin.CheckError(skill.fault("duplicate-key", f'"{key}" is given twice', hint, (skill.kind, key)))
    at, value = ((skill.kind, key), skill.spec[key]) if key in skill.spec else ((key,), skill.option(key, {}))
    return at, {name: each for name, each in value.items() if not name.startswith("x-")}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
