"""Helpers that plugins share.

The names in `__all__` are public: with them, the command of any plugin behaves like the built-in ones. The modules of
this package are for the built-in plugins, and may change in any release.

Each name is imported on first use, because every start of skillpin imports this package.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillpin_plugins.sdk.draining import Drain
    from skillpin_plugins.sdk.terminal import JsonOption, Terminal, get_terminal, table

__all__ = ["Drain", "JsonOption", "Terminal", "get_terminal", "table"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "draining" if name == "Drain" else "terminal"
        return getattr(import_module(f"{__name__}.{module}"), name)
