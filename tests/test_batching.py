from hypothesis import given, settings
from hypothesis import strategies as st

from lib.models.batching import pack


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(1, 200), st.integers(1, 5))), st.integers(1, 2000))
def test_every_item_is_packed_once_and_only_a_lone_one_is_over_the_budget(items, budget):
    lengths, rows = [length for length, _ in items], [count for _, count in items]
    groups = pack(lengths, budget, rows)
    assert sorted(i for group in groups for i in group) == [*range(len(items))]
    for group in groups:
        padded = max(lengths[i] for i in group) * sum(rows[i] for i in group)
        assert padded <= budget or len(group) == 1


def test_a_group_ends_when_it_is_full_or_would_be_mostly_padding():
    assert pack([10, 50, 50, 50], 100) == [[1, 2], [3], [0]]
    assert pack([10, 50], 1000) == [[1, 0]]  # too small to be worth a pass each
