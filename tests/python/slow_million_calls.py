"""Memory stays flat over a million calls of each kind."""

import pytest

from leaks import CALLERS, growth_over


@pytest.mark.parametrize("make_caller", CALLERS)
def test_a_million_calls_keep_no_memory(make_caller):
    assert growth_over(1_000_000, make_caller()) < 40_000
