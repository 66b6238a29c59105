"""A right call of everything public, for the fuzzer to spoil."""

import functools
import inspect
import operator

import numpy as np

import gc_backend as gcb
from gc_backend import kernels
from gc_backend.compiler import Shader
from gc_backend.writer import (
    AssignmentOp,
    BinaryOp,
    KernelWriter,
    TensorSampler,
    TernaryOp,
    TileInfo,
    UnaryOp,
)

IMAGE = (2, 2, 4, 4)
QUANTIZATION = gcb.Quantization(0.5, 1)
GLSL = """#version 450
#include "part"
layout(binding = 0) buffer Data { float x[]; };
layout(push_constant) uniform Constants { float value; };
void main() { x[0] = value; }"""

#: The shapes of the tensor arguments that are not images.
SHAPES = {
    **dict.fromkeys(("running_mean", "running_var", "mean", "var", "std"), (2,)),
    "weight": (2, 2, 1, 1),
    "sum": (2, 2, 4, 1),
}
TENSORS = {"x", "a", "b", "src", "dst", "array", "mask", "info", "tensor", *SHAPES}
VALUES = {
    "shape": IMAGE,
    "dtype": np.float32,
    "value": 1,
    "beta": 1.0,
    "scale": 1.0,
    "size": 3,
    "kernel_size": 1,
    "output_size": 2,
    "border": 1,
    "pad": (1, 1),
    "kind": "max",
    "function": "relu",
    "quantization": QUANTIZATION,
}


def ones(shape=IMAGE, dtype=np.float32, **options):
    return gcb.asarray(np.ones(shape, dtype), **options)


def target(function, known, /, **given):
    """A function, and its arguments: those given, else the defaults, else those known by name."""
    arguments = dict(given)
    for name, parameter in inspect.signature(function).parameters.items():
        if name in given or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        arguments[name] = known(name) if parameter.default is parameter.empty else parameter.default
    return function, arguments


def usual(name):
    return ones(SHAPES.get(name, IMAGE)) if name in TENSORS else VALUES[name]


def _profiled(device=None):
    with gcb.profile(device):
        pass


def functions():
    """The functions and classes of gc_backend."""
    info = gcb.TensorInfo(IMAGE, np.float32)
    special = {
        "Tensor": {"info": info},
        "Window": {"dimensions": [(0, 4, 1)]},
        "calculate_max_window": {"info_or_shape": info},
        "concatenate": {"arrays": [ones(), ones()]},
        "dequantize": {"x": ones(dtype=np.uint8, quantization=QUANTIZATION)},
        "fuse": {"function": gcb.add},
        "interpolate": {"size": 3},
        "linear": {"weight": ones((4, 4))},
        "load_kernel": {"source": Shader.from_text(GLSL, "mine", includes={"part": ""})},
        "quantize": {"dtype": np.uint8},
    }
    plain = {"CompileError", "Device", "DeviceError", "Padding", "ValidRegion", "profile"}
    for name in sorted({*gcb.__all__} - plain):
        yield name, target(getattr(gcb, name), usual, **special.get(name, {}))
    yield "profile", target(_profiled, usual)
    yield "interpolate by a factor", target(gcb.interpolate, usual, scale_factor=2, mode="bilinear")
    yield "add integers", target(gcb.add, usual, a=ones(dtype=np.int8), b=1)
    yield "a fused function", (gcb.fuse(gcb.add), {"a": ones(), "b": 1.0})
    mine = gcb.load_kernel(special["load_kernel"]["source"])
    call = {"x": ones(), "value": 1.0, "grid": 1}
    yield "a user's kernel", (lambda x, value, grid: mine(x, value, grid=grid), call)
    limits = {name: getattr(ones().device.limits, name) for name in ("bindings", "group_count")}
    yield "with_limits", (ones().device.with_limits, {"is_cpu": True, **limits})


def methods():
    """Tensor's methods and operators, on any tensor."""
    binary = ("add", "sub", "mul", "truediv", "matmul")
    table = {
        **dict.fromkeys(
            [f"__{form}{name}__" for name in binary for form in ("", "r", "i")], (1.0,)
        ),
        **{f"__{form}matmul__": [ones()] for form in ("", "r", "i")},
        **dict.fromkeys(("numpy", "tolist", "copy", "__repr__", "__len__", "__neg__"), ()),
        **dict.fromkeys(("__reduce__", "__dlpack__", "__array__", "__abs__"), ()),
        "write": [ones()],
        "to": [None],
        "reshape": [-1],
        "transpose": [None],
        "subtensor": [(1, 1, 2, 2), (0, 0, 1, 1)],
        "__getitem__": [0],
        "__setitem__": [0, 1.0],
    }

    def call(method, x, **arguments):
        return getattr(x if isinstance(x, gcb.Tensor) else ones(), method)(*arguments.values())

    for name, arguments in table.items():
        named = {f"argument{at}": value for at, value in enumerate(arguments)}
        yield f"Tensor.{name}", (functools.partial(call, name), {"x": ones(), **named})
    slicing = {"start": 0, "stop": 2, "step": 1}
    yield "slicing", (lambda **parts: operator.getitem(ones(), slice(*parts.values())), slicing)


def kernel_classes():
    """Each kernel's validate, configure and run, and what can be done with its window."""

    def described(name):
        return usual(name).info if name in TENSORS else usual(name)

    def configure(kind, /, **arguments):
        kind().configure(**arguments)

    for name, kind in inspect.getmembers(kernels, inspect.isclass):
        if hasattr(kind, "validate"):
            kernel = kind()
            arguments = target(kernel.configure, described)[1]
            kernel.configure(**arguments)
            yield f"{name}.validate", target(kind.validate, described)
            yield f"{name}.configure", (functools.partial(configure, kind), arguments)
            yield f"{name}.run", target(kernel.run, usual)
    window = gcb.calculate_max_window(IMAGE)
    known = {"dim": "x", "index": 0, "total": 2, "dimension": (0, 2, 1), "n": 2, "first": "z"}
    for name in ("split", "replace", "slices", "collapse", "check_subwindow"):
        yield f"Window.{name}", target(getattr(window, name), {**known, "full": window}.get)


class _Own(str):
    """Stands for a tile or tensor of the writer that the call is made on."""


def _write(method, **arguments):
    writer = KernelWriter()
    own = {
        "tile": writer.declare_tile("tile", TileInfo(np.float32, 2, 2)),
        "index": writer.declare_tile("index", TileInfo(np.int32)),
        "column": writer.declare_tile("column", TileInfo(np.int32, 2)),
        "flag": writer.declare_tile("flag", TileInfo(bool)),
        "tensor": writer.declare_tensor_argument("tensor", np.float32),
    }
    if method.startswith("op_else"):
        with writer.op_if(own["index"], BinaryOp.LESS, 0):
            pass
    given = {key: own[each] if isinstance(each, _Own) else each for key, each in arguments.items()}
    return getattr(writer, method)(**given)


def writer_calls():
    """Every call of the kernel writer, and the ways into the include resolver."""
    known = {
        **dict.fromkeys(("dst", "src", "a", "b", "tile"), _Own("tile")),
        **dict.fromkeys(("x", "lhs", "var", "update_var", "result"), _Own("index")),
        **dict.fromkeys(("rhs", "limit", "amount", "dim"), 1),
        **dict.fromkeys(("op", "cond_op"), BinaryOp.LESS),
        **dict.fromkeys(("name", "text", "expression"), "word"),
        "y": _Own("column"),
        "c": _Own("flag"),
        "tensor": _Own("tensor"),
        "sampler": TensorSampler(),
        "update_op": AssignmentOp.INCREMENT,
        "info": TileInfo(np.float32),
        "dtype": np.float32,
        "rows": [[1, 2]],
    }
    special = {
        "declare_tensor_argument": {"info": np.float32},
        "op_unary": {"op": UnaryOp.EXP},
        "op_binary": {"op": BinaryOp.ADD},
        "op_ternary": {"op": TernaryOp.SELECT},
        "op_get_global_id": {"dst": _Own("index")},
    }
    for name, method in inspect.getmembers(KernelWriter(), inspect.ismethod):
        if not name.startswith("_"):
            arguments = target(method, known.__getitem__, **special.get(name, {}))[1]
            yield f"KernelWriter.{name}", (functools.partial(_write, name), arguments)
    yield "TileInfo", target(TileInfo, known.get)
    yield "TensorSampler", target(TensorSampler, known.get)
    text = {"text": GLSL, "name": "mine", "includes": {"part": ""}}
    yield "Shader.from_text", target(Shader.from_text, None, **text)
    yield "Shader.from_file", target(Shader.from_file, None, path_or_name="softmax")
    shader = Shader.from_text(**text)
    yield "Shader.with_options", target(shader.with_options, None, options={})
    yield "an option", (lambda value: shader.with_options({"A": value}), {"value": 1})

    def include(name, body):
        Shader.from_text(GLSL.replace("part", name), "mine", includes={"part": body})

    yield "an include", (include, {"name": "part", "body": ""})


GROUPS = {each.__name__: each for each in (functions, methods, kernel_classes, writer_calls)}
