"""The time that a report covers."""

import time
from datetime import UTC, datetime

_ROUNDING = 0.001  # A run's `started_at` is in whole milliseconds.


class Period:
    """The time up to now, split into equal buckets. With no `buckets`, all of it is bucket 0.

    Times are seconds since 1970.
    """

    def __init__(self, seconds: float, buckets: int) -> None:
        self.end = time.time()
        self.start = max(self.end - seconds, 0)
        self.buckets = buckets
        self._width = (self.end - self.start) / (buckets or 1)

    def bucket_of(self, moment: float) -> int:
        """Return the index of the nearest bucket."""
        if not self.buckets or not self._width:
            return 0
        return min(max(int((moment - self.start) // self._width), 0), self.buckets - 1)

    def bucket_around(self, earliest: float, latest: float) -> int | None:
        """Return the bucket of all runs that started between two times. Return None if an edge may lie among them."""
        bucket = self.bucket_of(earliest - _ROUNDING)
        is_inside = earliest >= self.start and bucket == self.bucket_of(latest + _ROUNDING)
        return bucket if is_inside else None

    def start_of(self, bucket: int) -> float:
        """Return when a bucket begins."""
        return self.start + self._width * bucket


def timestamp(moment: float) -> str:
    """Return a time as ISO 8601 in UTC."""
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
