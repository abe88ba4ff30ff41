"""Stores files in S3, or in any server that speaks its protocol: `files: {url: "s3://bucket/prefix"}`."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import skillpin


@skillpin.hookimpl
def skillpin_file_storage(url: str, settings: Mapping[str, Any]) -> "skillpin.FileStorage | None":
    """Offer the storage, for an `s3://` address."""
    if not url.lower().startswith("s3://"):
        return None
    if not find_spec("boto3"):
        hint = "Install it with `pip install 'skillpin[s3]'`."
        raise skillpin.CheckError(skillpin.Fault("missing-extra", "files in S3 need an extra", hint))
    from skillpin_plugins.s3.storage import S3Storage

    return S3Storage(url)
