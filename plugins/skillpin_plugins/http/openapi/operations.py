"""Lists the operations of a description."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from skillpin_plugins.http.openapi.description import Description, UnsupportedError, words
from skillpin_plugins.sdk.remote.names import short_hash, slug
from skillpin_plugins.sdk.remote.settings import Json

_METHODS = ("GET", "PUT", "POST", "DELETE", "OPTIONS", "HEAD", "PATCH", "TRACE")


@dataclass
class Operation:
    """One method on one path. As text it reads `GET /pets`.

    Attributes:
        node: What the description says of it.
        path_item: What it says of all operations on the path.
        servers: The URLs at which it is offered.
        name: The name of its skill.
        problem: Why it cannot even be read, if so. The method is then empty if the whole path cannot.
    """

    method: str
    path: str
    node: Json
    path_item: Json
    servers: list[str]
    name: str = ""
    problem: str = ""

    def __str__(self) -> str:
        return f"{self.method} {self.path}".strip()

    @property
    def tags(self) -> list[str]:
        """Its tags."""
        tags = self.node.get("tags") or []
        return [str(tag) for tag in (tags if isinstance(tags, list) else [tags])]


def operations_of(description: Description) -> list[Operation]:
    """Return all operations, each with a name of its own. So a name does not depend on which of them are imported."""
    operations = [
        operation
        for path, path_item in description.section("paths").items()
        if not path.startswith("x-")
        for operation in _on_path(description, path, path_item)
    ]
    for operation in operations:
        operation.name = slug(words(operation.node.get("operationId")) or str(operation))
    uses = Counter(operation.name for operation in operations)
    for operation in operations:
        if uses[operation.name] > 1:
            operation.name += f"_{short_hash(str(operation))}"
    return operations


def servers_of(*owners: Json) -> list[str]:
    """Return the servers of the first owner that has any, with the defaults of their variables."""
    for owner in owners:
        servers = owner.get("servers")
        if servers and isinstance(servers, list):
            return [_url_of(server) for server in servers]
    return [""]


def _on_path(description: Description, path: str, node: Any) -> Iterator[Operation]:
    try:
        path_item = description.resolve(node, "what it says of the path")
    except UnsupportedError as error:
        yield Operation("", path, {}, {}, servers_of(description.data), problem=str(error))
        return
    for key, stated in path_item.items():
        if key.upper() not in _METHODS:
            continue
        try:
            operation, problem = description.resolve(stated, "what it says of the operation"), ""
        except UnsupportedError as error:
            operation, problem = {}, str(error)
        servers = servers_of(operation, path_item, description.data)
        yield Operation(key.upper(), path, operation, path_item, servers, problem=problem)


def _url_of(server: Any) -> str:
    if not isinstance(server, dict):
        return words(server).rstrip("/")
    variables = server.get("variables")

    def default_of(found: re.Match[str]) -> str:
        variable = variables.get(found[1]) if isinstance(variables, dict) else None
        return str(variable.get("default", found[0])) if isinstance(variable, dict) else found[0]

    url = re.sub(r"\{([^{}]*)\}", default_of, words(server.get("url")))
    return words(re.sub(r"(?<=//)[^/]*@", "", url)).rstrip("/")  # Without a password, which is never shown.
