import mmcv.ops
import pytest
import torch
import torchvision.ops
from helpers import random_boxes

from morcnn.ops import deform_conv2d, roi_align_rotated

LAYOUTS = [torch.contiguous_format, torch.channels_last]


def assert_same_values_and_gradients(ours, reference, inputs, device, layout):
    mine = [x.to(device, memory_format=layout, copy=True).requires_grad_() for x in inputs]
    theirs = [x.clone().requires_grad_() for x in inputs]
    actual, expected = ours(*mine), reference(*theirs)
    pull = torch.randn(expected.shape)
    actual.backward(pull.to(device))
    expected.backward(pull)
    for a, b in [
        (actual, expected),
        *((p.grad, q.grad) for p, q in zip(mine, theirs, strict=True)),
    ]:
        torch.testing.assert_close(a.cpu(), b, atol=3e-4, rtol=1e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("reach", [0, 3])
def test_deform_conv_matches_mmcv(layout, reach, device):
    inputs = torch.randn(2, 6, 9, 11), reach * torch.randn(2, 18, 9, 11), torch.randn(4, 6, 3, 3)
    reference = lambda *tensors: mmcv.ops.deform_conv2d(*tensors, 1, 1)  # noqa: E731
    assert_same_values_and_gradients(deform_conv2d, reference, inputs, device, layout)


@pytest.mark.parametrize(
    ("batch", "side", "kernel"), [(33, 4, (3, 3)), (2, 1, (3, 3)), (1, 7, (1, 5))]
)
def test_deform_conv_of_shapes_that_mmcv_refuses(batch, side, kernel, device):
    offset = torch.randn(batch, 2 * kernel[0] * kernel[1], side, side)
    inputs = torch.randn(batch, 3, side, side), offset, torch.randn(2, 3, *kernel)

    def reference(*tensors):
        return torchvision.ops.deform_conv2d(*tensors, padding=(kernel[0] // 2, kernel[1] // 2))

    assert_same_values_and_gradients(deform_conv2d, reference, inputs, device, LAYOUTS[0])


def test_deform_conv_gradient_in_double_precision():
    shapes = (1, 2, 3, 4), (1, 18, 3, 4), (2, 2, 3, 3)
    assert torch.autograd.gradcheck(
        deform_conv2d, [torch.randn(s).double().requires_grad_() for s in shapes]
    )


def test_deform_conv_keeps_positions_exact_under_autocast(device):
    x, weight = torch.randn(1, 4, 3, 900, device=device), torch.randn(4, 4, 3, 3, device=device) / 6
    offset = torch.full((1, 18, 3, 900), 0.25, device=device)
    with torch.autocast(device, torch.bfloat16):
        low = deform_conv2d(x.bfloat16(), offset.bfloat16(), weight)
    torch.testing.assert_close(low.float(), deform_conv2d(x, offset, weight), atol=0.04, rtol=0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("size", "ratio"), [(7, 2), ((2, 3), 1), (3, 0)])
def test_roi_align_matches_mmcv(layout, size, ratio, device):
    boxes = random_boxes(40, 70, (2, 60)) - torch.tensor([8, 8, 0, 0, 0])  # some leave the map
    rois = torch.cat([torch.randint(2, (40, 1)), boxes], 1)
    assert_same_values_and_gradients(
        lambda x: roi_align_rotated(x, rois.to(device), size, 0.25, ratio),
        lambda x: mmcv.ops.roi_align_rotated(x, rois, size, 0.25, ratio, True, True),
        [torch.randn(2, 5, 12, 14)],
        device,
        layout,
    )


def test_roi_geometry_stays_float32_under_autocast(device):
    x = torch.randn(1, 4, 8, 1100, device=device).bfloat16()
    rois = torch.tensor([[0, 1001.3, 4, 9, 5, 0.3]], device=device)
    with torch.autocast(device, torch.bfloat16):
        low = roi_align_rotated(x, rois, 3, 1.0, 2)
    torch.testing.assert_close(
        low.float(), roi_align_rotated(x.float(), rois, 3, 1.0, 2), atol=0.02, rtol=0
    )


def test_roi_align_without_rois_reaches_the_graph(device):
    x = torch.randn(1, 4, 8, 8, device=device, requires_grad=True)
    pooled = roi_align_rotated(x, x.new_zeros(0, 6), 7, 1.0, 2)
    pooled.sum().backward()
    assert pooled.shape == (0, 4, 7, 7) and not x.grad.any()


def test_wrong_shapes_are_named():
    x = torch.zeros(1, 2, 4, 4)
    with pytest.raises(ValueError, match="offset must be"):
        deform_conv2d(x, torch.zeros(1, 9, 4, 4), torch.zeros(2, 2, 3, 3))
    with pytest.raises(ValueError, match="outside the batch"):
        roi_align_rotated(x, torch.ones(1, 6), 2)
