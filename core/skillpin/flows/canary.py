"""A step's `canary` as its file states it: a second pin, which a share of the runs takes."""

import re
import unicodedata
from typing import NamedTuple

from skillpin.faults import Fault
from skillpin.packs.controls import Use
from skillpin.yaml.nodes import Node

DEFAULT_HALT = 3

_NUMBER = r"[0-9]{1,9}(?:[.,][0-9]{1,9})?|[.,][0-9]{1,9}"
_PERCENTAGE = rf"({_NUMBER}) ?(?:%|percent|per cent|pct)"
_RATIO = re.compile(r"([0-9]{1,9}) ?(?:/|in|of|out of) ?([1-9][0-9]{0,8})")
_SHARE_HINT = "Write a share from 0% to 100%, such as 10%, 0.1 or 1/10."


class CanaryKey(NamedTuple):
    """A step's `canary`.

    Attributes:
        use: Its pin, with the inputs of the step.
        share: The share of the runs that take it, from 0 to 1.
        halt: In how many runs it may fail before no new run takes it.
    """

    use: Use
    share: float
    halt: int


class ShareError(ValueError):
    """A text is no share. `hint` says what to write."""

    def __init__(self, message: str, hint: str = _SHARE_HINT) -> None:
        super().__init__(message)
        self.hint = hint


def read_canary(node: Node | None, stable: Use, faults: list[Fault]) -> CanaryKey | None:
    """Read a step's canary, which is given the inputs of the step's own pin."""
    pin = node.get("uses") if node else None
    if not node or not pin:
        return None
    if stable.pin and pin.text == stable.pin.text:
        hint = "Give the version to try, or remove `canary`."
        faults.append(pin.fault("bad-value", f"the canary is {pin.text}, which the step uses already", hint))
        return None
    share = 0.0
    if written := node.get("share"):
        try:
            share = parse_share(written.text)
        except ShareError as error:
            faults.append(written.fault("bad-value", str(error), error.hint))
    return CanaryKey(Use(stable.node, pin, stable.inputs), share, halt=int(node.plain("halt", DEFAULT_HALT)))


def parse_share(written: str) -> float:
    """Return a percentage, a fraction or a ratio as a number from 0 to 1. Raises `ShareError`."""
    text = " ".join(unicodedata.normalize("NFKC", written).lower().split())
    if percentage := re.fullmatch(_PERCENTAGE, text):
        share = _number(percentage[1]) / 100
    elif ratio := _RATIO.fullmatch(text):
        share = int(ratio[1]) / int(ratio[2])
    elif text == "1":
        raise ShareError("the share 1 may mean 1% or all runs", "Write 1% or 100%.")
    elif re.fullmatch(_NUMBER, text):
        share = _number(text)
        if 1 < share <= 100:
            raise ShareError(f"a share without % is at most 1, and this is {text}", f"Write {text}%.")
    else:
        raise ShareError(f'"{written:.100}" is not a share')
    if share > 1:
        raise ShareError(f"the share {text} is more than all runs")
    return round(share, 12)


def format_share(share: float) -> str:
    """Return a share as a percentage, which `parse_share` reads."""
    return f"{share * 100:.6f}".rstrip("0").rstrip(".") + "%"


def _number(text: str) -> float:
    return float(text.replace(",", "."))
