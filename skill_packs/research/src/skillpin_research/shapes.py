"""The types of pack.yaml, for Python."""

from typing import Any, Literal, TypedDict

Kind = Literal["figures", "risks", "opinions"]


class Part(TypedDict):
    source: str
    place: str
    text: str


class Claim(TypedDict):
    quote: str
    claim: str


class Found(TypedDict):
    kind: Kind
    source: str
    place: str
    claims: list[Claim]
    dropped: int
    done: bool


class Finding(Claim):
    id: int
    kind: Kind
    source: str


class Point(TypedDict):
    text: str
    findings: list[int]


class Listed(TypedDict):
    id: str
    name: str
    company: str
    ticker: str


class Failure(TypedDict):
    item: Any
    error: dict[str, Any]


class Verdict(TypedDict):
    ok: bool
    message: str
