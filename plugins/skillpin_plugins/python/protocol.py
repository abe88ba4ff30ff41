"""The messages between a worker and its pool. Each is JSON, and is sent behind its length.

The pool sends a `Setup` first, and then one `Describe` or `Call` at a time. Until the worker has answered that, it may
send logs, spans and uses of the `Context`.
"""

import json
import struct
from collections.abc import Mapping
from typing import IO, Any, Literal, NotRequired, TypedDict

from skillpin_plugins.python.description import FunctionDescription, Shape
from skillpin_plugins.python.files import Handles
from skillpin_plugins.sdk.tracing import SpanData

Json = dict[str, Any]

HEADER = struct.Struct("!Q")  # The length of the message that follows.


class ErrorData(TypedDict):
    """The arguments of a `SkillError`."""

    message: str
    code: str
    data: NotRequired[Any]
    retry: NotRequired[Any]
    wait: NotRequired[Any]


class ProvidedData(TypedDict):
    """The name and the config of a pack, the project's root, and the names of the resources that are lent to it."""

    pack: str
    config: Json
    root: str
    lent: list[str]


class Setup(TypedDict):
    """Tells a new worker which snapshot it serves.

    Attributes:
        location: The fields of the snapshot's `Location`.
        scratch: A folder for temporary files.
        sys_path: The pool's `sys.path`, or None if the worker has an environment of its own.
        is_compiled: Whether the pack has extension modules, and so must be imported as it is installed.
        provided: What the project provides to the pack.
    """

    type: Literal["setup"]
    location: Json
    scratch: str
    sys_path: list[str] | None
    is_compiled: bool
    provided: ProvidedData


class Describe(TypedDict):
    """Asks for the description of the function `name` in `file`. `defaults` are those of skill.yaml."""

    type: Literal["describe"]
    file: str
    name: str
    errors: dict[str, str]
    defaults: Json


class ContextData(TypedDict):
    """The attributes of a `Context`."""

    pin: str
    attempt: int
    idempotency_key: str
    feedback: str | None


class Call(TypedDict):
    """Asks for one attempt of the function `name` in `file`.

    Attributes:
        errors: The codes that its decorator gives to exceptions.
        shape: How its result fills the outputs.
        outputs: The names of the skill's outputs.
        file_outputs: Those that are files, or hold any.
        files: The files among the `inputs`.
        trace: The carrier of the attempt's span. It is empty if tracing is off.
        folder: The current folder to run in.
    """

    type: Literal["call"]
    file: str
    name: str
    errors: dict[str, str]
    shape: Shape
    outputs: list[str]
    file_outputs: list[str]
    inputs: Json
    files: Handles
    context: ContextData
    trace: dict[str, str]
    folder: str


class Close(TypedDict):
    """Asks the worker to close its resources before it is stopped. It answers with the same message."""

    type: Literal["close"]


class ContextReply(TypedDict):
    """Answers the `ContextRequest` with this number. With neither a value nor an error, the run is pausing."""

    type: Literal["context-reply"]
    number: int
    value: NotRequired[Any]
    files: NotRequired[Handles]  # Those in the value.
    error: NotRequired[ErrorData]


class Log(TypedDict):
    """A log record of the worker, with its message already formatted."""

    type: Literal["log"]
    logger: str
    level: int
    path: str
    line: int
    message: str


class Span(TypedDict):
    """A span that has ended in the worker."""

    type: Literal["span"]
    span: SpanData


class ContextNotice(TypedDict):
    """A call of a `Context` method whose result the worker does not need."""

    type: Literal["context-notice"]
    method: Literal["progress", "secret"]
    arguments: list[Any]


ContextMethod = Literal["call", "ask", "sleep", "_use", "begin-step", "end-step"]


class ContextRequest(TypedDict):
    """A call of a `Context` method that waits for a `ContextReply`."""

    type: Literal["context-request"]
    number: int
    method: ContextMethod
    arguments: list[Any]
    files: list[Json]  # The handles of those in the arguments.


class Described(TypedDict):
    """Answers a `Describe`."""

    type: Literal["described"]
    function: FunctionDescription


class LoadFailed(TypedDict):
    """Answers a `Describe` or a `Call` whose function cannot be loaded, with the fields of a `LoadFailure`."""

    type: Literal["load-failed"]
    failure: Json


class CallEnded(TypedDict):
    """Answers a `Call`, with either a result or an error.

    Attributes:
        has_foreign: Whether the result has markers for values that JSON cannot hold.
        files: The handles of the files in the result.
        outside_imports: See `Generation.outside_imports`.
    """

    type: Literal["call-ended"]
    result: NotRequired[Any]
    has_foreign: NotRequired[bool]
    files: NotRequired[list[Json]]
    error: NotRequired[ErrorData]
    outside_imports: NotRequired[list[str]]


ToWorker = Setup | Describe | Call | Close | ContextReply
ToPool = Log | Span | ContextNotice | ContextRequest | Described | LoadFailed | CallEnded | Close


def encode(message: Mapping[str, Any]) -> bytes:
    """Return the bytes that stand for a message."""
    body = json.dumps(message).encode()
    return HEADER.pack(len(body)) + body


def receive(stream: IO[bytes]) -> Any:
    """Read the next message. Raises `EOFError` once the other end has gone."""
    try:
        (size,) = HEADER.unpack(stream.read(HEADER.size))
        return json.loads(stream.read(size))
    except (struct.error, ValueError):
        raise EOFError from None
