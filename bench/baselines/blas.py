"""cuBLAS through PyTorch, and the device's copy bandwidth."""
import torch


def uniform(*shape, dtype="float32"):
    return (torch.rand(*shape, device="cuda") * 2 - 1).to(getattr(torch, dtype))


def cublas(m, k, n, dtype="float32", transposed=True, batches=1):
    outer = () if batches == 1 else (batches,)
    x = uniform(*outer, n, k, dtype=dtype)
    w = uniform(*outer, m, k, dtype=dtype).mT if transposed else uniform(*outer, k, m, dtype=dtype)
    y = torch.empty(*outer, n, m, device="cuda", dtype=x.dtype)
    return lambda: torch.matmul(x, w, out=y)


def device_copy(count):
    """Moves 8 * count bytes: each f32 is read and written. It is a kernel, since a large copy in a graph runs at 0.8 of that."""
    source = uniform(count)
    target = torch.empty_like(source)
    return lambda: torch.mul(source, 2, out=target)
