"""Groups verdicts by their tags, and by how alike their notes are."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from skillpin_plugins.prompt.similarity import Vector, vectors_of

Verdict = Mapping[str, Any]  # As `Project.verdicts` returns it.

_MIN_SIMILARITY = 0.15  # docs/improving.md says how it was chosen.
_MAX_CLUSTERS_FOR_A_TERM = 50  # A term that is in more says little, and would make the work quadratic.
_MAX_NAME_LENGTH = 40


@dataclass(frozen=True)
class Group:
    """Verdicts that one rule may answer, the oldest first. No other group has its `name`, and `tag` may be ""."""

    name: str
    tag: str
    verdicts: list[Verdict]

    @property
    def note(self) -> str:
        """The latest of its notes, or ""."""
        return next((verdict["note"] for verdict in reversed(self.verdicts) if verdict["note"]), "")

    def to_json(self) -> dict[str, Any]:
        """Return the group as `improve --json` prints it."""
        notes = [verdict["note"] for verdict in self.verdicts if verdict["note"]]
        return {"name": self.name, "tag": self.tag, "verdicts": len(self.verdicts), "notes": notes}


@dataclass
class _Cluster:
    """The positions of verdicts whose notes are alike. Each of them has this tag, or none."""

    tag: str
    members: list[int] = field(default_factory=list)


def group_verdicts(verdicts: Sequence[Verdict], themes: list[list[int]] | None = None) -> list[Group]:
    """Return the groups, the largest first.

    A verdict without a tag joins those whose notes are like its own. A tag is split if its notes are about several
    things, each of which comes up twice or more. Two tags never merge: "right" and "not right" share their words.

    Args:
        verdicts: The verdicts, the oldest first.
        themes: The positions of those whose notes are alike. By default they are found by shared words.
    """
    by_tag = defaultdict(list)
    for cluster in _find_clusters(verdicts) if themes is None else _split_by_tag(verdicts, themes):
        by_tag[cluster.tag].append(cluster.members)

    groups: dict[str, Group] = {}

    def add(name: str, tag: str, members: list[int]) -> None:
        free_name = f"{name} ({len(groups) + 1})" if name in groups else name
        groups[free_name] = Group(free_name, tag, [verdicts[position] for position in sorted(members)])

    for tag, clusters in by_tag.items():
        is_split = sum(len(members) > 1 for members in clusters) > 1
        rest = []
        for members in clusters:
            if not tag or (is_split and len(members) > 1):
                add(_name(tag, verdicts[members[0]]["note"]), tag, members)
            else:
                rest += members
        if rest:
            add(tag, tag, rest)
    return sorted(groups.values(), key=lambda group: -len(group.verdicts))


def _split_by_tag(verdicts: Sequence[Verdict], themes: list[list[int]]) -> list[_Cluster]:
    """Return a cluster for each tag in each theme. The verdicts without one go with the commonest."""
    clusters = []
    for theme in themes:
        tags = Counter(verdicts[position]["tag"] for position in theme if verdicts[position]["tag"])
        commonest = max(tags, key=tags.__getitem__, default="")
        by_tag = defaultdict(list)
        for position in theme:
            by_tag[verdicts[position]["tag"] or commonest].append(position)
        clusters += [_Cluster(tag, members) for tag, members in by_tag.items()]
    return clusters


def _find_clusters(verdicts: Sequence[Verdict]) -> list[_Cluster]:
    """Put each verdict in the cluster whose notes are on average most like its own, or else in a new one.

    Those with a tag go first, so that the others can join them.
    """
    vectors = vectors_of([verdict["note"] for verdict in verdicts])
    clusters: list[_Cluster] = []
    totals: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))  # By term, and then by cluster.

    def closest(vector: Vector, tag: str) -> int | None:
        similarities: dict[int, float] = defaultdict(float)
        for term, weight in vector.items():
            for number, total in islice(totals[term].items(), _MAX_CLUSTERS_FOR_A_TERM):
                if tag in ("", clusters[number].tag):
                    similarities[number] += weight * total / len(clusters[number].members)
        close = [number for number, similarity in similarities.items() if similarity >= _MIN_SIMILARITY]
        return max(close, key=similarities.__getitem__, default=None)

    for position in sorted(range(len(verdicts)), key=lambda position: not verdicts[position]["tag"]):
        tag = verdicts[position]["tag"]
        number = closest(vectors[position], tag)
        if number is None:
            number = len(clusters)
            clusters.append(_Cluster(tag))
        clusters[number].members.append(position)
        for term, weight in vectors[position].items():
            totals[term][number] += weight
    return clusters


def _name(tag: str, note: str) -> str:
    """Name a group by the start of its first note."""
    words = " ".join(note.split())
    if len(words) > _MAX_NAME_LENGTH:
        words = f"{words[:_MAX_NAME_LENGTH]}…"
    return f'{tag} "{words}"'.lstrip()
