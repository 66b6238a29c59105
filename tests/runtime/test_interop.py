"""Tensors among NumPy, PyTorch, JAX, pickle and editors."""

import ast
import copy
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.core import DTYPES
from tests.support import assert_same, random_array

VALUES = np.arange(16, dtype=np.float32).reshape(4, 4)
QUANTIZATION = gcb.Quantization(0.5, 3)


@pytest.fixture
def x(device):
    return gcb.asarray(VALUES)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_passes_through_numpy_and_dlpack(device, rng, dtype):
    values = random_array(rng, (3, 5), dtype)
    tensor = gcb.asarray(OnlyDLPack(values.T))
    for back in (np.asarray(tensor), np.array(tensor), np.from_dlpack(tensor)):
        assert_same(back, values.T)


def test_arrays_as_users_hold_them(device):
    frozen = VALUES.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"-" + VALUES.tobytes(), np.float32, offset=1).reshape(4, 4)
    held = [frozen, unaligned, np.asfortranarray(VALUES), VALUES.astype(">f4"), memoryview(VALUES)]
    for array in (*held, VALUES[::-1].copy()[::-1], VALUES.tolist(), list(VALUES)):
        assert_same(gcb.asarray(array), VALUES)


def test_exports_are_copies(x):
    np.asarray(x)[...] = -1
    assert_same(np.asarray(x, np.float64), VALUES.astype(np.float64))
    assert_same(np.from_dlpack(x.T), VALUES.T)
    with pytest.raises(ValueError, match="always copies"):
        np.asarray(x, copy=False)
    with pytest.raises(BufferError, match="always copies"):
        x.__dlpack__(copy=False)


def test_numpy_operands_stay_on_the_device(x):
    x.device.synchronize()
    before = x.device.statistics()["submissions"]
    results = [VALUES + x, np.add(x, VALUES), np.float64(2) * x, np.add(x, x, out=x.copy())]
    assert x.device.statistics()["submissions"] == before
    for result in results:
        assert isinstance(result, gcb.Tensor)
        assert_same(result, 2 * VALUES)
    assert_same((VALUES @ x).numpy(), VALUES @ VALUES)


@pytest.mark.parametrize(
    "call",
    [
        np.sin,
        np.sum,
        np.add.reduce,
        lambda x: np.add(x, x, where=True),
        lambda x: np.add(x, x, out=VALUES.copy()),
        lambda x: x == VALUES,
        lambda x: np.zeros(4, np.float32) < x,
        lambda x: x < 0,
    ],
)
def test_nothing_is_computed_on_the_host_unasked(x, call):
    with pytest.raises(TypeError):
        call(x)


def test_pytorch_tensors_pass_in_and_out(x):
    torch = pytest.importorskip("torch")
    given = torch.from_numpy(VALUES.copy())
    for result in (x + given, given + x, gcb.add(given.T.contiguous().T, OnlyDLPack(given))):
        assert isinstance(result, gcb.Tensor)
        assert torch.equal(torch.from_dlpack(result), 2 * given)
    assert gcb.asarray(given.half()).dtype == np.float16
    assert gcb.asarray(torch.nn.Parameter(given).detach()).tolist() == given.tolist()
    x[...] = given.T
    assert_same(x, VALUES.T)
    with pytest.raises(TypeError, match="dtype=np.float32"):
        gcb.asarray(given.double())


def test_jax_arrays_pass_in_and_out(x):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_platforms", "cpu")
    given = jax.numpy.asarray(VALUES)
    for result in (x + given, given + x, gcb.add(given, OnlyDLPack(given))):
        assert isinstance(result, gcb.Tensor)
        assert_same(jax.numpy.from_dlpack(result), 2 * VALUES)
        assert_same(jax.numpy.asarray(result), 2 * VALUES)
    with pytest.raises(TypeError):
        gcb.asarray(given.astype("bfloat16"))


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_and_pickles_are_separate_tensors(device, duplicate):
    codes = VALUES.astype(np.uint8)
    tensor = gcb.asarray(codes, quantization=QUANTIZATION)
    other = duplicate(tensor[1:])
    tensor.write(codes + 1)
    assert other.quantization == QUANTIZATION
    assert_same(other, codes[1:])


@gcb.fuse
def squared(x):
    return x * x


@pytest.mark.parametrize("fused", [squared, gcb.fuse(gcb.square)])
def test_fused_functions_pickle(x, fused):
    fused(x)
    assert_same(pickle.loads(pickle.dumps(fused))(x), VALUES**2)


def test_printing(device):
    on = f"on {device.name})"
    assert repr(gcb.asarray([1, 2])) == f"Tensor([1, 2], shape=(2,), int32, {on}"
    assert str(gcb.asarray(1.5)) == f"Tensor(1.5, shape=(), float32, {on}"
    assert "QASYMM8(scale=0.5" in repr(gcb.empty(0, np.uint8, quantization=QUANTIZATION))
    assert repr(gcb.Tensor(gcb.TensorInfo(3, np.int8))).startswith("Tensor(unallocated, shape=(3,)")
    large = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    assert np.array2string(large, separator=", ", prefix="Tensor(") in repr(gcb.asarray(large))


def test_python_protocols(x):
    assert (len(x), [row.tolist() for row in x]) == (4, VALUES.tolist())
    assert (float(x[1, 1]), int(x[1, 2]), bool(x[0, 0]), x[0, 3].item()) == (5, 6, False, 3)
    assert {x: 1}[x] == 1
    with pytest.raises(ValueError, match="one element"):
        bool(x)
    with pytest.raises(TypeError, match="rank 0"):
        len(x[0, 0])


def test_editors_can_show_every_signature():
    package = Path(gcb.__file__).parent
    assert (package / "py.typed").exists()
    for function in filter(inspect.isfunction, (getattr(gcb, name) for name in gcb.__all__)):
        assert function.__doc__, function
        assert {*inspect.signature(function).parameters, "return"} == {*function.__annotations__}
    stub = ast.parse((package / "runtime" / "operators.pyi").read_text())
    declared = {node.name for node in ast.walk(stub) if isinstance(node, ast.FunctionDef)}
    assert declared <= vars(gcb.Tensor).keys()
