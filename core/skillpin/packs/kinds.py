"""What a plugin writes to add a kind of skill, and what that is given when it runs."""

from __future__ import annotations

import copy
import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from skillpin.context import Context, Host
from skillpin.errors import CheckError
from skillpin.faults import Fault

if TYPE_CHECKING:
    from skillpin.packs.pack import Pack, Skill

__tracebackhide__ = True

Json = dict[str, Any]


class KindHost(Host, Protocol):
    def skills(self) -> dict[str, Skill]: ...

    def caller(self) -> Mapping[str, Any]: ...

    def run(self) -> Mapping[str, Any]: ...

    def place(self) -> Json: ...

    def rejections(self) -> list[str]: ...

    def options(self) -> Mapping[str, Any]: ...

    def log(self, line: logging.LogRecord) -> None: ...

    def warn(self, code: str, message: str) -> None: ...

    def is_given_up(self) -> bool: ...

    def tokens_left(self) -> int | None: ...

    def record(self, role: str, inputs: Json, work: Callable[[], Awaitable[Json]]) -> Awaitable[Json]: ...

    def recall(self, role: str, inputs: Json) -> Awaitable[Json | None]: ...


class Attempt(Context):
    """The `Context` that a kind is given, with what only a kind needs."""

    __slots__ = ()
    _host: KindHost

    @property
    def skills(self) -> dict[str, Skill]:
        """Those that `call` accepts, by pin."""
        return self._host.skills()

    @property
    def caller(self) -> Mapping[str, Any]:
        """What was given to `Project.run` as `caller`."""
        return self._host.caller()

    @property
    def run(self) -> Mapping[str, Any]:
        """The run's `id`, its `flow`, and whether it `is_trial`: an example or a test, which leaves no record."""
        return self._host.run()

    @property
    def place(self) -> Json:
        """What names it in events: the `run`'s `id` and `started_at`, the `step`'s path, and when it `started`."""
        return self._host.place()

    @property
    def rejections(self) -> list[str]:
        """For each earlier attempt whose result failed the schema or a check, why."""
        return self._host.rejections()

    @property
    def is_given_up(self) -> bool:
        """Whether a timeout or a cancel is stopping this attempt. One that is merely interrupted will be resumed."""
        return self._host.is_given_up()

    @property
    def tokens_left(self) -> int | None:
        """Of the tightest `budget` over this attempt, if there is one."""
        return self._host.tokens_left()

    def option(self, key: str, default: Any = None) -> Any:
        """Return the value that this attempt's step gives to a key which a plugin adds to steps."""
        value = self._host.options().get(key)
        return default if value is None else copy.deepcopy(value)

    def warn(self, code: str, message: str) -> None:
        """Put a warning on the step, and so on its run. May be called from any thread."""
        self._host.warn(code, message)

    async def record(self, role: str, inputs: Json, work: Callable[[], Awaitable[Json]]) -> Json:
        """Do `work` as a journaled step below this one, or recall its result for this `role` and these `inputs`.

        A result is recalled after a pause or a crash and in later attempts, until a check rejects the step's own.
        If it has `tokens: {input, output}` they count against budgets, and are recorded with its `model` and `cost`.
        """
        return await self._host.record(role, inputs, work)

    async def recall(self, role: str, inputs: Json) -> Json | None:
        """What the first `record` with this `role` and these `inputs` would recall, or None. It journals nothing."""
        return await self._host.recall(role, inputs)


@dataclass(frozen=True)
class Implementation:
    """What runs a skill.

    `call(inputs, attempt)` returns the outputs as a dict. It may be async; a plain one runs in a thread. The inputs
    are valid, have their defaults filled in, and are its own to change. `warnings` are shown by `check` and `run`.
    `concurrency`, `timeout` (seconds) and `retry` (as in a step) hold unless the skill or the step sets its own.
    `gate()` is held around each attempt, outside its timeout. `probe()` gives the faults that only asking the outside
    world can show; `check` awaits it, and so does each run before its first step. `codes` gives other names to
    the error codes of failed attempts, such as skillpin's own `timeout`. With `keeps_work`, what an attempt has
    recorded or called is still recalled after a check has rejected its result, so the next one goes on from there.
    """

    call: Callable[[Json, Attempt], Any]
    warnings: Sequence[Fault] = ()
    concurrency: int | None = None
    timeout: float | None = None
    retry: int | Mapping[str, Any] | None = None
    gate: Callable[[], AbstractAsyncContextManager[Any]] | None = None
    probe: Callable[[], Awaitable[Iterable[Fault]]] | None = None
    codes: Mapping[str, str] | None = None
    keeps_work: bool = field(default=False, kw_only=True)

    @cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.call)


class Kind(ABC):
    """A way to implement skills. `key` selects it in skill.yaml, and `schema` is the JSON Schema of its value.

    `options` are further keys of skill.yaml, with their schemas. Those among them in `pin_options` list pins that the
    skill may call, as `requires` does.
    """

    key: ClassVar[str]
    schema: ClassVar[Json] = {}
    options: ClassVar[dict[str, Json]] = {}
    pin_options: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def load(self, skill: Skill) -> Implementation:
        """Make a skill ready to run, or raise `CheckError`. Called once for a snapshot, on first use."""

    def check(self, pack: Pack) -> Iterable[Fault]:
        """Faults of a pack as a whole, for `check`. Called if the pack has a skill of this kind."""
        return ()

    def reach(self, skill: Skill) -> Mapping[str, bool]:
        """Name the files of its pack that can decide a skill's result, without running any. May raise `CheckError`.

        Returns:
            For each file, True if the skill is known to use it, and False if that only cannot be ruled out.
            By default that is every file, of which it is known to use the one that its kind key names.
        """
        files = dict.fromkeys(skill.pack.files, False)
        if isinstance(skill.spec, str):
            with suppress(CheckError):
                files[skill.find(skill.spec)] = True
        return files

    def close(self) -> None:  # noqa: B027
        """Let go of connections and processes. Called once no run can use this object any more."""
