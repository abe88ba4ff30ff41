"""Turns the HTTP status of a remote's refusal into an error, which says whether and when to try again."""

import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

import skillpin

MAX_RETRY_AFTER = 600


def status_error(message: str, status: int, retry_after: str) -> skillpin.SkillError:
    """Return the error `http-STATUS`. `retry_after` is that header of the reply, or "" if it has none."""
    wait = parse_retry_after(retry_after)
    if wait > MAX_RETRY_AFTER:
        message += f", and asks for a wait of {wait:,.0f} s, which is too long for a retry"
    retry = (status >= 500 or status in (408, 429)) and wait <= MAX_RETRY_AFTER
    return skillpin.SkillError(message, f"http-{status}", {"status": status}, retry=retry, wait=wait if retry else 0)


def parse_retry_after(header: str) -> float:
    """Return the seconds to wait. The header is a number or a date; anything else counts as 0."""
    if header.replace(".", "", 1).isdecimal():
        return float(header)
    with suppress(ValueError, OverflowError):
        when = parsedate_to_datetime(header)
        return max(0, when.replace(tzinfo=when.tzinfo or UTC).timestamp() - time.time())
    return 0
