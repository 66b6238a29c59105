"""Templates: what a component contributes to a kernel."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gc_backend.compiler import OptionValue, glsl
from gc_backend.compiler.options import define_lines
from gc_backend.core import Layout, Window, broadcast_shapes, check_instance
from gc_backend.kernels.job import Job, Scalars
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.pointwise import Pointwise

_TAG = re.compile(r"\{\{(\w+)\}\}")
_WORD = re.compile(r"(?<=_scalar\()\d+")
_HEADER = re.compile(r'[^"\x00-\x1f]+')


@dataclass(frozen=True, eq=False)
class Template:
    """A component's part of a kernel. All but `name` and `code` have defaults."""

    name: str
    #: A GLSL expression on single elements, with `{{tag}}` placeholders.
    code: str
    #: The tags that stand for its inputs, in order. By default, those that `tags` lacks.
    variables: tuple[str, ...] = ()
    #: The text of the other tags.
    tags: Mapping[str, str] = field(default_factory=dict)
    build_options: Mapping[str, OptionValue] = field(default_factory=dict)
    #: Files to include, and GLSL to put after them.
    headers: tuple[str, ...] = ()
    macros: str = ""
    #: Tells uses of one template apart. By default, the output's type and shape.
    config_id: str = ""
    #: The iterations that cover the output. A kernel has the window of its root.
    window: Window | None = None

    def __post_init__(self) -> None:
        check_instance("Template: name", self.name, str)
        used = _TAG.findall(check_instance("Template: code", self.code, str))
        free = tuple(dict.fromkeys(tag for tag in used if tag not in self.tags))
        object.__setattr__(self, "variables", tuple(self.variables) or free)
        if unknown := [tag for tag in free if tag not in self.variables]:
            raise ValueError(f"{self.name}: each tag must be a variable or in tags, got {unknown}")
        if isinstance(self.headers, str) or not all(map(_HEADER.fullmatch, self.headers)):
            raise ValueError(f"{self.name}: headers must be file names, got {self.headers!r}")

    @classmethod
    def of(cls, operation: Operation, job: Job, inputs: Layouts, outputs: Layouts) -> "Template":
        """An operation's template, derived from its job. With a body, its code is the epilogue."""
        if isinstance(operation, Formula):
            template = operation.template
        elif isinstance(operation, Pointwise):
            names = tuple(operand.name for operand in job.prologue.inputs)
            code = _WORD.sub(r"{{word\g<0>}}", job.prologue.code)
            code = re.sub(r"\w+", lambda m: f"{{{{{m[0]}}}}}" if m[0] in names else m[0], code)
            tags = word_tags(0, len(job.scalars))
            template = cls(operation.name, code, names, tags, job.options, macros=job.functions)
        else:
            template = cls(operation.name, job.epilogue.code, macros=job.functions)
        shape = "x".join(map(str, outputs[0].shape))
        return replace(
            template,
            config_id=template.config_id or f"{glsl.storage_type(outputs[0].dtype)}_{shape}",
            window=operation.window(inputs, outputs),
        )

    @property
    def preamble(self) -> tuple[str, ...]:
        """The pieces of GLSL that must stand before the code. A kernel has each piece once."""
        includes = [f'#include "{header}"' for header in self.headers]
        return tuple(filter(None, (*define_lines(self.build_options), *includes, self.macros)))

    def render(self, inputs: Sequence[str], tags: Mapping[str, str] | None = None) -> str:
        """The code, with GLSL for its variables, and perhaps other text for some of its tags."""
        table = {**self.tags, **(tags or {}), **dict(zip(self.variables, inputs, strict=True))}
        return _TAG.sub(lambda tag: table[tag[1]], self.code)


def word_tags(first: int, count: int) -> dict[str, str]:
    """The tags that number a component's scalar words among its kernel's."""
    return {f"word{index}": str(first + index) for index in range(count)}


@dataclass(frozen=True)
class Formula(Pointwise):
    """An elementwise operation of your own: a template's code, on broadcast floats."""

    template: Template

    @property
    def name(self) -> str:
        return self.template.name

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        if not inputs or len(inputs) != len(self.template.variables):
            raise ValueError(
                f"{self.name}: needs a tensor for each of {self.template.variables}, and at least "
                f"one; got {len(inputs)}"
            )
        self.require_float(*inputs)
        shape = broadcast_shapes(self.name, *[layout.shape for layout in inputs])
        return (Layout.dense(shape, inputs[0].dtype),)

    def expression(
        self, names: Sequence[str], inputs: Layouts, outputs: Layouts, scalars: Scalars
    ) -> str:
        return f"float({self.template.render(names)})"

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        job = super().job(inputs, outputs, scalars)
        return job._replace(functions="\n".join(self.template.preamble))
