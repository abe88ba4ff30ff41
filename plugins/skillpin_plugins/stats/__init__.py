"""Figures on flows and skill versions, from the journal, and the section `alerts`. Start at `report.report`."""

from typing import Any

import skillpin


@skillpin.hookimpl
def skillpin_sections() -> dict[str, dict[str, Any]]:
    from skillpin_plugins.stats.alerts import SECTION

    return {"alerts": SECTION}
