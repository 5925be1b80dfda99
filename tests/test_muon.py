import copy

import pytest
import torch
from torch import nn

from morcnn import MuonAdamW


def network():
    layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.Conv2d(16, 32, 1), nn.Conv2d(32, 32, 3)
    return nn.Sequential(*layers, nn.Conv2d(32, 32, 3), nn.Conv2d(32, 32, 3, groups=32))


def give_gradients(*models):
    for twins in zip(*(model.parameters() for model in models), strict=True):
        gradient = torch.randn_like(twins[0])
        for weight in twins:
            weight.grad = gradient.clone()


def test_matrices_step_along_their_polar_factor_and_the_rest_as_adamw(device):
    ours = network().to(device)
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours)
    groups = [{"params": [p], "weight_decay": 0.1 * (p.ndim > 1)} for p in theirs.parameters()]
    give_gradients(ours, theirs)
    MuonAdamW(ours.parameters(), lr=0.01, weight_decay=0.1).step()
    torch.optim.AdamW(groups, lr=0.01, betas=(0.9, 0.99)).step()
    for name, weight in ours.named_parameters():
        if name not in ("2.weight", "3.weight", "4.weight"):
            torch.testing.assert_close(weight, theirs.get_parameter(name))
            continue
        step = (0.999 * start.get_parameter(name) - weight).detach().flatten()
        u, _, v = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
        assert torch.cosine_similarity(step, (u @ v).flatten(), 0) > 0.97
        assert float(step.square().mean().sqrt()) == pytest.approx(0.2 * 0.01, rel=0.25)


def test_a_restored_optimiser_takes_the_same_steps(device):
    first = network().to(device)
    optimizer = MuonAdamW(first.parameters())
    give_gradients(first)
    optimizer.step()
    second = copy.deepcopy(first)
    restored = MuonAdamW(second.parameters())
    restored.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    give_gradients(first, second)
    optimizer.step()
    restored.step()
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
