"""Gives every entry point the oddest tensors that Python can make, as each of its operands.

A call must give the right result or raise. The fault would be a crash, so test_odd_tensors.py runs
this as a program; the last line that it prints names the call under way.
"""

import contextlib
import functools
import warnings

import torch
import torch.distributed
import torch.nn.functional as functional
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.testing._internal.two_tensor import TwoTensor

import normjit
import normjit.torch

ROWS, HIDDEN = 4, 64
# So far into its storage that a null pointer plus the offset looks like an address.
OFFSET = 1 << 16
OP = {"norm": "layer", "hidden": HIDDEN, "dtype": "f32"}
TORCH_KERNEL = normjit.torch.Kernel(OP)


def at_offset(tensor):
    whole = torch.cat([torch.zeros(OFFSET), tensor.flatten()])
    return whole[OFFSET:].view(tensor.shape)


def resized(tensor, size):
    tensor.untyped_storage().resize_(size)
    return tensor


def freed(tensor):
    return resized(at_offset(tensor), 0)


def freed_as(wrap, tensor):
    view = at_offset(tensor)
    wrapped = wrap(view)
    resized(view, 0)
    return wrapped


def one_byte_short(tensor):
    return resized(tensor, tensor.untyped_storage().nbytes() - 1)


def with_gaps(tensor):
    return tensor.repeat_interleave(2, -1)[..., ::2]


class Subclass(torch.Tensor):
    pass


class LyingMethods(torch.Tensor):
    def data_ptr(self):
        return 8

    def storage_offset(self):
        return 0

    def untyped_storage(self):
        return torch.UntypedStorage(1 << 20)

    def is_neg(self):
        return False

    def __dlpack__(self, **options):
        return torch.zeros(self.shape).__dlpack__(**options)

    __dlpack_c_exchange_api__ = None


class LyingTorchFunction(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function.__name__ == "untyped_storage":
            return torch.UntypedStorage(1 << 20)
        return super().__torch_function__(function, types, args, kwargs)


class AllocatesNothing(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        if "empty" in function.__name__:
            resized(result, 4)
        return result


class Hollow(torch.Tensor):
    @staticmethod
    def __new__(cls, like):
        return cls._make_wrapper_subclass(cls, like.shape, like.stride(), OFFSET)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError(function)


class Forwarder:
    """No tensor, but it speaks for one."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)


class Impostor:
    __dlpack_c_exchange_api__ = torch.Tensor.__dlpack_c_exchange_api__


class NoCapsule:
    def __dlpack__(self, **options):
        return 7


def functional_subclass(tensor):
    with FunctionalTensorMode():
        return FunctionalTensor.to_functional(at_offset(tensor))


def escaped(transform, tensor):
    """The wrapper that a function under `transform` sees."""
    seen = []
    transform(lambda wrapper: seen.append(wrapper) or wrapper.sum())(tensor)
    return seen[0]


@functools.cache
def mesh():
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    return DeviceMesh("cpu", [0])


def distributed(tensor):
    return DTensor.from_local(tensor, mesh(), [Replicate()])


# Each lacks memory for some of its elements, so every call must raise.
BROKEN = {
    "freed": lambda t: resized(t, 0),
    "freed at an offset": freed,
    "shrunk to its offset": lambda t: resized(at_offset(t), 4 * OFFSET),
    "one byte short": lambda t: one_byte_short(at_offset(t)),
    "short of its last gap": lambda t: resized(with_gaps(t), 8 * t.numel() - 5),
    "freed parameter": lambda t: freed_as(torch.nn.Parameter, t),
    "freed and negated": lambda t: freed_as(torch._neg_view, t),
    "freed subclass": lambda t: freed_as(Subclass, t),
    "freed with lying methods": lambda t: freed_as(LyingMethods, t),
    "freed with a lying __torch_function__": lambda t: freed_as(LyingTorchFunction, t),
    "freed behind __dlpack__": lambda t: Forwarder(freed(t)),
    "freed in a wrapper": lambda t: freed_as(lambda view: TwoTensor(view, view), t),
    "freed and distributed": lambda t: freed_as(distributed, t),
    "hollow": Hollow,
    "impostor": lambda t: Impostor(),
    "no capsule": lambda t: NoCapsule(),
}


# Each holds the values that it is made from, and no call may refuse it.
USABLE = {
    "at the end of its storage": at_offset,
    "without its last gap": lambda t: resized(with_gaps(t), 8 * t.numel() - 4),
    "copy on write": lambda t: t._lazy_clone(),
    "subclass": lambda t: at_offset(t).as_subclass(Subclass),
    "lying methods": lambda t: t.as_subclass(LyingMethods),
}

# Each stands for the values that it is made from, and a call may refuse it.
UNUSUAL = {
    "negated": lambda t: torch._neg_view(-t),
    "negated with lying methods": lambda t: torch._neg_view(-t).as_subclass(LyingMethods),
    "conjugated": lambda t: torch.complex(t, -t).conj().imag,
    "allocates nothing": lambda t: t.as_subclass(AllocatesNothing),
    "behind __dlpack__": Forwarder,
    "meta": lambda t: at_offset(t).to("meta"),
    "fake": lambda t: FakeTensorMode().from_tensor(at_offset(t)),
    "functional": lambda t: torch._to_functional_tensor(at_offset(t)),
    "functional subclass": functional_subclass,
    "two tensors": lambda t: TwoTensor(at_offset(t), at_offset(t)),
    "distributed": lambda t: distributed(at_offset(t)),
    "batched": lambda t: escaped(torch.vmap, t[None]),
    "tracked": lambda t: escaped(lambda f: functools.partial(torch.func.vjp, f), at_offset(t)),
    "functionalized": lambda t: escaped(torch.func.functionalize, at_offset(t)),
    "sparse": lambda t: t.to_sparse(),
    "compressed": lambda t: torch.atleast_2d(t).to_sparse_csr(),
    "nested": lambda t: torch.nested.as_nested_tensor(list(t)),
    "jagged": lambda t: torch.nested.as_nested_tensor([t], layout=torch.jagged),
    "mkldnn": lambda t: t.to_mkldnn(),
    "quantized": lambda t: torch.quantize_per_tensor(t, 0.25, 0, torch.qint8),
    "uninitialized": lambda t: torch.nn.UninitializedParameter(),
}

# As above, for values that are all zero.
ZEROS = {
    "zero": lambda t: torch._efficientzerotensor(t.shape),
    "zero at an offset": lambda t: torch._efficientzerotensor(2, *t.shape)[1],
}


class PlainNorm(torch.nn.Module):
    """A norm as models write it, out of operators that trust their operands."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(HIDDEN))

    def forward(self, x):
        centered = x - x.mean(-1, keepdim=True)
        return self.weight * centered * torch.rsqrt(centered.pow(2).mean(-1, keepdim=True) + 1e-5)


@functools.cache
def patched_module():
    module = PlainNorm()
    assert normjit.torch.patch(module).swapped
    return module


def patched(x, weight):
    module = patched_module()
    module._parameters["weight"] = weight
    return module(x)


def with_gradients(call):
    def run(x, weight):
        with torch.enable_grad():
            return call(x, weight)

    return run


def into(x, weight, y):
    return normjit.Kernel(OP)(x=x, weight=weight, y=y).y


def torch_into(x, weight, y):
    return TORCH_KERNEL(x=x, weight=weight, y=y).y


def layer_norm(x, weight):
    return normjit.torch.layer_norm(x, [HIDDEN], weight)


CALLS = {
    "Kernel": lambda x, weight: normjit.Kernel(OP)(x=x, weight=weight).y,
    "ops": lambda x, weight: normjit.ops.layer_norm(x, [HIDDEN], weight),
    "torch.Kernel": lambda x, weight: TORCH_KERNEL(x=x, weight=weight).y,
    "torch": layer_norm,
    "torch with gradients": with_gradients(layer_norm),
    "torch.ops": lambda x, weight: torch.ops.normjit.layer_norm(x, [HIDDEN], weight),
    "patched": patched,
    "patched with gradients": with_gradients(patched),
}


def values_of(result):
    """A plain tensor, or None for a result that has no values to compare."""
    if not isinstance(result, torch.Tensor):
        return result.tensor if isinstance(result, Forwarder) else torch.from_dlpack(result)
    with contextlib.suppress(RuntimeError, NotImplementedError):
        if isinstance(result, TwoTensor | DTensor):
            return result.a if isinstance(result, TwoTensor) else result.to_local()
        if not result.is_nested:
            return torch.tensor(result.to_dense().tolist())
    return None


def compare(result, expected):
    if (actual := values_of(result)) is not None and actual.dtype == torch.float32:
        torch.testing.assert_close(actual.reshape(expected.shape), expected)


def try_call(kind, make, call, role):
    plain = {"x": torch.randn(ROWS, HIDDEN), "weight": torch.randn(HIDDEN)}
    if role == "y":
        plain["y"] = torch.randn(ROWS, HIDDEN)
    if kind in ZEROS:
        plain[role].zero_()
    expected = functional.layer_norm(plain["x"], [HIDDEN], plain["weight"])
    operands = {**plain, role: make(plain[role].clone())}
    try:
        result = call(**operands)
    except Exception:
        if kind in USABLE:
            raise
        return
    assert kind not in BROKEN, "it was accepted"
    compare(result, expected)


def try_mode(mode, call):
    """Under a mode, it is the allocated output that may be odd."""
    x, weight = torch.randn(ROWS, HIDDEN), torch.randn(HIDDEN)
    expected = functional.layer_norm(x, [HIDDEN], weight)
    try:
        with mode:
            result = call(x, weight)
    except Exception:
        return
    compare(result, expected)


def main():
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    uses = [(name, call, role) for name, call in CALLS.items() for role in ("x", "weight")]
    for kind, make in {**BROKEN, **USABLE, **UNUSUAL, **ZEROS}.items():
        for name, call, role in [*uses, ("Kernel", into, "y"), ("torch.Kernel", torch_into, "y")]:
            print(f"{kind}, as {role} of {name}", flush=True)
            try_call(kind, make, call, role)
    for name, call in CALLS.items():
        fake = FakeTensorMode(allow_non_fake_inputs=True)
        for mode in (fake, FunctionalTensorMode(), torch.device("meta")):
            print(f"{name} under {mode}", flush=True)
            try_mode(mode, call)


if __name__ == "__main__":
    main()
