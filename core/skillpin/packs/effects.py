"""What a skill's own code does to the world: nothing, reading, or writing."""

from collections.abc import Iterable, Mapping
from typing import Literal

from skillpin.pins import Pin

Effects = Literal["none", "reads", "undeclared", "writes"]
"""What a skill does to the world. `undeclared` is for one that does not say, and counts as `writes`."""

_WEAKEST_FIRST: tuple[Effects, ...] = ("none", "reads", "undeclared", "writes")


def strongest(effects: Iterable[Effects]) -> Effects:
    """Return the strongest of these effects, or `none` if there are none."""
    return max(effects, key=_WEAKEST_FIRST.index, default="none")


def is_raised(old: Effects | None, new: Effects | None) -> bool:
    """Return whether stated effects were raised. Taking back `none` or `reads` raises them."""
    if old is None or may_write(old):
        return False
    return new is None or strongest([old, new]) != old


def may_write(effects: Effects) -> bool:
    """Return whether code with these effects may change something."""
    return effects in ("undeclared", "writes")


def with_declarations(pin: Pin, own: Effects, stated: Effects | None, declarations: Mapping[str, Effects]) -> Effects:
    """Return a skill's effects in a project.

    A project's declaration takes the place of what was inferred or left undeclared. It cannot lower what the skill's
    author has stated, since it may be older than the release that began to write.

    Args:
        own: The skill's effects, wherever it is used.
        stated: What its author has stated, if anything.
        declarations: `effects:` in skillpin.yaml. A pin outranks a skill's name, and that a pack's.
    """
    for name in (str(pin), pin.name, pin.pack):
        if name in declarations:
            return strongest([declarations[name], stated or "none"])
    return own
