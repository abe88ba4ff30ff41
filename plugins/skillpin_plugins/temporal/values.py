"""Encodes data for Temporal, which takes 2 MiB at most. Large values are compressed, or left in a shared folder."""

import asyncio
import hashlib
import json
import os
import re
import secrets
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.converter import CompositePayloadConverter, EncodingPayloadConverter, PayloadCodec

import skillpin

_MAX_PLAIN_BYTES = 16_000  # A larger payload is compressed.
_MAX_INLINE_BYTES = 250_000  # One that is still larger than this is stored in a file.
_COMPRESSED = b"binary/zlib"
_STORED = b"skillpin/stored"


class _OrderedJson(EncodingPayloadConverter):
    """Converts to plain JSON. The SDK's own converter sorts the keys of objects, whose order a step can see."""

    encoding = "json/plain"

    def to_payload(self, value: Any) -> Payload:
        """Return a value as a payload."""
        return Payload(metadata={"encoding": self.encoding.encode()}, data=json.dumps(value).encode())

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        """Return a payload's value."""
        return json.loads(payload.data)


class Converter(CompositePayloadConverter):
    """Converts every value to JSON, and keeps the order of its keys."""

    def __init__(self) -> None:
        super().__init__(_OrderedJson())


class Values(PayloadCodec):
    """Compresses large payloads, and replaces very large ones by the name of a file in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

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
            if payload.metadata.get("encoding") in (_COMPRESSED, _STORED):
                decoded.append(await asyncio.to_thread(self._restore, payload))
            else:
                decoded.append(payload)
        return decoded

    def _shrink(self, payload: Payload) -> Payload:
        compressed = zlib.compress(payload.SerializeToString(), 1)
        if len(compressed) < _MAX_INLINE_BYTES:
            return Payload(metadata={"encoding": _COMPRESSED}, data=compressed)
        name = hashlib.sha256(compressed).hexdigest()
        draft = self._folder / f".{secrets.token_hex(8)}.tmp"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(compressed)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._folder / name)
        except OSError as error:
            raise self._refusal(f"cannot store a large value: {error.strerror}") from None
        return Payload(metadata={"encoding": _STORED}, data=name.encode())

    def _restore(self, payload: Payload) -> Payload:
        compressed = payload.data
        if payload.metadata["encoding"] == _STORED:
            try:
                name = re.sub("[^0-9a-f]", "", payload.data.decode())  # So that it cannot lead out of the folder.
                compressed = (self._folder / name).read_bytes()
            except OSError as error:
                raise self._refusal(f"cannot read a large value: {error.strerror}") from None
        return Payload.FromString(zlib.decompress(compressed))

    def _refusal(self, message: str) -> skillpin.CheckError:
        hint = "Set `values` under `temporal` to a folder that every machine can read and write."
        return skillpin.CheckError(skillpin.Fault("engine-values", message, hint, str(self._folder)))
