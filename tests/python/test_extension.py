"""What the extension does by hand with Python's objects: arguments, references and lifetimes."""

import inspect
import sys

import numpy as np
import pytest
import torch

import normjit

OP = {"norm": "rms", "hidden": 8, "dtype": "f32"}


class Unknown:
    """An array whose library cannot import one, so that outputs stay plain DLPack arrays."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def test_it_is_built_for_the_stable_abi():
    assert normjit.lib._native.__file__.endswith(".abi3.so")


@pytest.mark.parametrize("name", normjit.ops.__all__)
def test_an_operator_takes_the_keywords_and_defaults_of_its_signature(name):
    x, weight, statistic = torch.randn(2, 8) / 1000, torch.randn(8), torch.rand(2, 1)
    values = {"normalized_shape": [8], "eps": 0.5, "output_mask": [True] * 3}
    values |= dict.fromkeys(["x", "x1", "x2", "input", "self", "grad_out", "dy"], x)
    values |= dict.fromkeys(["scale", "gamma", "weight", "bias", "scales1", "zero_points1"], weight)
    values |= dict.fromkeys(["mean", "rstd"], statistic)
    operator = getattr(normjit.ops, name)
    parameters = inspect.signature(operator).parameters
    required = {key: values[key] for key, each in parameters.items() if each.default is each.empty}
    everything = {key: required.get(key, each.default) for key, each in parameters.items()}
    by_position = [key for key, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    expected = operator(*(everything[key] for key in by_position))
    torch.testing.assert_close(operator(**everything), expected, rtol=0, atol=0)
    torch.testing.assert_close(operator(**required), expected, rtol=0, atol=0)


@pytest.mark.parametrize("convert", [torch.from_numpy, np.asarray, Unknown])
def test_calls_keep_no_references(convert):
    x, weight = convert(np.ones((2, 8), "f")), convert(np.ones(8, "f"))
    kernel, shape = normjit.Kernel(OP), (8,)
    watched = (x, weight, shape, kernel, type(kernel(x=x, weight=weight)))
    before = [sys.getrefcount(each) for each in watched]
    outputs = [kernel(x=x, weight=weight).y, normjit.ops.rms_norm(x, shape, weight), np.ones(1)]
    with pytest.raises(normjit.ArgumentError):
        kernel(x=x, weight=x, y=weight)
    assert [sys.getrefcount(each) for each in watched] == before
    assert len({sys.getrefcount(each) for each in outputs}) == 1


@pytest.mark.parametrize(
    "adopt",
    [np.from_dlpack, np.asarray, torch.from_dlpack, lambda y: torch.from_dlpack(y.__dlpack__())],
    ids=["numpy", "asarray", "torch", "unversioned"],
)
def test_a_plain_output_lives_as_long_as_its_importer(adopt):
    x = np.full((2, 8), 3, "f")
    y = adopt(normjit.ops.rms_norm(Unknown(x), 8, eps=0))
    normjit.ops.rms_norm(Unknown(-x), 8)  # It would reuse memory that had been freed.
    assert y.tolist() == [[1] * 8] * 2


def test_a_kernel_is_initialized_once():
    kernel = normjit.Kernel.__new__(normjit.Kernel)
    for use in (kernel, lambda: kernel.op, kernel.__reduce__, kernel.__repr__):
        with pytest.raises(TypeError, match="not been initialized"):
            use()
    kernel.__init__(OP)
    with pytest.raises(TypeError, match="already been initialized"):
        kernel.__init__(OP)
