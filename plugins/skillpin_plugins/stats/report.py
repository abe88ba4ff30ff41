"""Makes the report that `stats --json` prints, and that the web view draws."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import semver

import skillpin
from skillpin_plugins.stats.alerts import find_breaches, read_thresholds
from skillpin_plugins.stats.canaries import Comparisons
from skillpin_plugins.stats.figures import Figures
from skillpin_plugins.stats.period import Period, timestamp
from skillpin_plugins.stats.scores import Scores, find_score_breaches
from skillpin_plugins.stats.store import SummaryStore
from skillpin_plugins.stats.summary import Summary
from skillpin_plugins.stats.summing import Summing

Json = dict[str, Any]

_PIN = re.compile(".+/.+@.+")


class _Series:
    """The figures of one flow or skill version, for the whole period and for each bucket."""

    def __init__(self) -> None:
        self.whole = Figures()
        self.by_bucket: dict[int, Figures] = defaultdict(Figures)

    def to_json(self, period: Period) -> Json:
        """Return the figures of the whole period, with those of any buckets under `series`."""
        document: Json = dict(self.whole.to_json())
        if period.buckets:
            document["series"] = [
                {"at": timestamp(period.start_of(bucket)), **self.by_bucket[bucket].to_json()}
                for bucket in range(period.buckets)
            ]
        return document


def report(project: skillpin.Project, since: str = "7d", buckets: int = 0) -> Json:
    """Return figures on the runs that started within the age `since`, as docs/monitoring.md describes them.

    `total` is over all runs, and each of `flows` and `skills` has a `name`. With `buckets`, all of these also have a
    `series`: their figures for so many equal stretches of time, the oldest first, each with its start as `at`.

    This may read every such run, so a server calls it in a thread.

    Raises:
        CheckError: `since` is no length of time.
    """
    since = since or "7d"
    blocks = project.scan_blocks(since)
    period = Period(skillpin.parse_duration(since) or 0, buckets)
    comparisons = Comparisons(project)
    scores = Scores(project)
    summing = Summing(period, comparisons, scores)
    if blocks is None:
        summing.add_runs(project.scan(since))
    else:
        with closing(SummaryStore(project.home)) as store:
            summing.add_blocks(blocks, store)

    whole = Summary()
    for summary in summing.by_bucket.values():
        whole.merge(summary)
    document = _tabulate(whole, summing.by_bucket if buckets else {}, period)
    score_rows = scores.to_json(whole.scores)
    thresholds = read_thresholds(project.settings)
    breaches = [breach for flow in document["flows"] for breach in find_breaches("flow", flow, thresholds)]
    breaches += [breach for skill in document["skills"] for breach in find_breaches("skill", skill, thresholds)]
    breaches += find_score_breaches(score_rows, thresholds.get("min_calls", 0))
    breaches += comparisons.breaches()
    return {
        "since": timestamp(period.start),
        "until": timestamp(period.end),
        **document,
        "canaries": comparisons.to_json(whole.arms),
        "scores": score_rows,
        "alerts": thresholds,
        "breaches": breaches,
    }


def _tabulate(whole: Summary, by_bucket: Mapping[int, Summary], period: Period) -> Json:
    """Return `total`, `flows` and `skills` of the report."""
    total = _Series()
    by_flow: dict[str, _Series] = defaultdict(_Series)
    by_pin: dict[str, _Series] = defaultdict(_Series)
    digests: dict[str, list[Json]] = defaultdict(list)  # By pin, the most recently run first.
    for name, figures in whole.flows.items():
        total.whole.merge(figures)
        by_flow[name].whole = figures
    for key in sorted(whole.by_digest, key=lambda key: (whole.last_runs[key], key), reverse=True):
        pin, digest = key
        by_pin[pin].whole.merge(whole.by_digest[key])
        digests[pin].append({"digest": digest, **whole.by_digest[key].to_json()})
    for bucket, summary in by_bucket.items():
        for name, figures in summary.flows.items():
            total.by_bucket[bucket].merge(figures)
            by_flow[name].by_bucket[bucket] = figures
        for (pin, _), figures in summary.by_digest.items():
            by_pin[pin].by_bucket[bucket].merge(figures)
    flows = [name for name in sorted(by_flow) if not _PIN.fullmatch(name)]  # A skill that was run alone is no flow.
    pins = sorted(by_pin, key=_name_and_version)
    return {
        "total": total.to_json(period),
        "flows": [{"name": name, **by_flow[name].to_json(period)} for name in flows],
        "skills": [{"name": pin, **by_pin[pin].to_json(period), "digests": digests[pin]} for pin in pins],
    }


def _name_and_version(pin: str) -> tuple[str, semver.Version]:
    name, _, version = pin.partition("@")
    return name, semver.Version.parse(version)
