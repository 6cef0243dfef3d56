"""An output in normjit's own memory, from which another library makes an array of its kind."""

from importlib import import_module
from typing import Any

from normjit.lib import _native

_CPU = (1, 0)  # DLPack's device type, and the device's number.


class PlainArray:
    """A dense array on the CPU that any library can import through DLPack."""

    def __init__(self, memory: object) -> None:
        self._memory = memory

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, _CPU):
            raise BufferError("this array can only be shared, and only on the CPU")
        return _native.export_memory(self._memory, max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        numpy = import_module("numpy")
        return numpy.array(numpy.from_dlpack(self), dtype, copy=copy)
