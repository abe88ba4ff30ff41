"""A program written against any release keeps working."""

from promises.surface import listed, today


def test_nothing_leaves_the_public_surface_and_nothing_joins_it_unnoticed(project, env):
    promised, offered = listed(), today(project, env)
    assert sorted(promised - offered) == [], "Programs rely on these. Bring them back."
    assert sorted(offered - promised) == [], "If these are to stay for good, run `python -m promises.surface` in tests."
