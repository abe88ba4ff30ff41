"""A loop of 100,000 items against one of 10,000, each in a process of its own, taken in turn."""

from collections import defaultdict
from statistics import median

from runs import measure

ROUNDS = 5


def main() -> None:
    print("| Ten times the items | Time | Peak memory |\n|---|---|---|")
    for title, peer in (("Async skills", "skillpin-async"), ("Plain functions", "skillpin-plain")):
        results = defaultdict(list)
        for _ in range(ROUNDS):
            for items in (10_000, 100_000):
                results[items].append(measure(peer, "fanout", items))
        small, large = (median(each["run_s"] for each in results[items]) for items in results)
        memory = max(each["rss_mb"] for each in results[100_000])
        print(f"| {title} | {large / small:.1f}x ({large:.1f} s) | {memory:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
