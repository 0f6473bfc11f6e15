"""PyTorch's forms of the library's primitives."""
import torch

from blas import device_copy, uniform

torch_map = device_copy


def torch_sum(count):
    x = uniform(count)
    return x.sum


def torch_cumsum(count):
    x = uniform(count)
    y = torch.empty_like(x)
    return lambda: torch.cumsum(x, 0, out=y)


def torch_transpose(rows, columns):
    x = uniform(rows, columns)
    y = torch.empty(columns, rows, device="cuda")
    return lambda: y.copy_(x.T)


def torch_sort(count):
    """It carries each key's index as its value."""
    keys = torch.randint(-2**31, 2**31 - 1, (count,), dtype=torch.int32, device="cuda")
    return lambda: torch.sort(keys, stable=True)
