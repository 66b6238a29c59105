"""Depthwise convolution: the sliding window of pooling, with weights."""

from gc_backend.kernels.job import Hook, Job
from gc_backend.kernels.layers.sliding import Slide, Sliding, schedule_sliding
from gc_backend.kernels.layers.tiles import Side, as_planes
from gc_backend.kernels.plan import Plan

#: A convolution's dimensions: group, output and input channel within it, tap, image and pixel.
G, CO, CI, KH, KW, N, OH, OW = range(8)


def schedule_depthwise(job: Job, plan: Plan, image: tuple[int, int, int, int]) -> None:
    """Add the dispatches of a convolution job, (g, co, ci, kh, kw, n, oh, ow), whose ci is 1.

    `image` is the padding above and to the left of the whole input, its height and its width.
    """
    weights, src = job.prologue.inputs
    sides, slides, weight_sides = [], [], []
    offset, strides = src.offset, list(src.strides)
    for axis, taps, outputs, padding, extent in zip(
        "YX", (KH, KW), (OH, OW), image[:2], image[2:], strict=True
    ):
        stride, dilation = (int(job.options[f"{name}_{axis}"]) for name in ("STRIDE", "DILATION"))
        slide = Slide(job.shape[taps], stride, padding, dilation)
        pitch = strides[taps] // dilation or strides[outputs] // stride
        offset -= slide.corner(job.start(outputs)) * pitch
        strides[outputs] = 0
        sides.append(Side(extent, pitch))
        slides.append(slide)
        weight_sides.append(Side(slide.taps, weights.strides[taps]))

    src = src._replace(name="src", offset=offset, strides=tuple(strides), bounds=None)
    body = Hook(inputs=(src, weights._replace(name="weights")))
    job = job._replace(prologue=Hook("0.0"), body=body, reduced=())
    job = as_planes(job.narrow(KH, 0, 1).narrow(KW, 0, 1), OH, OW)
    schedule_sliding(Sliding(job, plan.limits, "WEIGHTED", sides, slides, weight_sides), plan)
