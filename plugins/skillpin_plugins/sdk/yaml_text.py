"""Writes data as YAML that skillpin reads back the same."""

import re
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    """Writes YAML as a person would."""

    def ignore_aliases(self, data: Any) -> bool:
        """Write a repeated value out again, without an anchor."""
        return True

    def represent_text(self, text: str) -> yaml.Node:
        """Write a text of several lines as a block."""
        style = None
        if re.search("[\x85\u2028\u2029]", text):  # YAML takes these for line breaks. They survive only as escapes.
            style = '"'
        elif "\n" in text:
            ends_in_empty_line = text == "\n" or text.endswith("\n\n")  # An editor would trim that.
            style = '"' if ends_in_empty_line else "|"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
# PyYAML quotes what YAML 1.1 would take for a number. This makes it quote the numbers of YAML 1.2 too.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"(0o[0-7]+|[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)$"),
    list("-+.0123456789"),
)


def dump(document: Any) -> str:
    """Return the data as YAML, with the keys in their order."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
