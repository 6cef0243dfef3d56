from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, final, type_check_only

# A PyTorch tensor, a NumPy array, or any other array with __dlpack__.
_Array = TypeVar("_Array")
_Shape = int | Sequence[int]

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

@final
class Shortcut:
    def remember(
        self,
        settings: object,
        operands: dict[str, Any],
        kernel: Kernel,
        op: str | None,
        outputs: tuple[str, ...],
        /,
    ) -> None: ...
    def run(self, settings: object, operands: dict[str, Any], /) -> Outputs | None: ...

@final
class OperatorShortcut:
    def run(self, op: str, tensors: list[Any], /) -> list[Any] | None: ...

@final
class NormShortcut:
    def expect(
        self, attributes: dict[str, Any], parameter_names: tuple[str, ...], argument_count: int, /
    ) -> None: ...
    def add_route(self, op: str, is_training: bool, x: object, /) -> None: ...
    def run(self, module: object, arguments: tuple[Any, ...], /) -> Any: ...
    def call(self, module: object, arguments: tuple[Any, ...], /) -> Any: ...
    def launches(self) -> int: ...

def is_watched() -> bool: ...
def describe_op(op: str) -> str: ...
def plan_call(op: str, given: dict[str, tuple[str, tuple[int, ...]]], checks: bool) -> str: ...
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
def npu_rms_norm(self: _Array, gamma: Any, epsilon: float = 1e-6) -> tuple[_Array, _Array]: ...
def npu_gemma_rms_norm(
    self: _Array, gamma: Any, epsilon: float = 1e-6
) -> tuple[_Array, _Array]: ...
def npu_rms_norm_backward(
    dy: _Array, self: Any, gamma: Any, rstd: Any
) -> tuple[_Array, _Array]: ...
def npu_add_rms_norm_quant(
    x1: _Array,
    x2: Any,
    gamma: Any,
    scales1: Any,
    zero_points1: Any,
    beta: Any = None,
    scales2: Any = None,
    zero_points2: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-6,
    div_mode: bool = True,
    dst_type: Any = None,
) -> tuple[_Array, _Array | None, _Array]: ...
def npu_add_rms_norm_dynamic_quant(
    x1: _Array,
    x2: Any,
    gamma: Any,
    *,
    smooth_scale1: Any = None,
    smooth_scale2: Any = None,
    beta: Any = None,
    epsilon: float = 1e-6,
    output_mask: Sequence[bool] | None = None,
    y_dtype: Any = None,
) -> tuple[_Array | None, _Array | None, _Array, _Array | None, _Array | None]: ...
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
