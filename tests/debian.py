"""Programs for the tests, from the PATH or else from Debian."""

import shutil
import subprocess


def programs(package, folder, *names):
    """The path of each. The package is only unpacked into `folder`, since installing it would start a service."""
    if all(found := [shutil.which(name) for name in names]):
        return found
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
    for command in ([*apt, "update"], [*apt, "download", package]):
        subprocess.run(command, cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "-x", *folder.glob("*.deb"), folder], check=True)
    return [next(folder.glob(f"usr/*bin/{name}")) for name in names]
