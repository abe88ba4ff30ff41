"""The types of pack.yaml, for Python."""

from typing import TypedDict


class Week(TypedDict):
    name: str
    start: str
    end: str


class Commit(TypedDict):
    hash: str
    author: str
    subject: str


class Change(TypedDict):
    id: int
    subject: str


class Highlight(TypedDict):
    text: str
    changes: list[int]


class Task(TypedDict):
    number: int
    title: str


class Tasks(TypedDict):
    opened: list[Task]
    done: list[Task]
    dropped: list[Task]
