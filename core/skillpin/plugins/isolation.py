"""Wraps a hook's implementations, so that one which fails does not stop the others."""

from collections.abc import Callable, Generator, Iterator
from typing import Any

OnError = Callable[[BaseException], None]
_FAILURES = (Exception, SystemExit)


def isolate(function: Callable[..., Any], on_answer: Callable[[Any], None], on_error: OnError) -> Callable[..., Any]:
    """Return a plain implementation that reports its failure and then gives no answer."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            answer = function(*args, **kwargs)
            if isinstance(answer, Iterator):  # A generator would fail later, outside this guard.
                answer = list(answer)
        except _FAILURES as error:
            on_error(error)
            return None
        on_answer(answer)
        return answer

    return call


def isolate_wrapper(function: Callable[..., Any], on_error: OnError, *, must_return: bool) -> Callable[..., Any]:
    """Return a hook wrapper that reports its failure and then passes the other plugins' answers on unchanged.

    With `must_return`, a wrapper that forgets to return the answers has failed too.
    """

    def wrap(*args: Any, **kwargs: Any) -> Generator[None, Any, Any]:
        try:
            wrapper = function(*args, **kwargs)
            next(wrapper)
        except _FAILURES as error:
            on_error(TypeError("a wrapper must yield") if isinstance(error, StopIteration) else error)
            return (yield)

        answers = yield
        try:
            wrapper.send(answers)
        except StopIteration as stop:
            if stop.value is not None or not must_return:
                return stop.value
            if answers:
                on_error(TypeError("a wrapper must return the answers, as in `return (yield)`"))
        except _FAILURES as error:
            on_error(error)
        else:
            on_error(TypeError("a wrapper must yield only once"))
        return answers

    return wrap
