"""f16 attention by PyTorch's kernels, and by Triton. Each gets heads before tokens, which suits it best."""
from contextlib import nullcontext

import torch
import triton
import triton.language as tl
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention


def _inputs(batches, heads, kv_heads, queries, keys, size):
    sides = [(heads, queries, 16), (kv_heads, keys, 1), (kv_heads, keys, 1)]
    return [((torch.rand(batches, count, tokens, size, device="cuda") * 2 - 1) * most).half() for count, tokens, most in sides]


def torch_attention(batches, heads, kvHeads, queries, keys, size, causal, backend=None):
    """With no back end named, PyTorch picks its own."""
    q, k, v = _inputs(batches, heads, kvHeads, queries, keys, size)

    def call():
        with sdpa_kernel(getattr(SDPBackend, backend)) if backend else nullcontext():
            return scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=kvHeads != heads)

    return call


@triton.jit
def _attend(q, k, v, out, tokens, scale, SIZE: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr):
    columns = tl.program_id(1) * tokens * SIZE + tl.arange(0, SIZE)[None, :]
    own = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * SIZE + columns
    shared = tl.arange(0, KEYS)[:, None] * SIZE + columns
    queries = tl.load(q + own)
    origin = tl.full((ROWS,), -1e30, tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    sums = tl.zeros((ROWS, SIZE), tl.float32)
    for first in range(0, tokens, KEYS):
        scores = tl.dot(queries, tl.trans(tl.load(k + shared + first * SIZE)))
        raised = tl.maximum(origin, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - raised[:, None])
        factor = tl.exp2(origin - raised)
        total = total * factor + tl.sum(weights, 1)
        sums = tl.dot(weights.to(tl.float16), tl.load(v + shared + first * SIZE), sums * factor[:, None])
        origin = raised
    tl.store(out + own, (sums / total[:, None]).to(tl.float16))


def triton_attention(batches, heads, tokens, size):
    """Not causal. `tokens` is a multiple of 128."""
    q, k, v = _inputs(batches, heads, heads, tokens, tokens, size)
    out = torch.empty_like(q)
    scale = 1.4426950408889634 * size**-0.5

    def call():
        _attend[(tokens // 128, batches * heads)](q, k, v, out, tokens, scale, size, 128, 128, num_warps=8, num_stages=3)

    call()
    torch.testing.assert_close(out[0], scaled_dot_product_attention(q[:1], k[:1], v[:1])[0], rtol=1e-2, atol=1e-3)
    return call
