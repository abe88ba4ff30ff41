"""Turns a successful reply into the outputs of an `http` skill."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.http import media_types
from skillpin_plugins.http.bodies import file_fields
from skillpin_plugins.http.downloads import download
from skillpin_plugins.sdk.remote.exchange import MAX_REPLY_BYTES, Exchange, excerpt, json_or_text
from skillpin_plugins.sdk.remote.settings import Json

if TYPE_CHECKING:
    import httpx2


class Reply:
    """The key `reply` of a skill. Without that key, a reply is read like that of any remote.

    Attributes:
        accept: The media type to ask for, or None.
    """

    def __init__(self, exchange: Exchange) -> None:
        spec = exchange.skill.spec.get("reply", {})
        self._exchange = exchange
        self._outputs = exchange.skill.outputs
        files = file_fields(self._outputs)
        self._body: str | None = spec.get("body") or next(iter(files), None)
        self._is_file = self._body in files
        self.accept: str | None = spec.get("accept", "*/*" if self._is_file else None)
        self._status: str | None = spec.get("status")
        self._headers: dict[str, str] = spec.get("headers", {})
        self._empty_statuses: list[int] = spec.get("empty", [])
        self._named = [name for name in (self._body, self._status, *self._headers) if name]
        self._fields = [name for name in self._outputs.names if name not in self._named]

    def faults(self) -> Iterator[skillpin.Fault]:
        """Yield where `reply` does not fit the outputs."""
        skill = self._exchange.skill
        at = ("http", "reply")
        for name in dict.fromkeys(self._named):
            if name not in self._outputs.names:
                hint = f"The outputs are: {', '.join(self._outputs.names) or 'nothing'}."
                yield skill.fault("unknown-output", f'there is no output "{name}"', hint, at)
            elif self._named.count(name) > 1:
                yield skill.fault("bad-value", f'the output "{name}" would take two things', "Keep one.", at)
        if self._is_file and self._fields:
            message = f'the body is the file "{self._body}", so it has no field "{self._fields[0]}"'
            hint = "Remove that output, or give it a header or the status under `reply`."
            yield skill.fault("bad-value", message, hint, ("outputs", self._fields[0]))
        elif self._named and self._exchange.is_mapped:
            yield skill.fault("bad-value", "`reply` and `result` both give outputs", "Keep one.", at)

    async def outputs(self, response: httpx2.Response) -> Json:
        """Read a reply, and return the outputs. Raise `SkillError` if it does not give them."""
        outputs: Json = {self._status: response.status_code} if self._status else {}
        outputs |= {name: response.headers[key] for name, key in self._headers.items() if key in response.headers}
        has_no_body = response.status_code in (204, *self._empty_statuses) or response.request.method == "HEAD"
        if self._body and self._is_file and not has_no_body:
            return outputs | {self._body: await download(response, self._body, _announced_size(response))}
        content = await self._read(response)
        if response.status_code in self._empty_statuses or not (self._body or self._fields):
            return outputs
        if not content.strip():
            return outputs | self._without_body(response, content)
        text = self._decode(response, content)
        is_json = media_types.is_json(response.headers.get("Content-Type", ""))
        if self._named:
            return outputs | self._of_body(text, is_json=is_json)
        if not is_json:
            return self._exchange.outputs(text=text)
        data = self._parse(text)
        return self._exchange.outputs_of_null() if data is None else self._exchange.outputs(data=data)

    async def outputs_of_write(self, response: httpx2.Response) -> Json:
        """Do what `outputs` does, for a request that has changed something. No error is then worth a retry."""
        try:
            outputs = await self.outputs(response)
            # The core would find this too, but would then let `retry` send the request again.
            for misfit in self._validator.iter_errors(self._outputs.defaults | outputs):
                name = ".".join(map(str, misfit.instance_path))
                place = f'the output "{name}"' if name else "the outputs"
                raise self._bad_reply(f"does not fit {place}: {excerpt(misfit.message)}")
        except skillpin.SkillError as error:
            message = f"{error.message}. The status was {response.status_code}, so the request is not sent again"
            raise skillpin.SkillError(message, error.code, error.data, retry=False) from None
        return outputs

    @cached_property
    def _validator(self) -> Any:
        return skillpin.compile_schema(self._outputs.schema)

    async def _read(self, response: httpx2.Response) -> bytearray:
        """Return a reply's body, or raise `SkillError` as soon as it is known to be too long."""
        content = bytearray()
        chunks = response.aiter_bytes()
        announced = _announced_size(response)
        while max(len(content), announced) <= MAX_REPLY_BYTES:
            chunk = await anext(chunks, None)
            if chunk is None:
                return content
            content += chunk
        message = f"the reply of {self._exchange.remote} is over {MAX_REPLY_BYTES // 2**20} MB"
        raise skillpin.SkillError(message, "limit", retry=False)

    def _without_body(self, response: httpx2.Response, content: bytearray) -> Json:
        """Return the outputs for a blank body. That is a value only where the whole body may be text, or be absent."""
        is_text = response.headers.get("Content-Type", "").lower().startswith("text/")
        if self._body and is_text and self._outputs.accepts(self._body, content.decode()):
            return {self._body: content.decode()}
        if self._body and self._body not in self._outputs.required:
            return {}
        return self._exchange.outputs()

    def _of_body(self, text: str, *, is_json: bool) -> Json:
        """Return the output that takes the whole body, and those that take its fields."""
        if is_json:
            data = self._parse(text)
        elif self._body and self._outputs.accepts(self._body, text):
            data = text
        else:
            data = json_or_text(text)
        outputs = {self._body: data} if self._body else {}
        if not self._fields:
            return outputs
        if not isinstance(data, dict):
            raise self._bad_reply(f"is no object: {excerpt(text)}")
        names = self._exchange.names
        return outputs | {name: data[names[name]] for name in self._fields if names[name] in data}

    def _decode(self, response: httpx2.Response, content: bytearray) -> str:
        try:
            return content.decode(response.encoding or "utf-8").removeprefix("\ufeff")
        except ValueError as error:
            raise self._bad_reply(f"is not text: {error}") from None

    def _parse(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self._bad_reply(f"is not JSON: {error}") from None

    def _bad_reply(self, cause: str) -> skillpin.SkillError:
        message = f"the reply of {self._exchange.remote} to {self._exchange.skill.pin} {cause}"
        return skillpin.SkillError(message, "bad-output")


def _announced_size(response: httpx2.Response) -> int:
    """Return the size that a reply gives for its body, or 0. That of HEAD is of a body which is not sent."""
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() and response.request.method != "HEAD" else 0
