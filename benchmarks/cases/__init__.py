"""Every case, by family."""

from benchmarks.case import Case
from benchmarks.cases import add, calls, elementwise, fusion, gemm, layers, resnet, softmax
from benchmarks.cases.sizes import Sizes

FAMILIES = {
    "add": add.cases,
    "softmax": softmax.cases,
    "elementwise": elementwise.cases,
    "reductions": elementwise.reductions,
    "calls": calls.cases,
    "transfers": calls.transfers,
    "gemm": gemm.cases,
    "fusion": fusion.cases,
    "layers": layers.cases,
    "resnet": resnet.cases,
}


def all_cases(sizes: Sizes) -> dict[str, Case]:
    """The cases by name. Where a table repeats a case, its first mention counts."""
    found: dict[str, Case] = {}
    for family in FAMILIES.values():
        for case in family(sizes):
            found.setdefault(case.name, case)
    return found
