"""A double of torch_npu: PyTorch's own tensors on a device "npu", in the AscendCL double's memory.

PyTorch's operators run on the CPU, between copies. As in the real package, what they write waits in
a queue on the host, until something asks for the current stream or reads a result.
"""

import contextlib
import types

import acl_calls
import torch
from torch.utils import _pytree as pytree
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

import dlpack_abi
import npu_formulas

IS_DOUBLE = True
_DEVICES = 2
_ND = 2

_queue = []
_streams = [acl_calls.create_stream(device) for device in range(_DEVICES)]
_described = []  # What DLPack's capsules point to.
_formats = {}  # By address.


def _raw_stream(device):
    while _queue:
        _queue.pop(0)()
    return _streams[device]


def _synchronize(device):
    acl_calls.synchronize(device, _raw_stream(device))


_C = types.SimpleNamespace(_npu_getCurrentRawStream=_raw_stream)


class Stream:
    def __init__(self):
        self.device_index = acl_calls.current_device()
        self.npu_stream = acl_calls.create_stream(self.device_index)

    def synchronize(self):
        acl_calls.synchronize(self.device_index, self.npu_stream)


@contextlib.contextmanager
def _use_stream(stream):
    before = _raw_stream(stream.device_index)
    _streams[stream.device_index] = stream.npu_stream
    yield
    _streams[stream.device_index] = before


npu = types.SimpleNamespace(
    Stream=Stream,
    stream=_use_stream,
    device=acl_calls.on_device,
    current_device=acl_calls.current_device,
    device_count=lambda: _DEVICES,
    synchronize=lambda: _synchronize(acl_calls.current_device()),
    is_available=lambda: True,
    is_initialized=lambda: True,
    is_current_stream_capturing=lambda: False,
    manual_seed_all=lambda _seed: None,
    get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
    _is_in_bad_fork=lambda: False,
)
_setup_privateuseone_for_python_backend("npu", npu)
acl_calls.call("aclrtSetDevice", 0)


def get_npu_format(tensor):
    return _formats.get(tensor.data_ptr(), _ND)


def npu_format_cast(tensor, npu_format):
    """It only marks the copy."""
    copy = tensor.clone()
    _formats[copy.data_ptr()] = npu_format
    return copy


def _span(size, stride):
    """The elements from a tensor's first to its last."""
    return 0 if 0 in size else 1 + sum((n - 1) * step for n, step in zip(size, stride, strict=True))


def _empty_strided(size, stride, dtype=None, device=None, **_options):
    dtype = dtype or torch.float32
    index = acl_calls.current_device() if device.index is None else device.index
    address = acl_calls.allocate(index, _span(size, stride) * dtype.itemsize)
    code = {torch.bfloat16: 4, torch.bool: 6}.get(dtype, 2 if dtype.is_floating_point else 0)
    place = (dlpack_abi.EXTENSION, index)
    _described.append(dlpack_abi.describe(address, place, code, 8 * dtype.itemsize, size, stride))
    return torch._C._from_dlpack(dlpack_abi.capsule(_described[-1], b"dltensor"))


def _empty(size, **options):
    return _empty_strided(size, torch.empty(size, device="meta").stride(), **options)


def _fetch(tensor):
    """The tensor on the CPU, with all that lies between its elements."""
    device = tensor.device.index
    acl_calls.synchronize(device, _streams[device])
    host = torch.empty(_span(tensor.shape, tensor.stride()), dtype=tensor.dtype)
    acl_calls.copy(device, host.data_ptr(), tensor.data_ptr(), host.nbytes, acl_calls.TO_HOST)
    return host.as_strided(tensor.shape, tensor.stride())


def _read(value):
    if isinstance(value, torch.Tensor) and value.device.type == "npu":
        _raw_stream(value.device.index)
        return _fetch(value)
    return value


def _copy_from(source, to, _non_blocking=False):
    values = _read(source).detach().clone()
    if to.is_cpu:
        return to.copy_(values)

    def write():
        with torch.no_grad():
            host = _fetch(to).copy_(values)
        size = host.untyped_storage().nbytes()
        acl_calls.copy(to.device.index, to.data_ptr(), host.data_ptr(), size, acl_calls.TO_DEVICE)

    _queue.append(write)
    return to


def _write_back(host, tensor):
    if host.shape != tensor.shape:  # An operator has resized its output.
        tensor.data = tensor.new_empty(host.shape)
    return _copy_from(host, tensor)


def _through_cpu(function, arguments, keywords, written=()):
    leaves, tree = pytree.tree_flatten((arguments, keywords))
    hosts = [_read(leaf) for leaf in leaves]
    arguments, keywords = pytree.tree_unflatten(hosts, tree)
    results = function(*arguments, **keywords)
    moved = [(leaf, host) for leaf, host in zip(leaves, hosts, strict=True) if leaf is not host]
    originals = {
        id(host): _write_back(host, leaf)
        for leaf, host in moved
        if any(leaf is each for each in written)
    }

    def place(result):
        return originals[id(result)] if id(result) in originals else result.to(moved[0][0].device)

    return pytree.tree_map_only(torch.Tensor, place, results)


def _fallback(operator, *arguments, **keywords):
    parameters = operator._schema.arguments
    given = dict(zip((each.name for each in parameters), arguments, strict=False)) | keywords
    written = [given[each.name] for each in parameters if each.is_write]
    return _through_cpu(operator, arguments, keywords, written)


def _as_on_cpu(operator):
    """For a view, which reads no memory."""
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
    return lambda *arguments: operator.redispatch(keys, *arguments)


_aten = torch.library.Library("aten", "IMPL", "PrivateUse1")
_aten.impl("empty.memory_format", _empty)
_aten.impl("empty_strided", _empty_strided)
_aten.impl("_copy_from", _copy_from)
for _name in ("as_strided", "view", "_reshape_alias"):
    _aten.impl(_name, _as_on_cpu(getattr(torch.ops.aten, _name).default))
_others = torch.library.Library("_", "IMPL")
_others.fallback(_fallback, "PrivateUse1")


def __getattr__(name):
    """The operators are their formulas."""
    formula = getattr(npu_formulas, name)
    return lambda *arguments, **keywords: _through_cpu(formula, arguments, keywords)
