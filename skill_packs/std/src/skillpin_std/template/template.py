"""Fills a Jinja2 template. The template may come from an input, so it runs in the sandbox."""

from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from skillpin import SkillError

_LARGEST = 10_000_000


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja2's sandbox, with bounds on the operators that could make a huge value."""

    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look up a field first, so that one called `items` is that field and not the method."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        """Apply `*` or `**`, unless the result would be huge."""
        for value, times in ((left, right), (right, left)):
            if isinstance(times, int) and isinstance(value, str | list | tuple) and len(value) * times > _LARGEST:
                raise TemplateError("the repetition would be too long")
        if operator == "**" and isinstance(left, int) and isinstance(right, int) and left.bit_length() * right > 10_000:
            raise TemplateError("the number would be too large")
        return super().call_binop(context, operator, left, right)


_compile = lru_cache(64)(_Sandbox(undefined=StrictUndefined, keep_trailing_newline=True).from_string)


def template(template: str, values: dict[str, Any] = {}) -> str:  # noqa: B006
    """Return the template, filled with these values."""
    try:
        return _compile(template).render(values)
    except TemplateSyntaxError as error:
        raise SkillError(f"line {error.lineno} of the template: {error.message}", "BAD_TEMPLATE", retry=False) from None
    except (TemplateError, ArithmeticError, TypeError, ValueError) as error:
        message = f"the template cannot be filled: {error}. Its values are: {', '.join(values) or 'none'}."
        raise SkillError(message, "BAD_TEMPLATE", retry=False) from None
