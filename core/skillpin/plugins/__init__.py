"""Loads plugins and calls their hooks, which `skillpin.hooks` lists."""

from skillpin.plugins.manager import Plugins

__all__ = ["Plugins"]
