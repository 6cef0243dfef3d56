"""What is measured."""

from dataclasses import dataclass

FORWARD_OPS = ("rms", "layer", "add_rms")
BACKWARD_OPS = ("rms_backward", "layer_backward")
# RMSNorm, then a consumer that reads all of its output.
CONSUMED_OP = "rms_then_read"
OPS = (*FORWARD_OPS, *BACKWARD_OPS, CONSUMED_OP)
DTYPES = ("f32", "bf16", "f16")
WIDTHS = (128, 768, 4096, 7168, 16384)
# Narrower rows are attention heads.
LEAST_MODEL_WIDTH = 768
ROWS = (1, 32, 128, 512, 8192)
# Where operands lie: each at the start of a page, or where PyTorch's allocator puts it.
ON_PAGES, AS_ALLOCATED = PLACEMENTS = ("pages", "torch")
EPS = 1e-5

# Operands that take more than this many times the last-level cache are out of cache.
OUT_OF_CACHE = 4
# The bytes of a launch in a prefill.
PREFILL_BYTES = range(10**6, 15 * 10**6 + 1)


@dataclass(frozen=True)
class Norm:
    """What a library builds one kernel for."""

    op: str
    dtype: str
    hidden: int

    @property
    def centered(self) -> bool:
        return self.op.startswith("layer")

    @property
    def fused(self) -> bool:
        return self.op == "add_rms"

    @property
    def backward(self) -> bool:
        return self.op in BACKWARD_OPS

    @property
    def consumed(self) -> bool:
        return self.op == CONSUMED_OP

    @property
    def row_bytes(self) -> int:
        """What must be read and written for one row."""
        operands = 4 if self.fused else 3 if self.backward else 2
        return operands * self.hidden * (4 if self.dtype == "f32" else 2)
