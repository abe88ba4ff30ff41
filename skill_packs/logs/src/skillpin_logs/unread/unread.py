"""Sets aside the files that could not be read."""

from typing import Any, TypedDict

from ..counts import Counts, File


class Sorted(TypedDict):
    read: list[File]
    causes: list[str]
    counts: Counts


def unread(files: list[File], failures: list[dict[str, Any]]) -> Sorted:
    failed = {failure["index"] for failure in failures}
    causes = [failure["error"]["message"] for failure in failures]
    notes = [f"Left out: {cause}" for cause in causes]
    return {
        "read": [file for index, file in enumerate(files) if index not in failed],
        "causes": causes,
        "counts": Counts(lines=0, parsed=0, errors=0, by_module={}, by_time={}, unparsed=[], notes=notes),
    }
