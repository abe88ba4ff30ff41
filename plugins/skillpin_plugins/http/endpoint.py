"""Decides where each input of an `http` skill goes: in the path, the query, a header, a cookie or the body."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import skillpin
from skillpin_plugins.http import styles
from skillpin_plugins.http.bodies import Body, file_fields
from skillpin_plugins.http.replies import Reply
from skillpin_plugins.http.spec import TOKEN
from skillpin_plugins.http.styles import STYLES, Parameter
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.kind import find_option
from skillpin_plugins.sdk.remote.settings import Json

PLACEHOLDER = re.compile(r"\{([^{}/]*)\}")
METHODS_WITH_BODY = ("POST", "PUT", "PATCH")
# They say where a request goes and where it ends, so no input may set them.
FRAMING_HEADERS = ("host", "content-length", "transfer-encoding", "connection")

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f]")


class Endpoint:
    """The request that an `http` skill makes.

    Attributes:
        errors: The skill's own error codes, by status or by cause.
        body: How its body is written, or None if it has none.
        reply: How its reply is read.

    Raises:
        CheckError: The keys under `http` do not fit the skill's fields.
    """

    def __init__(self, exchange: Exchange) -> None:
        skill = exchange.skill
        self.exchange = exchange
        self.method: str = skill.spec.get("method", "GET").upper()
        self.path: str = skill.spec["path"]
        self.errors: dict[str, str] = find_option(skill, "errors").value
        self.reply = Reply(exchange)
        self._path_inputs = PLACEHOLDER.findall(self.path)
        self._stated: dict[str, Json] = skill.spec.get("parameters", {})
        body = skill.spec.get("body", self.method in METHODS_WITH_BODY)
        self.body = None if body is False else Body(skill, {} if body is True else body)
        self._parameters = {name: self._parameter(name) for name in skill.inputs.names}
        faults = [
            *self._name_faults(skill),
            *self._parameter_faults(skill),
            *self._file_faults(skill),
            *self.reply.faults(),
        ]
        if self.body:
            faults += self.body.faults(self._in_place("body"))
        if faults:
            raise skillpin.CheckError(faults)

    def url(self, inputs: Json) -> str:
        """Return the URL for these inputs."""
        base, _, service_query = self.exchange.remote.url.partition("#")[0].partition("?")
        path, _, path_query = self.path.removeprefix("/").partition("?")
        own_query = styles.query_string(self.given("query", inputs))
        query = "&".join(filter(None, (service_query, self._fill(path_query, inputs), own_query)))
        segments = [self._segment(template, inputs) for template in path.split("/")]
        url = "/".join([base.rstrip("/"), *segments])
        return f"{url}?{query}" if query else url

    def headers(self, inputs: Json) -> dict[str, str]:
        """Return the headers that these inputs make. Raise `SkillError` if one cannot be sent as it is."""
        headers = {}
        for name, parameter in self._in_place("header").items():
            if inputs.get(name) is None:
                continue
            text = styles.in_header(parameter, inputs[name])
            if _CONTROL.search(text) or text != text.strip(" \t"):
                cause = "has a line break, a control character or a space at its edge, which no header can hold"
                raise self._bad_input(name, cause)
            headers[parameter.name] = text
        return headers

    def cookies(self, inputs: Json) -> list[str]:
        """Return the cookies that these inputs make, each as `name=value`."""
        given = self.given("cookie", inputs)
        pairs = (pair for parameter, value in given for pair in styles.pairs(parameter, value, styles.escape_cookie))
        return [f"{name}={text}" for name, text in pairs]

    def given(self, place: str, inputs: Json) -> list[tuple[Parameter, Any]]:
        """Return those of the inputs that go in one place, each with how it is sent."""
        parameters = self._in_place(place)
        return [(parameters[name], value) for name, value in inputs.items() if name in parameters]

    def _in_place(self, place: str) -> dict[str, Parameter]:
        return {name: parameter for name, parameter in self._parameters.items() if parameter.place == place}

    def _parameter(self, name: str) -> Parameter:
        stated = self._stated.get(name, {})
        place = stated.get("in") or self._usual_place(name)
        style = stated.get("style")
        if not style and ("explode" in stated or place in ("header", "cookie")):
            style = STYLES[place][0]
        explode = stated.get("explode", style in (None, "form"))
        remote_name = stated.get("name", self.exchange.names[name])
        return Parameter(place, remote_name, style, explode, stated.get("content_type"))

    def _usual_place(self, name: str) -> str:
        if name in self._path_inputs:
            return "path"
        if name in self.exchange.skill.spec.get("query", ()) or not self.body:
            return "query"
        return "body" if self.body.input in (None, name) else "query"

    def _name_faults(self, skill: skillpin.Skill) -> Iterator[skillpin.Fault]:
        inputs = skill.inputs
        at = ("http", "path")
        if not is_path(self.path):
            hint = 'Write what follows the url of the service, with inputs in single braces, as in "/batch/{id}".'
            yield skill.fault("bad-value", f'"{self.path}" is not a path', hint, at)
            return
        named = {
            "path": self._path_inputs,
            "query": skill.spec.get("query", ()),
            "parameters": self._stated,
            "body": [self.body.input] if self.body and self.body.input else [],
        }
        for key, names in named.items():
            for name in names:
                if name not in inputs.names:
                    hint = f"The inputs are: {', '.join(inputs.names) or 'nothing'}."
                    yield skill.fault("unknown-input", f'there is no input "{name}"', hint, ("http", key))
                elif key == "path" and name not in inputs.required and inputs.defaults.get(name) is None:
                    hint = "Make it required, or give it a default."
                    yield skill.fault("missing-input", f'the path needs "{name}", which may be omitted', hint, at)

    def _parameter_faults(self, skill: skillpin.Skill) -> Iterator[skillpin.Fault]:
        uses = Counter(map(_identity, self._parameters.values()))
        for name in filter(self._parameters.__contains__, self._stated):
            parameter = self._parameters[name]
            problem = self._problem(name, parameter)
            if not problem and uses[_identity(parameter)] > 1 and parameter.place != "path":
                problem = f'two inputs would be sent as "{parameter.name}"', "Keep one."
            if problem:
                yield skill.fault("bad-value", *problem, ("http", "parameters", name))

    def _file_faults(self, skill: skillpin.Skill) -> Iterator[skillpin.Fault]:
        for name in file_fields(skill.inputs):
            if not (self.body and self._parameters[name].place == "body" and self.body.takes_file(name)):
                message = f'input "{name}" has a file, which can only be the whole body or a part of a multipart one'
                hint = f"Write `body: {{input: {name}}}`, or `body: {{content_type: multipart/form-data}}`."
                yield skill.fault("bad-value", message, hint, ("inputs", name))

    def _problem(self, name: str, parameter: Parameter) -> tuple[str, str] | None:
        """Return the cause and the remedy, if an input cannot be sent as its entry under `parameters` says."""
        place = parameter.place
        if place == "path" and name not in self._path_inputs:
            return f'the path has no place for "{name}"', f"Write {{{name}}} in the path."
        if place == "body" and not self.body:
            return f'there is no body for "{name}"', "Add `body: true`."
        if parameter.style and parameter.style not in STYLES[place]:
            return f"a {place} has no style {parameter.style}", f"Its styles are: {', '.join(STYLES[place])}."
        if place in ("header", "cookie") and not re.fullmatch(TOKEN, parameter.name):
            return f'"{parameter.name}" cannot name a {place}', "Give it a `name` of ASCII letters, digits and -."
        if place == "header" and parameter.name.lower() in FRAMING_HEADERS:
            return f"no input may set the header {parameter.name}", "Remove it."
        return None

    def _segment(self, template: str, inputs: Json) -> str:
        """Return one segment of the path. Raise `SkillError` if an input would lead the request to another path."""
        segment = self._fill(template, inputs)
        names = PLACEHOLDER.findall(template)
        has_null = any(inputs[name] is None for name in names)
        # Escaping dots would not help: servers and proxies take %2E for a dot.
        if has_null or (names and segment in ("", ".", "..")):
            value = "null" if has_null else f'"{segment}"'
            raise self._bad_input(names[0], f"is {value}, which cannot be a part of a path")
        return segment

    def _fill(self, template: str, inputs: Json) -> str:
        """Put the inputs, escaped, in the place of their placeholders."""
        return PLACEHOLDER.sub(lambda found: styles.in_path(self._parameters[found[1]], inputs[found[1]]), template)

    def _bad_input(self, name: str, cause: str) -> skillpin.SkillError:
        return skillpin.SkillError(f'{self.exchange.skill.pin}: input "{name}" {cause}', "bad-input", retry=False)


def is_path(text: str) -> bool:
    """Return whether a text can follow a service's url."""
    return not re.search(r"[{}#]|\$\{|^\w+://", PLACEHOLDER.sub("", text))


def _identity(parameter: Parameter) -> tuple[str, str]:
    """Return what tells a parameter from the others in a request."""
    return parameter.place, parameter.name.lower() if parameter.place == "header" else parameter.name
