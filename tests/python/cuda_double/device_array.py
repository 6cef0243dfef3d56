"""A minimal CUDA array library over the driver double, since PyTorch cannot run on that.

`Array` has only `__dlpack__`, as CuPy's arrays do. `StreamArray` also has DLPack's C exchange API,
through which normjit reads PyTorch's tensors and asks for PyTorch's current stream.
"""

import contextlib
import ctypes
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np

import dlpack_abi

float32, int8 = np.dtype(np.float32), np.dtype(np.int8)

NON_BLOCKING = 1

driver = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def current_context():
    context = c_void_p()
    call("cuCtxGetCurrent", byref(context))
    return context.value


@contextlib.contextmanager
def on_device(device):
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        call("cuCtxPopCurrent_v2", byref(context))


def create_stream(device):
    stream = c_void_p()
    with on_device(device):
        call("cuStreamCreate", byref(stream), NON_BLOCKING)
    return stream


class Array:
    """A device's copy of a NumPy array that is dense in C or Fortran order. It is never freed."""

    def __init__(self, host, device=0):
        self.device = (type(self), device)
        self.host = host.copy(order="K")
        self.address = c_uint64()
        with on_device(device):
            call("cuMemAlloc_v2", byref(self.address), c_size_t(max(host.nbytes, 1)))
            call("cuMemcpyHtoD_v2", self.address, *self._host_bytes())
        self.managed = dlpack_abi.describe_like(self.host, self.address, (dlpack_abi.CUDA, device))

    def _host_bytes(self):
        return c_void_p(self.host.ctypes.data), c_size_t(self.host.nbytes)

    def read(self):
        """Copies the array back on a stream of its own, and so waits for no other work."""
        data, size = self._host_bytes()
        stream = create_stream(self.device[1])
        with on_device(self.device[1]):
            call("cuMemcpyDtoHAsync_v2", data, self.address, size, stream)
            call("cuStreamSynchronize", stream)
        return self.host.copy()

    def __dlpack__(self, **_options):
        return dlpack_abi.capsule(self.managed, b"dltensor")

    def __array_namespace__(self):
        return sys.modules[__name__]


def empty(shape, dtype, device):
    kind, ordinal = device
    return kind(np.zeros(shape, dtype), ordinal)


current_streams = {}  # By device.


class StreamArray(Array):
    __dlpack_c_exchange_api__ = dlpack_abi.exchange_api(dlpack_abi.CUDA, current_streams)
