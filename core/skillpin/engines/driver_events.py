"""Gives each event of a run to the observers of one worker, however often the run is replayed or moved."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, replace

from skillpin.execution.observers import Observer
from skillpin.records import Event, Json

_UNDER_WAY = ("running", "retrying")


class DriverEvents:
    """Passes on the events that a driver has for the first time.

    An observer that adds events up needs those which opened the run and its steps. So it gets them in a `handover`
    when the run comes to its process, and an empty `handover` when the run leaves.

    Args:
        carried: The `checkpoint` of the run's last driver.
    """

    def __init__(
        self,
        run_id: str,
        carried: Iterable[Json],
        *,
        observe: Observer | None,
        is_replaying: Callable[[], bool],
        now: Callable[[], float],
    ) -> None:
        self._run_id = run_id
        self._observe = observe or (lambda event: None)
        self._is_replaying = is_replaying
        self._now = now
        self._open: dict[str | None, list[Event]] = {}  # By step, and None for the run: its first and last event.
        for fields in carried:
            self._track(Event(**fields))
        self._carried = {step: events[-1] for step, events in self._open.items()}
        self._is_here = False  # Whether the observers have all that is open.
        self._has_left = False

    def receive(self, event: Event) -> None:
        """Take an event of the driver."""
        if self._has_left:
            return
        if event.type in ("run", "step") and event.step in self._carried:
            earlier = self._carried[event.step]
            if _standing(event) == _standing(earlier):  # The new driver has only entered it again.
                return
            del self._carried[event.step]
            event = _with_start_of(earlier, event)
        if not self._is_replaying():
            if self._open and not self._is_here:
                self._hand_over(self._open_events())
            self._observe(event)
            self._is_here = True
        self._track(event)

    def leave(self) -> None:
        """Pass on nothing more, since the run goes on in another driver."""
        if self._is_here and not self._has_left:
            self._hand_over([])
        self._has_left = True

    def checkpoint(self) -> list[Json]:
        """Return the events of what is under way, for the next driver."""
        return [asdict(event) for event in self._open_events()]

    def _open_events(self) -> list[Event]:
        return [event for events in self._open.values() for event in events]

    def _hand_over(self, events: list[Event]) -> None:
        earlier = [asdict(event) for event in events]
        self._observe(Event("handover", self._now(), self._run_id, None, None, {"earlier": earlier}))

    def _track(self, event: Event) -> None:
        if event.type not in ("run", "step"):
            return
        if event.data["status"] in _UNDER_WAY:
            self._open[event.step] = [*self._open.get(event.step, ())[:1], event]
        elif event.type == "step":
            self._open.pop(event.step, None)
        else:
            self._open.clear()
            self._carried = {}
            self._is_here = False


def _standing(event: Event) -> tuple[str, int | None]:
    return event.data["status"], event.data.get("attempts")


def _with_start_of(earlier: Event, event: Event) -> Event:
    """Give an event's attempt the start that the last driver has told, if it is the same attempt."""
    before, attempt = earlier.data.get("attempt"), event.data.get("attempt")
    if not before or not attempt or earlier.data["attempts"] != event.data["attempts"]:
        return event
    return replace(event, data={**event.data, "attempt": {**attempt, "started": before["started"]}})
