"""Matrix addition, add and softmax, at the array level and the kernel level, checked with NumPy."""

import numpy as np

import gc_backend as gcb
from gc_backend.kernels import GEMMMatrixAdditionKernel


def main() -> None:
    print(f"Running on {gcb.default_device().name}")
    random = np.random.default_rng(0)
    a, c = random.standard_normal((2, 2, 13, 27), np.float32)
    bias = random.standard_normal(27, np.float32)

    probabilities = gcb.softmax(gcb.asarray(a) + bias)
    weights = np.exp((a + bias).astype(np.float64))
    expected = weights / weights.sum(axis=-1, keepdims=True)
    np.testing.assert_allclose(probabilities.numpy(), expected, rtol=2e-5)
    print(f"softmax(a + bias) matches NumPy: {probabilities[0, 0, :4]}")

    src, dst = (gcb.Tensor(gcb.TensorInfo(a.shape, np.float32)) for _ in range(2))
    kernel = GEMMMatrixAdditionKernel()
    kernel.configure(src.info, dst.info, beta=0.5)
    for tensor, values in ((src, a), (dst, c)):
        tensor.allocate()
        tensor.write(values)
    for plane in kernel.window.slices_2d():
        kernel.run(src, dst, window=plane)
    np.testing.assert_array_equal(dst.numpy(), c + 0.5 * a)
    print(f"{kernel.name} matches NumPy, with BETA={kernel.build_options['BETA']}")
    print(f"  {kernel.window}, {dst.info.padding}")


if __name__ == "__main__":
    main()
