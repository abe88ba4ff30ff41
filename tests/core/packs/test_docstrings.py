"""A docstring is read in the style that finds the most in it, although not every style is tried."""

import pytest

from skillpin.packs.docstrings import read_docstring

GOOGLE = "Add.\n\nArgs:\n    a: As Google has it.\n\n"


@pytest.mark.parametrize(
    "others",
    [
        ":param x: First.\n:param y: Second.",
        "@param x: First.\n@param y: Second.",
        "Parameters\n----------\nx : int\n    First.\ny : int\n    Second.",
    ],
    ids=["sphinx", "epydoc", "numpy"],
)
def test_a_style_with_more_sections_wins_over_googles(others):
    assert read_docstring(GOOGLE + others).parameters == {"x": "First.", "y": "Second."}


def test_googles_style_is_read():
    assert read_docstring(GOOGLE) == ("Add.", {"a": "As Google has it."}, "")


def test_a_section_that_no_style_can_read_stays_in_the_description():
    assert read_docstring("Add.\n\nArgs:\n    no colon") == ("Add.\n\nArgs:\n    no colon", {}, "")
