"""Encodes data for Temporal, which takes 2 MiB at most. Large values are compressed, or left in the file store."""

import asyncio
import copy
import hashlib
import json
import os
import re
import secrets
import threading
import zlib
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    CompositePayloadConverter,
    EncodingPayloadConverter,
    PayloadCodec,
    SerializationContext,
    WithSerializationContext,
)

import skillpin

_MAX_PLAIN_BYTES = 16_000  # A larger payload is compressed.
_MAX_INLINE_BYTES = 250_000  # One that is still larger than this is stored.
_ALLOWANCE = 4_000_000  # How many bytes of payloads between those sizes one process puts in one history.
_MAX_REMEMBERED = 10_000  # Workflows.

_COMPRESSED = b"binary/zlib"
_IN_FOLDER = b"skillpin/stored"
_IN_FILE_STORE = b"skillpin/file"
_REPLY = "skillpin/reply"


class Reply(dict[str, Any]):
    """The result of a query. No history refers to it, so it need not be kept."""


class _OrderedJson(EncodingPayloadConverter):
    """Converts to plain JSON. The SDK's own converter sorts the keys of objects, whose order a step can see."""

    encoding = "json/plain"

    def to_payload(self, value: Any) -> Payload:
        """Return a value as a payload."""
        data = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")  # As JSON escapes a surrogate.
        payload = Payload(metadata={"encoding": self.encoding.encode()}, data=data)
        if isinstance(value, Reply):
            payload.metadata[_REPLY] = b""
        return payload

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        """Return a payload's value."""
        return json.loads(payload.data)


class Converter(CompositePayloadConverter):
    """Converts every value to JSON, and keeps the order of its keys."""

    def __init__(self) -> None:
        super().__init__(_OrderedJson())


class _Allowances:
    """Counts the bytes that go into each history. A few hundred payloads that each fit would still burst one."""

    def __init__(self) -> None:
        self._spent: OrderedDict[str, int] = OrderedDict()
        self._lock = threading.Lock()

    def take(self, workflow_id: str, size: int) -> bool:
        """Count so many bytes for a workflow, and return whether they are within its allowance."""
        with self._lock:
            spent = self._spent[workflow_id] = self._spent.pop(workflow_id, 0) + size
            if len(self._spent) > _MAX_REMEMBERED:
                self._spent.popitem(last=False)
        return spent <= _ALLOWANCE


class Values(PayloadCodec, WithSerializationContext):
    """Compresses large payloads, and replaces very large ones by a reference.

    Args:
        folder: The folder of values. What is there is always read.
        files: The project's file store, in which each value is held for its workflow.
        writes_folder: Whether new values go to the folder, even if there is a file store.
    """

    def __init__(self, folder: Path, files: skillpin.Files | None = None, *, writes_folder: bool = False) -> None:
        self._folder = folder
        self._files = files
        self._writes_folder = writes_folder
        self._allowances = _Allowances()
        self._workflow_id = ""

    def with_context(self, context: SerializationContext) -> Self:
        """Return this codec for the payloads of one workflow."""
        codec = copy.copy(self)
        codec._workflow_id = getattr(context, "workflow_id", None) or ""
        return codec

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        """Return the payloads as Temporal is to store them."""
        encoded = []
        for payload in payloads:
            if payload.ByteSize() < _MAX_PLAIN_BYTES:
                encoded.append(payload)
            else:
                encoded.append(await asyncio.to_thread(self._shrink, payload))
        return encoded

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        """Return the payloads as they were before `encode`."""
        decoded = []
        for payload in payloads:
            if payload.metadata.get("encoding") in (_COMPRESSED, _IN_FOLDER, _IN_FILE_STORE):
                decoded.append(await asyncio.to_thread(self._restore, payload))
            else:
                decoded.append(payload)
        return decoded

    def _shrink(self, payload: Payload) -> Payload:
        compressed = zlib.compress(payload.SerializeToString(), 1)
        is_reply = _REPLY in payload.metadata
        if self._may_inline(len(compressed), is_reply=is_reply):
            return Payload(metadata={"encoding": _COMPRESSED}, data=compressed)
        try:
            if self._writes_folder or not self._files:
                return Payload(metadata={"encoding": _IN_FOLDER}, data=self._write_to_folder(compressed).encode())
            with self._files.writer(name="value", media_type="application/zlib") as writer:
                writer.write(compressed)
            self._files.add_value(writer.file, self._workflow_id, is_reply=is_reply)
            return Payload(metadata={"encoding": _IN_FILE_STORE}, data=json.dumps(writer.file).encode())
        except (OSError, skillpin.SkillError) as error:
            raise self._cannot("store", error) from None

    def _may_inline(self, size: int, *, is_reply: bool) -> bool:
        if size >= _MAX_INLINE_BYTES:
            return False
        return size < _MAX_PLAIN_BYTES or is_reply or self._allowances.take(self._workflow_id, size)

    def _write_to_folder(self, content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()
        draft = self._folder / f".{secrets.token_hex(8)}.tmp"
        self._folder.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._folder / name)
        return name

    def _restore(self, payload: Payload) -> Payload:
        compressed = payload.data
        try:
            if payload.metadata["encoding"] == _IN_FOLDER:
                name = re.sub("[^0-9a-f]", "", payload.data.decode())  # So that it cannot lead out of the folder.
                compressed = (self._folder / name).read_bytes()
            elif payload.metadata["encoding"] == _IN_FILE_STORE:
                assert self._files
                compressed = self._files.get(json.loads(payload.data)).read_bytes()
        except (OSError, skillpin.SkillError) as error:
            raise self._cannot("read", error) from None
        return Payload.FromString(zlib.decompress(compressed))

    @staticmethod
    def _cannot(verb: str, error: OSError | skillpin.SkillError) -> skillpin.CheckError:
        hint = "Every machine needs the same `files.url` or, if that is set, the same `values` under `temporal`."
        cause = error.strerror if isinstance(error, OSError) else error.message
        place = getattr(error, "filename", None)
        fault = skillpin.Fault("engine-values", f"cannot {verb} a large value: {cause}", hint, place)
        return skillpin.CheckError(fault)
