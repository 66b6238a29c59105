"""PyTorch, eager and compiled, with float32 kept as float32."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch
from numpy.typing import NDArray

from benchmarks import data
from benchmarks.case import Case, Input
from benchmarks.cases import all_cases
from benchmarks.cases.sizes import Sizes
from benchmarks.libraries import torch_ops
from benchmarks.libraries.base import Bound, Peer

# PyTorch cannot add these; a wrapping add gives the same bits in the signed type.
SIGNED = {"uint16": "int16", "uint32": "int32"}
MOST_WORKERS = 12


@lru_cache(maxsize=data.POOLS_KEPT)
def device_pool(dtype: str, positive: bool, blocks: int) -> Any:
    block = data.host_pool(dtype, positive, 1).view(SIGNED.get(dtype, dtype))
    return torch_ops.asarray(block).repeat(blocks)


class Torch(Peer):
    """PyTorch eager."""

    ops = torch_ops
    on_gpu = torch_ops.DEVICE == "cuda"

    def __init__(self) -> None:
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False

    def store(self, spec: Input, slot: int) -> Any:
        return data.draw(spec, slot, device_pool).clone()

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def read(self, array: Any) -> NDArray[Any]:
        return super().read(torch.as_tensor(array).cpu())

    def describe(self) -> str:
        return f"{torch.__version__} on {torch.cuda.get_device_name() if self.on_gpu else 'CPU'}"


class Compiled(Torch):
    """`torch.compile`, specialised on each case's shapes."""

    def bind(self, case: Case, inputs: list[Any]) -> Bound:
        call = case.call_for_peers

        def function(*arguments: Any) -> Any:
            return call(torch_ops, *arguments)

        # Every case shares the code of `function`, which would soon meet the recompile limit.
        torch.compiler.reset()
        # Tuning results stay out of the cache: workers that share a GPU would spoil them.
        options: dict[str, Any] = {"autotune_local_cache": False}
        return torch.compile(function, dynamic=False, fullgraph=True, options=options), inputs


def _compile(sizes: Sizes, name: str) -> None:
    case, compiled = all_cases(sizes)[name], Compiled()
    # A failure comes up again when the case is timed, and is recorded there.
    with suppress(Exception):
        function, inputs = compiled.bind(case, compiled.place(case))
        function(*inputs)


def warm_compile_cache(sizes: Sizes, names: list[str]) -> None:
    """Compiles the cases side by side into the inductor cache, the first one in this process."""
    # Otherwise each worker would start a pool of compilers of its own.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    workers = min(MOST_WORKERS, max(1, (os.cpu_count() or 1) - 1))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for name in names[1:]:
            pool.submit(_compile, sizes, name)
        _compile(sizes, names[0])
