"""How every benchmark measures and reports: sides taken in turn, and the ratio of their medians."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import TypeVar

T = TypeVar("T")


def options(description: str | None, rounds: int = 7) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--trial", action="store_true", help="small, and without peers: only checks that it runs")
    return parser


def in_turn(sides: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    results: dict[str, list[T]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, measure in sides.items():
            results[name].append(measure())
    return results


def verdict(is_met: bool) -> str:
    return "" if is_met else ", **a miss**"


def ratio(
    above: Sequence[float],
    below: Sequence[float],
    least: float = 0,
    most: float = float("inf"),
    *,
    in_every_round: bool = False,
) -> str:
    """With the lowest and the highest ratio within a round, and whether it misses its target."""
    middle, each = median(above) / median(below), [a / b for a, b in zip(above, below, strict=True)]
    digits = 1 if middle >= 3 else 2
    is_met = all(least <= judged <= most for judged in (each if in_every_round else [middle]))
    return f"{middle:.{digits}f}x ({min(each):.{digits}f}-{max(each):.{digits}f}){verdict(is_met)}"


def head(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|", flush=True)


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def ms(times: Sequence[float]) -> str:
    middle = median(times) * 1000
    return f"{middle:,.{0 if middle >= 10 else 2}f} ms"
