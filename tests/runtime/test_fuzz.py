"""No argument crashes the process, hangs it, exhausts it, or raises an undocumented exception."""

import pytest

from tests.runtime.children import python, succeeded
from tests.runtime.fuzz_targets import GROUPS


def assert_no_fault(process):
    *faults, summary = succeeded(process).splitlines()
    assert faults == []
    assert int(summary.split()[0]) > 1000


@pytest.mark.parametrize("group", GROUPS)
def test_each_argument_takes_each_awkward_value(group):
    assert_no_fault(python("-m", "tests.runtime.fuzz", group))


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
def test_pairs_of_awkward_values_on_the_real_shaders(group):
    assert_no_fault(python("-m", "tests.runtime.fuzz", "--thorough", group, timeout=3600))
