import torch

from flawlens.training.class_heads import Mixture, Table, best_penalty, calibrated_out_of_fold
from flawlens.training.class_tuning import clearly_better


def table(labels, averages=None, groups=None):
    groups = torch.arange(len(labels)) if groups is None else groups
    averages = torch.zeros(len(labels), 1) if averages is None else averages
    return Table(averages, averages[:, None], labels, groups, groups % 5, torch.ones(len(labels), dtype=bool), 2)


def test_views_of_one_part_do_not_vouch_for_each_other():
    torch.manual_seed(0)
    groups = torch.arange(60).repeat(3)
    rows = table(torch.randint(2, (60,))[groups], torch.randn(60, 100)[groups], groups)
    assert (best_penalty(rows)[1].argmax(1) == rows.labels).float().mean() < 0.7


def test_calibration_undoes_overconfidence_and_a_leaning_to_the_common_class():
    torch.manual_seed(0)
    labels = (torch.arange(2000) % 7 == 0).long()
    log_odds = 2 * (2 * labels - 1 + torch.randn(2000))
    logits = torch.stack([torch.zeros(2000), 5 * log_odds - 8], 1)
    found = calibrated_out_of_fold(table(labels), [logits]).softmax(1)[:, 1]
    assert (found - log_odds.sigmoid()).abs().mean() < 0.03


def test_nested_mixtures_become_one():
    torch.manual_seed(0)
    inner, outer = (Mixture(torch.rand(2), torch.randn(3)) for _ in range(2))
    a, b, c = torch.randn(3, 4, 3)
    assert torch.allclose(inner.within(outer)([a, b, c]), outer([inner([a, b]), c]), atol=1e-6)


def test_fine_tuning_must_help_on_more_than_one_part():
    rows = table(torch.arange(20) % 2)
    old, right = torch.zeros(20, 2), 2 * torch.eye(2)[rows.labels]
    assert clearly_better(rows, right, old)
    assert not clearly_better(rows, torch.cat([right[:1], old[1:]]), old)
