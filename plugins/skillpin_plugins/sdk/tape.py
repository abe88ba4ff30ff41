"""The replies that models and remotes gave to one example, and the matching of new requests with them.

A request is kept only as hashes, one for each of its parts. So no prompt or input is stored, and the part that has
changed can still be named.
"""

import copy
import hashlib
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, NotRequired, TypedDict

import skillpin

Json = dict[str, Any]

# With these errors nothing has replied.
_NO_REPLY = {"connection", "crashed", "timeout", "model-error", "no-model", "unknown-remote", "missing-extra"}
_NO_REPLY |= {"login-required"}


class RecordedError(TypedDict):
    """A remote's refusal."""

    code: str
    message: str
    data: Any


class Exchange(TypedDict):
    """A request by the skill of this name, with its `reply` or its `error`."""

    skill: str
    request: dict[str, str]
    reply: NotRequired[Json]
    error: NotRequired[RecordedError]


class Request(NamedTuple):
    """What a skill asks. `parts` has a hash for each part, and the first part that differs is the one to blame."""

    skill: str
    parts: dict[str, str]

    @classmethod
    def of(cls, skill: skillpin.Skill, parts: Mapping[str, Any]) -> "Request":
        """Make the request with these parts, whose names are words for a message. A part that is None fits any."""
        return cls(skill.pin.name, {name: hash_of(value) for name, value in parts.items() if value is not None})

    def differences(self, exchange: Exchange) -> list[str]:
        """Return the names of the parts in which a recorded request differs."""
        return [name for name, value in self.parts.items() if exchange["request"].get(name) != value]


class Tape:
    """Plays an example's recorded replies back or, if it `is_recording`, takes new ones down.

    Attributes:
        taken: The exchanges of this run, if it is recording.
        problems: What makes the example fail, even if a fallback covers the error.
    """

    def __init__(self, recorded: list[Exchange], *, is_recording: bool) -> None:
        self.is_recording = is_recording
        self.taken: list[Exchange] = []
        self.problems: list[str] = []
        self._recorded = recorded
        self._times_played: Counter[str] = Counter()
        self._unanswered: dict[str, str] = {}  # The skill of each request that has had no reply, by its hash.

    @property
    def unanswered(self) -> list[str]:
        """The names of the skills that asked and got no reply."""
        return list(dict.fromkeys(self._unanswered.values()))

    def has(self, request: Request) -> bool:
        """Return whether the request has a recorded reply."""
        return bool(self._matching(request))

    def play(self, request: Request) -> Json:
        """Return the recorded reply, or raise the recorded error. Equal requests get theirs in turn."""
        matching = self._matching(request)
        if not matching:
            raise self.fail(f"the recording is stale: {self._why_stale(request)}", "stale-recording")
        turn = self._times_played[hash_of(request)]
        self._times_played[hash_of(request)] += 1
        exchange = matching[min(turn, len(matching) - 1)]
        if self.is_recording:
            self.taken.append(exchange)
        if error := exchange.get("error"):
            raise skillpin.SkillError(error["message"], error["code"], error["data"], retry=False)
        return copy.deepcopy(exchange["reply"])

    async def take(self, request: Request, ask: Callable[[], Awaitable[Any]], *, is_retry: bool = False) -> Any:
        """Make the request, and keep what comes of it. A retry replaces the failure before it."""
        exchange = Exchange(skill=request.skill, request=request.parts)
        if is_retry:
            self.taken = [each for each in self.taken if "error" not in each or request.differences(each)]
        self._unanswered[hash_of(request)] = request.skill
        try:
            reply = await ask()
        except skillpin.SkillError as error:
            if error.code not in _NO_REPLY:
                exchange["error"] = RecordedError(code=error.code, message=error.message, data=error.data)
                self._keep(request, exchange)
            raise
        exchange["reply"] = copy.deepcopy(reply or {})
        self._keep(request, exchange)
        return reply

    def fail(self, message: str, code: str) -> skillpin.SkillError:
        """Note a problem of the example, and return the error for its step."""
        if message not in self.problems:
            self.problems.append(message)
        return skillpin.SkillError(message, code, retry=False)

    def _keep(self, request: Request, exchange: Exchange) -> None:
        self._unanswered.pop(hash_of(request), None)
        self.taken.append(exchange)

    def _matching(self, request: Request) -> list[Exchange]:
        return [each for each in self._recorded if each["skill"] == request.skill and not request.differences(each)]

    def _why_stale(self, request: Request) -> str:
        if not self._recorded:
            return "this example is new, or its inputs changed"
        differences = [request.differences(each) for each in self._recorded if each["skill"] == request.skill]
        if not differences:
            return f"it has no reply for {request.skill}"
        return f"the {min(differences, key=len)[0]} of {request.skill} changed"


current_tape: ContextVar[Tape | None] = ContextVar("current_tape", default=None)
"""The tape through which a prompt skill reaches its model. Middleware sets it around the skill's call."""
chosen_model: ContextVar[str | None] = ContextVar("chosen_model", default=None)
"""The model that a prompt skill uses in place of its own. Middleware sets it around the skill's call."""


def hash_of(value: Any) -> str:
    """Return a short hash of JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
