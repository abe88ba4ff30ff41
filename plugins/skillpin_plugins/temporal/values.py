"""How data goes to Temporal, which takes 2 MiB at most: large values are compressed, or left in a shared folder."""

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

_LARGE = 16_000
_LARGEST = 250_000
_PACKED, _STORED = b"binary/zlib", b"skillpin/stored"


class _Json(EncodingPayloadConverter):
    """The SDK's own sorts the keys of objects, whose order a step can see."""

    encoding = "json/plain"

    def to_payload(self, value: Any) -> Payload:
        return Payload(metadata={"encoding": self.encoding.encode()}, data=json.dumps(value).encode())

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        return json.loads(payload.data)


class Converter(CompositePayloadConverter):
    def __init__(self) -> None:
        super().__init__(_Json())


class Values(PayloadCodec):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [each if each.ByteSize() < _LARGE else await asyncio.to_thread(self._pack, each) for each in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            await asyncio.to_thread(self._unpack, each) if each.metadata.get("encoding") in (_PACKED, _STORED) else each
            for each in payloads
        ]

    def _pack(self, payload: Payload) -> Payload:
        packed = zlib.compress(payload.SerializeToString(), 1)
        if len(packed) < _LARGEST:
            return Payload(metadata={"encoding": _PACKED}, data=packed)
        name = hashlib.sha256(packed).hexdigest()
        draft = self._folder / f".{secrets.token_hex(8)}.tmp"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(packed)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._folder / name)
        except OSError as error:
            raise self._refusal(f"cannot store a large value: {error.strerror}") from None
        return Payload(metadata={"encoding": _STORED}, data=name.encode())

    def _unpack(self, payload: Payload) -> Payload:
        packed = payload.data
        if payload.metadata["encoding"] == _STORED:
            try:
                packed = (self._folder / re.sub("[^0-9a-f]", "", packed.decode())).read_bytes()
            except OSError as error:
                raise self._refusal(f"cannot read a large value: {error.strerror}") from None
        return Payload.FromString(zlib.decompress(packed))

    def _refusal(self, message: str) -> skillpin.CheckError:
        hint = "Set `values` under `temporal` to a folder that every machine can read and write."
        return skillpin.CheckError(skillpin.Fault("engine-values", message, hint, str(self._folder)))
