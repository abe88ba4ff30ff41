"""Decides what a remote caller may do. Every route, protocol and link to a file asks here.

The guard finds out who has sent a request, and all that is done for that request sees them as `current_user()`.
"""

import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from starlette.types import Scope

import skillpin
from skillpin.state import Question
from skillpin_plugins.server.exposed import ExposedTool

Role = Literal["caller", "viewer", "reviewer", "admin"]

PROTOCOLS = ("mcp", "a2a")
SCOPE_KEY = "skillpin.user"  # Under which the guard puts the `User` in a request's scope.
_INCLUDED_ROLES: dict[Role, tuple[Role, ...]] = {
    "caller": ("caller",),
    "viewer": ("viewer",),
    "reviewer": ("viewer", "reviewer"),
    "admin": ("caller", "viewer", "reviewer", "admin"),
}
ROLES = tuple(_INCLUDED_ROLES)


@dataclass(frozen=True)
class User:
    """A person or a program that has sent a request.

    Attributes:
        name: The name that `access` has verified, or None.
        roles: The roles that they were given.
        expose: The patterns of the tools that they may start. None stands for all that the server exposes.
    """

    name: str | None
    roles: tuple[Role, ...]
    expose: tuple[str, ...] | None = None

    def has(self, role: Role) -> bool:
        """Return whether they have this role, or one that includes it."""
        return any(role in _INCLUDED_ROLES[own] for own in self.roles)

    @property
    def sees(self) -> tuple[str, ...] | None:
        """The patterns of the tools that they are shown, and whose runs they may follow. A viewer sees all."""
        return None if self.has("viewer") else self.expose

    def has_started(self, run: skillpin.Run) -> bool:
        """Return whether a run is their own."""
        return self.has("caller") and self.name == (run.caller or {}).get("user")


# Whoever is on stdio or is let in by a server without `access`, and the server itself outside any request.
OWNER = User(None, ("admin",))
STRANGER = User(None, ())  # Somebody who has yet to sign in.

_current_user: ContextVar[User] = ContextVar("user", default=OWNER)


def current_user() -> User:
    """Return for whom this task or thread works."""
    return _current_user.get()


def user_of(scope: Scope) -> User:
    """Return who has sent an HTTP request."""
    user: User = scope.get(SCOPE_KEY, STRANGER)
    return user


@contextmanager
def acting_for(user: User) -> Iterator[None]:
    """Make somebody the current user of this block, and of the tasks that it starts."""
    token = _current_user.set(user)
    try:
        yield
    finally:
        _current_user.reset(token)


def secret_run_id() -> str:
    """Return an id that nobody can guess. It sorts by time, as other ids do."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(16)}"


def may_follow(run: skillpin.Run, tools: Mapping[str, ExposedTool], via: str | None = None) -> bool:
    """Return whether the user, who gives a run's id, may read it over a protocol and fetch the files of its result.

    Without `access`, callers cannot be told apart, and the id is their only proof. The tool's name is therefore stored,
    as `caller.skill`, only with a run whose id is a secret. That tool must be among the user's `tools`, and the run
    must have come by the protocol `via` or, with None, by any.
    """
    user = current_user()
    caller = run.caller or {}
    is_followable = caller.get("via") in ((via,) if via else PROTOCOLS) and caller.get("skill") in tools
    return is_followable and (user.has("viewer") or user.has_started(run))


def may_answer(run: skillpin.Run, question: Question, *, caller_approves: bool) -> bool:
    """Return whether the user's role lets them answer a question. The core itself sees to `approver`."""
    user = current_user()
    if user.name and user.has("reviewer"):
        return True
    return may_control(run) and (caller_approves or not is_approval(question))


def may_control(run: skillpin.Run) -> bool:
    """Return whether the user may cancel a run, and have it go on after it was cut off."""
    user = current_user()
    return user.has("admin") or user.has_started(run)


def is_barred(run: skillpin.Run, question: Question) -> bool:
    """Return whether `approver: other` would refuse the user's yes, so that there is no use in asking them."""
    if "approver" not in question:
        return False
    name = current_user().name
    starter = (run.caller or {}).get("user")
    return not name or not starter or name.casefold() == str(starter).casefold()


def is_approval(question: Question) -> bool:
    """Return whether a question asks for an approval. Only those have the `inputs` that a yes holds for."""
    return "inputs" in question


def describe_refusal(what: str, *roles: Role) -> str:
    """Return the sentence that tells the user why they may not do something."""
    user = current_user()
    own = f"the role {' and '.join(user.roles)}" if user.roles else "no role"
    return f"{user.name or 'You'} may not {what}: that takes the role {' or '.join(roles)}, and they have {own}."
