"""Warns of a state folder on a network file system, where neither the journal nor the locks of processes are safe."""

import logging
import os
import re
from pathlib import Path

import skillpin

_MOUNTS = Path("/proc/self/mounts")  # Only Linux has it.
_NETWORK_TYPES = re.compile(r"nfs4?|cifs|smb3|ceph|lustre|afs|fuse\.(sshfs|glusterfs|gcsfuse|s3fs|rclone|ceph-fuse)")
_LOG = logging.getLogger("skillpin.upkeep")


def warn_unless_local(project: skillpin.Project) -> None:
    """Log a warning if the state folder of a command's project is known not to be on a local disk."""
    folder = Path(os.environ.get("SKILLPIN_HOME") or project.root / ".skillpin").resolve()
    file_system = _file_system_of(folder)
    if _NETWORK_TYPES.fullmatch(file_system):
        _LOG.warning(
            "%s is on a network file system (%s), where the journal can be damaged and a run can be resumed twice. "
            "Set SKILLPIN_HOME to a folder on a local disk.",
            folder,
            file_system,
        )


def _file_system_of(folder: Path) -> str:
    """Return the type of the file system that a folder is on or would be on, or "" if the system does not say."""
    try:
        lines = _MOUNTS.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return ""
    types = {}  # A later mount hides an earlier one at the same place.
    for line in lines:
        _, escaped, file_system, *_ = line.split(" ")
        place = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped)
        types[Path(place)] = file_system
    return next((types[place] for place in (folder, *folder.parents) if place in types), "")
