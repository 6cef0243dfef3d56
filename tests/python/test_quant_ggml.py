"""ggml's blocks beside those that libggml-cpu makes, from the same y.

Built without AVX, as conda-forge's is, it rounds a tie in Q8_0 and Q8_1 away from zero. With AVX it
rounds to even, as normjit does. So blocks with a tie are held to that rule, not to the library.
"""

import ctypes
import os
from pathlib import Path

import pytest
import torch

import normjit

ROWS, HIDDEN = 400, 512
LIBRARY = os.environ.get("NORMJIT_GGML_CPU", "")
# The name of ggml's function, and the columns and the bytes of a block.
FORMATS = {
    "q8_0": ("quantize_row_q8_0", 32, 34),
    "q8_1": ("quantize_row_q8_1", 32, 36),
    "q8_k": ("quantize_row_q8_K", 256, 292),
}

pytestmark = pytest.mark.skipif(not Path(LIBRARY).is_file(), reason="there is no libggml-cpu")


def ggml_blocks(format, y):
    name, columns, size = FORMATS[format]
    library = ctypes.CDLL(LIBRARY)
    library.ggml_cpu_init()
    wide = y.float().contiguous()
    blocks = torch.zeros(len(y), HIDDEN // columns * size, dtype=torch.uint8)
    getattr(library, name)(
        ctypes.c_void_p(wide.data_ptr()),
        ctypes.c_void_p(blocks.data_ptr()),
        ctypes.c_int64(wide.numel()),
    )
    return blocks


# In bf16, the largest magnitude of a block often comes with both signs.
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("format", FORMATS)
def test_blocks_are_ggmls(device, format, dtype):
    x = torch.randn(ROWS, HIDDEN).to(dtype)
    x[3] = 0
    x[4] = torch.tensor([-1.0, 1.0]).repeat(HIDDEN // 2)
    x[5] = torch.arange(HIDDEN) % 255 - 127
    weight = torch.exp2(torch.randint(-20, 12, (ROWS, 1))).expand(ROWS, HIDDEN).to(dtype)
    op = {"norm": "rms", "hidden": HIDDEN, "dtype": dtype}
    kernel = normjit.Kernel({**op, "quant": {"format": format, "keep_y": True}}, device)
    y, q = kernel(x=x.to(device), weight=weight.to(device))
    _, columns, size = FORMATS[format]
    blocks, values = q.cpu().view(-1, size), y.cpu().float().view(-1, columns)
    wanted = ggml_blocks(format, y.cpu()).view(-1, size)
    if format == "q8_k":
        assert torch.equal(blocks, wanted)
        return
    amax = values.abs().amax(-1, keepdim=True)
    scaled = (values * (torch.full_like(amax, 127) / amax)).nan_to_num()
    has_tie = ((scaled.abs().frac() - 0.5).abs() < 2e-5).any(-1)
    assert has_tie.double().mean() < 0.2
    assert torch.equal(blocks[~has_tie], wanted[~has_tie])
    assert torch.equal(blocks[:, :2], wanted[:, :2])
    assert torch.equal(blocks[:, -columns:].view(torch.int8), scaled.round().char())
