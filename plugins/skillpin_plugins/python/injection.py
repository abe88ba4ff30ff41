"""Gives each call of a function its config and its resources, and closes those that live for one attempt."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from skillpin import SkillError
from skillpin_plugins.python.description import NeedsDescription
from skillpin_plugins.python.function import Call
from skillpin_plugins.python.instances import Instance, exception_info, running_loop
from skillpin_plugins.python.needs import Need
from skillpin_plugins.python.openers import Arguments, Opener, read_openers
from skillpin_plugins.python.resource_store import ResourceStore

__tracebackhide__ = True

T = TypeVar("T")
Json = dict[str, Any]

_SQLITE_THREADS = "created in a thread can only be used in that same thread"
_SQLITE_REMEDY = 'Calls run on many threads, and share a resource of scope "pack". Give it `scope="step"`'


class Host(Protocol):
    """What differs between a call in skillpin's own process and one in a worker."""

    def loop(self, context: Any) -> asyncio.AbstractEventLoop:
        """Return the event loop on which a plain function's async resources live."""

    def block(self, future: Future[T], context: Any) -> T:
        """Return the result of a future, for a plain function, while that loop runs."""

    def is_over(self, context: Any) -> bool:
        """Return whether the attempt has been given up on."""


class Injection:
    """What one function needs, from the store of its pack. Raises `LoadError`.

    Attributes:
        openers: The resources to open, each after those that it needs. What only lent ones need is left out.
        needs_loop: The functions of the resources that are async, or that need one which is.
    """

    def __init__(self, needs: Mapping[str, Need], store: ResourceStore, host: Host) -> None:
        self.host = host
        self.needs = needs
        self.store = store
        self._every = read_openers(needs)
        self._used = {need.source for need in needs.values()}
        for opener in reversed(self._every.values()):
            if opener.function in self._used and opener.name not in store.lent:
                self._used.update(need.source for need in opener.needs.values())
        used = [opener for opener in self._every.values() if opener.function in self._used]
        self.openers = [opener for opener in used if opener.name not in store.lent]
        self._lent = [opener for opener in used if opener.name in store.lent]
        self.needs_loop: set[Any] = set()
        for opener in self.openers:
            if opener.is_async or any(need.source in self.needs_loop for need in opener.needs.values()):
                self.needs_loop.add(opener.function)

        every_need = [*needs.values(), *(need for opener in self._every.values() for need in opener.needs.values())]
        self._configs = {need.source: store.config(need.source) for need in every_need if not need.scope}
        self.ready_values = {cls: config.instance for cls, config in self._configs.items()}
        self.ready_values |= {opener.function: store.lent[opener.name] for opener in self._lent}

    def describe(self) -> NeedsDescription:
        """Describe it for the definition check."""
        used = [config for cls, config in self._configs.items() if cls in self._used]
        return NeedsDescription(
            parameters=list(self.needs),
            config=[name for config in self._configs.values() for name in config.names] if self._configs else None,
            resources=[opener.name for opener in self._every.values()],
            lent=[opener.name for opener in self._lent],
            problems=[problem for config in used for problem in config.problems],
            secrets=[secret for config in self._configs.values() for secret in config.secrets],
            settings=[config.settings for config in used],
        )

    def wrap(self, call: Call) -> Call:
        """Return a call that gives `call` the needed arguments, as if they were inputs."""

        async def finish(supply: _Supply, result: Awaitable[Any]) -> Any:
            try:
                value = await result
            except BaseException as error:
                await supply.close(error)
                raise
            await supply.close(None)
            return value

        async def open_and_call(supply: _Supply, inputs: Json, context: Any) -> Any:
            return await call(inputs | await supply.open(), context)

        async def call_async(inputs: Json, context: Any) -> Any:
            supply = _Supply(self, context, is_async=True)
            return await finish(supply, open_and_call(supply, inputs, context))

        def call_plain(inputs: Json, context: Any) -> Any:
            supply = _Supply(self, context, is_async=False)
            try:
                result = call(inputs | _run_blocking(supply.open()), context)
            except BaseException as error:
                _run_blocking(supply.close(error))
                raise
            if inspect.isawaitable(result) and not self.host.is_over(
                context
            ):  # A plain decorator on an async function.
                supply.is_async = True
                return finish(supply, result)
            _run_blocking(supply.close(None))
            return result

        return call_async if inspect.iscoroutinefunction(call) else call_plain


class _Supply:
    """The resources of one attempt. For a plain function its coroutines block, and so never need an event loop."""

    def __init__(self, injection: Injection, context: Any, *, is_async: bool) -> None:
        self.is_async = is_async
        self._injection = injection
        self._host = injection.host
        self._context = context
        self._values = dict(injection.ready_values)  # By config class, or by a resource's function.
        self._shared: dict[Any, Instance] = {}  # Those of scope `pack`, by function.
        self._own: list[tuple[Opener, Any]] = []  # Those of scope `step`, each with a context manager or an instance.

    async def open(self) -> Arguments:
        """Open what is not open yet, and return the function's arguments. Raises `SkillError`."""
        for opener in self._injection.openers:
            arguments = self._arguments(opener.needs) | dict.fromkeys(opener.context_names, self._context)
            if opener.scope == "pack":
                self._values[opener.function] = await self._open_shared(opener, arguments)
            else:
                self._values[opener.function] = await self._open_own(opener, arguments)
        if self._injection.openers and self._host.is_over(self._context):
            raise _given_up()  # Opening took too long. The function must not start now, when its step has failed.
        return self._arguments(self._injection.needs)

    async def close(self, error: BaseException | None) -> None:
        """Close its own resources, the last one first, and let go of the shared ones.

        Each generator gets the step's `error`, and cannot swallow it. Raises if the step is to fail in another way.
        """
        outcome = error
        try:
            for opener, opened in reversed(self._own):
                if outcome is None and self._host.is_over(self._context):
                    outcome = _given_up()  # Its step has failed, so nothing may be committed.
                failure = await self._close_own(opened, outcome)
                if failure:
                    outcome = self._outcome_after(opener, failure, outcome)
        finally:
            for instance in reversed(self._shared.values()):
                instance.release(self)
        if outcome is not None and outcome is not error:
            raise outcome
        if self._shared and error and _SQLITE_THREADS in _text_of(error):
            described = SkillError.from_exception(error)
            raise SkillError(f"{described.message} {_SQLITE_REMEDY}", described.code, described.data, False) from error

    def _arguments(self, needs: Mapping[str, Need]) -> Arguments:
        return {name: self._values[need.source] for name, need in needs.items()}

    def _loop(self) -> asyncio.AbstractEventLoop:
        return (self.is_async and running_loop()) or self._host.loop(self._context)

    async def _wait(self, future: Future[T]) -> T:
        if future.done():
            return future.result()
        if self.is_async:
            return await asyncio.wrap_future(future)
        return self._host.block(future, self._context)

    def _instances_for(self, needs: Iterable[Need]) -> list[Instance]:
        return [self._shared[need.source] for need in needs if need.source in self._shared]

    async def _open_shared(self, opener: Opener, arguments: Arguments) -> Any:
        loop = self._loop() if opener.function in self._injection.needs_loop else None
        needed = self._instances_for(opener.needs.values())
        instance = self._injection.store.hold(opener, arguments, needed, holder=self, loop=loop)
        self._shared[opener.function] = instance
        if error := await self._wait(instance.opened):
            raise _failure(opener, "open", error)
        return instance.value

    async def _open_own(self, opener: Opener, arguments: Arguments) -> Any:
        if opener.is_async and not self.is_async:
            instance = Instance(opener, self, self._loop())
            self._own.append((opener, instance))
            instance.start(arguments, self._instances_for(opener.needs.values()), contextvars.copy_context())
            if error := await self._wait(instance.opened):
                raise _failure(opener, "open", error)
            return instance.value
        manager: Any = opener.open_async(arguments) if opener.is_async else opener.open(arguments)
        try:
            value = await manager.__aenter__() if opener.is_async else manager.__enter__()
        except Exception as error:
            raise _failure(opener, "open", error) from error
        self._own.append((opener, manager))
        return value

    async def _close_own(self, opened: Any, error: BaseException | None) -> BaseException | None:
        """Close one resource, and return what that raised."""
        try:
            if isinstance(opened, Instance):
                opened.release(self, error)
                return await self._wait(opened.closed)
            if hasattr(opened, "__aexit__"):
                await opened.__aexit__(*exception_info(error))
            else:
                opened.__exit__(*exception_info(error))
        except BaseException as failure:
            return failure
        return None

    def _outcome_after(self, opener: Opener, failure: BaseException, outcome: BaseException | None) -> BaseException:
        """Decide what the step raises, now that closing a resource has raised `failure`."""
        if not isinstance(failure, Exception):  # Such as a cancel.
            return failure
        if outcome is None:
            return _failure(opener, "close", failure)
        if isinstance(failure, SkillError) and isinstance(outcome, Exception):  # The resource translates the error.
            return failure
        self._injection.store.log_failure(opener, failure)
        return outcome


def _run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never has to wait for an event loop."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("a plain function's resources must not await")


def _given_up() -> TimeoutError:
    return TimeoutError("the attempt has timed out, or was cancelled")


def _text_of(error: BaseException) -> str:
    return error.args[0] if error.args and isinstance(error.args[0], str) else ""


def _failure(opener: Opener, verb: str, error: BaseException) -> SkillError:
    """Return the error of a step whose resource failed. A `SkillError` keeps its code."""
    described = SkillError.from_exception(error)
    code = described.code if described is error else "resource-failed"
    message = f'the resource "{opener.name}" failed to {verb}: {described.message}'
    failure = SkillError(message, code, described.data, described.retry, described.wait)
    failure.__cause__ = error
    return failure
