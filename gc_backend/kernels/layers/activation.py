"""Activations and the other layers that are one function of single elements."""

from gc_backend.core import TensorInfo, describe
from gc_backend.kernels import elementwise
from gc_backend.kernels.convert import Copy
from gc_backend.kernels.elementwise import Elementwise, Function
from gc_backend.kernels.layers.arguments import as_choice
from gc_backend.kernels.layers.base import PairKernel, UnaryKernel
from gc_backend.kernels.operation import Operation
from gc_backend.kernels.words import as_real, float_word
from gc_backend.runtime import DeviceLike

RELU6 = Function("relu6")
HARDTANH = Function("hardtanh", parameters=2)
LEAKY_RELU = Function("leaky_relu", parameters=1)
ELU = Function("elu", parameters=1)
SOFTPLUS = Function("softplus", parameters=2)
HARDSIGMOID = Function("hardsigmoid")
HARDSWISH = Function("hardswish")
SILU = Function("silu")
GELU = Function("gelu")
GELU_TANH = Function("gelu_tanh")
SCALED_TANH = Function("scaled_tanh", parameters=2)
AFFINE = Function("affine", parameters=2)
ABSOLUTE_DIFFERENCE = Function("absolute_difference", integers=True)
MULTIPLY_SCALED = Function("multiply_scaled", parameters=1)

#: Each activation's parameters, in the order that its GLSL takes them, with their defaults.
_PARAMETERS: dict[Function, dict[str, float]] = {
    elementwise.RELU: {},
    elementwise.SIGMOID: {},
    elementwise.TANH: {},
    elementwise.ABS: {},
    elementwise.SQUARE: {},
    elementwise.SQRT: {},
    RELU6: {},
    HARDTANH: {"min_val": -1.0, "max_val": 1.0},
    LEAKY_RELU: {"negative_slope": 0.01},
    ELU: {"alpha": 1.0},
    SOFTPLUS: {"beta": 1.0, "threshold": 20.0},
    HARDSIGMOID: {},
    HARDSWISH: {},
    SILU: {},
    GELU: {},
    GELU_TANH: {},
    SCALED_TANH: {"a": 1.0, "b": 1.0},
    AFFINE: {"scale": 1.0, "shift": 0.0},
}
_BY_NAME = {function.name: function for function in _PARAMETERS}


def parameter_words(function: Function, given: dict[str, float]) -> bytes:
    """An activation's checked parameters, as its run-time words."""
    name, defaults = function.name, _PARAMETERS[function]
    if not given.keys() <= defaults.keys():
        raise TypeError(f"{name}: the parameters are {list(defaults)}, got {describe(given)}")
    values = {key: as_real(f"{name}: {key}", each) for key, each in (defaults | given).items()}
    if function is HARDTANH and not values["min_val"] <= values["max_val"]:
        raise ValueError(f"hardtanh: min_val must not exceed max_val, got {values}")
    return b"".join([float_word(name, value) for value in values.values()])


def _activation(name: str, parameters: dict[str, float]) -> tuple[Operation, bytes]:
    function = _BY_NAME.get(as_choice("ActivationKernel: function", name, [*_BY_NAME, "identity"]))
    if function is not None:
        return Elementwise(function), parameter_words(function, parameters)
    if parameters:
        raise TypeError(f"identity: there are no parameters, got {describe(parameters)}")
    return Copy(), b""


class ActivationKernel(UnaryKernel):
    """`dst = function(src)`, with an array function's name and parameters. `dst` may be `src`."""

    family = Elementwise

    @classmethod
    def validate(cls, src: TensorInfo, dst: TensorInfo, function: str, **parameters: float) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(_activation(function, parameters)[0], (src,), (dst,))

    def configure(
        self,
        src: TensorInfo,
        dst: TensorInfo,
        function: str,
        *,
        device: DeviceLike = None,
        variant: str | None = None,
        **parameters: float,
    ) -> None:
        """Choose the variant and the window, and compile."""
        operation, words = _activation(function, parameters)
        self._configure(operation, (src,), (dst,), device, variant, words)


class AbsoluteDifferenceKernel(PairKernel):
    """`dst = |a - b|` in any type, with broadcasting. Signed integers saturate."""

    family = Elementwise
    _OPERATION = Elementwise(ABSOLUTE_DIFFERENCE, saturate=True)

    @classmethod
    def validate(cls, a: TensorInfo, b: TensorInfo, dst: TensorInfo) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(cls._OPERATION, (a, b), (dst,))

    def configure(
        self,
        a: TensorInfo,
        b: TensorInfo,
        dst: TensorInfo,
        *,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile."""
        self._configure(self._OPERATION, (a, b), (dst,), device, variant)


class MultiplyScaledKernel(PairKernel):
    """`dst = a * b * scale` in float32 or float16, with broadcasting."""

    family = Elementwise
    _OPERATION = Elementwise(MULTIPLY_SCALED)

    @classmethod
    def validate(cls, a: TensorInfo, b: TensorInfo, dst: TensorInfo, scale: float) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        as_real("multiply_scaled: scale", scale)
        cls._validate(cls._OPERATION, (a, b), (dst,))

    def configure(
        self,
        a: TensorInfo,
        b: TensorInfo,
        dst: TensorInfo,
        scale: float,
        *,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile."""
        word = float_word("multiply_scaled: scale", scale)
        self._configure(self._OPERATION, (a, b), (dst,), device, variant, word)
