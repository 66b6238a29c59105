import pytest


@pytest.fixture
def fresh(device):
    """A device with a pool, a stream and statistics of its own."""
    return device.with_limits()
