"""`Project.tools`: skills and flows as functions, for an agent that runs in the same process."""

from __future__ import annotations

from collections.abc import Sequence

import skillpin


@skillpin.hookimpl
def skillpin_tools(project: skillpin.Project, patterns: Sequence[str]) -> list[skillpin.Tool]:
    """Return a function for each skill and flow that the patterns pick."""
    from skillpin_plugins.agents.functions import make_tools

    return make_tools(project, patterns)
