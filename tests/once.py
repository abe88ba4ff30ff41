"""Costly set-up that all the processes of one pytest run share."""

import fcntl
import os
import shutil


def once(tmp_path_factory, name, fill):
    """The run's folder of that name. The first process to ask calls `fill(folder)`, and the others wait for it."""
    base = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base = base.parent
    folder, ready = base / f"shared-{name}", base / f"shared-{name}.ready"
    with (base / f"shared-{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ready.exists():
            shutil.rmtree(folder, ignore_errors=True)  # What a failed attempt left.
            folder.mkdir()
            fill(folder)
            ready.touch()
    return folder


def model_cache(tmp_path_factory):
    """The run's HF_HOME, so that a model is downloaded once."""
    return once(tmp_path_factory, "models", lambda folder: None)
