"""Says who gave an answer or a verdict, when the caller names nobody."""

import getpass


def current_user() -> str:
    """Return the login name of this process's user, or "unknown"."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
