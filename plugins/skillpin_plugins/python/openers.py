"""Reads the functions of resources: what each needs, and how it is opened and closed. Nothing is called here."""

import inspect
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from typing import Any

from skillpin import Context
from skillpin_plugins.python import hints, signatures
from skillpin_plugins.python.hints import Hint
from skillpin_plugins.python.loading import LoadError, LoadFailure
from skillpin_plugins.python.needs import Need, need_of
from skillpin_plugins.python.scopes import UnresolvedError

__tracebackhide__ = True

Arguments = dict[str, Any]


class Opener:
    """The function of a resource. Raises `LoadError` if a parameter of it cannot be filled.

    Attributes:
        needs: The parameters that get config or another resource, by name.
        context_names: Those that get the `Context`.
    """

    def __init__(self, need: Need) -> None:
        self.function = need.source
        self.scope = need.scope
        layers = signatures.layers(self.function)
        self.name: str = next((layer.__name__ for layer in layers if hasattr(layer, "__name__")), "resource")
        self._is_generator = any(map(inspect.isgeneratorfunction, layers))
        self._is_async_generator = any(map(inspect.isasyncgenfunction, layers))
        self.is_async = self._is_async_generator or any(map(inspect.iscoroutinefunction, layers))
        self._code = getattr(layers[-1], "__code__", None)
        self.needs: dict[str, Need] = {}
        self.context_names: list[str] = []
        for parameter in signatures.signature_of(self.function).parameters.values():
            self._add_parameter(parameter)

    def open(self, arguments: Arguments) -> AbstractContextManager[Any]:
        """Return a context manager that gives the resource, and closes it."""
        return contextmanager(self._generate)(arguments)

    def open_async(self, arguments: Arguments) -> AbstractAsyncContextManager[Any]:
        """Do the same for a function that is async."""
        return asynccontextmanager(self._generate_async)(arguments)

    def error(self, code: str, message: str, hint: str) -> LoadError:
        """Return an error at the function's first line. Its file is a whole path."""
        file, line = (self._code.co_filename, self._code.co_firstlineno) if self._code else (None, None)
        return LoadError(LoadFailure(code, message, hint, file, line))

    def _generate(self, arguments: Arguments) -> Iterator[Any]:
        result = self.function(**arguments)
        if inspect.isgenerator(result) and self._is_generator:
            yield from result
        elif self._is_generator:  # It is under `@contextmanager` already.
            with result as value:
                yield value
        else:
            yield result

    async def _generate_async(self, arguments: Arguments) -> AsyncIterator[Any]:
        result = self.function(**arguments)
        if not self._is_async_generator:
            yield await result
            return
        manager = asynccontextmanager(lambda: result)() if inspect.isasyncgen(result) else result
        async with manager as value:
            yield value

    def _add_parameter(self, parameter: inspect.Parameter) -> None:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return
        hint = self._evaluate(parameter)
        subject = f'the parameter "{parameter.name}" of the resource "{self.name}"'
        if parameter.kind is parameter.POSITIONAL_ONLY and parameter.default is parameter.empty:
            raise self.error("bad-resource", f"{subject} cannot be given by name", "Remove the `/`.")
        if need := need_of(hint, parameter.annotation, self.function, parameter.name):
            self.needs[parameter.name] = need
        elif Context in hints.alternatives(hint.type):
            if self.scope == "pack":
                message = f"{subject} takes the Context of one attempt, and the resource outlives that"
                raise self.error("bad-resource", message, 'Give it `scope="step"`, or remove the parameter.')
            self.context_names.append(parameter.name)
        elif parameter.default is parameter.empty:
            cause = f" ({hint.unresolved})" if hint.unresolved else ""
            remedy = "Annotate it with the pack's Config class or as `Annotated[Type, resource]`, or give it a default."
            raise self.error("bad-resource", f"nothing fills {subject}{cause}", remedy)

    def _evaluate(self, parameter: inspect.Parameter) -> Hint:
        if parameter.annotation is parameter.empty:
            return Hint(Any)
        try:
            return Hint(signatures.scope_of(self.function, parameter.name).evaluate(parameter.annotation))
        except UnresolvedError as error:
            return Hint(Any, unresolved=str(error))


def read_openers(needs: Mapping[str, Need]) -> dict[Any, Opener]:
    """Return all the resources behind these needs by their functions, each after those that it needs itself.

    Raises:
        LoadError: They form a ring, or one would outlive another that it needs.
    """
    done: dict[Any, Opener] = {}
    path: dict[Any, Opener] = {}

    def visit(need: Need) -> None:
        if need.source in path:
            ring = list(path.values())[list(path).index(need.source) :]
            names = " -> ".join(opener.name for opener in (*ring, ring[0]))
            hint = "Neither can open first. Move what they share into a resource of its own."
            raise ring[-1].error("resource-ring", f"resources need each other in a ring: {names}", hint)
        if need.source in done:
            return
        opener = path[need.source] = Opener(need)
        for inner in opener.needs.values():
            if inner.scope:
                visit(inner)
            if (opener.scope, inner.scope) == ("pack", "step"):
                other = done[inner.source].name
                message = f'the resource "{opener.name}" lives as long as its pack, and needs "{other}", which lives'
                hint = f'Give "{opener.name}" `scope="step"` too, or take that scope from "{other}".'
                raise opener.error("resource-scope", f"{message} for one attempt", hint)
        done[need.source] = path.pop(need.source)

    for need in needs.values():
        if need.scope:
            visit(need)
    return done
