"""What the kinds that call a remote have in common."""

import json
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import skillpin
from skillpin_plugins.sdk.remote.gate import Gate
from skillpin_plugins.sdk.remote.identity import deciding_settings
from skillpin_plugins.sdk.remote.settings import Json, text
from skillpin_plugins.sdk.unconfigured import unconfigured

# For each kind, the key of its value that names the remote. That is also the word for such a remote.
NOUNS = {"mcp": "server", "a2a": "agent", "http": "service"}

# Options of every remote skill. They stand beside the kind key or inside its value, so a kind's `schema` must allow
# them too. `find_option` looks in both places.
OPTIONS: dict[str, Json] = {
    "result": {"type": "object", "description": "Outputs by name, from expressions over `response`."},
    "rename": {
        "type": "object",
        "description": "For inputs and outputs that the remote calls otherwise, its name for each.",
        "additionalProperties": text("The remote's name for it.", minLength=0),
    },
}


class Option(NamedTuple):
    """An option in skill.yaml: the path of keys to it, and its value without `x-` keys."""

    at: tuple[str, ...]
    value: Json


class Remote:
    """A server, an agent or a service, as skillpin.yaml describes it. As text it reads `server "time"`."""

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
        """Return the host and the port of `url`, which may be shown. The rest may hold a key."""
        authority = re.split("[/?#]", self.url.partition("://")[2])[0]
        return authority.rpartition("@")[2]

    def texts(self, key: str) -> dict[str, str]:
        """Return a mapping in the settings, such as `headers`, with each value as text."""
        return {name: as_text(value) for name, value in (self.settings.get(key) or {}).items()}

    def implementation(
        self, call: Callable[[Json, skillpin.Attempt], Any], **overrides: Any
    ) -> skillpin.Implementation:
        """Return an implementation with the remote's settings, limits and retry, and any `overrides`."""
        is_gated = "concurrency" in self.settings or "rate" in self.settings
        defaults = {
            "timeout": self.timeout,
            "retry": self.settings.get("retry"),
            "gate": self._gate.hold if is_gated else None,
            "settings": deciding_settings(self.settings),
        }
        return skillpin.Implementation(call, **{**defaults, **overrides})


class RemoteKind(skillpin.Kind):
    """The base of the kinds that call a remote.

    `key` also names the kind's section of skillpin.yaml. `example` is a line that an entry there might have.
    """

    options: ClassVar[dict[str, Json]] = OPTIONS
    imports_pack = False
    example: ClassVar[str] = "url: https://example.org"

    def __init__(self, settings: Mapping[str, Any]) -> None:
        entries = (settings.get(self.key) or {}).items()
        self.remotes = {name: Remote(self.key, name, entry) for name, entry in entries if not name.startswith("x-")}

    def remote(self, name: str, fault: Callable[[str, str, str], skillpin.Fault] = skillpin.Fault) -> Remote:
        """Return the remote of that name, or raise `CheckError` with the lines to add."""
        if name in self.remotes:
            return self.remotes[name]
        guess = "".join(f'Did you mean "{close}"? ' for close in get_close_matches(name, self.remotes, n=1))
        hint = f"{guess}Add to skillpin.yaml:\n  {self.key}:\n    {name}:\n      {self.example}"
        message = f'there is no {NOUNS[self.key]} "{name}" in skillpin.yaml'
        raise skillpin.CheckError(fault("unknown-remote", message, hint))

    def reach(self, skill: skillpin.Skill) -> dict[str, bool]:
        """Return no files, since a remote skill reads none of its pack."""
        return {}

    def load(self, skill: skillpin.Skill) -> skillpin.Implementation:
        """Return the skill's implementation, or one that refuses to run if skillpin.yaml lacks its remote."""
        noun = NOUNS[self.key]
        try:
            remote = self.remote(skill.spec[noun], partial(skill.fault, at=(self.key, noun)))
        except skillpin.CheckError as error:
            return unconfigured(error.faults)
        return self.implement(skill, remote)

    def implement(self, skill: skillpin.Skill, remote: Remote) -> skillpin.Implementation:
        """Return how to call a skill on its remote. Each kind defines this."""
        raise NotImplementedError


def remote_name(skill: skillpin.Skill) -> str | None:
    """Return the name of the server, agent or service that a skill calls, if it calls one."""
    return skill.spec.get(NOUNS[skill.kind]) if skill.kind in NOUNS and isinstance(skill.spec, dict) else None


def find_option(skill: skillpin.Skill, key: str) -> Option:
    """Return an option of a skill, which may stand beside the kind key or inside its value."""
    if key in skill.spec and skill.option(key) is not None:
        hint = f"Keep the one beside `{skill.kind}`."
        raise skillpin.CheckError(skill.fault("duplicate-key", f'"{key}" is given twice', hint, (skill.kind, key)))
    if key in skill.spec:
        at: tuple[str, ...] = (skill.kind, key)
        value = skill.spec[key]
    else:
        at = (key,)
        value = skill.option(key, {})
    return Option(at, {name: entry for name, entry in value.items() if not name.startswith("x-")})


def as_text(value: Any) -> str:
    """Return a text as it is, and any other value as compact JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
