"""The document of `stats --json`."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

import semver

import skillpin
from skillpin_plugins.stats import alerts
from skillpin_plugins.stats.counting import count_run
from skillpin_plugins.stats.figures import Figures

Json = dict[str, Any]


def report(project: skillpin.Project, since: str = "7d", buckets: int = 0) -> Json:
    """Figures on the runs that started within the age `since`, as docs/monitoring.md describes them.

    `total` is over all runs, and each of `flows` and `skills` has a `name`. With `buckets`, each of them also has a
    `series`: its figures for so many equal stretches of time, oldest first, each with its start as `at`. `breaches`
    are `{kind, name, figure, value, threshold, message}`. Raises `CheckError` if `since` is no age.

    It reads every such run, so a server calls it in a thread.
    """
    since = since or "7d"
    runs, until = project.scan(since), datetime.now(UTC)
    age = timedelta(seconds=min(skillpin.parse_duration(since) or 0, until.timestamp()))
    start, width = until - age, age / (buckets or 1)
    # By name, and then by bucket. The figures of the whole time are under None.
    flows: dict[str, dict[int | None, Figures]] = defaultdict(lambda: defaultdict(Figures))
    skills: dict[str, dict[int | None, Figures]] = defaultdict(lambda: defaultdict(Figures))
    total: dict[int | None, Figures] = defaultdict(Figures)
    keys: list[int | None] = [None]
    for run in runs:
        if buckets and width:
            keys[1:] = [min(max((datetime.fromisoformat(run.started_at) - start) // width, 0), buckets - 1)]
        wholes = [total] if re.fullmatch(".+/.+@.+", run.flow) else [total, flows[run.flow]]
        count_run(run, [each[key] for each in wholes for key in keys], lambda pin: [skills[pin][key] for key in keys])

    def described(figures: dict[int | None, Figures]) -> Json:
        series = [{"at": _text(start + width * index), **figures[index].to_json()} for index in range(buckets)]
        return {**figures[None].to_json(), **({"series": series} if buckets else {})}

    named = {
        "flow": [{"name": name, **described(flows[name])} for name in sorted(flows)],
        "skill": [{"name": pin, **described(skills[pin])} for pin in sorted(skills, key=_by_version)],
    }
    limits = alerts.thresholds(project.settings)
    return {
        "since": _text(start),
        "until": _text(until),
        "total": described(total),
        "flows": named["flow"],
        "skills": named["skill"],
        "alerts": limits,
        "breaches": [found for kind in named for each in named[kind] for found in alerts.breaches(kind, each, limits)],
    }


def _text(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")


def _by_version(pin: str) -> tuple[str, semver.Version]:
    name, _, version = pin.partition("@")
    return name, semver.Version.parse(version)
