"""Environments of their own for isolated packs, made by uv."""

from __future__ import annotations

import skillpin


@skillpin.hookimpl
def skillpin_environment(host: skillpin.EnvironmentHost) -> skillpin.Environments:
    """Make environments with uv."""
    from skillpin_plugins.isolate.environments import UvEnvironments

    return UvEnvironments(host)
