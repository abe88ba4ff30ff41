"""The warning of a state folder on a network file system. The table of mounts is made up."""

import asyncio
from contextlib import suppress

import pytest

import skillpin
from skillpin_plugins.sdk import local_disk
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.worker_tasks import run_own_tasks, run_worker_tasks


@pytest.mark.parametrize("run_tasks", [run_own_tasks, run_worker_tasks])
@pytest.mark.parametrize(("home", "is_warned"), [("a share/state", True), ("a share/disk/state", False), ("a", False)])
def test_a_start_warns_of_a_network_file_system(project, monkeypatch, caplog, run_tasks, home, is_warned):
    share = f"{project.root}/a\\040share"
    mounts = f"/dev/a / ext4 rw 0 0\nnas:/x {share} nfs4 rw 0 0\n/dev/b {share}/disk xfs rw 0 0\n"
    monkeypatch.setattr(local_disk, "_MOUNTS", project.write("mounts", mounts))
    monkeypatch.setenv("SKILLPIN_HOME", home)
    with skillpin.Project(project.root) as opened, suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(run_tasks(opened, Drain()), 0.01))
    assert ("is on a network file system (nfs4)" in caplog.text) == is_warned
