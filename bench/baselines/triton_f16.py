"""A square f16 matmul with f32 sums in Triton, at the tiling that suits Hopper."""
import torch
import triton
import triton.language as tl


@triton.jit
def _product(x, w, y, side, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    depths = tl.arange(0, DEPTH)
    left = x + rows[:, None] * side + depths[None, :]
    right = w + columns[None, :] * side + depths[:, None]
    sums = tl.zeros((ROWS, COLUMNS), dtype=tl.float32)
    for start in range(0, side, DEPTH):
        sums = tl.dot(tl.load(left + start), tl.load(right + start), sums)
    tl.store(y + rows[:, None] * side + columns[None, :], sums.to(tl.float16))


def triton_matmul(side):
    """`side` is a multiple of 256."""
    x, w = ((torch.rand(side, side, device="cuda") * 2 - 1).half() for _ in range(2))
    y = torch.empty_like(x)

    def call():
        _product[(side // 128, side // 256)](x, w, y, side, 128, 256, 64, num_warps=8, num_stages=4)

    call()
    torch.testing.assert_close(y[:64].float(), x[:64].float() @ w.float().T, rtol=1e-2, atol=1e-1)
    return call
