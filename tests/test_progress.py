import pytest

from lib import progress


def test_only_the_outermost_bar_shows_even_after_a_failure(monkeypatch):
    monkeypatch.delenv("MCQBOOK_QUIET", raising=False)
    with pytest.raises(KeyError), progress.bar("bench", 2) as outer:
        with progress.bar("train", 5) as inner:
            assert (outer.disable, inner.disable) == (False, True)
        raise KeyError
    with progress.bar("train", 5) as later:
        assert not later.disable
