"""Times one case on ncnn's Vulkan path. Runs in a process of its own."""

import faulthandler
import tempfile
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
from numpy.typing import NDArray

from benchmarks import check, data, timing
from benchmarks.case import Case, Shape
from benchmarks.cases import all_cases
from benchmarks.cases.sizes import Sizes
from benchmarks.libraries.ncnn_ops import Layer, Network, constant

TIMEOUT_SECONDS = 60
LONGEST_CHAIN = 201
CHAIN_WEIGHT_BYTES = 100 << 20
CHAIN_SECONDS = 0.05
REDUCED_PRECISION = (
    "use_fp16_packed",
    "use_fp16_storage",
    "use_fp16_arithmetic",
    "use_bf16_packed",
    "use_bf16_storage",
)


def build_chain(case: Case, shape: Shape) -> tuple[Network, Layer, list[Layer]]:
    """Repeats the case. Returns its first result, and a one-element output after each repeat.

    A result that fits the first operand feeds the next repeat. Otherwise every repeat reads the
    same operands, and a running sum of single elements makes ncnn compute them all.
    """
    network = Network(case.images, max(len(spec.shape) for spec in case.inputs))
    x, *rest = (
        constant(data.draw(spec, slot), spec.transposed) for slot, spec in enumerate(case.inputs)
    )
    feeds_back = shape == case.inputs[0].shape and case.inputs[0].dense
    first = case.call_for_peers(network, x, *rest)
    weight_bytes = sum(w.nbytes for layer in network.layers if layer.inputs for w in layer.weights)
    repeats = min(LONGEST_CHAIN - 1, CHAIN_WEIGHT_BYTES // (weight_bytes + 1))

    result, ends = first, [network.first_element(first)]
    for _ in range(repeats):
        result = case.call_for_peers(network, result if feeds_back else x, *rest)
        end = network.first_element(result)
        ends.append(end if feeds_back else network.add(ends[-1], end))
    return network, first, ends


def load(network: Network, device: str) -> Any:
    names = [ncnn.get_gpu_info(n).device_name() for n in range(ncnn.get_gpu_count())]
    if device not in names:
        raise RuntimeError(f"ncnn does not see {device!r}, only {names}")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    for option in REDUCED_PRECISION:
        setattr(net.opt, option, False)
    net.set_vulkan_device(names.index(device))
    text, arrays = network.serialize()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.bin")
        with model.open("wb") as file:
            for array in arrays:
                array.tofile(file)
        if net.load_param_mem(text) or net.load_model(str(model)):
            raise RuntimeError("ncnn could not load the network")
    for layer in net.layers():
        if not layer.support_vulkan:
            raise NotImplementedError(f"ncnn would run {layer.type} on the host")
    return net


def extract(net: Any, blob: str) -> Any:
    with net.create_extractor() as extractor:
        status, result = extractor.extract(blob)
    if status:
        raise RuntimeError(f"ncnn failed with status {status}")
    return result


def time_chain(case: Case, shape: Shape, device: str) -> tuple[float, NDArray[Any]]:
    network, first, ends = build_chain(case, shape)
    net = load(network, device)
    whole = extract(net, network.blob(first))
    batch, rows = (shape[0], slice(1, None)) if case.images else (1, slice(None))
    sample = np.array(np.asarray(whole).reshape(shape[rows])[check.sample_index(shape)[rows]])

    def seconds(length: int) -> float:
        blob = network.blob(ends[length - 1])
        return timing.median_elapsed(lambda: extract(net, blob))

    # Lengthen the chain until the added layers stand well clear of the fixed costs.
    single, length = seconds(1), 1
    while True:
        length = min(len(ends), 1 + max(2, 5 * (length - 1)))
        added = seconds(length) - single
        if length == len(ends) or added > max(CHAIN_SECONDS, single / 2):
            break
    if added <= 0:
        raise RuntimeError("a longer chain took no longer")
    return batch * added / (length - 1) / case.steps, sample


def measure(sizes: Sizes, name: str, shape: Shape, device: str) -> tuple[float, NDArray[Any]]:
    """The seconds for one call, and a sample of the result (of its last image, in a batch)."""
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
    try:
        return time_chain(all_cases(sizes)[name], shape, device)
    finally:
        faulthandler.cancel_dump_traceback_later()
