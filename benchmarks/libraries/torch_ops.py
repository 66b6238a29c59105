"""PyTorch under gc_backend's names."""

from typing import Any

import torch
from torch.nn import functional

Array = Any

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

add, subtract, multiply, matmul = torch.add, torch.subtract, torch.multiply, torch.matmul
relu, exp, log, tanh, sigmoid = torch.relu, torch.exp, torch.log, torch.tanh, torch.sigmoid
softmax, log_softmax = torch.softmax, torch.log_softmax
sum, max, mean, round = torch.sum, torch.amax, torch.mean, torch.round
concatenate, transpose = torch.cat, torch.permute
contiguous, copyto = torch.Tensor.contiguous, torch.Tensor.copy_
conv2d, linear, interpolate = functional.conv2d, functional.linear, functional.interpolate
max_pool2d, avg_pool2d = functional.max_pool2d, functional.avg_pool2d
batch_norm, local_response_norm = functional.batch_norm, functional.local_response_norm


def asarray(array: Array) -> Array:
    return torch.as_tensor(array).to(DEVICE, copy=True)


def to_numpy(x: Array) -> Array:
    return x.to("cpu", copy=True).numpy()


def to_float(x: Array) -> Array:
    return x if x.is_floating_point() else x.float()


def matrix_addition(src: Array, dst: Array, beta: float) -> Array:
    return dst.add_(src, alpha=beta)


def cast(x: Array, dtype: str) -> Array:
    target = getattr(torch, dtype)
    if not target.is_floating_point and x.dtype.itemsize > target.itemsize:
        x = x.clamp(torch.iinfo(target).min, torch.iinfo(target).max)
    return x.to(target)
