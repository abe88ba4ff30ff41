"""What a plugin writes to add a kind of skill, and what that is given when it runs."""

from __future__ import annotations

import asyncio
import copy
import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from skillpin.context import Backend, Context
from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.packs.contracts import DerivedContract
from skillpin.packs.effects import Effects

if TYPE_CHECKING:
    from skillpin.packs.pack import Pack, Skill
    from skillpin.packs.provided import Needs
    from skillpin.pins import Pin

__tracebackhide__ = True

Json = dict[str, Any]


class AttemptBackend(Backend, Protocol):
    """Carries out what an `Attempt` is asked to do."""

    is_over: bool

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """See `Attempt.loop`."""

    def exclude_from_cache(self) -> None:
        """See `Attempt.exclude_from_cache`."""

    def skills(self) -> dict[str, Skill]:
        """See `Attempt.skills`."""

    def effects_of(self, pin: str) -> Effects:
        """See `Attempt.effects_of`."""

    def caller(self) -> Mapping[str, Any]:
        """See `Attempt.caller`."""

    def run(self) -> Mapping[str, Any]:
        """See `Attempt.run`."""

    def place(self) -> Json:
        """See `Attempt.place`."""

    def rejections(self) -> list[str]:
        """See `Attempt.rejections`."""

    def options(self) -> Mapping[str, Any]:
        """Return the values of the step's keys that plugins add."""

    def log(self, line: logging.LogRecord) -> None:
        """Keep a log line with the step."""

    def warn(self, code: str, message: str) -> None:
        """See `Attempt.warn`."""

    def is_given_up(self) -> bool:
        """See `Attempt.is_given_up`."""

    def tokens_left(self) -> int | None:
        """See `Attempt.tokens_left`."""

    def open_files(self, inputs: Json) -> Awaitable[Json]:
        """Return the skill's inputs with a `File` for each file, ready to be read."""

    def record(
        self, role: str, inputs: Json, work: Callable[[], Awaitable[Json]], attributes: Json | None
    ) -> Awaitable[Json]:
        """See `Attempt.record`."""

    def recall(self, role: str, inputs: Json) -> Awaitable[Json | None]:
        """See `Attempt.recall`."""


class Attempt(Context):
    """The `Context` that kinds and middleware are given. It adds what only they need."""

    __slots__ = ()
    _backend: AttemptBackend

    @property
    def skills(self) -> dict[str, Skill]:
        """The skills that `call` accepts, by pin."""
        return self._backend.skills()

    @property
    def caller(self) -> Mapping[str, Any]:
        """What was given to `Project.run` as `caller`."""
        return self._backend.caller()

    @property
    def run(self) -> Mapping[str, Any]:
        """The run's `id` and its `flow`, whether it `is_trial`, which leaves no record, and whether it `is_replay`."""
        return self._backend.run()

    @property
    def place(self) -> Json:
        """What names this attempt in events: `{run: {id, started_at}, step, started}`."""
        return self._backend.place()

    @property
    def rejections(self) -> list[str]:
        """Why the results of earlier attempts failed the schema or a check, the oldest first."""
        return self._backend.rejections()

    @property
    def is_given_up(self) -> bool:
        """Whether a timeout or a cancel is stopping this attempt. One that is merely interrupted will be resumed."""
        return self._backend.is_given_up()

    @property
    def is_over(self) -> bool:
        """Whether nobody waits for its result any more. A plain function runs on after a timeout or a cancel."""
        return self._backend.is_over or self._backend.is_given_up()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """The event loop of its run, for a plain function that must hand work to it."""
        return self._backend.loop

    @property
    def tokens_left(self) -> int | None:
        """What is left of the tightest `budget` over this attempt, or None if there is no budget."""
        return self._backend.tokens_left()

    def effects_of(self, pin: str) -> Effects:
        """Return the strongest effects that a call of one of `skills` can reach, in this project."""
        return self._backend.effects_of(pin)

    def option(self, key: str, default: Any = None) -> Any:
        """Return the value that this attempt's step gives to a key which a plugin adds to steps."""
        value = self._backend.options().get(key)
        return default if value is None else copy.deepcopy(value)

    def warn(self, code: str, message: str) -> None:
        """Put a warning on the step, and so on its run. May be called from any thread."""
        self._backend.warn(code, message)

    def exclude_from_cache(self) -> None:
        """Keep the result of this step, and of every step above it, out of the cache."""
        self._backend.exclude_from_cache()

    async def record(
        self, role: str, inputs: Json, work: Callable[[], Awaitable[Json]], *, attributes: Json | None = None
    ) -> Json:
        """Do `work` as a journaled step below this one, or recall its result for this `role` and these `inputs`.

        A result is recalled after a pause or a crash and in later attempts, until a check rejects the step's own.
        If it has `tokens: {input, output}` they count against budgets, and are recorded with its `model` and `cost`.
        Observers get `attributes`, with whatever `work` has added to them, and put them on the step's span.
        """
        return await self._backend.record(role, inputs, work, attributes)

    async def recall(self, role: str, inputs: Json) -> Json | None:
        """Return what the first `record` with this `role` and these `inputs` would recall, or None."""
        return await self._backend.recall(role, inputs)


@dataclass(frozen=True)
class Implementation:
    """What runs a skill. `Kind.load` returns it.

    Attributes:
        call: Takes the inputs and an `Attempt`, and returns the outputs as a dict or raises `SkillError`. It may be
            async; a plain function runs in a thread. The inputs are valid, have their defaults, and are its own copy.
            Each file among them is a `File`. For a file output it gives a `File`, or bytes.
        warnings: Faults that `check` and `run` show.
        concurrency: How many calls may run at once, unless the skill sets its own limit.
        timeout: The seconds for one attempt, unless the skill or the step sets its own.
        retry: A value as in a step, unless the skill or the step sets its own.
        gate: Gives an async context manager that is held around each attempt, outside its timeout.
        probe: Gives the faults that only the outside world can show. `check` awaits it, and so does each run before
            its first step.
        codes: Other names for the codes of failed attempts, such as `{"timeout": "MES_SLOW"}`.
        keeps_work: What an attempt has recorded or called is still recalled after a check has rejected its result, so
            that the next attempt continues from there, as an agent does.
        settings: JSON of what decides its result from outside the pack, such as its model or a service's address.
            When that changes, earlier results are not reused. Only its hash is recorded. Leave secrets out.
        needs: What it takes of the config and the resources that its pack is provided.
        computed_defaults: By an input's name, a hash of the default that it fills in and the contract does not state.
            A cached result of a call without that input is taken only while the hash is the same.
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
    settings: Any = field(default=None, kw_only=True)
    needs: Needs | None = field(default=None, kw_only=True)
    computed_defaults: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    @cached_property
    def is_async(self) -> bool:
        """Whether `call` is a coroutine function."""
        return inspect.iscoroutinefunction(self.call)


class Kind(ABC):
    """A way to implement skills, such as `python` or `prompt`. A plugin subclasses this.

    Attributes:
        key: The key in skill.yaml that selects the kind.
        schema: The JSON Schema of that key's value.
        options: Further keys of skill.yaml that the kind reads, each with its schema.
        pin_options: Those of the `options` that list pins which the skill may call, as `requires` does. An entry may
            also be `{uses: PIN, approve: QUESTION}`, if the option's schema admits that.
        imports_pack: Whether it may run Python from the pack. If not, the pack's libraries do not bear on its skills.
    """

    key: ClassVar[str]
    schema: ClassVar[Json] = {}
    options: ClassVar[dict[str, Json]] = {}
    pin_options: ClassVar[tuple[str, ...]] = ()
    imports_pack: ClassVar[bool] = True

    @abstractmethod
    def load(self, skill: Skill) -> Implementation:
        """Make a skill ready to run, or raise `CheckError`. Called once for a snapshot, on first use."""

    def derive(self, skill: Skill) -> DerivedContract | None:
        """Return the contract that a skill's implementation states, or None if this kind cannot tell.

        It gives a decorated function its contract, and `check --fix` the fields of a skill.yaml.
        May raise `CheckError`.
        """
        return None

    def check(self, pack: Pack) -> Iterable[Fault]:
        """Return the faults of a pack as a whole. `check` calls this if the pack has a skill of this kind."""
        return ()

    def effects(self, skill: Skill) -> Effects:
        """Infer the effects of a skill that states none, from its definition alone."""
        return "undeclared"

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

    def config(self, pack: Pack) -> Mapping[Pin, Mapping[str, Json]]:
        """Describe the config that the pack's skills of this kind take, without running any of its code.

        Returns:
            For each skill that takes any, its values by name. Each has `required`, and `type`, `default` and
            `description` as text, which may be empty.
        """
        return {}

    def shown(self, skill: Skill, called: Sequence[Skill]) -> Mapping[str, Any]:
        """Return the documentation that decides a skill's result, such as the examples that a model is shown.

        A change to it counts as a change of code. Leave versions out.

        Args:
            skill: The skill.
            called: Skills that it may call. Those of other packs are among them only once its pins are resolved.

        Returns:
            JSON, by the key of skill.yaml that it comes from.
        """
        return {}

    def close(self) -> None:  # noqa: B027
        """Release connections and processes. Called once no run can use this object any more."""
