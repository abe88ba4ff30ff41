"""Decides where each input of an `http` skill goes: in the path, the query or the body."""

import re
from collections.abc import Iterator
from urllib.parse import quote, urlencode

import skillpin
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.kind import as_text, find_option
from skillpin_plugins.sdk.remote.settings import Json

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")
_PLACEHOLDER = re.compile(r"\{([^{}/]*)\}")


class Endpoint:
    """The request that an `http` skill makes.

    Attributes:
        errors: The skill's own error codes, by status or by cause.

    Raises:
        CheckError: The path or `query` does not fit the inputs.
    """

    def __init__(self, exchange: Exchange) -> None:
        skill = exchange.skill
        self.exchange = exchange
        self.method: str = skill.spec.get("method", "GET").upper()
        self.path: str = skill.spec["path"]
        self.errors: dict[str, str] = find_option(skill, "errors").value
        self._has_body = self.method in ("POST", "PUT", "PATCH")
        self._path_inputs = _PLACEHOLDER.findall(self.path)
        self._query_inputs = skill.spec.get("query", ())
        faults = list(self._faults(skill))
        if faults:
            raise skillpin.CheckError(faults)

    def request(self, inputs: Json) -> tuple[str, Json | None]:
        """Return the URL for these inputs, and the JSON body if there is one."""
        base, _, service_query = self.exchange.remote.url.partition("#")[0].partition("?")
        path, _, path_query = self.path.removeprefix("/").partition("?")
        in_query = {}
        in_body = {}
        for name, value in inputs.items():
            if name in self._path_inputs:
                continue
            if name in self._query_inputs or not self._has_body:
                in_query[name] = value
            else:
                in_body[name] = value

        queries = (service_query, _fill(path_query, inputs), _encode_query(self.exchange.arguments(in_query)))
        query = "&".join(filter(None, queries))
        segments = [self._segment(template, inputs) for template in path.split("/")]
        url = "/".join([base.rstrip("/"), *segments])
        if query:
            url += f"?{query}"
        body = self.exchange.arguments(in_body) if self._has_body else None
        return url, body

    def _faults(self, skill: skillpin.Skill) -> Iterator[skillpin.Fault]:
        inputs = skill.inputs
        at = ("http", "path")
        if re.search(r"[{}#]|\$\{|^\w+://", _PLACEHOLDER.sub("", self.path)):
            hint = 'Write what follows the url of the service, with inputs in single braces, as in "/batch/{id}".'
            yield skill.fault("bad-value", f'"{self.path}" is not a path', hint, at)
            return
        for key, names in (("path", self._path_inputs), ("query", self._query_inputs)):
            for name in names:
                if name not in inputs.names:
                    hint = f"The inputs are: {', '.join(inputs.names) or 'nothing'}."
                    yield skill.fault("unknown-input", f'there is no input "{name}"', hint, ("http", key))
                elif key == "path" and name not in inputs.required and inputs.defaults.get(name) is None:
                    hint = "Make it required, or give it a default."
                    yield skill.fault("missing-input", f'the path needs "{name}", which may be omitted', hint, at)

    def _segment(self, template: str, inputs: Json) -> str:
        """Return one segment of the path. Raise `SkillError` if an input would lead the request to another path."""
        segment = _fill(template, inputs)
        names = _PLACEHOLDER.findall(template)
        has_null = any(inputs[name] is None for name in names)
        # Escaping dots would not help: servers and proxies take %2E for a dot.
        if has_null or (names and segment in ("", ".", "..")):
            value = "null" if has_null else f'"{segment}"'
            message = f'{self.exchange.skill.pin}: input "{names[0]}" is {value}, which cannot be a part of a path'
            raise skillpin.SkillError(message, "bad-input", retry=False)
        return segment


def _fill(template: str, inputs: Json) -> str:
    """Put the inputs, escaped, in the place of their placeholders."""
    return _PLACEHOLDER.sub(lambda found: quote(as_text(inputs[found[1]]), safe=""), template)


def _encode_query(arguments: Json) -> str:
    """Return a query string. A list repeats its name, and a null is left out."""
    pairs = []
    for name, value in arguments.items():
        items = value if isinstance(value, list) else [value]
        pairs += [(name, as_text(item)) for item in items if item is not None]
    return urlencode(pairs, quote_via=quote)
