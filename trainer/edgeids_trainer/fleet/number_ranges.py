"""A set of whole numbers as sorted ranges that do not touch, each a first and a last number."""

Ranges = list[tuple[int, int]]


def union(ranges: Ranges, added: Ranges) -> Ranges:
    merged: Ranges = []
    for first, last in sorted(ranges + added):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(merged[-1][1], last))
        else:
            merged.append((first, last))
    return merged


def up_to(ranges: Ranges, limit: int) -> Ranges:
    return [(first, min(last, limit)) for first, last in ranges if first <= limit]


def gaps(ranges: Ranges, limit: int) -> Ranges:
    """The numbers from 1 to `limit` that are not in the set."""
    missing = []
    expected = 1
    for first, last in [*up_to(ranges, limit), (limit + 1, limit + 1)]:
        if first > expected:
            missing.append((expected, first - 1))
        expected = last + 1
    return missing
