"""Memory and streams on the AscendCL double. Nothing is ever freed."""

import contextlib
import ctypes
import os
from ctypes import byref, c_int32, c_size_t, c_void_p

TO_DEVICE, TO_HOST = 1, 2

library = ctypes.CDLL(os.environ["ASCEND_HOME_PATH"] + "/lib64/libascendcl.so")
library.aclGetRecentErrMsg.restype = ctypes.c_char_p
library.aclInit(None)


def call(name, *arguments):
    assert getattr(library, name)(*arguments) == 0, library.aclGetRecentErrMsg()


def current_device():
    """None for a thread without one."""
    device = c_int32()
    return device.value if library.aclrtGetDevice(byref(device)) == 0 else None


@contextlib.contextmanager
def on_device(device):
    before = current_device()
    call("aclrtSetDevice", device)
    try:
        yield
    finally:
        if before is not None:
            call("aclrtSetDevice", before)


def create_stream(device):
    stream = c_void_p()
    with on_device(device):
        call("aclrtCreateStream", byref(stream))
    return stream.value


def synchronize(device, stream):
    with on_device(device):
        call("aclrtSynchronizeStream", c_void_p(stream))


def allocate(device, size):
    address = c_void_p()
    with on_device(device):
        call("aclrtMalloc", byref(address), c_size_t(max(size, 1)), 0)
    return address.value


def copy(device, to, source, size, kind):
    """It waits for no stream."""
    if size > 0:
        with on_device(device):
            call(
                "aclrtMemcpy", c_void_p(to), c_size_t(size), c_void_p(source), c_size_t(size), kind
            )
