import pytest
import torch
import torch.nn.functional as F

from morcnn import VMambaBackbone
from morcnn.models.backbones.vmamba import SelectiveScan2d
from morcnn.ops.scan import linear_scan


def step_by_step(decay, inflow):
    states = [torch.zeros_like(inflow[:, 0])]
    for t in range(decay.shape[1]):
        states.append(decay[:, t] * states[-1] + inflow[:, t])
    return torch.stack(states[1:], 1)


@pytest.mark.parametrize("length", [1, 2, 7, 128, 301])
def test_the_scan_and_its_gradients_are_the_recurrences(length, device):
    decay = (torch.rand(2, length, 19, device=device) ** 0.05).requires_grad_()
    inflow, weights = torch.randn_like(decay).requires_grad_(), torch.randn_like(decay)

    def results(scan):
        states = scan(decay, inflow)
        return states, *torch.autograd.grad(states, (decay, inflow), weights)

    torch.testing.assert_close(results(linear_scan), results(step_by_step), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_ss2d_walks_four_routes_pixel_by_pixel():
    layer, image = SelectiveScan2d(4, 2), torch.randn(1, 3, 5, 4)
    for parameter in layer.parameters():
        parameter.normal_(std=0.5)
    x = F.silu(layer.conv2d(layer.in_proj(image)))[0]
    rows = [(r, c) for r in range(3) for c in range(5)]
    columns, total = sorted(rows, key=lambda pixel: pixel[1]), torch.zeros_like(x)
    for k, route in enumerate([rows, columns, rows[::-1], columns[::-1]]):
        state, rate, skip = 0, layer.A_logs.view(4, -1)[k].exp(), layer.Ds.view(4, -1)[k]
        for pixel in route:
            code, write, read = layer.x_proj_weight[k] @ x[pixel]
            step = F.softplus(layer.dt_projs_weight[k, :, 0] * code + layer.dt_projs_bias[k])
            state = torch.exp(-rate * step) * state + step * write * x[pixel]
            total[pixel] += read * state + skip * x[pixel]
    torch.testing.assert_close(layer(image)[0], layer.out_proj(layer.out_norm(total)))


def test_its_parameters_have_the_official_names():
    shapes = {k: tuple(v.shape) for k, v in VMambaBackbone(depths=[1] * 4).state_dict().items()}
    assert shapes["patch_embed.5.weight"] == (96, 48, 3, 3)
    assert shapes["layers.0.downsample.3.bias"] == (192,)
    assert shapes["layers.1.blocks.0.op.x_proj_weight"] == (4, 14, 384)
    assert shapes["layers.3.blocks.0.op.A_logs"] == (6144, 1)
