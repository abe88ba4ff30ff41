"""What plugins add to every flow and skill, whatever its kind: keys in their files, and middleware."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from skillpin.faults import Fault
from skillpin.yaml import file_schemas
from skillpin.yaml.validation import FileSchema

if TYPE_CHECKING:
    from skillpin.packs.kinds import Attempt
    from skillpin.packs.pack import Skill

Place = Literal["flow", "step", "skill", "pack"]


@dataclass(frozen=True)
class Key:
    """A key that a plugin adds to flows, steps, skills or packs.

    Read its value with `Flow.option`, `Attempt.option` (for a step), `Skill.option` or `Pack.option`.

    Attributes:
        place: Where the key may stand.
        name: The key itself.
        schema: The JSON Schema of its value, with no `$ref`. Its `description` is the hint for a wrong value.
    """

    place: Place
    name: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class SkillCall:
    """One attempt of a skill, as middleware sees it.

    Attributes:
        skill: The skill that is called.
        inputs: Its valid inputs, with their defaults. Inputs that middleware changes are validated again.
        attempt: What the skill is given as its context.
    """

    skill: Skill
    inputs: dict[str, Any]
    attempt: Attempt


CallNext = Callable[[SkillCall], Awaitable[Any]]
"""What middleware awaits to run the next middleware, or the skill. It gives the outputs."""
Middleware = Callable[[SkillCall, CallNext], Awaitable[Any]]
"""An async function around each attempt of a skill. It returns the outputs."""


@dataclass(frozen=True)
class Skippable:
    """Middleware that a cached result may go without."""

    middleware: Middleware

    def __call__(self, call: SkillCall, call_next: CallNext) -> Awaitable[Any]:
        return self.middleware(call, call_next)


def skippable(middleware: Middleware) -> Middleware:
    """Mark middleware that need not see a step whose result is cached, such as one that times calls.

    A skill with any other middleware goes without the cache, since that may refuse, change or audit its calls.
    """
    return Skippable(middleware)


@dataclass(frozen=True)
class Extensions:
    """The keys and the middleware of a project's plugins.

    Attributes:
        keys: The keys that plugins add. None accepts any key, for files that were checked before and are read again
            where no plugin is loaded, as in an engine.
        middleware_for: Gives a skill's middleware, the outermost first. It adds failures to the list of faults.
    """

    keys: Sequence[Key] | None
    middleware_for: Callable[[Skill, list[Fault]], Sequence[Middleware]]

    @cached_property
    def flow_schema(self) -> FileSchema:
        """The schema of a flow file."""
        step = self.extend("step", file_schemas.STEP)
        return FileSchema(self.extend("flow", file_schemas.flow(step)))

    def extend(self, place: Place, schema: dict[str, Any]) -> dict[str, Any]:
        """Return a mapping's schema with the keys that plugins add in that place."""
        if self.keys is None:
            return {**schema, "additionalProperties": True}
        added = {key.name: key.schema for key in self.keys if key.place == place}
        return {**schema, "properties": {**schema["properties"], **added}}


ALREADY_CHECKED = Extensions(keys=None, middleware_for=lambda skill, faults: ())
