"""KernelWriter: arithmetic on tiles, control flow, and transfers between tiles and tensors."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from numpy.typing import DTypeLike

from gc_backend.compiler import glsl
from gc_backend.core import TensorInfo, as_dtype, as_int, as_ints, check_instance, describe
from gc_backend.writer.code import CodeWriter
from gc_backend.writer.emitted import MAX_PUSHED, EmittedKernel, assemble
from gc_backend.writer.loops import Loop
from gc_backend.writer.memory import (
    AddressMode,
    SamplerFormat,
    TensorArgument,
    TensorSampler,
    transfer,
)
from gc_backend.writer.operators import AssignmentOp, BinaryOp, ConvertPolicy, TernaryOp, UnaryOp
from gc_backend.writer.tiles import BOOL, INT, DType, Source, Tile, as_held, type_text

Block = AbstractContextManager[None]


class KernelWriter(CodeWriter):
    """Writes the code that each invocation of one kernel runs.

    A source's height and width each equal the destination's, or are 1 and broadcast. Types never
    convert unasked. A mistake raises at the call that makes it, and writes nothing.
    """

    def __init__(self) -> None:
        super().__init__()
        self._tensors: list[TensorArgument] = []
        self._scalars: dict[str, Tile] = {}

    def declare_tensor_argument(self, name: str, info: TensorInfo | DTypeLike) -> TensorArgument:
        """The kernel's next tensor. A dtype admits any shape; a TensorInfo fixes it."""
        dtype, shape = (info.dtype, info.shape) if isinstance(info, TensorInfo) else (info, None)
        dtype, scope = as_dtype(dtype), self._scopes[0]
        self._variable("declare_tensor_argument", name, scope)
        tensor = TensorArgument(name, f"t{len(self._tensors)}_{name}", dtype, shape, scope)
        self._tensors.append(tensor)
        return tensor

    def declare_scalar_argument(self, name: str, dtype: DTypeLike) -> Tile:
        """The kernel's next number, which is passed at run time."""
        what, dtype, scope = "declare_scalar_argument", as_dtype(dtype), self._scopes[0]
        if len(self._scalars) == MAX_PUSHED:
            raise ValueError(f"{what}: a kernel takes {MAX_PUSHED} scalars at most, got one more")
        self._scalars[name] = Tile(self._variable(what, name, scope), dtype, scope=scope)
        return self._scalars[name]

    def op_assign(self, dst: Tile, src: Source) -> None:
        """`dst = src`."""
        dtype = self._target("op_assign: dst", dst).dtype
        self._compute("op_assign", dst, "{}", {"src": (src, dtype)}, exact=True)
        if dst.origin is None:
            self._outline.steps.append((str(dst), str(self._scalar("op_assign: src", src, dtype))))

    def op_cast(
        self, dst: Tile, src: Tile, policy: ConvertPolicy | str = ConvertPolicy.SATURATE
    ) -> None:
        """`dst = src` in another type. Floats truncate toward zero, and NaN gives 0."""
        target = self._target("op_cast: dst", dst).dtype
        source = self._visible("op_cast: src", src).dtype
        if not isinstance(policy, str):
            check_instance("op_cast: policy", policy, ConvertPolicy)
        saturate = ConvertPolicy(policy) is ConvertPolicy.SATURATE
        if BOOL in (source, target):
            pattern = f"{type_text(target)}({{}})"
        else:
            pattern = glsl.converted("{}", source, target, saturate)
        self._compute("op_cast", dst, pattern, {"src": (src, source)})

    def op_unary(self, dst: Tile, op: UnaryOp, src: Source) -> None:
        """`dst = op(src)`."""
        dtype = self._target("op_unary: dst", dst).dtype
        check_instance("op_unary: op", op, UnaryOp).check("op_unary", dtype)
        self._compute("op_unary", dst, op.pattern, {"src": (src, dtype)})

    def op_binary(self, dst: Tile, op: BinaryOp, a: Source, b: Source) -> None:
        """`dst = op(a, b)`. Comparisons give bool; the matrix products add to `dst`."""
        dtype = self._target("op_binary: dst", dst).dtype
        if check_instance("op_binary: op", op, BinaryOp).compares:
            if dtype != BOOL:
                raise TypeError(f"op_binary: {op.name} gives bool, got a dst of {dtype}")
            dtype = _common_type("op_binary", a, b)
        op.check("op_binary", dtype)
        if op.multiplies_matrices:
            self._multiply_matrices(dst, op, a, b)
        else:
            self._compute("op_binary", dst, op.pattern, {"a": (a, dtype), "b": (b, dtype)})

    def op_ternary(self, dst: Tile, op: TernaryOp, a: Source, b: Source, c: Source) -> None:
        """CLAMP limits `a` to the range from `b` to `c`. SELECT gives `b` if `c`, else `a`."""
        dtype = self._target("op_ternary: dst", dst).dtype
        check_instance("op_ternary: op", op, TernaryOp).check("op_ternary", dtype)
        last = BOOL if op is TernaryOp.SELECT else dtype
        sources = {"a": (a, dtype), "b": (b, dtype), "c": (c, last)}
        self._compute("op_ternary", dst, op.pattern, sources, exact=True)

    def op_if(self, lhs: Source, op: BinaryOp, rhs: Source) -> Block:
        """A `with` block that runs if a comparison of two scalars holds."""
        return self._block(f"if ({self._condition('op_if', lhs, op, rhs)})", is_branch=True)

    def op_else_if(self, lhs: Source, op: BinaryOp, rhs: Source) -> Block:
        """Another branch, straight after `op_if` or `op_else_if`."""
        self._check_after_branch("op_else_if")
        condition = self._condition("op_else_if", lhs, op, rhs)
        return self._block(f"else if ({condition})", is_branch=True)

    def op_else(self) -> Block:
        """The last branch."""
        self._check_after_branch("op_else")
        return self._block("else")

    def op_for_loop(
        self,
        var: Tile,
        cond_op: BinaryOp,
        limit: Source,
        update_var: Tile,
        update_op: AssignmentOp,
        amount: Source,
    ) -> Block:
        """A `with` block that repeats while `var cond_op limit`. `var` keeps its starting value."""
        what = "op_for_loop"
        condition = self._condition(what, var, cond_op, limit)
        dtype = self._writable(f"{what}: update_var", update_var).dtype
        self._scalar(f"{what}: update_var", update_var, dtype)
        check_instance(f"{what}: update_op", update_op, AssignmentOp).check(what, dtype)
        amount = self._scalar(f"{what}: amount", amount, dtype)
        step = as_held(update_op.pattern.format(update_var, amount), dtype)
        lhs, rhs = self._sides(what, var, limit)
        loop = Loop(lhs, cond_op, rhs, str(update_var), update_op, str(amount))
        return self._block(f"for (; {condition}; {update_var} = {step})", loop=loop)

    def op_return(self) -> None:
        """End this invocation."""
        self._line("return;")
        self._outline.exits = True

    def op_get_global_id(self, dst: Tile, dim: int | str) -> None:
        """This invocation's place in the grid along 0, 1 or 2, also called "x", "y" and "z"."""
        what = "op_get_global_id"
        dtype = self._target(f"{what}: dst", dst).dtype
        if dtype.kind not in "iu" or dtype.itemsize != 4:
            raise TypeError(f"{what}: dst must be int32 or uint32, got {dtype}")
        self._scalar(f"{what}: dst", dst, dtype)
        dim = dim if isinstance(dim, str) else as_int(f"{what}: dim", dim)
        if dim not in (0, 1, 2, "x", "y", "z"):
            raise ValueError(f"{what}: dim must be 0, 1, 2, 'x', 'y' or 'z', got {describe(dim)}")
        axis = dim if isinstance(dim, str) else "xyz"[dim]
        self._line(f"{dst} = {type_text(dtype)}(gl_GlobalInvocationID.{axis});")

    def op_load(
        self,
        tile: Tile,
        tensor: TensorArgument,
        sampler: TensorSampler,
        x: Source,
        y: Source = 0,
        z: Source = 0,
        batch: Source = 0,
    ) -> None:
        """Fill row `r` and column `c` of a tile from the tensor's `x + c` and `y + r`."""
        self._transfer("op_load", tile, tensor, sampler, (x, y, z, batch))

    def op_store(
        self,
        tensor: TensorArgument,
        tile: Tile,
        sampler: TensorSampler,
        x: Source,
        y: Source = 0,
        z: Source = 0,
        batch: Source = 0,
    ) -> None:
        """The reverse of `op_load`."""
        self._transfer("op_store", tile, tensor, sampler, (x, y, z, batch))

    def op_load_dilated(
        self,
        tile: Tile,
        tensor: TensorArgument,
        sampler: TensorSampler,
        x: Source,
        y: Source = 0,
        z: Source = 0,
        batch: Source = 0,
        dilation_x: Source = 1,
        dilation_y: Source = 1,
    ) -> None:
        """`op_load` from `x + c * dilation_x` and `y + r * dilation_y`."""
        place = (x, y, z, batch)
        self._transfer("op_load_dilated", tile, tensor, sampler, place, (dilation_x, dilation_y))

    def op_store_dilated(
        self,
        tensor: TensorArgument,
        tile: Tile,
        sampler: TensorSampler,
        x: Source,
        y: Source = 0,
        z: Source = 0,
        batch: Source = 0,
        dilation_x: Source = 1,
        dilation_y: Source = 1,
    ) -> None:
        """The reverse of `op_load_dilated`."""
        place = (x, y, z, batch)
        self._transfer("op_store_dilated", tile, tensor, sampler, place, (dilation_x, dilation_y))

    def op_load_indirect(
        self,
        tile: Tile,
        tensor: TensorArgument,
        sampler: TensorSampler,
        x: Source,
        y: Tile,
        z: Source = 0,
        batch: Source = 0,
    ) -> None:
        """`op_load`, where `y` is a column tile with the tensor row for each of the tile's rows."""
        what = "op_load_indirect"
        height = self._visible(f"{what}: tile", tile).height
        if self._visible(f"{what}: y", y).shape != (height, 1):
            raise ValueError(f"{what}: y must have shape {(height, 1)}, got {y.shape}")
        self._transfer(what, tile, tensor, sampler, (x, y, z, batch), (1, 0), height)

    def op_write_raw_code(self, text: str) -> None:
        """GLSL statements, inserted verbatim. They may call `{tensor}_get` and `{tensor}_put`."""
        super().op_write_raw_code(text)
        for tensor in self._tensors:
            tensor.is_written |= f"{tensor}_put" in text

    def emit_kernel(self, name: str, local_size: int | Sequence[int] = 64) -> EmittedKernel:
        """The finished kernel. `local_size` is a workgroup's extent along x, then y and z."""
        self._check_finished("emit_kernel", name)
        if self._parameters:
            raise ValueError("emit_kernel: parameters are for emit_function; declare arguments")
        sizes = as_ints("emit_kernel: local_size", local_size, 1)
        if not 1 <= len(sizes) <= 3:
            raise ValueError(f"emit_kernel: local_size must have 1 to 3 extents, got {sizes}")
        sizes = (*sizes, 1, 1)[:3]
        return assemble(name, self._tensors, self._scalars, sizes, self._lines, self._outline)

    def _compute(
        self,
        what: str,
        dst: Tile,
        pattern: str,
        sources: dict[str, tuple[Source, DType]],
        *,
        exact: bool = False,
    ) -> None:
        tiles = [
            self._source(f"{what}: {name}", *source, dst.shape) for name, source in sources.items()
        ]
        code = pattern.format(*[tile.at() for tile in self._apart(dst, tiles)])
        self._for_each(dst, f"{dst.at()} = {code if exact else as_held(code, dst.dtype)};")

    def _multiply_matrices(self, dst: Tile, op: BinaryOp, a: Source, b: Source) -> None:
        extents = {"r": dst.height, "c": dst.width}
        factors, indices = [], op.pattern.split()
        for name, source, index in zip("ab", (a, b), indices, strict=True):
            factor = check_instance(f"op_binary: {name}", source, Tile)
            extents.setdefault("k", factor.shape[index.index("k")])
            if factor.shape != (shape := (extents[index[0]], extents[index[1]])):
                raise ValueError(
                    f"op_binary: for {op.name} into {dst.shape}, {name} must have shape {shape}, "
                    f"got {factor.shape}"
                )
            factors.append(self._source(f"op_binary: {name}", factor, dst.dtype, shape))
        factors = self._apart(dst, factors, in_step=False)
        terms = ", ".join(tile.at(*index) for tile, index in zip(factors, indices, strict=True))
        self._for_each(
            dst,
            f"float sum = {dst.at()};",
            f"[[unroll]] for (int k = 0; k < {extents['k']}; ++k) sum = fma({terms}, sum);",
            f"{dst.at()} = {as_held('sum', dst.dtype)};",
        )

    def _condition(self, what: str, lhs: Source, op: BinaryOp, rhs: Source) -> str:
        if not check_instance(f"{what}: op", op, BinaryOp).compares:
            raise ValueError(f"{what}: op must be a comparison, got {op.name}")
        op.check(what, _common_type(what, lhs, rhs))
        return op.pattern.format(*self._sides(what, lhs, rhs))

    def _sides(self, what: str, lhs: Source, rhs: Source) -> list[str]:
        dtype = _common_type(what, lhs, rhs)
        return [str(self._scalar(f"{what}: each side", side, dtype)) for side in (lhs, rhs)]

    def _check_after_branch(self, what: str) -> None:
        between = self._lines[self._branch_end :]
        if self._branch_end < 0 or not all(line.lstrip().startswith("//") for line in between):
            raise ValueError(f"{what}: must come straight after an op_if or op_else_if block")

    def _integer(self, what: str, source: Source, height: int = 1) -> Tile:
        is_integer = isinstance(source, Tile) and source.dtype.kind in "iu"
        dtype = source.dtype if isinstance(source, Tile) and is_integer else INT
        return self._source(what, source, dtype, (height, 1))

    def _transfer(
        self,
        what: str,
        tile: Tile,
        tensor: TensorArgument,
        sampler: TensorSampler,
        place: Sequence[Source],
        dilation: Sequence[Source] = (1, 1),
        rows: int = 1,
    ) -> None:
        loads = what.startswith("op_load")
        if check_instance(f"{what}: tensor", tensor, TensorArgument) not in self._tensors:
            raise ValueError(f"{what}: tensor must come from this writer, got {tensor.name}")
        (self._target if loads else self._visible)(f"{what}: tile", tile)
        self._source(f"{what}: tile", tile, tensor.dtype, tile.shape)
        check_instance(f"{what}: sampler", sampler, TensorSampler)
        names = ("x", "y", "z", "batch", "dilation_x", "dilation_y")
        given = [
            self._integer(f"{what}: {name}", source, rows if name == "y" else 1)
            for name, source in zip(names, (*place, *dilation), strict=True)
        ]
        if sampler.x is AddressMode.OVERLAPPING_MIN and str(given[4]) != "1":
            raise ValueError(f"{what}: with OVERLAPPING_MIN dilation_x must be 1, got {given[4]}")
        if sampler.format is SamplerFormat.X_YZ and str(given[2]) != "0":
            raise ValueError(f"{what}: with the format X_YZ z must be 0, got {given[2]}")

        x, y, z, batch, step_x, step_y = [
            each.at() if each.dtype.kind == "i" else f"int({each.at()})"
            for each in (self._apart(tile, given) if loads else given)
        ]
        x, y = _along(x, "c", step_x, tile.width), _along(y, "r", step_y, tile.height)
        coordinates = {"x": x, "y": y, "z": z, "batch": batch}
        self._for_each(tile, *transfer(tile, tensor, sampler, coordinates, loads=loads))
        tensor.is_written |= not loads


def _along(start: str, index: str, step: str, extent: int) -> str:
    """The coordinate of a tile's row or column."""
    if extent == 1 or step == "0":
        return start
    return f"{start} + {index}" if step == "1" else f"{start} + {index} * {step}"


def _common_type(what: str, a: Source, b: Source) -> DType:
    for side in (a, b):
        if isinstance(side, Tile):
            return side.dtype
    raise TypeError(f"{what}: one side must be a tile, got {describe(a)} and {describe(b)}")
