"""A finished kernel: its GLSL, and what a caller has to pass to it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gc_backend.compiler import glsl
from gc_backend.core import Shape
from gc_backend.core.limits import Limits
from gc_backend.writer.loops import Outline
from gc_backend.writer.memory import DIMENSIONS, TensorArgument, folded
from gc_backend.writer.tiles import DType, Tile, type_text

#: The push constants that every device has, less the three that hold the grid.
MAX_PUSHED = Limits.push_constant_bytes // 4 - 3


class TensorParameter(NamedTuple):
    name: str
    dtype: DType
    shape: Shape | None
    is_written: bool
    #: The numbers that the kernel needs about it, such as "dim_x", "stride_y" and "offset".
    components: tuple[str, ...]


@dataclass(frozen=True)
class EmittedKernel:
    """What `emit_kernel` returns, and `gc_backend.load_kernel` runs.

    The tensors take bindings in order. The push constants are the scalars, the grid, and then each
    tensor's components, unless `has_table` puts those in one more buffer.
    """

    name: str
    source: str
    tensors: tuple[TensorParameter, ...]
    scalars: tuple[tuple[str, DType], ...]
    has_table: bool
    outline: Outline = field(compare=False, repr=False)
    #: The GLSL names of the scalars, and then of each tensor's extents.
    variables: tuple[str, ...] = field(repr=False)

    def loop_iterations(self, shapes: Sequence[Shape], numbers: Sequence[float]) -> int:
        """An estimate of one invocation's loop iterations in all, for these arguments."""
        given = [*numbers, *[extent for shape in shapes for extent in folded(shape)]]
        total = self.outline.iterations(dict(zip(self.variables, given, strict=True)))
        return max(total - 1, 0)  # Nothing is lost if leaving the last loop is cut short.


def assemble(
    name: str,
    tensors: Sequence[TensorArgument],
    scalars: Mapping[str, Tile],
    local_size: Sequence[int],
    body: Sequence[str],
    outline: Outline,
) -> EmittedKernel:
    """Put declarations and `main` around a kernel's statements."""
    pushed = [f"    {type_text(tile.dtype)} {tile};" for tile in scalars.values()]
    pushed.append("    uint grid_x, grid_y, grid_z;")
    geometry = [f"    int {tensor}_{each};" for tensor in tensors for each in tensor.components]
    has_table = len(scalars) + len(geometry) > MAX_PUSHED
    table = f"layout(std430, binding = {len(tensors)}) readonly buffer Geometry {{"
    sizes = ", ".join(f"local_size_{axis} = {n}" for axis, n in zip("xyz", local_size, strict=True))
    lines = ["#version 450", f"// {name}", '#include "writer.glsl"', "", f"layout({sizes}) in;", ""]
    for binding, tensor in enumerate(tensors):
        macro = "WRITE_BUFFER" if tensor.is_written else "READ_BUFFER"
        lines.append(f"{macro}({tensor}, {binding}, {glsl.storage_type(tensor.dtype)})")
    lines += ["", "layout(push_constant) uniform Arguments {", *pushed]
    lines += [*(["};", table] if has_table else []), *geometry, "};", "", "void main() {"]
    lines.append("    uvec3 grid = uvec3(grid_x, grid_y, grid_z);")
    lines.append("    if (any(greaterThanEqual(gl_GlobalInvocationID, grid))) return;")
    extents = [f"{tensor}_dim_{dimension}" for tensor in tensors for dimension in DIMENSIONS]
    return EmittedKernel(
        name,
        "\n".join([*lines, *body, "}", ""]),
        tuple(
            TensorParameter(t.name, t.dtype, t.shape, t.is_written, tuple(t.components))
            for t in tensors
        ),
        tuple((key, tile.dtype) for key, tile in scalars.items()),
        has_table,
        copy.deepcopy(outline),
        (*map(str, scalars.values()), *extents),
    )
