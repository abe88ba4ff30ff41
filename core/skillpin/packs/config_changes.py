"""The config that a skill declares, and what a change to that means for its version. Nothing here imports a pack."""

from collections.abc import Mapping

from skillpin.packs.changes import Change
from skillpin.packs.pack import Skill
from skillpin.packs.reach import skills_of

# For each config value that a skill takes, whether it is required.
ConfigNames = Mapping[str, bool]


def config_names(skill: Skill) -> dict[str, bool]:
    """Return the values that a skill takes, with those of the skills of its pack that it uses."""
    names: dict[str, bool] = {}
    if declared := skill.pack.declared_config:
        for pin in (skill.pin, *skills_of(skill)):
            for name, described in declared.get(pin, {}).items():
                names[name] = names.get(name, False) or described["required"]
    return names


def config_changes(old: ConfigNames, new: Skill) -> list[Change]:
    """Return the changes from the values that an earlier version took.

    A project must give what is required, and may not give what its pack does not know. So both break it.
    """
    now = config_names(new)
    found = []
    for name in {**old, **now}:
        if name not in now:
            if name in new.pack.config:
                continue
            bump, what = "major", "was removed"
        elif name not in old:
            bump, what = ("major", "is new, and required") if now[name] else ("minor", "is new")
        elif now[name] != old[name]:
            bump, what = ("major", "is now required") if now[name] else ("minor", "is now optional")
        else:
            continue
        found.append(Change(bump, f'config "{name}" {what}', side="config", field=name))
    return found


def config_obstacles(old: Skill, new: Skill) -> list[str]:
    """Say what must change in the project's config before it can move from one version to another."""
    given, now = new.pack.provided.config, config_names(new)
    obstacles = []
    for change in config_changes(config_names(old), new):
        if change.may_break and change.field in now and change.field not in given:
            obstacles.append(f"{change.message}. Add it under `config:` in skillpin.yaml first")
        elif change.field not in now and change.field in given:
            obstacles.append(f"{change.message}. Take it out of `config:` in skillpin.yaml first")
    return obstacles
