"""The base class of a pack's config.

Isolated workers import this module too, so it may need nothing but pydantic, in version 1 or 2.
"""

from typing import Any

import pydantic

_OPTIONS: dict[str, Any] = {"extra": "forbid", "frozen": True}  # Both versions take these as keywords of a class.


class Config(pydantic.BaseModel, **_OPTIONS):
    """A pydantic model of the values that a pack needs from the project that uses it.

    A skill or a resource gets them through a parameter that is annotated with the pack's subclass. They come from
    `config:` in skillpin.yaml, or from `Project(config=...)`. A `SecretStr` is masked, and a relative `Path` counts
    from the project's root.
    """
