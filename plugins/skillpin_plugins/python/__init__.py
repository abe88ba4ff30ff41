"""The kind `python: file.py:function`."""

from __future__ import annotations

import skillpin


@skillpin.hookimpl
def skillpin_kinds() -> list[skillpin.Kind]:
    """Add the kind `python`."""
    from skillpin_plugins.python.kind import PythonKind

    return [PythonKind()]
