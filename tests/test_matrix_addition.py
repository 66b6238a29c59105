"""dst += beta * src, as an array function and as a kernel."""

import numpy as np
import pytest

import gc_backend as gcb
from gc_backend.kernels import GEMMMatrixAdditionKernel
from tests.support import (
    FLOATS,
    Scattered,
    allocated,
    assert_same,
    assert_sum_close,
    random_array,
    special_values,
    window_key,
)

SHAPE = (2, 13, 27)


def assert_added(result, src, dst, beta):
    with np.errstate(invalid="ignore"):
        scaled = float(np.float32(beta)) * np.float64(src)
        assert_sum_close(result, dst + scaled, np.abs(dst) + np.abs(scaled), 2)


def configured(src, dst, beta=0.5):
    kernel = GEMMMatrixAdditionKernel()
    kernel.configure(src, dst, beta=beta)
    return kernel


def infos(shape=SHAPE, dtype="float32"):
    return gcb.TensorInfo(shape, dtype), gcb.TensorInfo(shape, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [SHAPE, (64, 64), (1,), (), (3, 0)], ids=str)
def test_array_level(device, rng, shape, dtype):
    src, old = (random_array(rng, shape, dtype) for _ in range(2))
    for beta in (1, -0.3, np.float64(1e-3), 1e4):
        dst = Scattered(old, device)
        assert gcb.matrix_addition(src, dst.tensor, beta) is dst.tensor
        assert_added(dst.numpy(), src, old, beta)


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values(device, dtype):
    values = special_values(dtype)
    src, old = np.meshgrid(*[values[(values == 0) | ~(np.abs(values) < 1e-30)]] * 2)
    assert_added(gcb.matrix_addition(src, gcb.asarray(old), -0.5).numpy(), src, old, -0.5)


def test_src_may_be_dst_or_overlap_it(device, rng):
    old = random_array(rng, (33, 33), "float32")
    x = gcb.asarray(old)
    assert_added(gcb.matrix_addition(x, x, 2).numpy(), old, old, 2)
    x.write(old)
    assert_added(gcb.matrix_addition(x.T, x, 2).numpy(), old.T, old, 2)


@pytest.mark.parametrize("beta", [0, -0.0])
def test_beta_zero_does_not_read_src(device, rng, beta):
    old = random_array(rng, SHAPE, "float32")
    old[0, 0, 0] = -0.0
    src, dst = gcb.full(SHAPE, np.nan), gcb.asarray(old)
    gcb.matrix_addition(src, dst, beta)
    configured(src.info, dst.info, beta).run(src, dst)
    assert_same(dst, old)


def test_array_level_beta_never_recompiles(device):
    src, dst = gcb.full(SHAPE, 1.0), gcb.zeros(SHAPE)
    gcb.matrix_addition(src, dst, 1)
    built = device.connection.pipeline.cache_info().misses
    for beta in range(2, 50):
        gcb.matrix_addition(src, dst, beta)
    assert device.connection.pipeline.cache_info().misses == built
    assert_same(dst, np.full(SHAPE, sum(range(50)), np.float32))


@pytest.mark.parametrize("beta", [0.1, -1 / 3, 1 + 2**-23, 1.2e-38, 3.4028234e38, np.inf])
def test_baked_beta_is_bit_exact(device, beta):
    src, dst = gcb.full(4, 1.0), gcb.zeros(4)
    kernel = configured(src.info, dst.info, beta)
    kernel.run(src, dst)
    assert kernel.build_options["BETA"] == float(np.float32(beta))
    assert_same(dst, np.full(4, beta, np.float32))


@pytest.mark.parametrize(
    ("dtype", "option", "right"),
    [("float32", "DATA_TYPE_FP32", 1), ("float16", "DATA_TYPE_FP16", 5)],
)
def test_configure_pads_rows_to_whole_vectors(device, dtype, option, right):
    src, dst = infos(dtype=dtype)
    kernel = configured(src, dst)
    assert {"BETA", option, "LOCAL_SIZE_X"} <= kernel.build_options.keys()
    assert kernel.name.startswith("GEMMMatrixAdditionKernel/")
    assert src.padding == dst.padding == gcb.Padding(0, right, 0, 0)
    assert kernel.window == gcb.Window(
        [(0, 2, 1), (0, 13, 1), (0, 27 + right, 16 // src.element_size)]
    )
    assert dst.valid_region == gcb.ValidRegion.whole(SHAPE)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("padded", ["both", "src", "neither"])
def test_sub_windows_leave_the_rest_untouched(device, rng, dtype, padded):
    a, old = (random_array(rng, SHAPE, dtype) for _ in range(2))
    src_info, dst_info = infos(dtype=dtype)
    guarded = Scattered(old, device)
    if padded == "neither":
        src_info.is_resizable = False
    kernel = configured(src_info, dst_info if padded == "both" else guarded.tensor.info)
    src = allocated(src_info, device, a)
    dst = allocated(dst_info, device) if padded == "both" else guarded.tensor
    whole = kernel.window
    parts = [whole.split(dim, index, 2) for dim in "xyz" for index in range(2)]
    for window in (whole, *parts, whole.split("z", 2, 3), whole.split("x", 8, 9)):
        dst.write(old)
        kernel.run(src, dst, window=window)
        covered = np.zeros(SHAPE, bool)
        covered[window_key(window)] = True
        result = dst.numpy() if padded == "both" else guarded.numpy()
        assert_added(result[covered], a[covered], old[covered], 0.5)
        assert_same(result[~covered], old[~covered])


@pytest.mark.parametrize("shape", [SHAPE, (2, 3, 5, 1), (3,), (), (2, 0, 3)], ids=str)
def test_slices_cover_every_element_once(device, rng, shape):
    a, old = (random_array(rng, shape, "float32") for _ in range(2))
    src_info, dst_info = infos(shape)
    kernel = configured(src_info, dst_info)
    src, dst = allocated(src_info, device, a), allocated(dst_info, device, old)
    for plane in kernel.window.slices_2d():
        kernel.run(src, dst, window=plane)
    assert_added(dst.numpy(), a, old, 0.5)
    dst.write(old)
    kernel.run(src, dst)
    assert_added(dst.numpy(), a, old, 0.5)


def test_all_slices_take_one_dispatch(device):
    src_info, dst_info = infos()
    kernel = configured(src_info, dst_info)
    src, dst = allocated(src_info, device), allocated(dst_info, device)
    before = device.statistics()["dispatches"]
    kernel.run(src, dst)
    assert device.statistics()["dispatches"] == before + 1


@pytest.mark.parametrize(
    ("src", "dst", "beta", "error", "message"),
    [
        (((2, 3), "float32"), ((3, 2), "float32"), 1, ValueError, r"\(2, 3\) and \(3, 2\)"),
        (((3,), "float32"), ((2, 3), "float32"), 0, ValueError, "one shape"),
        ((3, "float32"), (3, "float16"), 0, TypeError, "one type"),
        ((3, "int32"), (3, "int32"), 1, TypeError, "float32 or float16"),
        ((3, "float32"), (3, "float32"), "1", TypeError, "beta"),
    ],
)
def test_refusals(device, src, dst, beta, error, message):
    with pytest.raises(error, match=f"matrix_addition.*{message}"):
        GEMMMatrixAdditionKernel.validate(gcb.TensorInfo(*src), gcb.TensorInfo(*dst), beta=beta)
    with pytest.raises(error, match=f"matrix_addition.*{message}"):
        gcb.matrix_addition(gcb.empty(*src), gcb.empty(*dst), beta)
