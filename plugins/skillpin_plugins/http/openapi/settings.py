"""Says what skillpin.yaml needs for a description's service: its address, and where its credentials go."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from skillpin_plugins.http.openapi.description import Description, UnsupportedError, words
from skillpin_plugins.http.openapi.operations import Operation
from skillpin_plugins.http.spec import TOKEN
from skillpin_plugins.sdk.remote.settings import Json

_URL_PUNCTUATION = ":/?&=@%+,;~[]"  # No brace and no dollar, so that no text of the description is an expression.


class Credential(NamedTuple):
    """What a security scheme sends. `prefix` stands before the secret, and `note` tells people what that is."""

    scheme: str
    place: str
    name: str
    prefix: str = ""
    note: str = ""


def credentials_of(description: Description, operation: Operation) -> list[list[Credential]]:
    """Return the ways to be let in to an operation. Each may need several credentials."""
    requirements = operation.node.get("security", description.data.get("security"))
    requirements = requirements if isinstance(requirements, list) else []
    ways = [list(_credentials(description, each)) for each in requirements if isinstance(each, dict)]
    return [way for way in ways if way]


def settings_text(description: Description, operations: Sequence[Operation], service: str, url: str) -> str:
    """Return the lines for skillpin.yaml, with the way to be let in that serves the most operations."""
    ways = Counter(tuple(way) for operation in operations for way in credentials_of(description, operation))
    chosen = ways.most_common(1)[0][0] if ways else ()
    others = dict.fromkeys(each for way in ways for each in way if each not in chosen)

    def secret(credential: Credential) -> str:
        variable = re.sub("[^A-Z0-9]+", "_", f"{service} {credential.scheme}".upper()).strip("_")
        return f"${{{{ env.{variable if variable[:1].isalpha() else f'KEY_{variable}'} }}}}"

    def header(credential: Credential) -> str:
        name = "Cookie" if credential.place == "cookie" else credential.name
        line = f'{json.dumps(name)}: "{credential.prefix}{secret(credential)}"'
        return f"{line}  # {credential.note}" if credential.note else line

    address = quote(url, safe=_URL_PUNCTUATION)
    if not re.match("(?i)https?://", address):
        address = f"https:{address}" if address.startswith("//") else f"https://HOST/{address.lstrip('./')}".rstrip("/")
    for each in (each for each in chosen if each.place == "query"):
        address += f"{'&' if '?' in address else '?'}{quote(each.name, safe='')}={secret(each)}"
    lines = ["http:", f"  {json.dumps(service) if service[0].isdigit() else service}:", f'    url: "{address}"']

    cookies = [each for each in chosen if each.place == "cookie"]
    headers = [header(each) for each in chosen if each.place == "header"]
    headers += [f'"Cookie": "{"; ".join(each.prefix + secret(each) for each in cookies)}"'] if cookies else []
    if headers:
        lines += ["    headers:", *(f"      {line}" for line in headers)]
    for each in others:
        where = f"{quote(each.name, safe='')}=... in the url" if each.place == "query" else f"the header {header(each)}"
        lines.append(f"    # It also takes {where}")
    return "\n".join(lines)


def _credentials(description: Description, requirement: Json) -> Iterator[Credential]:
    for name in requirement:
        with suppress(UnsupportedError):
            node = description.section("components", "securitySchemes").get(name)
            if credential := _credential(name, description.resolve(node, "a security scheme")):
                yield credential


def _credential(name: str, scheme: Json) -> Credential | None:
    """Return what a scheme sends, or None if a setting cannot say it, as for a client's certificate."""
    sort = scheme.get("type")
    if sort in ("oauth2", "openIdConnect"):
        return Credential(name, "header", "Authorization", "Bearer ", "An access token, which you get and renew")
    method = words(scheme.get("scheme")).capitalize()
    if sort == "http" and re.fullmatch(TOKEN, method):
        note = "USER:PASSWORD in Base64" if method == "Basic" else ""
        return Credential(name, "header", "Authorization", f"{method} ", note)
    place, key = scheme.get("in"), words(scheme.get("name"))
    if sort == "apiKey" and (place == "query" or (place in ("header", "cookie") and re.fullmatch(TOKEN, key))):
        return Credential(name, place, key, f"{key}=" if place == "cookie" else "")
    return None
