"""The keys of a file store. They are a stored format: see docs/formats.md."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple

CONTENT = "v1/content"
HOLDS = "v1/holds"
DELETING = "v1/deleting"

ENGINE_SORTS = ("history", "reply")
VALUE_GRACE = 3600  # Seconds for which a value is kept in any case. It is stored before its engine knows of it.

_MAX_PART = 180  # A folder takes no name of over 255 bytes, so a long one is cut into several.


class Holder(NamedTuple):
    """What needs a file.

    Attributes:
        sort: "run", "cache" for a cached result, or "upload" for a file that no run has taken yet. An engine has
            "history" for a value that it keeps, and "reply" for one that it only passes on.
        name: The run's id, the result's key, the upload's key, or the engine's name for the value's owner.
        start: When the run started, which tells it from an earlier one with the same id. For a value, when it was held.
    """

    sort: str
    name: str = ""
    start: str = ""

    @classmethod
    def of_run(cls, run_id: str, started_at: str) -> "Holder":
        """Return the holder that a run is."""
        return cls("run", run_id, "".join(filter(str.isdigit, started_at)))

    @classmethod
    def of_value(cls, owner: str, now: float, *, is_reply: bool) -> "Holder":
        """Return the holder of an engine's value.

        It changes well within `VALUE_GRACE`, so a hold that `gc` has found to be old is never one that is made again.
        """
        period = VALUE_GRACE // 4
        return cls("reply" if is_reply else "history", owner, str(int(now // period * period)))


class Hold(NamedTuple):
    """A holder's claim on the file with this hash. Only a `gc` of the same `scope` can tell when it has ended."""

    sha256: str
    holder: Holder
    scope: str

    @property
    def key(self) -> str:
        """The key of the empty entry that stands for it."""
        sort, name, start = self.holder
        encoded = urlsafe_b64encode(name.encode()).decode()
        parts = [encoded[at : at + _MAX_PART] for at in range(0, len(encoded), _MAX_PART)]
        return f"{holds_of(self.sha256)}/{sort},{self.scope},{start},{'/'.join(parts)}"

    @classmethod
    def parse(cls, key: str) -> "Hold | None":
        """Return the hold that has this key, or None if it is something else."""
        try:
            _, sha256, rest = key.removeprefix(f"{HOLDS}/").split("/", 2)
            sort, scope, start, encoded = rest.split(",")
            name = urlsafe_b64decode(encoded.replace("/", "")).decode()
        except ValueError:
            return None
        return cls(sha256, Holder(sort, name, start), scope)


def content_of(sha256: str) -> str:
    """Return the key of a file's bytes."""
    return f"{CONTENT}/{sha256[:2]}/{sha256}"


def holds_of(sha256: str) -> str:
    """Return the folder of the holds on a file."""
    return f"{HOLDS}/{sha256[:2]}/{sha256}"


def deleting_of(sha256: str) -> str:
    """Return the folder in which each `gc` says that it is about to delete a file."""
    return f"{DELETING}/{sha256}"
