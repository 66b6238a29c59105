"""The device under test comes from GC_BACKEND_DEVICE. A missing one fails the tests."""

import hypothesis
import numpy as np
import pytest

import gc_backend as gcb

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def _validated(device):
    yield device
    device.synchronize()
    assert device.validation_messages() == []


@pytest.fixture
def device():
    """The default device. The validation layer, when it is on, must stay silent."""
    yield from _validated(gcb.default_device())


@pytest.fixture(scope="session")
def _other_kind():
    default = gcb.default_device()
    return default.with_limits(is_cpu=not default.is_cpu)


@pytest.fixture(params=["native", "other"])
def either_kind(request, _other_kind):
    """The default device, and then the same with a GPU's choices on a CPU or the reverse."""
    yield from _validated(gcb.default_device() if request.param == "native" else _other_kind)


@pytest.fixture(scope="session")
def _cramped():
    return gcb.default_device().with_limits(
        buffer_range=4096,
        group_count=(3, 2, 2),
        push_constant_bytes=128,
        narrow_storage=False,
        mapped_memory=False,
    )


@pytest.fixture
def cramped(_cramped):
    """A device whose limits small tensors already exceed."""
    yield from _validated(_cramped)


@pytest.fixture
def rng():
    return np.random.default_rng(2027)
