"""The elementwise family: one GLSL function of broadcast operands, in any type that it takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from gc_backend.compiler import glsl
from gc_backend.core import (
    Layout,
    Quantization,
    TensorInfo,
    Window,
    broadcast_shapes,
    check_instance,
    check_quantization,
)
from gc_backend.kernels.base import Kernel
from gc_backend.kernels.job import F32, Scalars
from gc_backend.kernels.operation import Layouts
from gc_backend.kernels.pointwise import Pointwise
from gc_backend.kernels.quantization import real_value, stored_value
from gc_backend.kernels.words import saturates
from gc_backend.runtime import DeviceLike, Tensor


@dataclass(frozen=True, eq=False)
class Function:
    """`op_<name>` in shaders/include/math.glsl."""

    name: str
    #: Whether it takes plain integers too.
    integers: bool = False
    #: Whether it has an `op_<name>_saturate` for them.
    has_saturating_form: bool = False
    #: How many float32 parameters follow its operands.
    parameters: int = 0


ADD = Function("add", integers=True, has_saturating_form=True)
SUBTRACT = Function("subtract", integers=True, has_saturating_form=True)
MULTIPLY = Function("multiply", integers=True, has_saturating_form=True)
DIVIDE = Function("divide")
MINIMUM = Function("minimum", integers=True)
MAXIMUM = Function("maximum", integers=True)
CLIP = Function("clip", integers=True)
NEGATIVE = Function("negative", integers=True)
ABS = Function("abs", integers=True)
SQUARE = Function("square", integers=True)
RELU = Function("relu", integers=True)
EXP = Function("exp")
LOG = Function("log")
SQRT = Function("sqrt")
TANH = Function("tanh")
SIGMOID = Function("sigmoid")
ERF = Function("erf")


@dataclass(frozen=True)
class Elementwise(Pointwise):
    """A function of tensors and scalars. Its run-time words are the scalars, then parameters."""

    function: Function
    #: The positions of the operands that are scalars.
    scalar_operands: tuple[int, ...] = ()
    #: Whether integers saturate. Quantized results always do.
    saturate: bool = False
    #: The result's, where it differs from the first tensor's.
    quantization: Quantization | None = None

    @property
    def name(self) -> str:
        return self.function.name

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        first = inputs[0]
        if first.quantization is None and not self.function.integers:
            self.require_float(*inputs)
        self.require_same_type(*inputs)
        if first.quantization is None and self.quantization is not None:
            raise TypeError(
                f"{self.name}: a quantized result needs quantized operands, got {first.dtype}"
            )
        check_quantization(first.dtype, self.quantization)
        shape = broadcast_shapes(self.name, *[layout.shape for layout in inputs])
        return (Layout.dense(shape, first.dtype, self.quantization or first.quantization),)

    def check(self, inputs: Layouts, outputs: Layouts) -> None:
        if self.quantization is not None:  # It may be the output's, and suit only that type.
            self.require_same_type(*inputs, *outputs)
        super().check(inputs, outputs)

    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        (result,) = outputs
        dtype = result.dtype if result.quantization is None else F32
        arguments = [real_value(*pair, scalars) for pair in zip(names, inputs, strict=True)]
        for index, position in enumerate(self.scalar_operands):
            arguments.insert(position, scalars.runtime(index, dtype))
        first = len(self.scalar_operands)
        arguments += [scalars.runtime(first + index) for index in range(self.function.parameters)]

        saturating = self.saturate and dtype.kind != "f"
        form = "_saturate" if saturating and self.function.has_saturating_form else ""
        code = f"op_{self.name}{form}({', '.join(arguments)})"
        if saturating:
            return glsl.saturated(code, dtype)
        # A sum of codes is never NaN unless a scale is so large that they overflow.
        is_sum = self.function in (ADD, SUBTRACT) and not self.scalar_operands
        finite = all(each.quantization and each.quantization.scale < 2**100 for each in inputs)
        return stored_value(code, result, scalars, nan=not (is_sum and finite))


class BinaryKernel(Kernel):
    """`dst = function(a, b)`, with broadcasting on both sides. `dst` may be `a` or `b`."""

    family = Elementwise
    function: ClassVar[Function]

    @classmethod
    def validate(cls, a: TensorInfo, b: TensorInfo, dst: TensorInfo, policy: str = "wrap") -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(cls._operation(dst, policy), (a, b), (dst,))

    def configure(
        self,
        a: TensorInfo,
        b: TensorInfo,
        dst: TensorInfo,
        policy: str = "wrap",
        *,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile. Integers "wrap" or "saturate"."""
        self._configure(self._operation(dst, policy), (a, b), (dst,), device, variant)

    def run(self, a: Tensor, b: Tensor, dst: Tensor, *, window: Window | None = None) -> None:
        """Queue the kernel on its whole window, or on a sub-window."""
        self._run((a, b), (dst,), window)

    @classmethod
    def _operation(cls, dst: TensorInfo, policy: str) -> Elementwise:
        quantization = check_instance(f"{cls.__name__}: dst", dst, TensorInfo).quantization
        return Elementwise(cls.function, (), saturates(cls.function.name, policy), quantization)


class AddKernel(BinaryKernel):
    """`dst = a + b` in any type, with broadcasting."""

    function = ADD


class SubtractKernel(BinaryKernel):
    """`dst = a - b` in any type, with broadcasting."""

    function = SUBTRACT


class MultiplyKernel(BinaryKernel):
    """`dst = a * b` in any type, with broadcasting."""

    function = MULTIPLY
