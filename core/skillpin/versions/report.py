"""What a command on versions returns."""

from dataclasses import dataclass, field
from typing import Any

from skillpin.faults import Fault


@dataclass(frozen=True)
class Report:
    """What `lock`, `sync`, `diff`, `upgrade` or `gc` did.

    Attributes:
        data: The command's `--json` document.
        faults: Its warnings and errors. An error means that some of the work was not done.
    """

    data: dict[str, Any]
    faults: list[Fault] = field(default_factory=list)
