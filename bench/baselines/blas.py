"""cuBLAS through PyTorch, and the device's copy bandwidth."""
import torch


def uniform(*shape, dtype="float32"):
    return (torch.rand(*shape, device="cuda") * 2 - 1).to(getattr(torch, dtype))


def cublas(m, k, n, dtype="float32", transposed=True):
    x = uniform(n, k, dtype=dtype)
    w = uniform(m, k, dtype=dtype).T if transposed else uniform(k, m, dtype=dtype)
    y = torch.empty(n, m, device="cuda", dtype=x.dtype)
    return lambda: torch.matmul(x, w, out=y)


def device_copy(count):
    """Moves 8 * count bytes: each f32 is read and written. It is a kernel, since a large copy in a graph runs at 0.8 of that."""
    source = uniform(count)
    target = torch.empty_like(source)
    return lambda: torch.mul(source, 2, out=target)
