"""A `FileStorage` on boto3. The credentials, the region and the endpoint are found as by any program of AWS."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import skillpin

_BUCKET = r"[A-Za-z0-9][A-Za-z0-9._-]{1,254}"
_TRANSFER_THREADS = 4
_CONNECTIONS = 32


class S3Storage(skillpin.FileStorage):
    """The objects under one prefix of a bucket. It connects on first use."""

    def __init__(self, url: str) -> None:
        self._bucket, _, prefix = url[len("s3://") :].partition("/")
        if not re.fullmatch(_BUCKET, self._bucket):  # The address is not shown, since it may hold a password.
            hint = "Write s3://bucket/prefix. The server's address and the keys go in the AWS_ variables."
            raise skillpin.CheckError(skillpin.Fault("bad-value", "`files.url` does not name a bucket", hint))
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self._client: Any = None
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return f"s3://{self._bucket}/{self._prefix}".rstrip("/")

    def put(self, key: str, source: Path | None) -> None:
        """Upload the file. A large one goes in parts, and shows only once it is whole."""
        with self._connected() as client:
            if source:
                client.upload_file(str(source), self._bucket, self._prefix + key, Config=_transfer_settings())
            else:
                client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=b"")

    def get(self, key: str, target: Path) -> None:
        """Download the object."""
        with self._connected() as client:
            client.download_file(self._bucket, self._prefix + key, str(target), Config=_transfer_settings())

    def size(self, key: str) -> int | None:
        """Return the length of the object."""
        try:
            with self._connected() as client:
                return int(client.head_object(Bucket=self._bucket, Key=self._prefix + key)["ContentLength"])
        except FileNotFoundError:
            return None

    def list(self, folder: str) -> Iterator[skillpin.StoredObject]:
        """Yield the objects below a prefix, a page at a time."""
        with self._connected() as client:
            pages = client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/"):
                for entry in page.get("Contents", ()):
                    if not entry["Key"].endswith("/"):  # Some servers list their folders too.
                        key = entry["Key"].removeprefix(self._prefix)
                        yield skillpin.StoredObject(key, entry["Size"], entry["LastModified"].timestamp())

    def delete(self, key: str) -> None:
        """Delete the object."""
        with self._connected() as client:
            client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        """Give the client, and turn its errors within the block into `OSError`."""
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            with self._lock:
                self._client = self._client or _new_client()
            yield self._client
        except ClientError as error:
            is_missing = error.response.get("Error", {}).get("Code") in ("404", "NoSuchKey")
            raise (FileNotFoundError if is_missing else OSError)(str(error)) from None
        except (Boto3Error, BotoCoreError, ValueError) as error:  # The last is for an endpoint that is no address.
            raise OSError(str(error)) from None


def _new_client() -> Any:
    import boto3
    from botocore.config import Config

    settings = Config(retries={"mode": "standard"}, connect_timeout=10, max_pool_connections=_CONNECTIONS)
    return boto3.Session().client("s3", config=settings)


def _transfer_settings() -> Any:
    from boto3.s3.transfer import TransferConfig

    return TransferConfig(max_concurrency=_TRANSFER_THREADS, max_io_queue=16)  # So that it takes little memory.
