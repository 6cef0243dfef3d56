"""The kernels of FlashInfer and quack, for the kinds of case that they have."""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from gpu_check.peers import EPS, Tensors

MODULES = {"flashinfer": "flashinfer.norm", "quack": "quack.rmsnorm"}


def _copied(inputs: Tensors) -> Tensors:
    return {name: tensor.clone() for name, tensor in inputs.items()}


def _with_f32_parameters(inputs: Tensors) -> Tensors:
    return inputs | {name: inputs[name].float() for name in ("weight", "bias")}


@dataclass(frozen=True)
class LibraryKernel:
    library: str
    run: Callable[[ModuleType, Tensors], Tensors]
    # Makes inputs that it takes, or may overwrite. That is not timed.
    prepare: Callable[[Tensors], Tensors] = dict

    def __call__(self, inputs: Tensors) -> Tensors:
        return self.run(importlib.import_module(MODULES[self.library]), inputs)


def _flashinfer_rms(module: ModuleType, inputs: Tensors) -> Tensors:
    return {"y": module.rmsnorm(inputs["x"], inputs["weight"], EPS)}


def _flashinfer_add_rms(module: ModuleType, inputs: Tensors) -> Tensors:
    module.fused_add_rmsnorm(inputs["x"], inputs["residual"], inputs["weight"], EPS)
    return {"y": inputs["x"], "sum": inputs["residual"]}


def _flashinfer_layer(module: ModuleType, inputs: Tensors) -> Tensors:
    return {"y": module.layernorm(inputs["x"], inputs["weight"], inputs["bias"], EPS)}


def _quack_rms(module: ModuleType, inputs: Tensors) -> Tensors:
    residual = inputs.get("residual")
    y, total, _ = module.rmsnorm_fwd(inputs["x"], inputs["weight"], residual=residual, eps=EPS)
    return {"y": y, "sum": total}


def _quack_layer(module: ModuleType, inputs: Tensors) -> Tensors:
    return {"y": module.layernorm_fwd(inputs["x"], inputs["weight"], inputs["bias"], EPS)}


def _quack_rms_backward(module: ModuleType, inputs: Tensors) -> Tensors:
    rstd = inputs["rstd"].flatten()
    dx, dweight, *_ = module.rmsnorm_bwd(inputs["x"], inputs["weight"], inputs["dy"], rstd)
    return {"dx": dx, "dweight": dweight}


KERNELS = {
    "rms": [LibraryKernel("flashinfer", _flashinfer_rms), LibraryKernel("quack", _quack_rms)],
    "add_rms": [
        LibraryKernel("flashinfer", _flashinfer_add_rms, _copied),
        LibraryKernel("quack", _quack_rms),
    ],
    "layer": [
        LibraryKernel("flashinfer", _flashinfer_layer, _with_f32_parameters),
        LibraryKernel("quack", _quack_layer, _with_f32_parameters),
    ],
    "rms_backward": [LibraryKernel("quack", _quack_rms_backward)],
}


def installed_kernels(kind: str) -> list[LibraryKernel]:
    return [each for each in KERNELS.get(kind, []) if importlib.util.find_spec(each.library)]
