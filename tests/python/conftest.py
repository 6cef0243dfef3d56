import sys

import pytest

# These run only when named, with a device or its double at hand.
collect_ignore = ["cuda_double", "npu"]


@pytest.fixture(autouse=True)
def _seed():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each device that PyTorch has here."""
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param
