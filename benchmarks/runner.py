"""Runs cases on gc_backend and the chosen peers, and records what happens."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import metadata, util

import numpy as np

from benchmarks import startup
from benchmarks.case import FIXED_SUITE, Case, Input, Target
from benchmarks.cases.sizes import Sizes
from benchmarks.libraries.base import Library, Peer
from benchmarks.libraries.ncnn_peer import Ncnn
from benchmarks.libraries.numpy_peer import NumPy
from benchmarks.libraries.ours import Ours
from benchmarks.results import OURS, Result

PACKAGES = {"torch": "torch", "compile": "torch", "ncnn": "ncnn", "numpy": "numpy"}
NEEDS_TORCH = ("layers", "resnet")
"""Families whose reference NumPy cannot compute."""
UNRATED = ("calls", "resnet")
"""Families for which bytes per second say nothing."""
CPU_TARGET = Target(ratios={"ncnn": 1.0})
ERROR_LENGTH = 400


def installed(peer: str) -> bool:
    return util.find_spec(PACKAGES[peer]) is not None


@contextmanager
def recording(result: Result, library: str) -> Iterator[None]:
    """Notes an error and carries on. Work that a peer cannot express is no error."""
    try:
        yield
    except Exception as error:
        if library == OURS or not isinstance(error, NotImplementedError):
            message = " ".join(str(error).split())[:ERROR_LENGTH]
            result.errors[library] = f"{type(error).__name__}: {message}"


class Runner:
    """Holds the libraries of one run."""

    def __init__(
        self,
        sizes: Sizes,
        device: str,
        peers: Sequence[str] | None,
        everywhere: bool,
        round_seconds: float,
    ) -> None:
        self.sizes, self.everywhere, self.round_seconds = sizes, everywhere, round_seconds
        self.ours = Ours()
        host = NumPy()
        self.judge: Peer = host
        """Computes the references."""
        self.limit: Peer | None = None if sizes.gpu else host
        """Measures the copy rate."""
        available: dict[str, Library | Ncnn] = {"numpy": host, "ncnn": Ncnn(sizes, device)}
        versions = {name: metadata.version(PACKAGES[name]) for name in available if installed(name)}
        defaults = ["ncnn"] if sizes.gpu else ["ncnn", "numpy"]
        if installed("torch"):
            from benchmarks.libraries.torch_peer import Compiled, Torch

            self.judge = eager = Torch()
            available |= {"torch": eager, "compile": Compiled()}
            versions |= dict.fromkeys(("torch", "compile"), eager.describe())
            if sizes.gpu and eager.on_gpu:
                self.limit = eager
                defaults = ["torch", "compile", "ncnn"]
        chosen = filter(installed, defaults) if peers is None else peers
        self.peers = {name: available[name] for name in chosen}
        self.versions = {name: versions[name] for name in self.peers}
        self.copy_rate: float | None = None

    def takes_part(self, peer: str, case: Case) -> bool:
        """The slow peers keep to the cases whose targets name them."""
        if self.everywhere:
            return True
        if peer == "compile":
            return case.group == FIXED_SUITE or case.family == "fusion"
        return peer != "ncnn" or case.ncnn_on_gpu or not self.sizes.gpu

    def prepare(self, cases: Sequence[Case]) -> None:
        """Does all of PyTorch's compiling, then measures the copy rate."""
        names = [case.name for case in cases if self.takes_part("compile", case)]
        if names and "compile" in self.peers:
            from benchmarks.libraries.torch_peer import warm_compile_cache

            warm_compile_cache(self.sizes, names)
        if self.limit:
            # The first measurement also wakes an idle device, so the better of two counts.
            spec = Input(self.sizes.fill(4096))
            self.copy_rate = max(self.limit.copy_rate(spec, self.round_seconds) for _ in range(2))

    def run(self, case: Case) -> Result:
        target = case.target if self.sizes.gpu else CPU_TARGET
        result = Result(case.family, case.name, target, case.group, case.single_op)
        result.flops = case.flops
        with recording(result, "reference"):
            reference = self.judge.reference(case)
            output_bytes = math.prod(reference.shape) * np.dtype(case.dtype).itemsize
            if case.family == "transfers":
                result.nbytes = output_bytes
            elif not case.flops and case.family not in UNRATED:
                result.nbytes = output_bytes + sum(spec.nbytes for spec in case.inputs)
                result.copy_rate = self.copy_rate
            peers = {name: peer for name, peer in self.peers.items() if self.takes_part(name, case)}
            for name, library in ({OURS: self.ours} | peers).items():
                with recording(result, name):
                    result.seconds[name] = library.measure(case, reference, self.round_seconds)
        if case.plain_call:
            with recording(result, "plain"):
                plain = replace(case, call=case.plain_call, fused=False)
                reference = self.judge.reference(plain)
                result.seconds["plain"] = self.ours.measure(plain, reference, self.round_seconds)
        return result


def run_probe(name: str) -> Result:
    probe = startup.PROBES[name]
    result = Result(startup.FAMILY, name, Target(micros=probe.micros))
    with recording(result, OURS):
        result.seconds[OURS] = startup.measure(probe)
    return result
