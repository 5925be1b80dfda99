"""Each fast path gives what the plain one gives."""

import copy

import pytest
import torch
from helpers import batch, build_model, losses_of
from mmdet.models.necks import FPN
from torch import nn

from morcnn import accelerate
from morcnn.fast import cpu_convolution
from morcnn.fast.layers import DilatedDepthwise, MapDropout, TopDown
from morcnn.models.necks.pyramid import Pyramid


@pytest.mark.parametrize("size", [(1, 2), (9, 12), (20, 16)])
@pytest.mark.parametrize(("kernel", "dilation"), [(7, 3), (5, 2), (3, 1)])
def test_depthwise_convolution(size, kernel, dilation, device):
    conv = nn.Conv2d(24, 24, kernel, 1, dilation * (kernel // 2), dilation, 24, device=device)
    DilatedDepthwise(None, conv).install()
    x = (
        torch.randn(2, 24, *size, device=device)
        .to(memory_format=torch.channels_last)
        .requires_grad_()
    )
    pull = torch.randn_like(x)
    ours, plain = (
        (y, *torch.autograd.grad(y, [x, *conv.parameters()], pull))
        for y in (conv(x), nn.Conv2d.forward(conv, x))
    )
    torch.testing.assert_close(ours, plain, atol=2e-4, rtol=1e-4)


def test_dropout_keeps_its_share_and_follows_the_seed():
    x, dropout = torch.ones(2, 30, 50, 50, requires_grad=True), nn.Dropout(0.1)
    MapDropout(None, dropout).install()
    torch.manual_seed(1)
    y = dropout(x)
    assert (y == 0).float().mean() == pytest.approx(0.1, abs=0.005)
    assert y.max().item() == pytest.approx(1 / 0.9)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], y)
    assert not torch.equal(dropout(x), y)
    torch.manual_seed(1)
    assert torch.equal(dropout(x), y) and dropout.eval()(x) is x


def test_bfloat16_losses_are_float32_and_close(device):
    everything = {f"model.train_cfg.{stage}.sampler.num": 10_000 for stage in ("rpn", "rcnn")}
    model, data = build_model("morcnn_tiny_demo", **everything).to(device), batch([4, 2])
    exact = losses_of(model, copy.deepcopy(data))
    accelerate(model, precision="bfloat16")
    low = losses_of(model, data)
    for name in "loss_rpn_cls", "loss_rpn_bbox", "loss_cls":
        assert not torch.equal(low[name], exact[name])
        torch.testing.assert_close(low[name], exact[name], rtol=0.05, atol=0)


def test_pyramid_is_mmdets_fpn():
    pyramid, maps = (
        Pyramid([4, 6, 8], 5, 5),
        [torch.randn(1, c, s, s + 1) for c, s in ((4, 19), (6, 10), (8, 5))],
    )
    TopDown(None, pyramid).install()
    torch.testing.assert_close(tuple(pyramid(maps)), FPN.forward(pyramid, maps))


@pytest.mark.parametrize(("stride", "bias"), [(1, True), (2, False)])
def test_kernel_gradient_in_the_other_layout(stride, bias, monkeypatch):
    monkeypatch.setattr(cpu_convolution, "_LEAST_ELEMENTS", 1)
    conv = nn.Conv2d(5, 4, 3, stride, 1, bias=bias).to(memory_format=torch.channels_last)
    x = torch.randn(2, 5, 9, 8).to(memory_format=torch.channels_last).requires_grad_()
    with cpu_convolution._Interception():
        y = conv(x)
    assert "_Convolution" in y.grad_fn.name()
    pull = torch.randn_like(y)
    torch.testing.assert_close(
        *(torch.autograd.grad(z, [x, *conv.parameters()], pull) for z in (y, conv(x)))
    )
