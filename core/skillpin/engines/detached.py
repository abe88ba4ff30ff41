"""The attempts that go on without their engine's task, so that their run can continue in a new driver meanwhile.

A worker detaches an attempt by replying with a ticket. It then sends signs of life, and at last the real reply, as
messages to whichever driver the run has.
"""

import asyncio
from collections.abc import Mapping

from skillpin.engines.messages import DetachedAttempt, DetachedNews
from skillpin.errors import SkillError
from skillpin.records import Json


class DetachedAttempts:
    """Those of one driver.

    Attributes:
        by_path: Each attempt whose step has not yet taken its reply.
        waiting: How many steps wait for one.
        is_stopped: Whether the driver is making way for the next. A wait that is cancelled then gives up no attempt.
    """

    def __init__(self, carried: Mapping[str, DetachedAttempt]) -> None:
        self.by_path = dict(carried)
        self.waiting = 0
        self.is_stopped = False
        # By ticket. News may overtake the reply with the ticket.
        self._endings = {each["detached"]: each["ending"] for each in carried.values() if "ending" in each}
        self._wakers: dict[str, asyncio.Event] = {}

    def receive(self, news: DetachedNews) -> None:
        """Take a worker's sign of life, or the end of its attempt."""
        ticket = news["ticket"]
        if "reply" in news or "failure" in news:
            self._endings[ticket] = news
        if ticket in self._wakers:
            self._wakers[ticket].set()

    def awaits(self, ticket: str) -> bool:
        """Return whether the attempt with this ticket is still wanted."""
        return any(each["detached"] == ticket for each in self.by_path.values())

    async def wait(self, path: str) -> Json | None:
        """Return the reply of a step's attempt, or None if its worker has fallen silent. Raises `SkillError`."""
        attempt = self.by_path[path]
        ticket = attempt["detached"]
        woken = self._wakers[ticket] = asyncio.Event()
        self.waiting += 1
        try:
            while ticket not in self._endings:
                woken.clear()
                async with asyncio.timeout(attempt["timeout"]):
                    await woken.wait()
        except TimeoutError:
            pass
        except asyncio.CancelledError:
            if not self.is_stopped:
                del self.by_path[path]
            raise
        finally:
            self.waiting -= 1
            del self._wakers[ticket]
        del self.by_path[path]
        ending = self._endings.pop(ticket, None)
        if ending and "failure" in ending:
            raise SkillError(ending["failure"], "engine-error", retry=False)
        return ending["reply"] if ending else None

    def checkpoint(self) -> dict[str, DetachedAttempt]:
        """Return the attempts for the next driver, with the endings that have come."""
        for attempt in self.by_path.values():
            if attempt["detached"] in self._endings:
                attempt["ending"] = self._endings[attempt["detached"]]
        return self.by_path
