"""PyTorch's versions of the model kernels."""
import torch

from blas import uniform


def torch_softmax(rows, columns):
    x = uniform(rows, columns)
    y = torch.empty_like(x)
    return lambda: torch.softmax(x, dim=1, out=y)


def torch_rmsnorm(rows, columns):
    x, gain = uniform(rows, columns), uniform(columns)
    return lambda: torch.nn.functional.rms_norm(x, (columns,), gain, 1e-5)


def torch_matvec_f16(m, k, copies):
    """PyTorch has no Q4_K, so this is what its users run instead. Each call takes every copy once, so that L2 is cold."""
    matrices = [uniform(m, k, dtype="float16") for _ in range(copies)]
    x, y = uniform(k, dtype="float16"), uniform(m, dtype="float16")
    return lambda: [torch.mv(w, x, out=y) for w in matrices]


def torch_linear_f16(m, k, n, copies):
    """The same for `n` rows, which is cuBLAS."""
    matrices = [uniform(m, k, dtype="float16") for _ in range(copies)]
    x, y = uniform(n, k, dtype="float16"), uniform(n, m, dtype="float16")
    return lambda: [torch.matmul(x, w.T, out=y) for w in matrices]


def torch_attention_decode(keys, heads, kv_heads, size):
    """One query, on whichever kernel PyTorch picks."""
    q = uniform(1, heads, 1, size, dtype="float16")
    k, v = (uniform(1, kv_heads, keys, size, dtype="float16") for _ in range(2))
    return lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)
