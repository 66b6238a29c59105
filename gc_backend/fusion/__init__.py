"""Dynamic fusion: operations join a sketch as components, and groups of them become kernels."""

from gc_backend.fusion.sketch import Component, Sketch, Value
from gc_backend.fusion.template import Formula, Template
from gc_backend.fusion.workload import Explanation, FusedKernel, Workload

__all__ = [
    "Component",
    "Explanation",
    "Formula",
    "FusedKernel",
    "Sketch",
    "Template",
    "Value",
    "Workload",
]
