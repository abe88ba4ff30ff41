"""What is known of a skill's function, as JSON data.

The function may live in a worker process, so the definition check reads this description and never the function.
"""

from typing import Any, Literal, NotRequired, TypedDict

Json = dict[str, Any]

# How a result fills the outputs: by its fields, as the only one, not at all, or as the value turns out to be.
Shape = Literal["fields", "value", "nothing", "open"]


class DefaultsDescription(TypedDict):
    """The defaults of a parameter, and those of the fields within its type, as far as the cache must know them.

    Attributes:
        own: A hash of its own default.
        of_fields: A hash of the fields' defaults, or None if its type has no fields.
        varies: Whether a factory makes its default, and may make another next time.
        varying_fields: The names of the fields for which that holds.
    """

    own: str
    of_fields: str | None
    varies: bool
    varying_fields: list[str]


class ParameterDescription(TypedDict):
    """A parameter that an input fills.

    Attributes:
        schema: The JSON Schema of the values that it accepts, or None if no JSON value can be one.
        unresolved: Why its annotation cannot be evaluated, or None if it can.
        is_lenient: Whether a possible mismatch of types is only a warning. See `Hint`.
        aliases: Other names that its input may have.
        is_positional_only: Whether it stands before a `/`.
        defaults: What the cache must know of its defaults.
        default: Its default, as a text for messages. Absent if it has none.
        json_default: Its default as an input. Absent if JSON cannot hold it, or if a validator would change it.
        is_same_default: Whether skill.yaml states an equal default.
        unmarked_resource: A function in its annotation that seems meant as a resource, and lacks the decorator.
    """

    schema: Json | None
    unresolved: str | None
    is_lenient: bool
    aliases: list[str]
    is_positional_only: bool
    defaults: DefaultsDescription
    default: NotRequired[str]
    json_default: NotRequired[Any]
    is_same_default: NotRequired[bool]
    unmarked_resource: NotRequired[str]


class ResultDescription(TypedDict):
    """What a function returns. `unresolved` and `is_lenient` are as for a parameter.

    If its type has no JSON form, `schema` accepts anything and `has_schema` is false. With pydantic 1 no schema
    names its fields, so `untyped_fields` does, each with whether it is required.
    """

    shape: Shape
    schema: Json
    has_schema: bool
    untyped_fields: dict[str, bool] | None
    unresolved: str | None
    is_lenient: bool


class ConfigProblem(TypedDict):
    """A config value that is wrong or missing. `path` leads to it from the pack's section."""

    path: list[str | int]
    message: str
    is_missing: bool


class NeedsDescription(TypedDict):
    """What a function needs besides its inputs, and how the project's config fits that.

    Attributes:
        parameters: The names of the parameters that get config or a resource.
        config: The keys that its config classes take, or None if it reaches no such class.
        resources: The names of the resources that it needs, at any depth.
        lent: Those that are lent, and that it would be given.
        problems: What is wrong with the config.
        secrets: The secret values of the config.
        settings: The other values.
    """

    parameters: list[str]
    config: list[str] | None
    resources: list[str]
    lent: list[str]
    problems: list[ConfigProblem]
    secrets: list[str]
    settings: list[Any]


class FunctionDescription(TypedDict):
    """A skill's function.

    Attributes:
        file: Where it is written, if it has code of its own.
        line: Its first line there.
        doc: Its docstring.
        parameters: The parameters that inputs fill, by name.
        var_keyword: Its `**kwargs`, which takes any other input.
        may_inject: Whether a decorator may supply arguments that are not inputs.
        result: What it returns.
        needs: From a worker, what it needs besides its inputs. Absent if that is nothing.
    """

    file: str | None
    line: int | None
    doc: str
    parameters: dict[str, ParameterDescription]
    var_keyword: ParameterDescription | None
    may_inject: bool
    result: ResultDescription
    needs: NotRequired[NeedsDescription]
