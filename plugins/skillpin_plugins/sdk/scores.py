"""How much a score on a sample of cases says."""

from math import sqrt

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations.
_ONE_IN = 20  # The same 5%.


def wilson_interval(score: float, cases: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of a share that was measured on so many independent cases."""
    centre = score + _Z**2 / (2 * cases)
    margin = _Z * sqrt(score * (1 - score) / cases + _Z**2 / (4 * cases**2))
    scale = 1 + _Z**2 / cases
    return max(0.0, (centre - margin) / scale), min(1.0, (centre + margin) / scale)


def is_beyond_chance(better: int, worse: int) -> bool:
    """Return whether so many better and worse cases show a difference, by the two-sided sign test at 5%."""
    changed = better + worse
    ways = 1  # To choose 0 of the changed cases, then 1, and so on.
    as_lopsided = 0
    for count in range(min(better, worse) + 1):
        as_lopsided += ways
        ways = ways * (changed - count) // (count + 1)
    return 2 * as_lopsided * _ONE_IN <= 1 << changed
