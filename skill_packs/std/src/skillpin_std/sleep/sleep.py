"""Waits."""

from skillpin import Context


async def sleep(context: Context, duration: str | float) -> None:
    """Wait for a length of time. A long wait pauses the run."""
    await context.sleep(duration)
