"""A minimal array library over the AscendCL double.

`Array` has only `__dlpack__`. `StreamArray` also has DLPack's C exchange API, and so a stream.
"""

import sys

import acl_calls
import numpy as np

import dlpack_abi

float16, float32, int8 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.int8)

current_streams = {}  # By device.


class Array:
    """A device's copy of a NumPy array that is dense in C or Fortran order."""

    def __init__(self, host, device=0):
        self.device = (type(self), device)
        self.host = host.copy(order="K")
        self.address = acl_calls.allocate(device, host.nbytes)
        acl_calls.copy(
            device, self.address, self.host.ctypes.data, host.nbytes, acl_calls.TO_DEVICE
        )
        place = (dlpack_abi.EXTENSION, device)
        self.managed = dlpack_abi.describe_like(self.host, self.address, place)

    def read(self):
        """Copies the array back, and waits for no work."""
        data, size = self.host.ctypes.data, self.host.nbytes
        acl_calls.copy(self.device[1], data, self.address, size, acl_calls.TO_HOST)
        return self.host.copy()

    def __dlpack__(self, **_options):
        return dlpack_abi.capsule(self.managed, b"dltensor")

    def __array_namespace__(self):
        return sys.modules[__name__]


class StreamArray(Array):
    __dlpack_c_exchange_api__ = dlpack_abi.exchange_api(dlpack_abi.EXTENSION, current_streams)


def empty(shape, dtype, device):
    kind, ordinal = device
    return kind(np.zeros(shape, dtype), ordinal)
