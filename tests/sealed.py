"""Runs the command as in a container with a read-only root and no network, in namespaces of its own."""

import subprocess

from kit import ENVIRONMENT, finish

# The mounts are changed in the new namespace alone. The last lines prove that they hold, even for root.
SEAL = """
set -e
mount --bind "$SKILLPIN_HOME" "$SKILLPIN_HOME"
for folder in / /tmp "$PWD" "$SKILLPIN_STORE"; do
  mount -o remount,bind,ro "$(findmnt --noheadings --output TARGET --target "$folder" | tail -1)"
done
for folder in /tmp "$PWD" "$SKILLPIN_STORE"; do
  if [ -w "$folder" ]; then echo "$folder is writable" >&2; exit 99; fi
done
exec "$@"
"""


def sealed(project, *arguments, home, store, stdin=None):
    """The outcome of a command that can write only to `home`."""
    home.mkdir(exist_ok=True)
    command = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-c", SEAL, "sh"]
    command += [project.python, "-P", "-m", "skillpin", *arguments]
    variables = {**ENVIRONMENT, "SKILLPIN_HOME": str(home), "SKILLPIN_STORE": str(store)}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    outcome = finish(subprocess.Popen(command, cwd=project.root, env=variables, text=True, **pipes), stdin)
    assert not outcome.err.startswith(("unshare:", "mount:")), f"This test needs user namespaces. {outcome.err}"
    return outcome
