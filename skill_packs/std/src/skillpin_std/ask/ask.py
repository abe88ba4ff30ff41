"""Asks a person."""

from typing import Any

from skillpin import Context


async def ask(
    context: Context, question: str, schema: dict[str, Any] | str = "string", expires: str | float | None = None
) -> dict[str, Any]:
    """Return a person's answer to the question. The run pauses until there is one."""
    return {"answer": await context.ask(question, schema, expires=expires)}
