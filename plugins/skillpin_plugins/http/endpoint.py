"""Where each input of an `http` skill goes: in the path, the query or the body."""

import re
from collections.abc import Iterator
from urllib.parse import quote, urlencode

import skillpin
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.kind import as_text, place_of
from skillpin_plugins.sdk.remote.settings import Json

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")
_PLACE = re.compile(r"\{([^{}/]*)\}")


class Endpoint:
    """Raises `CheckError` if the path or `query` does not fit the inputs."""

    def __init__(self, exchange: Exchange) -> None:
        skill = exchange.skill
        self.exchange = exchange
        self.method: str = skill.spec.get("method", "GET").upper()
        self.path: str = skill.spec["path"]
        self.errors: dict[str, str] = place_of(skill, "errors")[1]
        self._has_body = self.method in ("POST", "PUT", "PATCH")
        self._placed = _PLACE.findall(self.path)
        self._queried = skill.spec.get("query", ())
        if faults := list(self._faults(skill)):
            raise skillpin.CheckError(faults)

    def _faults(self, skill: skillpin.Skill) -> Iterator[skillpin.Fault]:
        inputs, at = skill.inputs, ("http", "path")
        if re.search(r"[{}#]|\$\{|^\w+://", _PLACE.sub("", self.path)):
            hint = 'Write what follows the url of the service, with inputs in single braces, as in "/batch/{id}".'
            yield skill.fault("bad-value", f'"{self.path}" is not a path', hint, at)
            return
        for key, names in (("path", self._placed), ("query", self._queried)):
            for name in names:
                if name not in inputs.names:
                    hint = f"The inputs are: {', '.join(inputs.names) or 'nothing'}."
                    yield skill.fault("unknown-input", f'there is no input "{name}"', hint, ("http", key))
                elif key == "path" and name not in inputs.required and inputs.defaults.get(name) is None:
                    hint = "Make it required, or give it a default."
                    yield skill.fault("missing-input", f'the path needs "{name}", which may be omitted', hint, at)

    def request(self, inputs: Json) -> tuple[str, Json | None]:
        """The URL, and the JSON body if there is one."""
        base, _, own_query = self.exchange.remote.url.partition("#")[0].partition("?")
        path, _, fixed_query = self.path.removeprefix("/").partition("?")
        rest = {name: value for name, value in inputs.items() if name not in self._placed}
        queried = {name: rest.pop(name) for name in list(rest) if name in self._queried or not self._has_body}
        pairs = [
            (name, as_text(each))
            for name, value in self.exchange.arguments(queried).items()
            for each in (value if isinstance(value, list) else [value])
            if each is not None
        ]
        query = "&".join(filter(None, (own_query, _filled(fixed_query, inputs), urlencode(pairs, quote_via=quote))))
        url = "/".join([base.rstrip("/"), *(self._segment(each, inputs) for each in path.split("/"))])
        return f"{url}?{query}" if query else url, self.exchange.arguments(rest) if self._has_body else None

    def _segment(self, template: str, inputs: Json) -> str:
        segment, names = _filled(template, inputs), _PLACE.findall(template)
        # No escape keeps these in their place: servers and proxies take %2E for a dot.
        if names and (segment in ("", ".", "..") or any(inputs[name] is None for name in names)):
            value = "null" if any(inputs[name] is None for name in names) else f'"{segment}"'
            message = f'{self.exchange.skill.pin}: input "{names[0]}" is {value}, which cannot be a part of a path'
            raise skillpin.SkillError(message, "bad-input", retry=False)
        return segment


def _filled(template: str, inputs: Json) -> str:
    return _PLACE.sub(lambda place: quote(as_text(inputs[place[1]]), safe=""), template)
