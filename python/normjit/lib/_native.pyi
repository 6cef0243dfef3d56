from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, final, type_check_only

# A PyTorch tensor, a NumPy array, or any other array with __dlpack__.
_Array = TypeVar("_Array")
_Shape = int | Sequence[int]
# A dtype and a shape for each output. A size of None is that of the input.
_Planned = tuple[tuple[str, tuple[int | None, ...]] | None, ...]

version: str

@type_check_only
class Outputs(tuple[Any, ...]):
    """A named tuple, with a field for each output of the kernel."""

    def __getattr__(self, name: str) -> Any: ...
    def _asdict(self) -> dict[str, Any]: ...

@final
class Kernel:
    def __init__(
        self, op: Mapping[str, Any] | str, target: str = "cpu", threads: int | None = None
    ) -> None: ...
    def __call__(self, **operands: Any) -> Outputs: ...
    @property
    def op(self) -> dict[str, Any]: ...
    @property
    def target(self) -> str: ...
    @property
    def origin(self) -> str: ...

def read_model(path: bytes, options: str) -> str: ...
def parse_model(config: str, options: str) -> str: ...
def counters() -> tuple[int, int, int, int, int, float]: ...
def precompile(job: str) -> None: ...
def rewrite_json(text: str) -> str: ...
def check_array(name: str, array: object) -> None: ...
def export_memory(memory: object, versioned: bool) -> object: ...
def fused_rms_norm_ext(
    x: _Array, scale: Any, epsilon: float = 1e-5, name: str | None = None
) -> tuple[_Array, _Array]: ...
def fast_ln(
    x: _Array, scale: Any, bias: Any, epsilon: float = 1e-5
) -> tuple[_Array, _Array, _Array]: ...
def npu_add_rms_norm(
    x1: _Array, x2: Any, gamma: Any, epsilon: float = 1e-6
) -> tuple[_Array, _Array, _Array]: ...
def layer_norm(
    input: _Array, normalized_shape: _Shape, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> _Array: ...
def native_layer_norm(
    input: _Array, normalized_shape: _Shape, weight: Any, bias: Any, eps: float
) -> tuple[_Array, _Array, _Array]: ...
def native_layer_norm_backward(
    grad_out: Any,
    input: _Array,
    normalized_shape: _Shape,
    mean: Any,
    rstd: Any,
    weight: Any,
    bias: Any,
    output_mask: Sequence[bool],
) -> tuple[_Array | None, _Array | None, _Array | None]: ...
def rms_norm(
    input: _Array, normalized_shape: _Shape, weight: Any = None, eps: float | None = None
) -> _Array: ...
def training_forward(
    input: _Array,
    residual: _Array | None,
    weight: _Array | None,
    bias: _Array | None,
    normalized_shape: _Shape,
    eps: float | None,
    weight_offset: float,
    centered: bool,
    statistics: bool = True,
) -> tuple[_Array, _Array | None, _Array | None, _Array | None]: ...
def training_backward(
    grad_y: _Array,
    grad_sum: _Array | None,
    input: _Array,
    mean: _Array | None,
    rstd: _Array,
    weight: _Array | None,
    bias: _Array | None,
    normalized_shape: _Shape,
    weight_offset: float,
    output_mask: Sequence[bool],
) -> tuple[_Array | None, _Array | None, _Array | None]: ...

# These take the arguments of the two above, with a dtype and a shape in place of each array.
def plan_forward(*arguments: Any) -> _Planned: ...
def plan_backward(*arguments: Any) -> _Planned: ...
