"""DLPack's structs, for the array libraries that stand on the device doubles."""

import ctypes
from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p

CUDA, EXTENSION = 2, 12  # Device types.


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class DLManagedTensor(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("manager", c_void_p), ("deleter", c_void_p))


def describe(address, device, code, bits, shape, strides):
    """`device` is a type and a number. Strides count elements."""
    sizes = c_int64 * len(shape)
    tensor = DLTensor(address, *device, len(shape), code, bits, 1, sizes(*shape), sizes(*strides))
    return DLManagedTensor(tensor)


def describe_like(host, address, device):
    """Describes a device's copy of a NumPy array."""
    code = {"i": 0, "f": 2}[host.dtype.kind]
    strides = [stride // host.itemsize for stride in host.strides]
    return describe(address, device, code, 8 * host.itemsize, host.shape, strides)


def capsule(structure, name):
    """`structure` and `name` must outlive the capsule."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
    return prototype(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(structure), name, None)


_View = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(DLTensor))
_CurrentStream = ctypes.PYFUNCTYPE(ctypes.c_int, c_int32, c_int32, ctypes.POINTER(c_void_p))


class _ExchangeApi(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("unused", c_void_p * 4),
        ("view", _View),
        ("current_stream", _CurrentStream),
    )


_API_NAME = b"dlpack_exchange_api"
_apis = []  # They are never freed.


def exchange_api(own_type, current_streams):
    """The C exchange API of arrays with a `managed` tensor, and with a stream for each device."""

    def view(array, out):
        out[0] = array.managed.tensor
        return 0

    def current_stream(device_type, device, out):
        out[0] = current_streams[device] if device_type == own_type else None
        return 0

    _apis.append(
        _ExchangeApi(
            version=(1, 3), view=_View(view), current_stream=_CurrentStream(current_stream)
        )
    )
    return capsule(_apis[-1], _API_NAME)
