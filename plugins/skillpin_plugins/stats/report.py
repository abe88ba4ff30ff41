"""Makes the report that `stats --json` prints, and that the web view draws."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

import semver

import skillpin
from skillpin_plugins.stats.alerts import find_breaches, read_thresholds
from skillpin_plugins.stats.canaries import Comparisons
from skillpin_plugins.stats.counting import Use, count_run
from skillpin_plugins.stats.figures import Figures
from skillpin_plugins.stats.scores import Scores

Json = dict[str, Any]

_PIN = re.compile(".+/.+@.+")


class _Period:
    """The time up to now that a report covers, split into equal buckets."""

    def __init__(self, seconds: float, buckets: int) -> None:
        self.end = datetime.now(UTC)
        length = timedelta(seconds=min(seconds, self.end.timestamp()))  # It starts in 1970 at the earliest.
        self.start = self.end - length
        self.buckets = buckets
        self._width = length / (buckets or 1)

    def bucket_of(self, timestamp: str) -> int | None:
        """Return the index of the nearest bucket, or None if there are no buckets."""
        if not self.buckets or not self._width:
            return None
        index = (datetime.fromisoformat(timestamp) - self.start) // self._width
        return min(max(index, 0), self.buckets - 1)

    def start_of(self, bucket: int) -> datetime:
        """Return when a bucket begins."""
        return self.start + self._width * bucket


class _Series:
    """The figures of one flow or skill version, for the whole period and for each bucket."""

    def __init__(self) -> None:
        self._whole = Figures()
        self._by_bucket: dict[int, Figures] = defaultdict(Figures)

    def figures_at(self, bucket: int | None) -> list[Figures]:
        """Return the figures to which a run in that bucket adds."""
        if bucket is None:
            return [self._whole]
        return [self._whole, self._by_bucket[bucket]]

    def to_json(self, period: _Period) -> Json:
        """Return the figures of the whole period, with those of any buckets under `series`."""
        document: Json = dict(self._whole.to_json())
        if period.buckets:
            document["series"] = [
                {"at": _timestamp(period.start_of(bucket)), **self._by_bucket[bucket].to_json()}
                for bucket in range(period.buckets)
            ]
        return document


def report(project: skillpin.Project, since: str = "7d", buckets: int = 0) -> Json:
    """Return figures on the runs that started within the age `since`, as docs/monitoring.md describes them.

    `total` is over all runs, and each of `flows` and `skills` has a `name`. With `buckets`, all of these also have a
    `series`: their figures for so many equal stretches of time, the oldest first, each with its start as `at`.

    This reads every such run, so a server calls it in a thread.

    Raises:
        CheckError: `since` is no length of time.
    """
    since = since or "7d"
    runs = project.scan(since)
    period = _Period(skillpin.parse_duration(since) or 0, buckets)
    total = _Series()
    by_flow: dict[str, _Series] = defaultdict(_Series)
    by_pin: dict[str, _Series] = defaultdict(_Series)
    by_digest: dict[str, dict[str, Figures]] = defaultdict(lambda: defaultdict(Figures))  # By pin, the newest first.
    comparisons = Comparisons(project)
    scores = Scores(project)

    def add(run: skillpin.Run) -> None:
        bucket = period.bucket_of(run.started_at)
        run_figures = total.figures_at(bucket)
        if not _PIN.fullmatch(run.flow):  # A skill that was run alone is no flow.
            run_figures += by_flow[run.flow].figures_at(bucket)

        def skill_figures(use: Use) -> list[Figures]:
            of_code = by_digest[use.pin][use.digest]
            return [*by_pin[use.pin].figures_at(bucket), of_code, *comparisons.figures_of(run, use)]

        count_run(run, run_figures, skill_figures)

    for run in runs:
        add(run)
        scores.add(run)

    flows = [{"name": name, **by_flow[name].to_json(period)} for name in sorted(by_flow)]
    skills = [{"name": pin, **by_pin[pin].to_json(period)} for pin in sorted(by_pin, key=_name_and_version)]
    for skill in skills:
        skill["digests"] = [{"digest": digest, **each.to_json()} for digest, each in by_digest[skill["name"]].items()]
    thresholds = read_thresholds(project.settings)
    breaches = [breach for flow in flows for breach in find_breaches("flow", flow, thresholds)]
    breaches += [breach for skill in skills for breach in find_breaches("skill", skill, thresholds)]
    breaches += scores.breaches(thresholds.get("min_calls", 0))
    breaches += comparisons.breaches()
    return {
        "since": _timestamp(period.start),
        "until": _timestamp(period.end),
        "total": total.to_json(period),
        "flows": flows,
        "skills": skills,
        "canaries": comparisons.to_json(),
        "scores": scores.to_json(),
        "alerts": thresholds,
        "breaches": breaches,
    }


def _timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")


def _name_and_version(pin: str) -> tuple[str, semver.Version]:
    name, _, version = pin.partition("@")
    return name, semver.Version.parse(version)
