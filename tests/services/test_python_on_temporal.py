"""A Python flow on a real Temporal server."""

import pytest

from flowkit import add_shop, pause_and_finish_without_its_files
from temporal_kit import OnTemporal

pytestmark = pytest.mark.services


def test_it_pauses_and_ends_on_the_files_that_it_began_with(project, temporal):
    project = OnTemporal(project.root, temporal)
    add_shop(project)
    with project.worker():
        pause_and_finish_without_its_files(project)
