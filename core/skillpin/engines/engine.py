"""What a plugin writes to take runs out of this process."""

from abc import ABC, abstractmethod

from skillpin.records import Json


class Engine(ABC):
    """Keeps a `Conductor` going for each run. What it carries is JSON, whose content is skillpin's own affair.

    Its methods are called from any event loop, and raise `CheckError` if the engine cannot be reached.
    """

    @abstractmethod
    async def start(self, run_id: str, bundle: Json, is_new: bool) -> bool:
        """Durably. False if the run has a conductor already or, if it `is_new`, has ever had one."""

    @abstractmethod
    async def tell(self, run_id: str, message: Json) -> bool:
        """Durably, for `Conductor.hear`. False if the run has no conductor."""

    @abstractmethod
    async def read(self, run_id: str, cursor: str | None, wait: bool) -> tuple[str, Json | None]:
        """How the run stands, and its bundle. With `wait`, it may take a moment to see whether the run ends.

        "open" comes with `Conductor.changes(cursor)`, and "closed" with that or with its result. "silent", when no
        conductor answers, comes with the bundle that it was started with. "unknown" comes with None.
        """

    @abstractmethod
    async def recent(self, limit: int) -> list[tuple[str, float | None]]:
        """The ids of the latest runs, newest first, each with the time at which its conductor ended."""
