"""The kind `prompt: prompt.md`."""

import skillpin


@skillpin.hookimpl
def skillpin_kinds() -> list[skillpin.Kind]:
    from skillpin_plugins.prompt.kind import PromptKind

    return [PromptKind()]
