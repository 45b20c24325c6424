"""Length-sorted batches under a token budget, so that little is spent on padding."""

from collections.abc import Sequence


def pack(lengths: Sequence[int], budget: int, rows: Sequence[int] | None = None) -> list[list[int]]:
    """Group item indexes, longest first, so that no padded group has over `budget` tokens.

    Item i is `rows[i]` sequences (one by default) of at most `lengths[i]` tokens, and is never
    split: one that is over the budget gets a group of its own. A group that is large enough to
    be efficient also ends where the next item would be over a fifth padding.
    """
    groups: list[list[int]] = []
    width = height = 0
    for i in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        more = 1 if rows is None else rows[i]
        full = (height + more) * width > budget
        wasteful = 5 * lengths[i] < 4 * width and 4 * height * width >= budget
        if not groups or full or wasteful:
            groups.append([])
            width, height = lengths[i], 0
        groups[-1].append(i)
        height += more
    return groups
