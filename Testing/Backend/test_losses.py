from math import log

import pytest
import torch

from xelungseg.learning.losses import (
    cavity_loss,
    code_distance,
    cross_entropy,
    focal_loss,
    paper_loss,
    side_loss,
)
from xelungseg.learning.optimiser import Optimiser


def row(*values):
    return torch.tensor(values, dtype=torch.float64).reshape(1, 1, 1, -1)


def test_dice_plus_a_tenth_of_focal_by_hand():
    dice = 1 - (2 * (0.8 + 0.4) + 1) / (0.8**2 + 0.4**2 + 0.1**2 + 2 + 1)
    focal = -(0.6 * 0.2**2 * log(0.8) + 0.6 * 2 * 0.6**2 * log(0.4) + 0.4 * 0.1**2 * log(0.9)) / 3
    loss = cavity_loss(row(0.8, 0.4, 0.1).logit(), row(1, 1, 0), row(0, 1, 1))
    assert loss.item() == pytest.approx(dice + 0.1 * focal)


def test_the_perceptual_term_by_hand():
    def encoder(mask):
        return torch.stack([15 * mask[:, 0, 0, 0], 40 * mask[:, 0, 0, 2]], dim=1)

    arguments = row(0.8, 0.4, 0.1).logit(), row(1, 1, 0), row(0, 1, 1)
    extra = paper_loss(*arguments, encoder) - cavity_loss(*arguments)
    assert extra.item() == pytest.approx(0.001 * 5)  # The codes are (12, 4) and (15, 0).


def test_cross_entropy_by_hand():
    expected = -(log(0.8) + log(0.9) + 0.25 * log(0.4) + 0.75 * log(0.6)) / 3
    loss = cross_entropy(row(0.8, 0.1, 0.4).logit(), row(1, 0, 0.25))
    assert loss.item() == pytest.approx(expected)


def test_code_distance_is_euclidean_and_has_a_gradient_at_zero():
    codes = torch.tensor([[3.0, 4, 0], [1, 1, 1], [5, 0, 12]], requires_grad=True)
    distance = code_distance(codes, torch.tensor([[0.0, 0, 0], [1, 1, 1], [0, 0, 0]]))
    assert distance.item() == pytest.approx((5 + 0 + 13) / 3)
    distance.backward()
    assert codes.grad.isfinite().all()


def test_a_miss_costs_more_than_an_extra_and_most_in_a_defect():
    cavity = row(1, 0)
    extra = focal_loss(row(30, 2), cavity, row(0, 0))
    miss = focal_loss(row(-2, -30), cavity, row(0, 0))
    miss_in_defect = focal_loss(row(-2, -30), cavity, row(1, 0))
    assert (miss / extra).item() == pytest.approx(1.5)
    assert (miss_in_defect / miss).item() == pytest.approx(2)


def test_side_loss_counts_only_lung_with_a_known_side():
    logits = row(0.2, 0.6, 0.99).logit()
    expected = -(log(0.8) + log(0.6)) / 3
    assert side_loss(logits, row(1, 0, 0), row(0, 1, 0)).item() == pytest.approx(expected)
    assert side_loss(logits, row(0, 0, 0), row(0, 0, 0)).item() == 0


def test_muon_steps_downhill_equally_in_every_direction():
    torch.manual_seed(0)
    kernel = torch.nn.Parameter(torch.zeros(8, 4, 3, 3, 3))
    kernel.grad = torch.randn_like(kernel) * torch.logspace(0, -1.5, 8).reshape(8, 1, 1, 1, 1)
    Optimiser([kernel], weight_decay=0).step(1 / (0.2 * 108**0.5))
    lengths = torch.linalg.svdvals(kernel.detach().flatten(1))
    assert 0.6 < lengths.min() <= lengths.max() < 1.25
    assert ((kernel * kernel.grad).flatten(1).sum(1) < 0).all()


def test_outer_layers_follow_pytorchs_adamw_and_keep_its_state():
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(8, 1, 3, 3, 3)) for _ in range(2))
    optimiser = Optimiser([ours], weight_decay=0.03)
    reference = torch.optim.AdamW([theirs], lr=0.01, betas=(0.9, 0.99), weight_decay=0)
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn_like(ours)
        optimiser.step(0.01)
        reference.step()
    assert torch.equal(ours, theirs)
    stored = {f"1/0/{name}": value for name, value in reference.state[theirs].items()}
    torch.testing.assert_close(optimiser.state(), stored, rtol=0, atol=0)
