"""torch_npu's norm operators in float64, rounded as Huawei's kernels do, and cases for them."""

import torch

from accuracy import randn, statistics, widen


def _int8(values):
    return values.round().clamp(-128, 127).to(torch.int8)


def npu_rms_norm(self, gamma, epsilon=1e-6):
    rstd = statistics(self, gamma.dim(), epsilon)[1]
    return (widen(self) * rstd * widen(gamma)).to(self.dtype), rstd.float()


def npu_gemma_rms_norm(self, gamma, epsilon=1e-6):
    return npu_rms_norm(self, 1 + widen(gamma), epsilon)


def npu_rms_norm_backward(dy, self, gamma, rstd):
    n, g = widen(self) * widen(rstd), widen(dy) * widen(gamma)
    dx = widen(rstd) * (g - n * (g * n).mean(tuple(range(-gamma.dim(), 0)), keepdim=True))
    return dx.to(self.dtype), (widen(dy) * n).sum_to_size(gamma.shape).float()


def npu_add_rms_norm(x1, x2, gamma, epsilon=1e-6):
    x = x1 + x2
    n, rstd = npu_rms_norm(x, torch.ones_like(gamma), epsilon)
    return n * gamma, rstd, x


def npu_add_rms_norm_quant(
    x1,
    x2,
    gamma,
    scales1,
    zero_points1,
    beta=None,
    scales2=None,
    zero_points2=None,
    *,
    epsilon=1e-6,
    div_mode=True,
):
    is_half = x1.dtype == torch.float16
    x = widen(x1 + x2) if is_half or beta is not None else widen(x1) + widen(x2)
    n = x * statistics(x, gamma.dim(), epsilon)[1]
    y = widen(n.to(x1.dtype) * gamma) if is_half else n * widen(gamma)
    y = y if beta is None else y + widen(beta)

    def quantize(scales, zero_points):
        if scales is None:
            return None
        scaled = y / widen(scales) if div_mode else y * widen(scales)
        return _int8(scaled if zero_points is None else scaled + widen(zero_points))

    return quantize(scales1, zero_points1), quantize(scales2, zero_points2), x1 + x2


def npu_add_rms_norm_dynamic_quant(
    x1,
    x2,
    gamma,
    *,
    smooth_scale1=None,
    smooth_scale2=None,
    beta=None,
    epsilon=1e-6,
    output_mask=None,
):
    x = widen(x1) + widen(x2)
    y = x * statistics(x, 1, epsilon)[1] * widen(gamma)
    y = y if beta is None else y + widen(beta)

    def quantize(smooth, wanted):
        smoothed = y if smooth is None else y * widen(smooth)
        scale = smoothed.abs().amax(-1, keepdim=True) / 127
        return (_int8(smoothed / scale), scale.squeeze(-1).float()) if wanted else (None, None)

    mask = output_mask or (True, smooth_scale1 is not None and smooth_scale2 is not None)
    y1, scale1 = quantize(smooth_scale1, mask[0])
    y2, scale2 = quantize(smooth_scale2, mask[1])
    return y1, y2, x1 + x2, scale1, scale2


def cases(dtype, shape=(3, 67, 512)):
    """Yields names of operators with their arguments, in the types that Huawei's kernels take."""
    x1, x2 = randn(2, *shape, dtype=dtype)
    gamma, beta, first, second = randn(4, shape[-1], dtype=dtype)
    is_half = dtype == torch.float16
    scales = (torch.rand(2, shape[-1]) / 20 + 0.02).to(torch.float32 if is_half else dtype)
    zeros = torch.randint(-9, 9, (2, shape[-1]), dtype=torch.int32 if is_half else dtype)

    yield "npu_rms_norm", (x1, gamma), {}
    yield "npu_gemma_rms_norm", (x1, gamma, 0.25), {}
    yield "npu_rms_norm_backward", (x2, x1, gamma, npu_rms_norm(x1, gamma)[1]), {}
    yield "npu_add_rms_norm", (x1, x2, gamma), {}
    name = "npu_add_rms_norm_quant"
    yield name, (x1, x2, gamma, 1 / scales[0], None), {"div_mode": False, "epsilon": 0.25}
    yield name, (x1, x2, gamma, scales[0], zeros[0], beta, scales[1], zeros[1]), {}
    name = "npu_add_rms_norm_dynamic_quant"
    yield name, (x1, x2, gamma), {"epsilon": 0.25}
    yield name, (x1, x2, gamma), {"smooth_scale1": first, "smooth_scale2": second, "beta": beta}


def assert_agree(outputs, expected, share):
    """At least `share` of a narrow output is equal, and the rest is close. None is no output."""
    for actual, wanted in zip(outputs, expected, strict=True):
        if actual is None:
            continue
        actual, wanted = actual.cpu(), wanted.cpu()
        if actual.dtype == torch.float32:
            tolerance = {"rtol": 0, "atol": 5e-6 * float(wanted.abs().max())}
        elif actual.dtype == torch.int8:
            tolerance = {"rtol": 0, "atol": 1}
        else:
            tolerance = {"rtol": 2 * torch.finfo(actual.dtype).eps, "atol": 1e-5}
        torch.testing.assert_close(actual, wanted, **tolerance)
        assert actual.dtype == torch.float32 or (actual == wanted).float().mean() >= share
