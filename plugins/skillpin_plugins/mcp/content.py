"""Turns the result of a remote tool into a skill's outputs, and notes each part of it that has no output to go to."""

import base64
import hashlib
import json
import mimetypes
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from mcp import types

import skillpin
from skillpin_plugins.sdk.files import has_file
from skillpin_plugins.sdk.remote.exchange import Exchange, json_or_text
from skillpin_plugins.sdk.remote.settings import Json

Resource = types.TextResourceContents | types.BlobResourceContents
Attachment = types.ImageContent | types.AudioContent | Resource

_MAX_NAME = 200


class Content:
    """A tool's result, which is no error.

    Attributes:
        dropped: Words for each part that `outputs` had no place for.
    """

    def __init__(self, exchange: Exchange, result: types.CallToolResult) -> None:
        self.dropped: list[str] = []
        self._exchange = exchange
        self._result = result
        self._text = text_of(result)
        self._links = [block for block in result.content if isinstance(block, types.ResourceLink)]
        self._attachments = [part for part in _parts_of(result) if isinstance(part, Attachment)]
        self._named: set[int] = set()  # The positions of the attachments that the data has given a place.
        self._is_whole = False  # Whether the skill was given every block as it came.

    def take_links_to_files(self) -> list[str]:
        """Return the addresses of the files that another skillpin names in its data, and found too large to send."""
        addresses = [link.uri for link in self._links if "skillpin/sha256" in (link.meta or {})]
        fields = self._exchange.skill.outputs
        if not addresses or not any(has_file(fields.field(name)) for name in self._exchange.output_names):
            return []
        self._links = [link for link in self._links if link.uri not in addresses]
        return addresses

    def outputs(self, fetched: Sequence[Resource]) -> Json:
        """Return the skill's outputs, or raise `SkillError`. `fetched` is what the links to files led to."""
        self._attachments += fetched
        places = dict(self._exchange.filled_by_kind)
        if self._is_one_file_output():
            places["files"] = self._exchange.output_names[0]
            outputs = {}
        else:
            outputs = self._exchange.skill.outputs.replace_files(self._mapped_outputs(), self._named_file)
        if "data" in places and self._result.structured_content is not None:
            outputs[places["data"]] = self._result.structured_content
        if "links" in places and self._is_wanted(places["links"], self._links):
            outputs[places["links"]] = [_as_json(link) for link in self._links]
        elif self._links and not self._is_whole:
            self.dropped += ["a link"] * len(self._links)
        return outputs | self._file_outputs(places.get("files"))

    def _is_one_file_output(self) -> bool:
        """Return whether the skill's only output is for files, and nothing but the attachments could fill it."""
        exchange = self._exchange
        if exchange.is_mapped or "files" in exchange.filled_by_kind or self._result.structured_content is not None:
            return False
        return bool(self._attachments) and len(exchange.output_names) == 1 and exchange.skill.outputs.has_files

    def _mapped_outputs(self) -> Json:
        """Return the outputs that the data and the text fill, as for any remote."""
        exchange, text = self._exchange, self._text
        names = exchange.output_names
        data = self._result.structured_content
        # A tool with no output schema is imported with the output `text`, and may still send structured content.
        if names == ("text",) and not exchange.is_mapped and data is not None and not self._is_only_text(data):
            text = json.dumps(data, ensure_ascii=False) if text is None else text
            if "data" not in exchange.filled_by_kind and not _says_the_same(text, data):
                self.dropped.append("structured content")
            data = data if _has_text(data, exchange.names["text"]) else None
        has_other_blocks = any(not _has_own_text(part) for part in _parts_of(self._result))
        wants_blocks = exchange.is_mapped or "content" in (exchange.names[name] for name in names)
        if data is None and has_other_blocks and (wants_blocks or text is None):
            data = {"text": text or "", "content": [_as_json(block) for block in self._result.content]}
            self._is_whole = wants_blocks
        if data is None and text is None and all(name in exchange.skill.outputs.defaults for name in names):
            return {}
        return exchange.outputs(data, text)

    def _is_only_text(self, data: Any) -> bool:
        return _has_text(data, self._exchange.names["text"]) and len(data) == 1

    def _is_wanted(self, output: str, values: Sequence[object]) -> bool:
        """Return whether to give a list. An optional one is left out if it is empty."""
        return bool(values) or output in self._exchange.skill.outputs.required

    def _file_outputs(self, output: str | None) -> Json:
        """Return that output, with the attachments that the data has not named. It is one file or a list."""
        left = [index for index in range(len(self._attachments)) if index not in self._named]
        outputs: Json = {}
        if output and self._exchange.skill.outputs.accepts(output, []):
            outputs = {output: [*map(self._file, left)]} if self._is_wanted(output, left) else {}
            left = []
        elif output and left:
            outputs = {output: self._file(left.pop(0))}
        is_text_used = self._result.structured_content is None
        for part in (self._attachments[index] for index in left):
            if not self._is_whole and not (is_text_used and _has_own_text(part)):
                self.dropped.append(f"a file ({part.mime_type})" if part.mime_type else "a file")
        return outputs

    def _named_file(self, value: Any, path: object) -> Any:
        """Return the attachment that another skillpin names in its data, by its hash."""
        if not isinstance(value, dict) or "$file" not in value:
            return value
        positions = [index for index, sha256 in enumerate(self._hashes) if sha256 == value["$file"]]
        if not positions:
            raise self._bad_reply("names a file whose bytes it did not send")
        self._named.update(positions)
        return _make_file(self._bytes(positions[0]), str(value.get("name") or "file"), value.get("media_type"))

    @cached_property
    def _hashes(self) -> list[str]:
        return [hashlib.sha256(self._bytes(index)).hexdigest() for index in range(len(self._attachments))]

    def _file(self, index: int) -> skillpin.File:
        """Return an attachment under the last part of its address or, if it has none, under the skill's name."""
        part = self._attachments[index]
        address = re.split("[?#]", getattr(part, "uri", ""))[0]
        name = unquote(address.rstrip("/").rpartition("/")[2])[:_MAX_NAME]
        if not name:
            name = self._exchange.skill.pin.skill + (f"-{index + 1}" if len(self._attachments) > 1 else "")
        if "." not in name:
            name += mimetypes.guess_extension((part.mime_type or "").partition(";")[0]) or ".*"
        return _make_file(self._bytes(index), name, part.mime_type)

    def _bytes(self, index: int) -> bytes:
        part = self._attachments[index]
        if isinstance(part, types.TextResourceContents):
            return part.text.encode(errors="replace")
        encoded = part.blob if isinstance(part, types.BlobResourceContents) else part.data
        try:
            return base64.b64decode("".join(encoded.split()), validate=True)
        except ValueError:
            raise self._bad_reply("has a file that is not valid base64") from None

    def _bad_reply(self, cause: str) -> skillpin.SkillError:
        message = f"the reply of {self._exchange.remote} to {self._exchange.skill.pin} {cause}"
        return skillpin.SkillError(message, "bad-output", retry=False)


def text_of(result: types.CallToolResult) -> str | None:
    """Return the texts of a result, with those of its embedded resources. Return None if it has none."""
    texts = [part.text for part in _parts_of(result) if _has_own_text(part)]
    return "\n".join(texts) if texts else None


def _parts_of(result: types.CallToolResult) -> list[Any]:
    return [getattr(block, "resource", block) for block in result.content]


def _has_own_text(part: object) -> bool:
    return isinstance(part, types.TextContent | types.TextResourceContents)


def _has_text(data: object, name: str) -> bool:
    return isinstance(data, dict) and isinstance(data.get(name), str)


def _says_the_same(text: str, data: Any) -> bool:
    """Return whether a text is the data as JSON, or the only value in it."""
    meanings = [text, json_or_text(text)]
    return data in meanings or (isinstance(data, dict) and len(data) == 1 and next(iter(data.values())) in meanings)


def _make_file(content: bytes, name: str, media_type: Any) -> skillpin.File:
    with suppress(ValueError, TypeError):  # The server's media type is none. The name or the bytes may show it.
        return skillpin.File.from_bytes(content, name=name[:_MAX_NAME], media_type=media_type)
    return skillpin.File.from_bytes(content, name=name[:_MAX_NAME])


def _as_json(block: types.ContentBlock) -> Json:
    return block.model_dump(mode="json", by_alias=True, exclude_none=True)
