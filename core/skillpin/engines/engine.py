"""What a plugin implements to take runs out of this process."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from skillpin.records import Json

# Durably sends a message to the driver that asked for the attempt.
SendToDriver = Callable[[Json], Awaitable[None]]
# Takes an attempt's latest progress, on any thread.
OnProgress = Callable[[list[Json]], object]


class Engine(ABC):
    """Keeps a `WorkflowDriver` going for each run. It carries JSON, whose content is skillpin's own affair.

    Its methods are called from any event loop, and raise `CheckError` if the engine cannot be reached.
    Implement `start`, `signal`, `read` and `recent`.

    Attributes:
        reports_on_workers: Whether its workers give `Project.driver_observer()` to their drivers. If not, observers
            see a run only in a process that waits for it.
    """

    reports_on_workers: bool = False

    @property
    def identity(self) -> str:
        """A text that is the same on every machine which has the same runs, and differs for other projects.

        `gc` ends only its own engine's holds on stored files.
        """
        return type(self).__qualname__

    @abstractmethod
    async def start(self, run_id: str, bundle: Json, is_new: bool) -> bool:
        """Durably start a driver with this bundle.

        Return False if the run has a driver already or, if it `is_new`, has ever had one.
        """

    async def signal(self, run_id: str, message: Json) -> bool:
        """Durably send a message to the run's `WorkflowDriver.signal`. Return False if the run has no driver."""
        if type(self).tell is Engine.tell:
            raise NotImplementedError(f"{type(self).__name__} must implement `signal`")
        return await self.tell(run_id, message)

    async def tell(self, run_id: str, message: Json) -> bool:
        """Do the same as `signal`, under its earlier name. An engine may implement either."""
        return await self.signal(run_id, message)

    @abstractmethod
    async def read(self, run_id: str, cursor: str | None, wait: bool) -> tuple[str, Json | None]:
        """Return how the run stands, and its bundle. With `wait`, take a moment to see whether the run ends.

        - "open": its driver is running. The bundle is `WorkflowDriver.changes(cursor)`.
        - "closed": its driver has ended. The bundle is that driver's result, or its `changes`.
        - "silent": no driver answers. The bundle is the one that it was started with.
        - "unknown": the engine has no such run. The bundle is None.

        The `progress` of a bundle is a list, to which the engine may add what `Project.attempt` has passed on.
        If the driver was ended from outside, the bundle of "closed" or "silent" also has `terminated`: `{reason, at}`.
        """

    @abstractmethod
    async def recent(self, limit: int) -> list[tuple[str, float | None]]:
        """Return the ids of the latest runs, newest first, each with the time at which its driver ended, or None."""

    async def keeps(self, owner: str) -> bool:
        """Return whether the engine may still read the values that it gave to `Files.add_value` for this owner."""
        return True
