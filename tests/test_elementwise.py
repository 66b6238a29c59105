"""The elementwise family at the array level: every function, type and policy."""

import math
import operator

import numpy as np
import pytest

import gc_backend as gcb
from tests.support import (
    FLOATS,
    INTEGERS,
    Guarded,
    assert_close,
    assert_quantized_close,
    assert_same,
    quantized,
    random_array,
    real_values,
    rounded,
    special_values,
)

#: Ragged in every type, and more than one workgroup.
LENGTH = 4099

ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}
EXACT_BINARY = ARITHMETIC | {"minimum": np.minimum, "maximum": np.maximum}
EXACT_UNARY = {
    "negative": np.negative,
    "abs": np.abs,
    "square": np.square,
    "relu": lambda x: np.where(x <= 0, 0, x),
}
APPROXIMATE = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
}
QUANTIZATIONS = {
    "uint8": [(0.05, 120), (0.021, 3), (0.07, 99)],
    "int8": [(0.05, -7), (0.021, 127), (0.07, -128)],
    "int16": [(0.0005, 0), (0.00021, 0), (0.0004, 0)],
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def operands(rng, dtype, count):
    """Random values, after every combination of the special ones."""
    specials = special_values(dtype)[:: 2 if count > 2 else 1]
    arrays = random_array(rng, (count, LENGTH), dtype)
    combinations = np.reshape(np.meshgrid(*[specials] * count), (count, -1))
    arrays[:, : combinations.shape[1]] = combinations
    return arrays


def computed(name, device, *arrays, **options):
    out = Guarded(arrays[0].shape, arrays[0].dtype, device)
    assert getattr(gcb, name)(*arrays, out=out.tensor, **options) is out.tensor
    return out.numpy()


def flushed(values):
    """Float32 subnormals as zeros, since a device may do that."""
    tiny = np.abs(values) < np.finfo(np.float32).smallest_normal
    return np.where(tiny, values * 0, values)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", EXACT_BINARY)
def test_float_binary_is_exact(device, rng, name, dtype):
    a, b = operands(rng, dtype, 2)
    expected = rounded(EXACT_BINARY[name](np.float64(a), np.float64(b)), dtype)
    result = computed(name, device, a, b)
    if name in ARITHMETIC:
        assert_same(flushed(result), flushed(expected))
    else:  # Either zero may be the smaller.
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_divide(device, rng, dtype):
    a, b = operands(rng, dtype, 2)
    assert_close(computed("divide", device, a, b), np.float64(a) / np.float64(b), 2.0**-126)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", EXACT_UNARY)
def test_float_unary_is_exact(device, rng, name, dtype):
    (x,) = operands(rng, dtype, 1)
    assert_same(computed(name, device, x), rounded(EXACT_UNARY[name](np.float64(x)), dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", APPROXIMATE)
def test_function_over_its_whole_domain(device, rng, name, dtype):
    if dtype == "float16":
        x = np.arange(2**16 + 3).astype(np.uint16).view(np.float16)
    else:
        any_bits = flushed(random_array(rng, 30_000, "uint32").view(np.float32))
        sweeps = [np.linspace(-110, 110, 20_000), np.linspace(-3, 3, 20_000)]
        overflow = np.linspace(88.7227, 88.7229, 40)
        x = rounded(np.concatenate([any_bits, special_values(dtype), overflow, *sweeps]), dtype)
    assert_close(computed(name, device, x), APPROXIMATE[name](np.float64(x)))


@pytest.mark.parametrize("name", ["log", "sqrt"])
def test_subnormal_input_is_right_or_flushed(device, name):
    x = np.float32([1e-45, 1e-42, 1e-39, -1e-40, 1.1e-38])
    result = computed(name, device, x)
    as_zero = result == APPROXIMATE[name](0.0)
    assert_close(result[~as_zero], APPROXIMATE[name](np.float64(x))[~as_zero], 0)


@pytest.mark.parametrize("policy", ["wrap", "saturate"])
@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ARITHMETIC)
def test_integer_arithmetic(device, rng, name, dtype, policy):
    a, b = operands(rng, dtype, 2)
    expected = ARITHMETIC[name](a, b)
    if policy == "saturate":
        exact = ARITHMETIC[name](a.astype(object), b.astype(object))
        expected = np.clip(exact, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    assert_same(computed(name, device, a, b, policy=policy), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint32"])
@pytest.mark.parametrize("name", ["minimum", "maximum", *EXACT_UNARY])
def test_other_integer_functions(device, rng, name, dtype):
    arrays = operands(rng, dtype, 1 if name in EXACT_UNARY else 2)
    assert_same(computed(name, device, *arrays), (EXACT_BINARY | EXACT_UNARY)[name](*arrays))


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_clip(device, rng, dtype):
    x, low, high = operands(rng, dtype, 3)
    for bounds in [(low, high), (-1, 2), (low, None), (None, high), (None, None)]:
        expected = x if bounds[0] is bounds[1] else np.clip(x, *bounds)
        np.testing.assert_array_equal(computed("clip", device, x, *bounds), expected)


def test_floats_ignore_the_policy(device, rng):
    a, b = operands(rng, "float16", 2)
    assert_same(computed("add", device, a, b, policy="saturate"), a + b)


def quantized_operands(rng, dtype):
    quantizations = [gcb.Quantization(*each) for each in QUANTIZATIONS[dtype]]
    pairs = list(zip(operands(rng, dtype, 2), quantizations[:2], strict=True))
    tensors = [gcb.asarray(codes, quantization=each) for codes, each in pairs]
    return tensors, [real_values(*pair) for pair in pairs], quantizations[2]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("add", dtype) for dtype in QUANTIZATIONS]
    + [("subtract", "uint8"), ("multiply", "int8"), ("divide", "int16"), ("maximum", "uint8")],
)
def test_quantized_binary(device, rng, name, dtype):
    tensors, reals, quantization = quantized_operands(rng, dtype)
    out = Guarded((LENGTH,), dtype, device, quantization)
    getattr(gcb, name)(*tensors, out=out.tensor)
    assert_quantized_close(out.numpy(), getattr(np, name)(*reals), quantization)


@pytest.mark.parametrize("name", ["relu", "tanh", "log"])
def test_quantized_unary(device, rng, name):
    (x, _), (real, _), _ = quantized_operands(rng, "uint8")
    expected = (EXACT_UNARY | APPROXIMATE)[name](real)
    assert_quantized_close(getattr(gcb, name)(x).numpy(), expected, x.quantization)


def test_quantized_result_takes_the_argument_then_the_first_operand(device, rng):
    (a, b), reals, asked = quantized_operands(rng, "uint8")
    for result, expected in [
        (gcb.add(a, b, quantization=asked), asked),
        (a + b, a.quantization),
        (gcb.add(b, a, policy="saturate"), b.quantization),
    ]:
        assert result.quantization == expected
        assert_quantized_close(result.numpy(), sum(reals), expected)


def test_quantized_add_rounds_ties_to_even(device, rng):
    a, b = operands(rng, "int8", 2)
    halves, units = gcb.Quantization(0.5, 3), gcb.Quantization(1, -5)
    result = gcb.add(*[gcb.asarray(x, quantization=halves) for x in (a, b)], quantization=units)
    assert_same(result, quantized(real_values(a, halves) + real_values(b, halves), "int8", units))


@pytest.mark.parametrize(
    "shapes",
    [
        ((6, 40), (40,)),
        ((6, 40), (6, 1)),
        ((7, 1), (1, 13)),
        ((2, 5, 7, 7), (5, 1, 1)),
        ((5, 9), ()),
        ((2, 1, 3, 1, 2, 4), (3, 1, 2, 1, 4)),
        ((), ()),
        ((0, 3), (3,)),
        ((4, 1), (0,)),
    ],
    ids=str,
)
def test_broadcasting_on_either_side(either_kind, rng, shapes):
    a, b = (random_array(rng, shape, "float32") for shape in shapes)
    for first, second in [(a, b), (b, a)]:
        out = Guarded(np.broadcast_shapes(*shapes), "float32", either_kind)
        gcb.add(first, second, out=out.tensor)
        assert_same(out.numpy(), first + second)


@pytest.mark.parametrize(
    ("dtype", "scalars"),
    [
        ("float32", [0.1, -3, np.float64(0.1), np.int64(7), True, 1e300, np.nan]),
        ("float16", [0.1, 2049, 65519.9, 65520, np.float32(1e-7)]),
        ("int8", [-128, 127, np.uint64(5)]),
        ("uint32", [0, 2**32 - 1]),
    ],
)
def test_scalars_take_the_tensors_type(device, rng, dtype, scalars):
    (x,) = operands(rng, dtype, 1)
    tensor = gcb.asarray(x)
    for scalar in scalars:
        typed = np.array(scalar).astype(dtype)
        assert_same(tensor - scalar, x - typed)
        assert_same(scalar - tensor, typed - x)


def test_integer_beyond_every_float_is_infinite(device):
    assert gcb.add([1.0], -(10**400)).item() == -np.inf


def test_scalar_beside_a_quantized_tensor_is_a_real_value(device, rng):
    (x, _), (real, _), _ = quantized_operands(rng, "int8")
    for scalar in (1.3, -2, 1e9):
        assert_quantized_close((x + scalar).numpy(), real + scalar, x.quantization)


def test_scalars_alone_and_lists(device):
    assert_same(gcb.add(1, 2.5), np.float32(3.5))
    assert_same(gcb.add(1, 2), np.int32(3))
    assert_same(gcb.add(np.float64(1), 2), np.float32(3))
    assert_same(gcb.add(np.float16(1), np.float64(2)), np.float16(3))
    assert_same(gcb.add([1, 2, 3], [4, 5, 6]), np.int32([5, 7, 9]))
    assert_same(gcb.add([1.0, 2, 3], 1), np.float32([2, 3, 4]))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv"])
def test_operators(device, rng, name):
    a, b = random_array(rng, (2, LENGTH), "float32")
    function, x = getattr(operator, name), gcb.asarray(a)
    expected = function(np.float64(a), np.float64(b))
    for result in (function(x, b), function(a, gcb.asarray(b))):
        assert isinstance(result, gcb.Tensor)
        assert_close(result.numpy(), expected)
    assert getattr(operator, f"i{name}")(x, b) is x
    assert_close(x.numpy(), expected)


def test_unary_operators_and_ufuncs_stay_on_the_device(device, rng):
    a = random_array(rng, LENGTH, "float32")
    for function in (operator.neg, operator.pos, abs, np.exp, np.tanh):
        result = function(gcb.asarray(a))
        assert isinstance(result, gcb.Tensor)
        assert_close(result.numpy(), function(np.float64(a)))


def tensor(dtype="float32", shape=3, scale=None):
    return gcb.empty(shape, dtype, quantization=scale and gcb.Quantization(scale))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tensor() + tensor(shape=4), ValueError, r"add.*\(3,\) and \(4,\)"),
        (lambda: tensor() + tensor("float16"), TypeError, "add.*float32 and float16.*cast"),
        (lambda: tensor("uint8") + tensor("uint8", scale=1), TypeError, "add.*one type"),
        (lambda: tensor() + np.ones(3), TypeError, "dtype=np.float32"),
        (lambda: tensor("int32") + np.arange(3), TypeError, "dtype=np.int32"),
        (lambda: tensor("int32") + 1.0, TypeError, "add.*cast"),
        (lambda: tensor("int32") / tensor("int32"), TypeError, "divide.*cast"),
        (lambda: gcb.exp(tensor("int8")), TypeError, "exp.*cast"),
        (lambda: tensor("uint8") + 256, ValueError, "add.*uint8.*256"),
        (lambda: tensor("uint8") - -1, ValueError, "subtract.*uint8.*-1"),
        (lambda: tensor() + "1", TypeError, "real numbers"),
        (lambda: tensor() + 1j, TypeError, "real numbers"),
        (lambda: gcb.add(tensor(), None), TypeError, "None"),
        (lambda: gcb.add(tensor(), 1, policy="clamp"), ValueError, "add.*policy.*clamp"),
        (lambda: gcb.add(tensor(), 1, quantization=(1, 0)), TypeError, "add.*Quantization"),
        (lambda: gcb.add(tensor(), 1, quantization=gcb.Quantization(1)), TypeError, "add.*quant"),
        (lambda: gcb.add(tensor(), 1, out=np.ones(3, "f")), TypeError, "add.*out.*Tensor"),
        (lambda: gcb.add(tensor(), 1, out=tensor(shape=(2, 3))), ValueError, "add.*shape"),
        (lambda: gcb.add(tensor(), 1, out=tensor("float16")), TypeError, "add.*float32"),
        (lambda: gcb.add(tensor("int8", scale=1), 1, out=tensor("int8")), TypeError, "add.*QASYMM"),
        (lambda: gcb.exp(gcb.Tensor(gcb.TensorInfo(3, "f"))), ValueError, "exp.*allocated"),
        (lambda: tensor() == tensor(), TypeError, "numpy"),
        (lambda: np.sin(tensor()), TypeError, "sin"),
    ],
)
def test_refusals(device, call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_quantized_output_of_another_type_is_a_type_error(device):
    out = gcb.empty(3, np.int8, quantization=gcb.Quantization(1, -4))
    with pytest.raises(TypeError, match="add.*QASYMM8_SIGNED"):
        gcb.add(tensor("uint8", scale=1), 1, out=out)


def test_tensors_on_two_devices_are_refused_before_anything_is_written(device, cramped):
    out = gcb.asarray([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match="add.*one device"):
        gcb.add(out, gcb.empty(3, device=cramped), out=out)
    assert out.tolist() == [1, 2, 3]
