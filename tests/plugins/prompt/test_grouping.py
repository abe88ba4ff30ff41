"""How `improve` groups verdicts."""

from itertools import combinations, zip_longest
from pathlib import Path

import pytest
import yaml

from skillpin_plugins.prompt.grouping import group_verdicts

NOTES = yaml.safe_load(Path(__file__).with_name("notes.yaml").read_bytes())


def grouped(*verdicts):
    """The notes of each group by its name. A verdict is a note, or a tag and a note."""
    pairs = [("", each) if isinstance(each, str) else each for each in verdicts]
    groups = group_verdicts([{"tag": tag, "note": note} for tag, note in pairs])
    return {group.name: [verdict["note"] for verdict in group.verdicts] for group in groups}


def pairs_in(groups):
    return {frozenset(pair) for notes in groups for pair in combinations(notes, 2)}


def score(complaints):
    """How many pairs of notes are grouped rightly, how many are grouped, and how many belong together."""
    mixed = [note for notes in zip_longest(*complaints) for note in notes if note]
    found, wanted = pairs_in(grouped(*mixed).values()), pairs_in(complaints)
    return len(found & wanted), len(found), len(wanted)


@pytest.mark.parametrize(("language", "figures"), [("english", (11, 17, 30)), ("chinese", (13, 16, 30))])
def test_the_figures_in_the_manual_hold(language, figures):
    assert score(NOTES["held_out"][language]) == figures


@pytest.mark.parametrize(
    "notes",
    [
        ["It promises a refund.", "The reply is too long.", "REFUNDS were promised", "Far too long"],
        ["不要承诺退款", "回复太长了。", "未经批准就承诺退款", "内容太长。没人看"],
        ["缺少ＳＫＵ", "语气生硬", "sku没写", "语气不好"],
    ],
    ids=["english", "chinese", "mixed"],
)
def test_notes_without_a_tag_are_grouped_by_their_words(notes):
    assert grouped(*notes) == {f'"{notes[0]}"': notes[::2], f'"{notes[1]}"': notes[1::2]}


@pytest.mark.parametrize(
    "notes", [["It is not in the list", "It is not the tone"], ["这个是不对的", "这个是不全的"], ["太长", "太短"]]
)
def test_common_words_alone_make_no_group(notes):
    assert len(grouped(*notes)) == 2


def test_a_note_joins_the_tag_of_those_like_it_even_if_it_came_first():
    groups = grouped("Much too long", ("wordy", "Long."), ("wordy", ""), ("rude", "Cold tone"))
    assert groups == {"wordy": ["Much too long", "Long.", ""], "rude": ["Cold tone"]}


def test_a_tag_is_split_only_if_it_has_several_complaints_that_recur():
    verdicts = [("bad", note) for note in ("Too long", "Rude tone", "Far too long", "A typo", "")]
    assert list(grouped(*verdicts)) == ["bad"]
    assert grouped(*verdicts, ("bad", "The tone is cold")) == {
        'bad "Too long"': ["Too long", "Far too long"],
        'bad "Rude tone"': ["Rude tone", "The tone is cold"],
        "bad": ["A typo", ""],
    }


def test_two_tags_never_merge():
    assert list(grouped(("good", "The total is right"), ("bad", "The total is not right"))) == ["good", "bad"]


def test_notes_without_words_are_all_kept():
    assert list(grouped("👎", "👎", "42", "\x00").values()) == [["👎"], ["👎"], ["42"], ["\x00"]]
