"""What a command on versions returns."""

from dataclasses import dataclass, field
from typing import Any

from skillpin.faults import Fault


@dataclass(frozen=True)
class Report:
    """`data` is the command's `--json` document. An error among `faults` means that some of the work was not done."""

    data: dict[str, Any]
    faults: list[Fault] = field(default_factory=list)
