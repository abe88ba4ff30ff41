"""Keeps the garbage collector away from the command's own modules."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector for the block, and exempt all that exists by its end from later collections.

    Imported modules live as long as the process. Searching them for cycles, again and again, slows every start and
    every exit. Open no project in the block: what its packs leave behind must still be collected.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
