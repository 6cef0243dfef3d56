"""No tensor crashes a call."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import normjit
import normjit.torch


def test_each_kind_gives_the_right_result_or_an_error():
    program = Path(__file__).with_name("odd_tensors.py")
    process = subprocess.run([sys.executable, program], capture_output=True, text=True)
    assert process.returncode == 0, (process.stdout.splitlines()[-1:], process.stderr)


def test_a_shrunk_storage_is_named():
    weight = torch.ones(256)[64:128]
    weight.untyped_storage().resize_(508)
    with pytest.raises(normjit.ArgumentError, match=r"weight has no memory .* has 508 bytes"):
        normjit.ops.rms_norm(torch.ones(2, 64), [64], weight)


def test_backward_checks_what_forward_saved():
    weight = torch.ones(256)[64:128]
    y = normjit.torch.rms_norm(torch.ones(2, 64, requires_grad=True), [64], weight)
    weight.untyped_storage().resize_(508)
    with pytest.raises(normjit.ArgumentError, match="weight has no memory"):
        y.sum().backward()


def test_a_tensor_without_elements_needs_no_storage():
    x = torch.ones(4, 64)[2:2]
    x.untyped_storage().resize_(0)
    assert normjit.ops.rms_norm(x, [64]).shape == (0, 64)
