"""The type of what `Project.tools` returns. A plugin makes them."""

from typing import Any, Protocol


class Tool(Protocol):
    """A skill or a flow as an async function, with a real signature and docstring. Each call is a run.

    A call returns the outputs. If there are none, it returns a text that tells an agent why, and names the run.

    Attributes:
        name: Its name, as `skillpin serve` has it, such as `logs__report`.
        description: What it does, and when to use it.
        schema: The JSON Schema of its arguments, with no `$ref`.
    """

    __name__: str
    name: str
    description: str
    schema: dict[str, Any]

    async def __call__(self, **arguments: Any) -> dict[str, Any] | str:
        """Run it."""
