"""What a project provides to its packs, which is config and lent resources, and what a skill needs of that."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skillpin.faults import Fault
from skillpin.values import dotted, is_same
from skillpin.yaml.nodes import Node

Json = dict[str, Any]


@dataclass(frozen=True)
class Needs:
    """What an implementation takes of its pack's `Provided`.

    Attributes:
        config: The names of the config values that it knows, or None if it takes no config.
        resources: The names of the resources that it needs, at any depth.
        lent: Those of them that it gets from the host program. Its results are then never cached.
        missing: A fault for each value or lent object that it cannot get. They refuse a run before step 1, but
            not a mock or a lock.
    """

    config: Collection[str] | None = None
    resources: Collection[str] = ()
    lent: Collection[str] = ()
    missing: Sequence[Fault] = ()


@dataclass(frozen=True)
class Provisions:
    """What a project provides to all of its packs. The mappings are by the names of packs.

    Attributes:
        root: The project's root.
        add_secret: Has a value masked from now on.
        given: The config from `Project(config=...)`. A value there outranks the one in skillpin.yaml.
        lent: The objects from `Project(resources=...)`.
        settings: The whole of skillpin.yaml, if there is one.
    """

    root: Path = Path()
    add_secret: Callable[[str], object] = lambda value: None
    given: Mapping[str, Json] = field(default_factory=dict, repr=False)
    lent: Mapping[str, Json] = field(default_factory=dict, repr=False)
    settings: Node | None = None

    @property
    def written(self) -> dict[str, Node]:
        """The config in skillpin.yaml."""
        return {key.text: values for key, values in self.settings.entries("config")} if self.settings else {}

    @property
    def configured_packs(self) -> list[str]:
        """The names under which there is config."""
        return list({**self.written, **self.given})

    def of(self, pack: str) -> "Provided":
        """Return what one pack gets."""
        return Provided(self, pack)


class Provided:
    """What a project provides to one pack. When the config changes, the pack is loaded anew.

    Attributes:
        root: The project's root, from which relative paths count.
        config: The pack's config, as JSON. It may hold secrets.
        resources: The objects that the host program lends in place of the pack's resources, by name. Never close them.
    """

    def __init__(self, provisions: Provisions, pack: str) -> None:
        self._provisions = provisions
        self._pack = pack
        section = provisions.written.get(pack)
        written: Json = (section.data() if section else None) or {}
        self.root = provisions.root
        self.config: Json = {name: value for name, value in written.items() if not name.startswith("x-")}
        self.config |= provisions.given.get(pack, {})
        self.resources: Mapping[str, Any] = provisions.lent.get(pack, {})

    def has_same_config(self, other: "Provided") -> bool:
        """Return whether a pack that was loaded with one of the two will do for the other."""
        return is_same(self.config, other.config)

    def add_secret(self, value: str) -> None:
        """Mask a value from now on, and refuse inputs and results that hold it."""
        self._provisions.add_secret(value)

    def fault(self, at: Sequence[str | int], message: str, hint: str, code: str = "bad-config") -> Fault:
        """Return a fault `at` a path of keys in the config. It has no excerpt, since the line may hold a secret."""
        provisions = self._provisions
        name = dotted(("config", self._pack, *at))
        given = provisions.given.get(self._pack)
        if given is not None and (at[0] in given if at else self._pack not in provisions.written):
            return Fault(code, f"{name}, in `Project(config=...)`: {message}", hint)
        if not provisions.settings:
            return Fault(code, f"{name}: {message}", hint, str(provisions.root / "skillpin.yaml"))
        place = node = provisions.settings
        for key in ("config", self._pack, *at):  # The last key that is there.
            child = node.descend((key,))
            if child is node:
                break
            place = node.key(key) if isinstance(key, str) else child
            node = child
        return replace(place.fault(code, f"{name}: {message}", hint), excerpt="")
